"""Corrections to a Q function, each for a run of steps."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Array, Floats, Ints, offsets_of
from opelab.data.target import Target
from opelab.estimators.problem import Problem, shared
from opelab.estimators.results import QFunction, RowValues
from opelab.function_classes.basis import Basis, Regression
from opelab.function_classes.fitted import as_arrays, corrected_arrays
from opelab.function_classes.tabular import Table


class Block(NamedTuple):
    first: int
    stop: int
    rows: Ints  # in the order of their steps
    places: slice  # of those among `rows_by_step`


def step_blocks(problem: Problem, min_rows: int) -> Iterator[Block]:
    """From the last to the first, each as short as it can be while it has `min_rows` rows."""
    data = problem.data
    starts, stop = offsets_of(data.running[:-1]), data.longest
    while stop:
        first = int(starts.searchsorted(starts[stop] - min_rows, side="right")) - 1
        first = first if first > 0 and starts[first] >= min_rows else 0
        places = slice(starts[first], starts[stop])
        yield Block(first, stop, data.rows_by_step[places], places)
        stop = first


class Correction:
    """The regression of what a Q function still lacks, on one block's rows.

    A table's covers only the block's own cells, and is zero where they have no row.
    """

    def __init__(self, problem: Problem, basis: Basis, block: Block, weights: Floats) -> None:
        self._data, self._rows, points = problem.data, block.rows, block.rows
        if isinstance(basis, Table):
            cells, points = problem.cells.at(block.first, block.stop), np.arange(len(points))
            states = _cells_by_step(problem)[block.places].astype(np.int64) - cells.start
            basis = Table(states, cells.stop - cells.start, basis.n_actions)
        actions = _actions_by_step(problem)[block.places].astype(problem.data.actions.dtype)
        self._regression = Regression(basis, points, actions, weights)
        self._solve = basis.correction_solver(self._regression.gram)

    @cached_property
    def _target(self) -> Target:
        return self._data.target[self._rows]

    def fit(self, targets: Floats) -> Floats:
        return self._solve(self._regression.sums(targets))

    def at(self, theta: Floats) -> Floats:
        return self._regression.at(theta)

    def values(self, theta: Floats) -> RowValues:
        return RowValues(self.at(theta), self._regression.under(theta, self._target))


@shared
def _cells_by_step(problem: Problem) -> Array:
    """A step's rows lie far apart, so what every method reads of them is gathered once."""
    return problem.cells.of_row.astype(np.int32)[problem.data.rows_by_step]


@shared
def _actions_by_step(problem: Problem) -> Array:
    data = problem.data
    small = data.actions.dtype if data.is_continuous else np.min_scalar_type(data.n_actions)
    return data.actions.astype(small)[data.rows_by_step]


def timeless(problem: Problem, basis: Basis, theta: Floats, levels: Floats) -> QFunction:
    """One function for all steps, plus `levels` (steps,)."""
    data = problem.data
    if isinstance(basis, Table):
        cells = problem.cells
        return QFunction(theta.reshape(basis.n_states, -1)[cells.state] + levels[cells.step, None])
    values = RowValues(levels[data.steps], levels[data.steps])
    _add(problem, basis, theta, np.arange(data.n_rows), values)
    return QFunction(values, fit=as_arrays(basis, theta + levels[0] * basis.constant))


def _add(problem: Problem, basis: Basis, theta: Floats, rows: Ints, values: RowValues) -> None:
    for at, chunk in basis.in_chunks(rows):
        own = rows[at]
        values.taken[own] += chunk.at(theta, problem.data.actions[own])
        values.expected[own] += chunk.under(theta, problem.data.target[own])


def corrected(
    problem: Problem, basis: Basis, q: QFunction, corrections: list[tuple[Block, Floats]]
) -> QFunction:
    """`q` plus each block's correction. They come from the last block to the first."""
    if not isinstance(q.values, RowValues):
        changes = np.concatenate([theta for _, theta in reversed(corrections)])
        return QFunction(q.values + changes.reshape(q.values.shape), diagnostics=q.diagnostics)
    values = RowValues(*(x.copy() for x in q.values))
    for block, theta in corrections:
        _add(problem, basis, theta, block.rows, values)
    fit = corrected_arrays(q.fit, basis, corrections[-1][1])
    return QFunction(values, fit=fit, diagnostics=q.diagnostics)
