"""Q at every step, in bounded memory."""

import math
from functools import cached_property

import numpy as np

from opelab.data.arrays import Floats, Ints, divide
from opelab.estimators.problem import Problem
from opelab.function_classes.tabular import Table

MAX_ENTRIES = 2**22  # of the last steps, which are all kept; as many again go to the others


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

    def between(self, steps: Ints) -> tuple[Ints, Floats]:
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
            for i, share in zip(*self.between(steps), strict=True)
        ]

    def table(self, basis: Table) -> Floats:
        """(cells, actions)."""
        cells = self._problem.cells
        before, shares = self.between(np.arange(self._problem.data.longest))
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

    def around(self, steps: Ints) -> tuple[Floats, Floats]:
        """A column for each kept step that this run of steps needs, and each step's place."""
        before, shares = self.between(steps)
        kept = range(before[0], before[-1] + 1 + bool(shares.any()))
        return np.column_stack([self._theta(index) for index in kept]), before - before[0] + shares
