"""Q at logged rows, each for its own step."""

from collections.abc import Iterator, Sequence

import numpy as np

from opelab.data.arrays import Floats, Ints, chunks, offsets_of, stable_order
from opelab.data.threads import side_by_side
from opelab.estimators.problem import Problem
from opelab.estimators.q_path import QPath
from opelab.estimators.results import RowValues
from opelab.function_classes.basis import Basis
from opelab.function_classes.tabular import Table

ROWS_AT_ONCE, COLUMNS_AT_ONCE = 512, 16


def unfilled(n_rows: int) -> RowValues:
    return RowValues(np.empty(n_rows), np.empty(n_rows))


def fill(
    values: Sequence[RowValues], paths: Sequence[QPath], problem: Problem, basis: Basis, rows: Ints
) -> None:
    """Each path's values at `rows`."""
    if isinstance(basis, Table):
        for own, path in zip(values, paths, strict=True):
            _fill_from_table(own, path.table(basis), problem, rows)
    else:
        _fill_by_step(values, paths, problem, basis, rows)


def _fill_from_table(values: RowValues, table: Floats, problem: Problem, rows: Ints) -> None:
    data, cells, theta = problem.data, problem.cells, table.ravel()
    by_cell = Table(cells.of_row, len(cells), data.n_actions)

    def fill_chunk(at: slice) -> None:
        own, chunk = rows[at], by_cell.rows(rows[at])
        values.taken[own] = chunk.at(theta, data.actions[own])
        values.expected[own] = chunk.under(theta, data.target[own])

    side_by_side(fill_chunk, chunks(len(rows), 8 * data.target.width), len(rows))


def _fill_by_step(
    values: Sequence[RowValues], paths: Sequence[QPath], problem: Problem, basis: Basis, rows: Ints
) -> None:
    data = problem.data
    steps = data.steps[rows]
    by_step, starts = rows[stable_order(steps)], offsets_of(np.bincount(steps))

    def fill_run(run: range) -> None:
        kept, places = zip(*(path.around(np.array(run)) for path in paths), strict=True)
        thetas, firsts = np.hstack(kept), offsets_of(np.array([x.shape[1] for x in kept]))
        of_run = by_step[starts[run.start] : starts[run.stop]]
        for at, chunk in basis.in_chunks(of_run):
            own, step = of_run[at], data.steps[of_run[at]] - run.start
            taken = chunk.at(thetas, data.actions[own])
            expected = chunk.under(thetas, data.target[own])
            for index, (out, place) in enumerate(zip(values, places, strict=True)):
                columns = slice(firsts[index], firsts[index + 1])
                out.taken[own] = _interpolated(taken[:, columns], place[step])
                out.expected[own] = _interpolated(expected[:, columns], place[step])

    side_by_side(fill_run, _runs(paths, starts), len(rows))


def _runs(paths: Sequence[QPath], starts: Ints) -> Iterator[range]:
    """Of steps, each with rows enough to be worth a product, or else with many kept steps."""
    first, n_steps = 0, len(starts) - 1
    n_kept = np.sum([path.between(np.arange(n_steps))[0] for path in paths], axis=0)
    while first < n_steps:
        enough = min(int(starts.searchsorted(starts[first] + ROWS_AT_ONCE)), n_steps) - 1
        last = min(n_kept[enough], n_kept[first] + COLUMNS_AT_ONCE)
        yield range(first, first := int(n_kept.searchsorted(last, side="right")))


def _interpolated(values: Floats, places: Floats) -> Floats:
    """Each row's value at its place, which may lie between two columns."""
    if values.shape[1] == 1:
        return values[:, 0]
    rows, columns = np.arange(len(values)), places.astype(np.int64)
    shares, following = places - columns, np.minimum(columns + 1, values.shape[1] - 1)
    return (1 - shares) * values[rows, columns] + shares * values[rows, following]
