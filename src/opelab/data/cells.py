"""The distinct (step, state) pairs of a log: where a table's Q function lives."""

from functools import cached_property

import numpy as np

from opelab.data.arrays import Array, Floats, Ints, factorize, frozen, sum_by
from opelab.data.trajectories import Trajectories


class Cells:
    """Sorted by step. There are never more cells than rows, whatever the horizon."""

    def __init__(self, data: Trajectories) -> None:
        space, states = data.numbered_states()
        keys, of_row = factorize(data.steps * space.size + states)
        self.of_row: Ints = frozen(of_row)
        self.step, self.state = np.divmod(keys, space.size)
        self._starts = np.searchsorted(self.step, np.arange(data.longest + 1))
        self._data = data

    def __len__(self) -> int:
        return len(self.step)

    def at(self, first: int, stop: int | None = None) -> slice:
        """The cells of one step, or of a range of steps. Steps that are not logged have none."""
        last = len(self._starts) - 1
        stop = first + 1 if stop is None else stop
        return slice(self._starts[min(first, last)], self._starts[min(stop, last)])

    @cached_property
    def counts(self) -> Floats:
        """(cells,) of rows, by their sample weights."""
        return sum_by(self.of_row, self._weighted(None), len(self))

    def _weighted(self, values: Array | None) -> Array | None:
        data = self._data
        return data.unequal_row_weights if values is None else data.weighted_rows(values)

    @cached_property
    def policy(self) -> Floats:
        """(cells, actions) the target's mean probabilities."""
        sums = self._data.target.sums_by(self.of_row, len(self), self._weighted(None))
        return sums / sums.sum(axis=1, keepdims=True)

    @cached_property
    def _pair_of_row(self) -> Ints:
        return self.of_row * self._data.n_actions + self._data.actions

    def sum_by_action(self, values: Array | None) -> Floats:
        """(cells, actions) sums of `values` (rows,), or counts of rows, by their sample weights."""
        n_actions, values = self._data.n_actions, self._weighted(values)
        return sum_by(self._pair_of_row, values, len(self) * n_actions).reshape(-1, n_actions)
