"""IH (Liu, Li, Tang and Zhou, 2018): weigh steps by the ratio of state densities."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from opelab.data.arrays import Floats, Ints, compiled, divide, factorize, log, offsets_of
from opelab.data.cells import Block
from opelab.estimators.base import Estimate
from opelab.estimators.importance import WeightedEstimator
from opelab.estimators.kernels import kernel_root
from opelab.estimators.problem import Problem
from opelab.estimators.weights import RowWeights, StepWeights
from opelab.function_classes.losses import Moments
from opelab.inference import Samples

MAX_BATCH_SIZE = 16_384


@dataclass(frozen=True)
class IH(WeightedEstimator):
    """The mean reward per step under weights gamma^t w_t(s) rho, times the sum of gamma^t.

    w >= 0 minimises the kernel norm of the balance residuals: 1 - w_0(s) at a start, and
    w_t(s) rho - w_t+1(s') at a move. Steps are solved first to last. `stationary` has one
    w for all steps, as Liu et al. do, which is biased if the horizon cuts episodes.
    `batch_size` is the side of the kernel matrix; "auto" doubles it until that stops mattering.
    """

    batch_size: int | Literal["auto"] | None = None
    stationary: bool = False

    def __post_init__(self) -> None:
        size = self.batch_size
        if size not in (None, "auto") and not (
            isinstance(size, int) and 1 <= size <= MAX_BATCH_SIZE
        ):
            raise ValueError(
                f"batch_size must be auto, null, or a count up to {MAX_BATCH_SIZE}, not {size}"
            )

    def log_ratios(self, problem: Problem) -> Floats:
        """(cells,) log w."""
        if self.batch_size == "auto":
            return problem.shared(self, lambda: self._settled(problem)).log_ratios(problem)
        size = self.batch_size
        return problem.shared(self, lambda: self._solve(problem, size))

    def _settled(self, problem: Problem) -> "IH":
        """The first size that moves the estimate by under a quarter of its standard error twice
        running. Lepski's principle, applied as sizes are tried, since larger ones cost more."""
        data, estimates = problem.data, []
        samples = Samples.bootstrap(data, 50, problem.rng("batch size"))
        size, largest = 32, min(data.n_rows if self.stationary else data.n_episodes, MAX_BATCH_SIZE)
        while size < largest:
            trial = replace(self, batch_size=size)
            weights = trial.weights(problem)
            estimates.append(trial.values(problem, weights)[0])
            error = trial.values(problem, StepWeights(data, weights.rows, samples)).std()
            if len(estimates) > 2 and np.ptp(estimates[-3:]) <= error / 4:
                return trial
            size *= 2
        return replace(self, batch_size=None)

    def weights(self, problem: Problem) -> StepWeights:
        data = problem.data
        logs = self.log_ratios(problem)[problem.cells.of_row] + log(data.ratios)
        rows = RowWeights.from_logs(data, logs, accumulate=False)
        return StepWeights(data, rows, problem.whole_sample)

    def values(self, problem: Problem, weights: StepWeights) -> Floats:
        data = problem.data
        log_mass = weights.log_total + log(problem.discounts)[:, None]
        mass = np.exp(log_mass - log_mass.max(axis=0))
        sums = weights.samples.step_sums(weights.rows.scaled, data.rewards)
        rewards = (mass * weights.factors(normalise=True) * sums).sum(axis=0)
        # Absorbing steps count, those after the longest episode too.
        absorbed = mass[-1] * problem.gamma * problem.duration(data.horizon - data.longest)
        return problem.duration(data.horizon) * rewards / (mass.sum(axis=0) + absorbed)

    def estimate(self, problem: Problem) -> Estimate:
        estimate, cells = super().estimate(problem), problem.cells
        states = problem.data.numbered_states()[0].observations(cells.state)
        learned = {"step": cells.step, "state": states, "ratio": np.exp(self.log_ratios(problem))}
        return Estimate(estimate.value, learned=learned)

    def _solve(self, problem: Problem, batch_size: int | None) -> Floats:
        data, cells, function = problem.data, problem.cells, problem.approximator()
        log_ratios, rows_by_step = np.full(len(cells), -np.inf), _rows_by_step(problem)
        step_starts, rng = offsets_of(data.running[:-1]), problem.rng("ih")

        def loss_in(block: Block) -> tuple[Moments, Ints, Ints, float]:
            """On w - 1, in units of the mean inflow."""
            rows = rows_by_step[step_starts[block.first] : step_starts[block.stop]]
            rows, root = kernel_root(problem, rows, batch_size, rng)
            states, unknown = factorize(cells.state[block.cells])
            balance, inflow, log_unit = _balance(problem, block, rows, unknown, log_ratios)
            matrix = (root @ balance).tocsr()
            return (
                Moments(matrix, root @ inflow - matrix.sum(axis=1), -1.0),
                states,
                unknown,
                log_unit,
            )

        mean_rho = cells.sum_by_action(data.ratios).sum(axis=1) / cells.counts
        if not (self.stationary or batch_size or function.has_limited_capacity):
            return _arrival_means(problem)
        whole = cells.blocks(data.n_rows)
        if function.learns_features:
            function.learn(*loss_in(*whole)[:2])
        for block in whole if self.stationary else cells.blocks(1):
            loss, states, unknown, log_unit = loss_in(block)
            if log_unit == -np.inf:
                break
            ratios = 1 + function.minimise(loss, states)[unknown, 0]
            ratios[ratios < 1e-11] = 0  # rounding must not pass for weight
            if function.has_limited_capacity and not self.stationary:
                # The floor at zero and the noise in rho change the total weight, and over many
                # steps that compounds. The true ratio conserves it.
                ratios = divide(
                    ratios,
                    np.average(ratios * mean_rho[block.cells], weights=cells.counts[block.cells]),
                )
            log_ratios[block.cells] = log(ratios) + log_unit
        return log_ratios


def _arrival_means(problem: Problem) -> Floats:
    """The exact minimiser in a table: log w_t+1(s') is that of the mean w_t(s) rho arriving."""
    data, cells = problem.data, problem.cells
    first_rows = data.first_rows[data.longest_first]
    return _log_means(first_rows, data.running, cells.of_row, cells.counts, log(data.ratios))


@compiled
def _log_means(
    first_rows: Ints, running: Ints, cell_of_row: Ints, counts: Floats, log_rho: Floats
) -> Floats:
    log_ratios, sums = np.full(len(counts), -np.inf), np.zeros(len(counts))
    for row in first_rows:
        log_ratios[cell_of_row[row]] = 0.0
    for step in range(1, len(running) - 1):
        rows = first_rows[: running[step]] + step
        inflow = log_ratios[cell_of_row[rows - 1]] + log_rho[rows - 1]
        peak = inflow.max()
        if peak == -np.inf:
            break
        for index, row in enumerate(rows):
            sums[cell_of_row[row]] += np.exp(inflow[index] - peak)
        for cell in range(cell_of_row[rows].min(), cell_of_row[rows].max() + 1):
            log_ratios[cell] = np.log(sums[cell] / counts[cell]) + peak
    return log_ratios


def _rows_by_step(problem: Problem) -> Ints:
    data = problem.data
    running = data.running[:-1]
    steps = np.repeat(np.arange(data.longest), running)
    rank = np.arange(data.n_rows) - offsets_of(running)[steps]
    return data.first_rows[data.longest_first][rank] + steps


def _balance(
    problem: Problem, block: Block, rows: Ints, unknown: Ints, log_ratios: Floats
) -> tuple[sparse.csr_array, Floats, float]:
    """The residuals at `rows` are `inflow - balance @ w`, with w in units of exp(log_unit).

    `unknown` numbers the entry of w for each of the block's cells.
    """
    data, cell_of_row = problem.data, problem.cells.of_row
    depth = data.steps[rows] - block.first
    entering, inner = np.flatnonzero(depth == 0), np.flatnonzero(depth > 0)
    log_inflow = np.zeros(len(entering))
    if block.first > 0:
        before = rows[entering] - 1
        log_inflow = log_ratios[cell_of_row[before]] + log(data.ratios[before])
    inflow, peak = np.zeros(len(rows)), log_inflow.max(initial=-np.inf if block.first else 0)
    if len(entering) and peak > -np.inf:
        inflow[entering] = np.exp(log_inflow - peak)
        mean = inflow[entering].mean()
        inflow, peak = inflow / mean, peak + np.log(mean)

    discount, before = problem.gamma**depth, rows[inner] - 1
    entries = np.concatenate([discount, -discount[inner] * data.ratios[before]])
    sources = unknown[cell_of_row[np.concatenate([rows, before])] - block.cells.start]
    residual = np.concatenate([np.arange(len(rows)), inner])
    balance = sparse.csr_array((entries, (residual, sources)), shape=(len(rows), unknown.max() + 1))
    return balance, inflow, float(peak)
