"""Solving IH's balance equations for the ratio of state densities."""

import numpy as np
from scipy import sparse

from opelab.data.arrays import Floats, Ints, compiled, divide, factorize, log, offsets_of
from opelab.data.cells import Block
from opelab.estimators.kernels import kernel_root
from opelab.estimators.problem import Problem
from opelab.function_classes.losses import Moments


def solve_log_ratios(problem: Problem, batch_size: int | None, *, stationary: bool) -> Floats:
    """(cells,) log w."""
    data, cells, function = problem.data, problem.cells, problem.approximator()
    if not (stationary or batch_size or function.has_limited_capacity):
        return _arrival_means(problem)
    log_ratios, rows_by_step = np.full(len(cells), -np.inf), _rows_by_step(problem)
    step_starts, rng = offsets_of(data.running[:-1]), problem.rng("ih")
    mean_rho = cells.sum_by_action(data.ratios).sum(axis=1) / cells.counts

    def loss_in(block: Block) -> tuple[Moments, Ints, Ints, float]:
        """On w - 1, in units of the mean inflow."""
        rows = rows_by_step[step_starts[block.first] : step_starts[block.stop]]
        rows, root = kernel_root(problem, rows, batch_size, rng)
        states, unknown = factorize(cells.state[block.cells])
        balance, inflow, log_unit = _balance(problem, block, rows, unknown, log_ratios)
        matrix = (root @ balance).tocsr()
        loss = Moments(matrix, root @ inflow - matrix.sum(axis=1), floor=-1.0)
        return loss, states, unknown, log_unit

    whole = cells.blocks(data.n_rows)
    if function.learns_features:
        function.learn(*loss_in(*whole)[:2])
    for block in whole if stationary else cells.blocks(1):
        loss, states, unknown, log_unit = loss_in(block)
        if log_unit == -np.inf:
            break
        here, ratios = block.cells, 1 + function.minimise(loss, states)[unknown, 0]
        ratios[ratios < 1e-11] = 0  # rounding must not pass for weight
        if function.has_limited_capacity and not stationary:
            # The floor at zero and the noise in rho change the total weight, and over many
            # steps that compounds. The true ratio conserves it.
            ratios = divide(ratios, np.average(ratios * mean_rho[here], weights=cells.counts[here]))
        log_ratios[here] = log(ratios) + log_unit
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
