"""States are numbered; a StateSpace says what the numbers stand for."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opelab.data.arrays import Array, Ints, factorize
from opelab.errors import DataError


class Column(NamedTuple):
    """A feature as the user gave it: a number, or one of some categories."""

    name: str
    categories: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.categories) or 1

    def encode(self, values: Array) -> Array:
        """(rows, width) from numbers, or from places among the categories; -1 becomes NaN."""
        if not self.categories:
            return values[:, None]
        return np.vstack([np.eye(self.width), np.full(self.width, np.nan)])[values]

    def decode(self, encoded: Array) -> Array:
        if not self.categories:
            return encoded[:, 0]
        return np.array(self.categories)[encoded.argmax(axis=1)]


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

    def observations(self, states: Ints) -> Array:
        """The states' features, or their labels."""
        seen = self.labels if self.features is None else self.features
        return states if seen is None else seen[states]

    def as_given(self, states: Ints) -> Any:
        """What a user's policy sees: as above, but columns by name if any is categorical."""
        return self.as_columns(states) if self.has_categories else self.observations(states)

    def as_columns(self, states: Ints) -> dict[str, Array]:
        seen = self.observations(states)
        if self.features is None:
            return {"state": seen}
        flat = seen.reshape(len(states), -1)
        columns = self.columns or [Column(f"obs_{index}") for index in range(flat.shape[1])]
        blocks = np.split(flat, np.cumsum([column.width for column in columns])[:-1], axis=1)
        return {c.name: c.decode(block).copy() for c, block in zip(columns, blocks, strict=True)}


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
    rows = np.ascontiguousarray(rows)
    words = rows.view(f"u{math.gcd(rows[0].nbytes, 8)}")
    hashes = np.zeros(len(rows), dtype=np.uint64)
    for column in words.T:
        hashes = (hashes ^ column) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
        hashes *= np.uint64(0xBF58476D1CE4E5B9)
        hashes ^= hashes >> np.uint64(32)
    return hashes
