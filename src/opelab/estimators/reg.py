"""Direct model regression (Farajtabar, Chow and Ghavamzadeh, 2018)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Bools, Floats, Ints, compiled, divide, sum_by
from opelab.estimators.base import DirectMethod
from opelab.estimators.problem import Problem, shared
from opelab.estimators.representation import representation
from opelab.estimators.results import QFunction
from opelab.estimators.status import OK, Kind, NoEstimate
from opelab.estimators.step_blocks import Block, Correction, corrected, step_blocks, timeless
from opelab.estimators.unseen import unseen_in_table
from opelab.function_classes.basis import RATIO_RIDGE, Regression


@dataclass(frozen=True)
class Reg(DirectMethod):
    """Minimises sum gamma^t rho_0:t (R_t - Q_t(s_t, a_t))^2, R_t being the corrected return.

    Q is each step's mean, plus a fit pooled over steps, plus a correction for each block of
    steps. In a table the last is free, so the first two matter only for unseen pairs.
    """

    def fit(self, problem: Problem) -> QFunction:
        basis, (means, pooled, corrections) = representation(problem).basis, reg_terms(problem)
        q = corrected(problem, basis, timeless(problem, basis, pooled, means), corrections)
        failure = problem.step_weights.failure(first_step_only=problem.gamma == 0)
        status = OK if failure is None else Kind.MISSES_REWARDS.because(failure)
        return replace(q, status=status, diagnostics=unseen_in_table(problem))


class RegTerms(NamedTuple):
    means: Floats  # (steps,)
    pooled: Floats
    corrections: list[tuple[Block, Floats]]


@shared
def reg_terms(problem: Problem) -> RegTerms:
    data, basis, returns = problem.data, representation(problem).basis, corrected_returns(problem)
    scaled = problem.row_weights.scaled
    if not np.isfinite(paid := np.where(scaled > 0, scaled * returns, 0)).all():
        raise NoEstimate(Kind.UNDEFINED.because("the corrected returns overflow a float"))
    totals, sums, unweighted = (
        sum_by(data.steps, x, data.longest) for x in (scaled, paid, data.weighted_rows(returns))
    )
    means = divide(sums, totals, unweighted / data.reaching)
    errors, weights = returns - means[data.steps], scaled * step_factors(problem)[data.steps]
    weights *= weights.sum() / (weights @ weights or 1)  # in rows' worth, for the ridge's sake
    regression = Regression(basis, np.arange(data.n_rows), data.actions, weights)
    pooled = basis.solver(regression.gram, RATIO_RIDGE)(regression.sums(errors))
    errors -= regression.at(pooled)

    def correction(block: Block) -> Floats:
        # Within one step the discount does not matter, and it may have underflowed.
        own = weights if block.stop - block.first > 1 else scaled
        return Correction(problem, basis, block, own[block.rows]).fit(errors[block.rows])

    blocks = step_blocks(problem, basis.rows_per_fit)
    return RegTerms(means, pooled, [(block, correction(block)) for block in blocks])


def step_factors(problem: Problem) -> Floats:
    """(steps,) from scaled row weights to gamma^t times the normalised weight."""
    return problem.step_weights.factors(problem.gamma, normalise=True)[:, 0]


@shared
def corrected_returns(problem: Problem) -> Floats:
    """(rows,) R_t = r_t + gamma rho_t+1 R_t+1: unbiased for the target's Q(s_t, a_t)."""
    data = problem.data
    if problem.gamma > 0 and data.censored[data.lengths == data.longest].any():
        reason = f"no episode runs past step {data.longest - 1}, short of the horizon"
        raise NoEstimate(Kind.UNDEFINED.because(reason))
    first_rows, censored = data.first_rows[data.longest_first], data.censored[data.longest_first]
    weights = data.row_sample_weights[first_rows]
    return _corrected_returns(
        first_rows, censored, weights, data.running, data.rewards, data.ratios, problem.gamma
    )


@compiled
def _corrected_returns(
    first_rows: Ints,
    censored: Bools,
    weights: Floats,
    running: Ints,
    rewards: Floats,
    ratios: Floats,
    gamma: float,
) -> Floats:
    """Episodes come longest first.

    A censored episode is given the mean future of those that go on, whose departures from that
    mean grow to make up for it. That is unbiased, and exact if all futures are alike.
    """
    returns, future = np.empty(len(rewards)), np.zeros(len(first_rows))
    for step in range(len(running) - 2, -1, -1):
        n_going_on = running[step + 1]
        ended = slice(n_going_on, running[step])
        cut, going_on, mean = weights[ended][censored[ended]].sum(), 0.0, 0.0
        if cut and n_going_on:
            going_on = weights[:n_going_on].sum()
            mean = (weights[:n_going_on] * future[:n_going_on]).sum() / going_on
        for episode in range(running[step]):
            ahead = future[episode]
            if episode >= n_going_on:
                ahead = mean if censored[episode] else 0.0
            elif cut:
                ahead += (ahead - mean) * cut / going_on
            row = first_rows[episode] + step
            returns[row] = rewards[row] + gamma * ahead
            future[episode] = ratios[row] * returns[row] if ratios[row] else 0.0
    return returns
