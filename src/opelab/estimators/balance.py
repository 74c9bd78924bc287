"""IH on a table: solving the balance equations under the identity kernel."""

import numpy as np
from scipy import sparse

from opelab.data.arrays import Floats, Ints, compiled, factorize, log
from opelab.estimators.back_off import backed_off
from opelab.estimators.problem import Problem, shared
from opelab.estimators.step_blocks import Block, step_blocks

DENSE_LIMIT = 256  # unknowns up to which a dense solver beats a sparse one


@shared
def solve_log_ratios(problem: Problem, batch_size: int | None, stationary: bool) -> Floats:
    """(cells,) log w."""
    data, cells = problem.data, problem.cells
    if not (problem.is_sequential and (stationary or batch_size)):
        return _arrival_means(problem)
    log_ratios, rng = np.full(len(cells), -np.inf), problem.rng("ih")
    for block in reversed(list(step_blocks(problem, data.n_rows if stationary else 1))):
        here = cells.at(block.first, block.stop)
        rows = block.rows if batch_size is None else rng.permutation(block.rows)
        root = _kernel_root(data.numbered_states()[1][rows], batch_size)
        root = root @ sparse.diags_array(data.row_sample_weights[rows])
        _, unknown = factorize(cells.state[here])
        balance, inflow, log_unit = _balance(problem, block, rows, unknown, log_ratios)
        if log_unit == -np.inf:
            break
        # The loss is |matrix (w - 1) - targets|^2, with w in units of the mean inflow.
        matrix = (root @ balance).tocsr()
        ratios = 1 + _least_squares(matrix, root @ inflow - matrix.sum(axis=1))[unknown]
        ratios[ratios < 1e-11] = 0  # rounding must not pass for weight
        log_ratios[here] = log(ratios) + log_unit
    return log_ratios


def _kernel_root(states: Ints, batch_size: int | None) -> sparse.csc_array:
    """L (moments, rows), such that e' K e = |L e|^2 for K(s, s') = [s == s'] within each batch."""
    rows = np.arange(len(states))
    batch = 0 if batch_size is None else rows // batch_size
    _, moment = factorize(batch * (states.max() + 1) + states)
    return sparse.csc_array((np.ones(len(rows)), moment, np.arange(len(rows) + 1)))


def _least_squares(matrix: sparse.csr_array, targets: Floats) -> Floats:
    """Solved directly, or as a quadratic programme if that makes a ratio negative."""
    if max(matrix.shape) <= DENSE_LIMIT:
        solution = np.linalg.lstsq(matrix.toarray(), targets)[0]
    else:
        from scipy.sparse.linalg import spsolve

        normal = (matrix.T @ matrix).tocsc()
        jitter = sparse.diags_array(1e-14 * normal.diagonal() + 1e-300)
        solution = np.atleast_1d(spsolve(normal + jitter, matrix.T @ targets))
    if solution.min() >= -1 - 1e-9 * np.abs(solution).max():
        return solution
    import cvxpy

    values, scale = cvxpy.Variable(matrix.shape[1]), abs(matrix).max()
    cost = cvxpy.sum_squares((matrix / scale) @ values - targets / scale)
    cvxpy.Problem(cvxpy.Minimize(cost), [values >= -1]).solve(solver=cvxpy.CLARABEL)
    return values.value


def _arrival_means(problem: Problem) -> Floats:
    """The exact minimiser in a table: log w_t+1(s') is that of the mean w_t(s) rho arriving."""
    data, cells = problem.data, problem.cells
    first_rows = data.first_rows[data.longest_first]
    log_rho = log(data.weighted_rows(backed_off(problem).ratios))
    return _log_means(first_rows, data.running, cells.of_row, cells.counts, log_rho)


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


def _balance(
    problem: Problem, block: Block, rows: Ints, unknown: Ints, log_ratios: Floats
) -> tuple[sparse.csr_array, Floats, float]:
    """The residuals at `rows` are `inflow - balance @ w`, with w in units of exp(log_unit).

    `unknown` numbers the entry of w for each of the block's cells.
    """
    data, cell_of_row, rho = problem.data, problem.cells.of_row, backed_off(problem).ratios
    depth = data.steps[rows] - block.first
    entering, inner = np.flatnonzero(depth == 0), np.flatnonzero(depth > 0)
    log_inflow = np.zeros(len(entering))
    if block.first > 0:
        before = rows[entering] - 1
        log_inflow = log_ratios[cell_of_row[before]] + log(rho[before])
    inflow, peak = np.zeros(len(rows)), log_inflow.max(initial=-np.inf if block.first else 0)
    if len(entering) and peak > -np.inf:
        inflow[entering] = np.exp(log_inflow - peak)
        mean = inflow[entering].mean()
        inflow, peak = inflow / mean, peak + np.log(mean)

    discount, before = problem.gamma**depth, rows[inner] - 1
    entries = np.concatenate([discount, -discount[inner] * rho[before]])
    first_cell = problem.cells.at(block.first).start
    sources = unknown[cell_of_row[np.concatenate([rows, before])] - first_cell]
    residual = np.concatenate([np.arange(len(rows)), inner])
    balance = sparse.csr_array((entries, (residual, sources)), shape=(len(rows), unknown.max() + 1))
    return balance, inflow, float(peak)
