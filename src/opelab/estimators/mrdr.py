"""More robust doubly robust (Farajtabar, Chow and Ghavamzadeh, 2018)."""

from dataclasses import dataclass, replace

import numpy as np

from opelab.data import MissingData
from opelab.data.arrays import Array, Floats, Ints, compiled, divide, norm, sum_by
from opelab.data.target import Probabilities
from opelab.estimators.base import DirectMethod
from opelab.estimators.problem import Problem
from opelab.estimators.reg import Reg, RegTerms, reg_terms, step_factors
from opelab.estimators.representation import representation
from opelab.estimators.results import QFunction, RowValues
from opelab.estimators.step_blocks import Block, corrected
from opelab.function_classes.basis import RATIO_RIDGE, Basis
from opelab.function_classes.tabular import Table

MAX_ENTRIES = 5 * 10**5  # rows times actions, in a fit on features
MAX_STEPS = 50  # of conjugate gradients


@dataclass(frozen=True)
class MRDR(DirectMethod):
    """The Q that minimises DR's variance: sum gamma^2t rho_0:t-1^2 rho_t q' Omega q.

    Here q = pi * Q - R_t e_a with Reg's returns, and Omega = diag(1 / b) - 1 1'. With `centre`, Q
    and R_t are measured from Reg's V: the expected loss has the same minimisers, and the fit's
    noise no longer grows with the level of the rewards.

    Q is Reg's plus a correction that all steps share: one for each step would fit single rows,
    and bias DR. The loss is flat along b / pi, so the correction has a ridge, `ridge` times each
    state's own curvature.
    """

    ridge: float = 1e-3
    centre: bool = True
    normalise_returns: bool = True

    def __post_init__(self) -> None:
        if not self.ridge >= 0:
            raise ValueError(f"ridge must be at least 0, not {self.ridge}")

    def fit(self, problem: Problem) -> QFunction:
        data, basis = problem.data, representation(problem).basis
        if data.behavior_dist is None:
            raise MissingData(data.why_no_behavior_dist)
        reg = problem.q_function(Reg(self.normalise_returns))
        before = np.roll(problem.row_weights.scaled * step_factors(problem)[data.steps], 1)
        before *= problem.gamma
        before /= data.row_sample_weights
        before[data.first_rows] = 1 / data.n_episodes
        terms = reg_terms(problem, self.normalise_returns)
        weights = data.weighted_rows(before**2 * data.ratios) * (data.steps < terms.n_steps)
        if isinstance(basis, Table):
            assert not isinstance(reg.values, RowValues)
            theta = self._in_table(problem, basis, weights, reg, terms.returns)
            return replace(reg, values=reg.values + theta[problem.cells.state])
        theta = self._on_features(problem, basis, weights, terms)
        every_step = Block(0, data.longest, data.rows_by_step, slice(None))
        return replace(corrected(problem, basis, reg, [(every_step, theta)]), status=reg.status)

    def _in_table(
        self, problem: Problem, table: Table, weights: Floats, reg: QFunction, returns: Floats
    ) -> Floats:
        """Each state's actions have a system of their own."""
        data, cells, n_actions = problem.data, problem.cells, table.n_actions
        assert data.behavior_dist is not None
        assert not isinstance(reg.values, RowValues)
        origin = Probabilities(cells.policy).expectation(reg.values) * self.centre
        returns = returns - origin[cells.of_row]
        policies = data.target_probs, data.behavior_dist
        hessian, slope = _quadratic(cells.of_row, weights, data.actions, returns, *policies)
        slope -= np.einsum("cab,cb->ca", hessian, reg.values - origin[:, None])
        hessian, slope = (sum_by(cells.state, x, table.n_states) for x in (hessian, slope))
        curvature = np.einsum("saa->s", hessian)[:, None] / n_actions
        hessian = divide(hessian, curvature[..., None]) + (self.ridge + 1e-14) * np.eye(n_actions)
        return np.linalg.solve(hessian, divide(slope, curvature)[..., None])[..., 0].astype(float)

    def _on_features(
        self, problem: Problem, basis: Basis, weights: Floats, terms: RegTerms
    ) -> Floats:
        """Conjugate gradients, on rows drawn in proportion to their weights."""
        from scipy.sparse.linalg import LinearOperator, cg

        data = problem.data
        assert data.behavior_dist is not None
        if not weights.any():
            return np.zeros(basis.size)
        n_draws = min(MAX_ENTRIES // data.n_actions, data.n_rows)
        counts = np.diff(np.floor(weights.cumsum() / weights.sum() * n_draws + 0.5), prepend=0)
        rows = np.flatnonzero(counts)
        weights = counts[rows] * n_draws / (counts @ counts)  # in rows' worth
        at, actions, ratios = basis.rows(rows), data.actions[rows], data.ratios[rows]
        target = data.target[rows].table * (data.behavior_dist[rows] > 0)
        diagonal = weights[:, None] * target * divide(target, data.behavior_dist[rows])

        def curvature(q: Floats, ridge: float) -> Floats:
            means = weights * np.einsum("na,na->n", target, q)
            ridges = ridge * diagonal.mean(axis=1, keepdims=True)
            return at.sum_by_action((diagonal + ridges) * q - target * means[:, None])

        reg = _reg_by_action(problem, basis, terms, rows)
        origin = np.einsum("na,na->n", data.target[rows].table, reg) * self.centre
        returns = weights * (terms.returns[rows] - origin)
        slope = at.sum_at(returns * ratios, actions) - at.sum_by_action(target * returns[:, None])
        slope -= curvature(reg - origin[:, None], 0.0)
        unit, shape = norm(slope) or 1.0, (basis.size, basis.size)

        def hessian(theta: Floats) -> Floats:
            return curvature(at.by_action(theta), self.ridge) + RATIO_RIDGE.shared * theta

        near_inverse = basis.solver(at.gram(weights * (1 + ratios**2), actions), RATIO_RIDGE)
        product, inverse = (LinearOperator(shape, f, dtype=float) for f in (hessian, near_inverse))
        return unit * cg(product, slope / unit, M=inverse, rtol=1e-4, maxiter=MAX_STEPS)[0]


def _reg_by_action(problem: Problem, basis: Basis, terms: RegTerms, rows: Ints) -> Floats:
    """(rows, actions)."""
    means, pooled, steps = terms.means, terms.pooled, problem.data.steps[rows]
    values = np.empty((len(rows), basis.n_actions))
    for block, theta in terms.corrections:
        if (own := (block.first <= steps) & (steps < block.stop)).any():
            values[own] = basis.rows(rows[own]).by_action(pooled + theta) + means[steps[own], None]
    return values


@compiled
def _quadratic(
    cells: Ints, weights: Floats, actions: Ints, returns: Floats, target: Array, behavior: Array
) -> tuple[Floats, Floats]:
    """The loss as sum q' hessian q - 2 slope' q over cells."""
    n_cells, n_actions = cells.max() + 1, target.shape[1]
    hessian, slope = np.zeros((n_cells, n_actions, n_actions)), np.zeros((n_cells, n_actions))
    pi = np.empty(n_actions)
    for row in range(len(actions)):
        cell, weight = cells[row], weights[row]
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
