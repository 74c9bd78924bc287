"""States are numbered; a StateSpace says what the numbers stand for."""

from dataclasses import dataclass

import numpy as np

from opelab.data.arrays import Array, Ints, factorize
from opelab.data.errors import DataError


@dataclass(frozen=True, eq=False)
class StateSpace:
    """States 0 to size - 1. They are bare labels, or each has `features` (size, ...)."""

    size: int
    features: Array | None = None
    labels: Array | None = None

    def observations(self, states: Ints) -> Array:
        """What a policy sees in these states."""
        seen = self.labels if self.features is None else self.features
        return states if seen is None else seen[states]

    def subset(self, states: Ints) -> "StateSpace":
        if self.features is None:
            return StateSpace(len(states), labels=self.observations(states))
        return StateSpace(len(states), features=self.features[states])


def number_states(observations: Array) -> tuple[StateSpace, Ints]:
    """Number labels (rows,) or features (rows, ...). Equal observations share a number."""
    if observations.ndim == 1:
        whole = observations.dtype.kind in "iub"
        labels, states = (
            factorize(observations.astype(np.int64, copy=False))
            if whole
            else np.unique(observations, return_inverse=True)
        )
        return StateSpace(len(labels), labels=labels), states
    flat = observations.reshape(len(observations), -1)
    finite = np.isfinite(flat).all(axis=1)
    if not finite.all():
        problem = "a feature is missing or not finite; fill it in"
        raise DataError(problem, column="obs", row=int(finite.argmin()))
    _, first, states = np.unique(_fingerprints(flat), return_index=True, return_inverse=True)
    return StateSpace(len(first), features=observations[first]), states


def _fingerprints(rows: Array) -> Array:
    """A 64-bit hash of each row, which sorts far faster than the rows do."""
    if rows.dtype.kind == "f":
        rows = rows + 0.0  # -0.0 is 0.0
    words = np.ascontiguousarray(rows).view(f"u{rows.dtype.itemsize}")
    hashes = np.zeros(len(rows), dtype=np.uint64)
    for column in words.T:
        hashes = (hashes ^ column) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
        hashes *= np.uint64(0xBF58476D1CE4E5B9)
        hashes ^= hashes >> np.uint64(32)
    return hashes
