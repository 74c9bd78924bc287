"""Retrace (Munos et al., 2016), Tree-Backup (Precup et al., 2000), Q(lambda) (Harutyunyan et
al., 2016): one algorithm, and three ways to cut its traces."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Floats, Ints, compiled, divide
from opelab.data.cells import Block
from opelab.data.target import expectation
from opelab.estimators.base import DirectMethod, NoEstimate, QFunction
from opelab.estimators.fqe import FQE
from opelab.estimators.occupancy import Visits
from opelab.estimators.problem import Problem
from opelab.estimators.transitions import Transitions, outcome_weights
from opelab.function_classes.base import Regression
from opelab.function_classes.losses import Squares

MAX_PASSES = 60
PULLS = (0.5, 2.0, 8.0)  # toward FQE, in a block of several steps: the least that is stable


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
        cells, function = problem.cells, problem.approximator()
        returns = _TraceReturns(problem, self.lam * self.coefficients(problem.data))
        pooled = problem.q_function(FQE())
        weights = returns.weights
        if function.has_limited_capacity and problem.gamma and problem.data.horizon > 1:
            emphasis, seen = Visits.of(problem).emphasis(), Transitions.of(problem)
            weights = weights * divide(emphasis, seen.weights, 0.0)[cells.state]
        function.learn(Squares(weights, pooled.values), cells.state)
        q = pooled.values.copy()
        for block in reversed(cells.blocks(function.block_rows(problem.data.n_actions))):
            here = block.cells
            correct = function.correction(weights[here], cells.state[here])
            change, residuals = _fixed_point(block, pooled.values[here], returns, correct)
            q[here] += change
            returns.finish(block, q[here])
        if residuals:
            _refuse_if_wild(problem, q)
        curves = {"loss": np.array(residuals)}
        terms = [*pooled.terms, *function.terms]
        return QFunction(q, terms=terms, diagnostics=pooled.diagnostics, curves=curves)


class Retrace(TraceMethod):
    """c = lambda min(1, pi / b)."""

    def coefficients(self, data: Trajectories) -> Floats:
        return np.minimum(data.ratios, 1.0)


class TreeBackup(TraceMethod):
    """c = lambda pi."""

    def coefficients(self, data: Trajectories) -> Floats:
        return data.target_probs[np.arange(data.n_rows), data.actions].astype(np.float64)


class QLambda(TraceMethod):
    """c = lambda. It is sure to converge only if the two policies are close."""

    def coefficients(self, data: Trajectories) -> Floats:
        return np.ones(data.n_rows)


class _TraceReturns:
    """G for one block of steps at a time, carrying each episode's tail from the blocks done."""

    def __init__(self, problem: Problem, coefficients: Floats) -> None:
        data = problem.data
        self._problem = problem
        self._row_weights = outcome_weights(data, data.censored)
        self._traces = coefficients * self._row_weights
        self._tails = np.zeros(data.n_episodes)
        self.weights = problem.cells.sum_by_action(self._row_weights)

    def means(self, block: Block, q: Floats) -> Floats:
        """(cells, actions) the mean G, given Q in this block."""
        return divide(self._scan(block, q, keep_tails=False), self.weights[block.cells])

    def finish(self, block: Block, q: Floats) -> None:
        self._scan(block, q, keep_tails=True)

    def _scan(self, block: Block, q: Floats, *, keep_tails: bool) -> Floats:
        data, cells = self._problem.data, self._problem.cells
        return _scan_backward(
            data.longest_first[: data.running[block.first]],
            data.offsets,
            (block.first, block.stop, int(block.cells.start)),
            cells.of_row,
            data.actions,
            data.rewards,
            self._row_weights,
            self._traces,
            q,
            expectation(cells.policy[block.cells], q),
            self._problem.gamma,
            self._tails,
            keep_tails,
        )


def _fixed_point(
    block: Block, prior: Floats, returns: _TraceReturns, correct: Regression
) -> tuple[Floats, list[float]]:
    """The change x to `prior` with x = correct(G(prior + x) - prior), and the solver's residuals.

    Within a block of several steps x feeds back on itself, and with approximate features the
    loop can have a gain near 1 or above. There the left side is (1 + pull) x, which keeps the
    equation well posed; it is affine, so GMRES solves it.
    """

    def update(change: Floats, scale: float = 1.0) -> Floats:
        return correct(scale * (returns.means(block, prior + change.reshape(prior.shape)) - prior))

    first = update(np.zeros(prior.shape))
    if block.stop - block.first == 1 or np.abs(first).max() <= 1e-9 * np.abs(prior).max():
        return first, []
    from scipy.sparse.linalg import LinearOperator, gmres

    unit = np.linalg.norm(first)
    for pull in PULLS:

        def left_side(x: Floats, pull: float = pull) -> Floats:
            return (1 + pull) * x - (update(unit * x) - first).ravel() / unit

        residuals: list[float] = []
        solution, _ = gmres(
            LinearOperator((prior.size,) * 2, left_side, dtype=float),
            first.ravel() / unit,
            rtol=1e-3,
            restart=MAX_PASSES,
            maxiter=1,
            callback=residuals.append,
            callback_type="pr_norm",
        )
        # A contraction would enlarge the first pass's change by 1 / pull at most.
        if residuals[-1] <= 0.1 and np.linalg.norm(solution) <= 2 / pull:
            return update(unit * solution, 1 / (1 + pull)), residuals
    raise NoEstimate("diverged: the trace equations have no stable solution")


def _refuse_if_wild(problem: Problem, q: Floats) -> None:
    rewards, duration = problem.data.rewards, problem.duration(problem.data.horizon)
    reach = np.outer([rewards.min(), rewards.max()], [1, duration])
    margin = np.ptp(reach) / 4
    value = problem.start_values(QFunction(q)).mean()
    if not reach.min() - margin <= value <= reach.max() + margin:
        raise NoEstimate("diverged: the value is far outside what the logged rewards allow")


@compiled
def _scan_backward(
    episodes: Ints,
    offsets: Ints,
    block: tuple[int, int, int],
    cell_of_row: Ints,
    actions: Ints,
    rewards: Floats,
    weights: Floats,
    traces: Floats,
    q: Floats,
    values: Floats,
    gamma: float,
    tails: Floats,
    keep_tails: bool,
) -> Floats:
    first_step, stop_step, first_cell = block
    sums = np.zeros(q.shape)
    for episode in episodes:
        start, tail = offsets[episode], tails[episode]
        for row in range(
            min(start + stop_step, offsets[episode + 1]) - 1, start + first_step - 1, -1
        ):
            cell, action = cell_of_row[row] - first_cell, actions[row]
            target = rewards[row] + gamma * tail
            sums[cell, action] += weights[row] * target
            tail = values[cell] + traces[row] * (target - q[cell, action])
        if keep_tails:
            tails[episode] = tail
    return sums
