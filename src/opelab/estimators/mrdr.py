"""More robust doubly robust (Farajtabar, Chow and Ghavamzadeh, 2018)."""

from dataclasses import dataclass, replace

import numpy as np

from opelab.data import MissingData
from opelab.data.arrays import Array, Floats, Ints, compiled, sum_by
from opelab.data.target import expectation
from opelab.estimators.base import DirectMethod, QFunction
from opelab.estimators.problem import Problem
from opelab.estimators.reg import Reg, corrected_returns, step_factors
from opelab.function_classes.losses import Quadratic


@dataclass(frozen=True)
class MRDR(DirectMethod):
    """The Q that minimises DR's variance: sum gamma^2t rho_0:t-1^2 rho_t q' Omega q.

    Here q = pi * Q - R_t e_a, and Omega = diag(1 / b) - 1 1'. With `centre`, Q and R_t are
    measured from Reg's V: the expected loss has the same minimisers, and the fit's noise no
    longer grows with the level of the rewards.

    Q is Reg's plus a correction that all steps share: one for each step would fit single rows,
    and bias DR. The loss is flat along b / pi, so the correction has a ridge, `ridge` times each
    state's own curvature.
    """

    ridge: float = 1e-3
    centre: bool = True

    def __post_init__(self) -> None:
        if not self.ridge >= 0:
            raise ValueError(f"ridge must be at least 0, not {self.ridge}")

    def fit(self, problem: Problem) -> QFunction:
        cells, function = problem.cells, problem.approximator()
        n_states, n_actions = problem.data.numbered_states()[0].size, problem.data.n_actions
        reg = problem.q_function(Reg())
        origin = expectation(cells.policy, reg.values) if self.centre else np.zeros(len(cells))
        by_cell = variance_loss(problem, origin)
        slope = by_cell.slope - np.einsum(
            "cab,cb->ca", by_cell.hessian, reg.values - origin[:, None]
        )
        hessian = sum_by(cells.state, by_cell.hessian, n_states)
        curvature = np.einsum("saa->s", hessian) / n_actions
        hessian += self.ridge * curvature[:, None, None] * np.eye(n_actions)

        loss, states = Quadratic(hessian, sum_by(cells.state, slope, n_states)), np.arange(n_states)
        function.learn(loss, states)
        correction = function.minimise(loss, states)
        terms = [*reg.terms, *function.terms]
        return replace(reg, values=reg.values + correction[cells.state], terms=terms)


def variance_loss(problem: Problem, origin: Floats) -> Quadratic:
    """The loss, as a quadratic form in each cell's action values less `origin` (cells,)."""
    data, cells = problem.data, problem.cells
    if data.behavior_dist is None:
        raise MissingData("it needs 'behavior_prob_<action>' for every action")
    before = np.roll(problem.row_weights.scaled * step_factors(problem)[data.steps], 1)
    before *= problem.gamma
    before[data.first_rows] = 1 / data.n_episodes
    hessian, slope = _accumulate(
        cells.of_row,
        len(cells),
        before**2 * data.ratios,
        data.actions,
        corrected_returns(problem) - origin[cells.of_row],
        data.target_probs,
        data.behavior_dist,
    )
    return Quadratic(hessian, slope)


@compiled
def _accumulate(
    cell_of_row: Ints,
    n_cells: int,
    weights: Floats,
    actions: Ints,
    returns: Floats,
    target: Array,
    behavior: Array,
) -> tuple[Floats, Floats]:
    n_actions = target.shape[1]
    hessian, slope = np.zeros((n_cells, n_actions, n_actions)), np.zeros((n_cells, n_actions))
    pi = np.empty(n_actions)
    for row in range(len(actions)):
        cell, weight = cell_of_row[row], weights[row]
        if weight == 0:
            continue
        # DR cannot correct an action that the behaviour never takes. The sum undoes rounding,
        # without which Omega would not be positive semi-definite.
        mass = 0.0
        for a in range(n_actions):
            pi[a] = target[row, a] if behavior[row, a] > 0 else 0.0
            mass += behavior[row, a]
        for a in range(n_actions):
            if pi[a] > 0:
                ratio = pi[a] * mass / behavior[row, a]
                hessian[cell, a, a] += weight * pi[a] * ratio
                slope[cell, a] += weight * returns[row] * (ratio * (a == actions[row]) - pi[a])
                for b in range(n_actions):
                    hessian[cell, a, b] -= weight * pi[a] * pi[b]
    return hessian, slope
