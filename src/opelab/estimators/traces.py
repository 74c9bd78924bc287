"""Retrace (Munos et al., 2016), Tree-Backup (Precup et al., 2000), Q(lambda) (Harutyunyan et
al., 2016): one algorithm, and three ways to cut its traces."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Floats, Ints, compiled, norm
from opelab.estimators.base import DirectMethod
from opelab.estimators.fqe import FQE
from opelab.estimators.problem import Problem
from opelab.estimators.representation import representation
from opelab.estimators.results import QFunction, RowValues
from opelab.estimators.status import Kind, NoEstimate
from opelab.estimators.step_blocks import Block, Correction, corrected, step_blocks
from opelab.estimators.transitions import outcome_weights

MAX_PASSES = 60
PULLS = (0.5, 2.0, 8.0, 32.0, 128.0)  # toward FQE, tried in turn until the equation is stable


@dataclass(frozen=True)
class TraceMethod(DirectMethod):
    """The fixed point of regressing Q_t on G_t, where

        G_t = r_t + gamma (V(s_t+1) + c_t+1 (G_t+1 - Q(s_t+1, a_t+1))).

    Q is FQE's, which pools all steps, plus a correction for each block of steps. G depends on
    later steps alone, so blocks are solved last to first, and a one-step block in one pass.
    """

    lam: float = 0.9

    def __post_init__(self) -> None:
        if not 0 <= self.lam <= 1:
            raise ValueError(f"lambda must be from 0 to 1, not {self.lam}")

    @abstractmethod
    def coefficients(self, data: Trajectories) -> Floats:
        """(rows,) c / lambda."""

    def fit(self, problem: Problem) -> QFunction:
        data, features, pooled = problem.data, representation(problem), problem.q_function(FQE())
        known = outcome_weights(data, data.censored)
        traces = _Traces(problem, self.lam * self.coefficients(data) * known, pooled)
        corrections = []
        for block in step_blocks(problem, features.basis.rows_per_fit):
            weights = known[block.rows] * features.weights(block.rows)
            correction = Correction(problem, features.basis, block, weights)
            theta, residuals = traces.solve(block, correction)
            corrections.append((block, theta))
        q = corrected(problem, features.basis, pooled, corrections)
        return replace(q, curves={"loss": np.array(residuals)})


class Retrace(TraceMethod):
    """c = lambda min(1, pi / b)."""

    def coefficients(self, data: Trajectories) -> Floats:
        return np.minimum(data.ratios, 1.0)


class TreeBackup(TraceMethod):
    """c = lambda pi."""

    def coefficients(self, data: Trajectories) -> Floats:
        return data.target.at(data.actions)


class QLambda(TraceMethod):
    """c = lambda. It is sure to converge only if the two policies are close."""

    def coefficients(self, data: Trajectories) -> Floats:
        return np.ones(data.n_rows)


class _Traces:
    """G less FQE's Q, for one block at a time. The later blocks are done."""

    def __init__(self, problem: Problem, coefficients: Floats, pooled: QFunction) -> None:
        data, values = problem.data, problem.row_values(pooled)
        errors = values.errors(data, problem.gamma)
        self._problem, self._by_row = problem, np.column_stack([errors, coefficients])
        self._onward = np.zeros(data.n_rows + 1)  # what each row adds to G at the row before it

    def solve(self, block: Block, correction: Correction) -> tuple[Floats, list[float]]:
        """The block's correction, and the solver's residuals."""
        unchanged = np.zeros(len(block.rows))
        theta = correction.fit(self._errors(block, RowValues(unchanged, unchanged)))
        residuals: list[float] = []
        if block.stop - block.first > 1 and theta.any():
            theta, residuals = _fixed_point(
                lambda x: correction.fit(self._errors(block, correction.values(x))),
                theta,
                size_of=lambda x: norm(correction.values(x).taken),
            )
        self._errors(block, correction.values(theta))
        return theta, residuals

    def _errors(self, block: Block, change: RowValues) -> Floats:
        steps, gamma = self._problem.data.steps, self._problem.gamma
        return _scan_backward(block.rows, steps, self._by_row, change, gamma, self._onward)


@compiled
def _scan_backward(
    rows: Ints, steps: Ints, by_row: Floats, change: RowValues, gamma: float, onward: Floats
) -> Floats:
    """The recursion for G, with FQE's Q and V subtracted from each of its terms."""
    errors = np.empty(len(rows))
    for i in range(len(rows) - 1, -1, -1):
        row = rows[i]
        bellman_error, c = by_row[row]
        errors[i] = bellman_error + gamma * onward[row + 1]
        if steps[row] > 0:
            onward[row] = change.expected[i] + c * (errors[i] - change.taken[i])
    return errors


def _fixed_point(
    update: Callable[[Floats], Floats], first: Floats, size_of: Callable[[Floats], float]
) -> tuple[Floats, list[float]]:
    """The x with (1 + pull) x = update(x), where `first` is update(0).

    Within a block of several steps x feeds back on itself, and with approximate features the
    loop can have a gain near 1 or above. The pull keeps the equation well posed; it is affine, so
    GMRES solves it.
    """
    from scipy.sparse.linalg import LinearOperator, gmres

    unit = norm(first)
    for pull in PULLS:

        def left_side(x: Floats, pull: float = pull) -> Floats:
            return (1 + pull) * x - (update(unit * x) - first) / unit

        residuals: list[float] = []
        solution, _ = gmres(
            LinearOperator((len(first),) * 2, left_side, dtype=float),
            first / unit,
            rtol=1e-2,
            restart=MAX_PASSES,
            maxiter=1,
            callback=residuals.append,
            callback_type="pr_norm",
        )
        # A loop of gain g divides the first pass's change by 1 + pull - g, which must not be small.
        most = size_of(first) / (1 + pull - max(1, (1 + pull) / 2))
        if residuals[-1] <= 0.1 and size_of(unit * solution) <= most:
            return unit * solution, residuals
    raise NoEstimate(Kind.DIVERGED.because("the trace equations have no stable solution"))
