"""Functions f(s, a) = psi(s, a)' theta, and what can be asked of them at some rows.

`theta` is a vector of `Basis.size` coefficients. Where functions are evaluated, it may have a
further axis for several functions. A `Basis` lives on numbered *points*: a log's rows, and then
the states that its episodes end in.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from opelab.data.arrays import Array, Floats, Ints, chunks
from opelab.data.target import Target

type Moment = Any  # a dense or sparse array that adds across rows
type Points = Ints | slice
type Lookup = Callable[[Ints], Target]  # the target at some points


class Ridge(NamedTuple):
    """In rows' worth: on what the actions share, and on each action's own departure from that."""

    shared: float
    own: float

    def times(self, factor: float) -> Ridge:
        return Ridge(factor * self.shared, factor * self.own)


# Draws a ratio toward 1 by about ten rows. Any less, and few held-out rows get most of the weight.
RATIO_RIDGE = Ridge(10.0, 80.0)


class Rows(ABC):
    """The features at some points."""

    @abstractmethod
    def at(self, theta: Floats, actions: Array) -> Floats:
        """f(s, a) at each row."""

    @abstractmethod
    def under(self, theta: Floats, target: Target) -> Floats:
        """The expectation of f(s, .) at each row."""

    @abstractmethod
    def by_action(self, theta: Floats) -> Floats:
        """(rows, actions) f(s, a) for one function."""

    @abstractmethod
    def sum_at(self, values: Floats, actions: Array) -> Floats:
        """sum values * psi(s, a)."""

    @abstractmethod
    def sum_by_action(self, weights: Array) -> Floats:
        """sum over rows and actions of weights (rows, actions) * psi(s, a)."""

    def sum_under(self, values: Floats, target: Target) -> Floats:
        """sum values * the expectation of psi(s, .)."""
        probs = target.table
        totals = probs.sum(axis=1, keepdims=True, dtype=np.float64)
        return self.sum_by_action(probs * (values[:, None] / totals))

    @abstractmethod
    def gram(self, weights: Floats, actions: Array) -> Moment:
        """sum weights * psi psi', in the form that the basis's solver takes."""


class Solver(ABC):
    """Weighted least squares, for one Gram matrix."""

    @abstractmethod
    def __call__(self, sums: Floats) -> Floats:
        """The fit to y, from sum weights * psi y."""

    def near(self, theta: Floats, sums: Floats) -> Floats:
        """The fit that backs off to `theta`."""
        return theta + self(sums - self.sums_of(theta))

    @abstractmethod
    def sums_of(self, theta: Floats) -> Floats:
        """The Gram matrix times theta."""

    def bounded(self, sums: Floats) -> Floats:
        """The fit, with whatever keeps it stable when it is iterated."""
        return self(sums)

    @abstractmethod
    def ratio(self, mass: Floats) -> Floats:
        """The w for which sum weights * w psi is `mass`, as nearly as the rows allow."""

    @abstractmethod
    def state_ratio(self, mass: Floats) -> Floats:
        """The same, for a w and a mass that ignore the action."""


class Basis(ABC):
    name: str  # of the function class that it came from
    size: int
    n_actions: int
    width: int  # numbers that a row takes while it is worked on
    cross_width: int  # and while its move is
    most_moves = math.inf  # rows past which their cross moment is taken from a sample
    constant: Floats  # theta of the function 1
    reward_ridge = value_ridge = RATIO_RIDGE
    held_out_error = 0.0  # summed over the main labels, as shares of their variances
    may_diverge = False  # whether iterated fits can run away, unless the ridge is raised
    tolerance = 3e-4  # an iteration may stop when the rest of it is known to this share
    rows_per_fit = 1  # steps share a fit of their own until they have this many rows

    @abstractmethod
    def rows(self, points: Points) -> Rows: ...

    @abstractmethod
    def cross(
        self, rows: Rows, weights: Floats, actions: Array, following: Ints, target: Lookup
    ) -> Moment:
        """The matrix from the next step's function to sum weights * psi(s, a) V(following)."""

    def total(self, mass: Floats) -> float:
        """Of a mass on the features: what it gives the function 1."""
        return float(mass.sum())

    @abstractmethod
    def solver(self, gram: Moment, ridge: Ridge) -> Solver:
        """Where there are no rows, its fits back off to the rows' mean."""

    @abstractmethod
    def select(self, points: Ints) -> Basis:
        """The same functions on some of the points, numbered anew."""

    def keep_design(self, n_targets: int) -> None:  # noqa: B027
        """Spend memory on the passes over all points that these targets will make."""

    def correction_solver(self, gram: Moment) -> Solver:
        """For a fit that is added to another, and so should be small where rows are few."""
        return self.solver(gram, RATIO_RIDGE.times(3))

    def in_chunks(self, points: Ints, width: int = 0) -> Iterator[tuple[slice, Rows]]:
        """Places in `points`, and their rows. `width` is the caller's own need for each row."""
        for places in chunks(len(points), max(self.width, width)):
            yield places, self.rows(points[places])


class Regression:
    """Weighted least squares on fixed rows, for any number of targets in turn."""

    def __init__(self, basis: Basis, points: Ints, actions: Array, weights: Floats) -> None:
        self._chunks = list(basis.in_chunks(points))
        self._actions, self._weights = actions, weights
        self.gram = sum(rows.gram(weights[at], actions[at]) for at, rows in self._chunks)

    def sums(self, targets: Floats) -> Floats:
        weighted = np.where(self._weights > 0, self._weights * targets, 0.0)
        first, *rest = (rows.sum_at(weighted[at], self._actions[at]) for at, rows in self._chunks)
        return sum(rest, first)

    def at(self, theta: Floats) -> Floats:
        return np.concatenate([rows.at(theta, self._actions[at]) for at, rows in self._chunks])

    def under(self, theta: Floats, target: Target) -> Floats:
        return np.concatenate([rows.under(theta, target[at]) for at, rows in self._chunks])
