"""States are numbered; a StateSpace says what the numbers stand for."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opelab.data.arrays import Array, Ints, compiled, factorize, frozen, rows_of
from opelab.errors import DataError

UNKNOWN = -1  # in place of a state's number


class Column(NamedTuple):
    """A feature: a number, or a place among some categories. NaN is a missing value."""

    name: str
    categories: tuple[str, ...] = ()
    header: str = ""  # its name in the user's table

    def decode(self, values: Array) -> Array:
        """The values as the user gave them. A missing category is None."""
        if not self.categories:
            return values.copy()
        missing = np.isnan(values)
        names = np.array(self.categories)[np.where(missing, 0, values).astype(np.int64)]
        return np.where(missing, np.array(None), names) if missing.any() else names


@dataclass(frozen=True, eq=False)
class StateSpace:
    """States 0 to size - 1. They are bare labels, or each has `features` (size, ...)."""

    size: int
    features: Array | None = None
    labels: Array | None = None
    columns: tuple[Column, ...] = ()  # what the features stand for, if they came from a table

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one observation."""
        return () if self.features is None else self.features.shape[1:]

    @property
    def has_categories(self) -> bool:
        return any(column.categories for column in self.columns)

    @property
    def flat_columns(self) -> tuple[Column, ...]:
        """One for each entry of an observation's features."""
        return self.columns or tuple(Column(f"obs_{i}") for i in range(math.prod(self.shape)))

    def observations(self, states: Ints) -> Array:
        """The states' features, or their labels."""
        seen = self.labels if self.features is None else self.features
        return states if seen is None else rows_of(seen, states)

    def as_given(self, states: Ints) -> Any:
        """What a user's policy sees: as above, but columns by name if any is categorical."""
        return self.as_columns(states) if self.has_categories else self.observations(states)

    def as_columns(self, states: Ints) -> dict[str, Array]:
        seen = self.observations(states)
        if self.features is None:
            return {"state": seen}
        flat = seen.reshape(len(states), -1)
        return {c.name: c.decode(x) for c, x in zip(self.flat_columns, flat.T, strict=True)}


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
    flat = frozen(observations.reshape(len(observations), -1))
    if (infinite := np.isinf(flat)).any():
        problem = "a feature must be finite; write a missing one as NaN"
        raise DataError(problem, column="obs", row=int(infinite.any(axis=1).argmax()))
    is_float = flat.dtype.kind == "f"
    words = flat.view(f"u{flat.itemsize if is_float else math.gcd(flat[0].nbytes, 8)}")
    minus_zero = words.dtype.type(is_float << (8 * words.itemsize - 1))
    hashes = _fingerprints(words, minus_zero)
    if np.diff(np.sort(hashes)).all():
        return StateSpace(len(flat), features=observations), np.arange(len(flat))
    _, first, places = np.unique(hashes, return_index=True, return_inverse=True)
    # Numbered as they appear, so that neighbouring rows read neighbouring memory.
    order = np.argsort(first)
    return StateSpace(len(first), features=observations[first[order]]), np.argsort(order)[places]


@compiled
def _fingerprints(words: Array, minus_zero: Any) -> Array:
    """A 64-bit hash of each row, which sorts far faster than the rows do."""
    hashes = np.empty(len(words), dtype=np.uint64)
    for row in range(len(words)):
        mixed = np.uint64(0)
        for word in words[row]:
            mixed ^= np.uint64(0) if word == minus_zero else np.uint64(word)
            mixed *= np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
            mixed ^= mixed >> np.uint64(32)
        hashes[row] = mixed
    return hashes
