"""Q at every step, in bounded memory."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from opelab.data.arrays import Floats, Ints, chunks, divide, offsets_of, rows_of, stable_order
from opelab.data.threads import side_by_side
from opelab.estimators.problem import Problem
from opelab.estimators.results import RowValues
from opelab.function_classes.basis import Basis
from opelab.function_classes.tabular import Table

MAX_ENTRIES = 2**22  # of the last steps, which are all kept; as many again go to the others
ROWS_AT_ONCE, STEPS_AT_ONCE = 512, 16


class QPath:
    """Coefficients at some steps. Between two of them Q is linear in the discounted number of steps
    left, which is exact once each step gains gamma times what the last did."""

    def __init__(
        self, problem: Problem, n_steps: int, last: Floats, starts: Floats, knots: Ints
    ) -> None:
        self._problem, self._n_steps, self._starts = problem, n_steps, starts
        self._room = max(MAX_ENTRIES // len(last), 1)
        self._stride = math.ceil(n_steps / self._room)
        self._needed = {*knots.tolist(), *(knots + 1).tolist()}
        self._kept = {n_steps - 1: last}
        self.value_curve = [float(starts @ last)]

    def add(self, step: int, theta: Floats) -> None:
        self.value_curve.append(float(self._starts @ theta))
        if self._n_steps - step <= self._room or step % self._stride == 0 or step in self._needed:
            self.keep(step, theta)

    def keep(self, step: int, theta: Floats) -> None:
        self._kept[step] = theta

    @property
    def first(self) -> Floats:
        return self._kept[0]

    @cached_property
    def _steps(self) -> Ints:
        return np.array(sorted(self._kept))

    def _between(self, steps: Ints) -> tuple[Ints, Floats]:
        """The kept step at or before each, and how far it is toward the next."""
        kept, steps = self._steps, np.minimum(steps, self._n_steps - 1)
        before = np.searchsorted(kept, steps, side="right") - 1
        first, second = kept[before], kept[np.minimum(before + 1, len(kept) - 1)]
        # Counted from the later one, so that a small gamma does not make all durations equal.
        span, part = (self._problem.duration(second - x) for x in (first, steps))
        return before, np.where(steps == first, 0.0, 1 - divide(part, span))

    def _theta(self, index: int) -> Floats:
        return self._kept[int(self._steps[min(index, len(self._steps) - 1)])]

    def at(self, steps: Ints) -> list[Floats]:
        return [
            self._theta(i) + share * (self._theta(i + 1) - self._theta(i))
            if share
            else self._theta(i)
            for i, share in zip(*self._between(steps), strict=True)
        ]

    def table(self, basis: Table) -> Floats:
        """(cells, actions)."""
        cells = self._problem.cells
        before, shares = self._between(np.arange(self._problem.data.longest))
        values = np.empty((len(cells), basis.n_actions))
        firsts = np.flatnonzero(np.diff(before, prepend=-1)).tolist()
        for first, stop in zip(firsts, [*firsts[1:], len(before)], strict=True):
            here, index = cells.at(first, stop), before[first]
            states = cells.state[here]
            values[here] = self._theta(index).reshape(basis.n_states, -1).take(states, axis=0)
            if stop > first + 1:
                later = self._theta(index + 1).reshape(basis.n_states, -1).take(states, axis=0)
                values[here] += shares[cells.step[here], None] * (later - values[here])
        return values

    def fill(self, values: RowValues, basis: Basis, rows: Ints) -> None:
        """With Q at each of `rows`, for its own step."""
        data = self._problem.data
        if isinstance(basis, Table):
            cells, theta = self._problem.cells, self.table(basis).ravel()
            by_cell = Table(cells.of_row, len(cells), data.n_actions)

            def fill_from_cells(at: slice) -> None:
                own, chunk = rows[at], by_cell.rows(rows[at])
                values.taken[own] = chunk.at(theta, data.actions[own])
                values.expected[own] = chunk.under(theta, rows_of(data.target_probs, own))

            side_by_side(fill_from_cells, chunks(len(rows), 8 * data.n_actions), len(rows))
            return
        steps = data.steps[rows]
        by_step, starts = rows[stable_order(steps)], offsets_of(np.bincount(steps))

        def fill_steps(run: range) -> None:
            thetas, columns, shares = self._for_run(np.arange(run.start, run.stop))
            of_run = by_step[starts[run.start] : starts[run.stop]]
            for at, chunk in basis.in_chunks(of_run):
                own, step = of_run[at], data.steps[of_run[at]] - run.start
                taken = chunk.at(thetas, data.actions[own])
                expected = chunk.under(thetas, rows_of(data.target_probs, own))
                for out, each in zip(values, (taken, expected), strict=True):
                    out[own] = interpolated(each, columns[step], shares[step])

        side_by_side(fill_steps, self._runs(starts), len(rows))

    def _runs(self, starts: Ints) -> Iterator[range]:
        """Of steps, each with rows enough to be worth a product, or else with many kept steps."""
        first, n_steps = 0, len(starts) - 1
        before = self._between(np.arange(n_steps))[0]
        while first < n_steps:
            enough = min(int(starts.searchsorted(starts[first] + ROWS_AT_ONCE)), n_steps) - 1
            last = min(before[enough], before[first] + STEPS_AT_ONCE)
            yield range(first, first := int(before.searchsorted(last, side="right")))

    def _for_run(self, steps: Ints) -> tuple[Floats, Ints, Floats]:
        """The kept coefficients that these steps need, and each one's place between them."""
        before, shares = self._between(steps)
        kept = range(before[0], before[-1] + 1 + bool(shares.any()))
        return np.column_stack([self._theta(index) for index in kept]), before - before[0], shares


def interpolated(values: Floats, columns: Ints, shares: Floats) -> Floats:
    """Each row's value, a share of the way from its column to the next."""
    if values.shape[1] == 1:
        return values[:, 0]
    rows, following = np.arange(len(values)), np.minimum(columns + 1, values.shape[1] - 1)
    return (1 - shares) * values[rows, columns] + shares * values[rows, following]
