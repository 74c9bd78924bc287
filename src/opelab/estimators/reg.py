"""Direct model regression (Farajtabar, Chow and Ghavamzadeh, 2018)."""

from dataclasses import dataclass

import numpy as np

from opelab.data.arrays import Bools, Floats, Ints, compiled, divide, sum_by
from opelab.estimators.base import OK, DirectMethod, NoEstimate, QFunction
from opelab.estimators.occupancy import Visits
from opelab.estimators.problem import Problem
from opelab.function_classes.losses import Squares


@dataclass(frozen=True)
class Reg(DirectMethod):
    """Minimises sum gamma^t rho_0:t (R_t - Q_t(s_t, a_t))^2, R_t being the corrected return.

    Q is each step's mean, plus a fit pooled over steps, plus a correction for each block of
    steps. In a table the last is free, so the first two matter only for unseen pairs.
    """

    def fit(self, problem: Problem) -> QFunction:
        data, cells, function = problem.data, problem.cells, problem.approximator()
        returns, row_weights = corrected_returns(problem), problem.row_weights.scaled
        weights = cells.sum_by_action(row_weights)
        sums = cells.sum_by_action(np.where(row_weights > 0, row_weights * returns, 0.0))

        def by_step(by_cell: Floats) -> Floats:
            return sum_by(cells.step, by_cell.sum(axis=1), data.longest)

        unweighted = sum_by(data.steps, returns, data.longest) / data.running[:-1]
        step_means = divide(by_step(sums), by_step(weights), unweighted)
        q = step_means[cells.step, None]
        targets = divide(sums, weights, q)
        if not np.isfinite(targets).all():
            raise NoEstimate("undefined: the corrected returns overflow a float")
        weights *= step_factors(problem)[cells.step, None]

        def by_state(by_cell: Floats) -> Floats:
            return sum_by(cells.state, by_cell, data.numbered_states()[0].size)

        pooled = divide(by_state(weights * (targets - q)), by_state(weights))
        q = q + function.fit(Squares(by_state(weights), pooled))[cells.state]
        terms = [term.affine(shift=step_means[0]) for term in function.terms]
        for _, _, block in reversed(cells.blocks(function.block_rows(data.n_actions))):
            correct = function.correction(weights[block], cells.state[block])
            q[block] += correct(targets[block] - q[block])
        diagnostics = {} if function.has_limited_capacity else Visits.of(problem).diagnostics
        failure = problem.step_weights.failure(first_step_only=problem.gamma == 0)
        status = OK if failure is None else f"misses later rewards: {failure}"
        return QFunction(q, terms=terms + function.terms, status=status, diagnostics=diagnostics)


def step_factors(problem: Problem) -> Floats:
    """(steps,) from scaled row weights to gamma^t times the normalised weight."""
    return problem.step_weights.factors(problem.gamma, normalise=True)[:, 0]


def corrected_returns(problem: Problem) -> Floats:
    """(rows,) R_t = r_t + gamma rho_t+1 R_t+1: unbiased for the target's Q(s_t, a_t)."""
    data = problem.data
    if problem.gamma > 0 and data.censored[data.lengths == data.longest].any():
        raise NoEstimate(
            f"undefined: no episode runs past step {data.longest - 1}, short of the horizon"
        )
    return problem.shared(
        "corrected returns",
        lambda: _corrected_returns(
            data.first_rows[data.longest_first],
            data.censored[data.longest_first],
            data.running,
            data.rewards,
            data.ratios,
            problem.gamma,
        ),
    )


@compiled
def _corrected_returns(
    first_rows: Ints, censored: Bools, running: Ints, rewards: Floats, ratios: Floats, gamma: float
) -> Floats:
    """Episodes come longest first.

    A censored episode is given the mean future of those that go on, whose departures from that
    mean grow to make up for it. That is unbiased, and exact if all futures are alike.
    """
    returns, future = np.empty(len(rewards)), np.zeros(len(first_rows))
    for step in range(len(running) - 2, -1, -1):
        n_going_on = running[step + 1]
        n_cut = censored[n_going_on : running[step]].sum()
        mean = future[:n_going_on].mean() if n_cut and n_going_on else 0.0
        for episode in range(running[step]):
            ahead = future[episode]
            if episode >= n_going_on:
                ahead = mean if censored[episode] else 0.0
            elif n_cut:
                ahead += (ahead - mean) * n_cut / n_going_on
            row = first_rows[episode] + step
            returns[row] = rewards[row] + gamma * ahead
            future[episode] = ratios[row] * returns[row] if ratios[row] else 0.0
    return returns
