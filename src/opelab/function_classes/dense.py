"""Ridge regression on dense features: f(s, a) = phi(s)' shared + phi(s)[:m]' own_a.

theta is `shared` (p,) and then `own` (actions, m). Only the first m features act differently for
each action, so that the size stays bounded however many actions there are.
"""

import copy
from collections.abc import Iterator

import numpy as np

from opelab.data.arrays import Array, Bools, Floats, Ints, stable_order, unit_of
from opelab.data.target import Target
from opelab.function_classes.basis import Lookup, Moment, Points, Ridge, Rows, Solver
from opelab.function_classes.features import LEADING_INPUTS, Design, Features
from opelab.function_classes.inputs import MAX_INPUTS, Inputs
from opelab.function_classes.learned import ROWS_PER_COEFFICIENT, LearnedBasis

# Own coefficients. An iterated fit has a moment for each pair of them, and a single one does not.
MAX_OWN_IF_ITERATED, MAX_OWN = 900, 12_000
ROWS_PER_OWN, FEWEST_OWN = 8, 16  # more than an action's rows can tell apart would only cost time
MAX_CROSS_PRODUCTS = 1e10  # about a third of a second
FEW_FUNCTIONS = 32  # times actions, up to which all are evaluated sooner than the rows are sorted


def dense_design(features: Features, encoded: Array) -> Array:
    """A constant, the inputs and their features, in the order in which actions get their own."""
    leading, others = np.split(encoded[:, :MAX_INPUTS], [LEADING_INPUTS], axis=1)
    blocks = np.ones((len(encoded), 1)), leading, features(encoded), others
    return np.concatenate(blocks, axis=1, dtype=np.float32)


class DenseBasis(LearnedBasis):
    may_diverge = True

    def __init__(
        self, name: str, inputs: Inputs, features: Features, n_actions: int, most_own: int
    ) -> None:
        super().__init__(name, inputs, features, n_actions)
        self.entries_per_row = p = self.design_of(inputs[:1]).shape[1]
        telling = max(len(inputs) // n_actions // ROWS_PER_OWN, FEWEST_OWN)
        self._m = min(p, most_own // n_actions, telling)
        self.size = p + n_actions * self._m
        self.width, self.cross_width = max(p, n_actions), self.size
        self.most_moves = MAX_CROSS_PRODUCTS / (p * self.size)
        self.is_unused = np.zeros(p, dtype=bool)
        self.constant = np.eye(1, self.size)[0]
        self.rows_per_fit = ROWS_PER_COEFFICIENT * min(self.size, inputs.n_distinct * n_actions)

    def design_of(self, encoded: Array) -> Design:
        return dense_design(self.features, encoded)

    def coefficients(self, theta: Floats) -> Floats:
        p = self.entries_per_row
        coefficients = np.tile(theta[:p, None], self.n_actions)
        coefficients[: self._m] += theta[p:].reshape(self.n_actions, self._m).T
        return coefficients

    def rows(self, points: Points) -> DenseRows:
        return DenseRows(self.design(points), self._m, self.n_actions)

    def cross(
        self, rows: Rows, weights: Floats, actions: Ints, following: Ints, target: Lookup
    ) -> Moment:
        assert isinstance(rows, DenseRows)
        order = slice(None) if _is_sorted(actions) else stable_order(actions)
        rows, following = DenseRows(rows.design[order], self._m, self.n_actions), following[order]
        probs = target(following).table
        return rows.cross(weights[order], actions[order], self.design(following), probs)

    def total(self, mass: Floats) -> float:
        return float(mass[0])

    def solver(self, gram: Moment, ridge: Ridge) -> Solver:
        return RidgeSolver(gram, self._m, ridge, self.is_unused, n_of_states=self.entries_per_row)

    def without_features(self) -> DenseBasis:
        """Its fits use only the constant and the inputs."""
        other = copy.copy(self)
        other.is_unused = self._are_features()
        return other

    def _are_features(self) -> Bools:
        n_inputs = min(self.inputs.width, MAX_INPUTS)
        n_leading = min(n_inputs, LEADING_INPUTS)
        widths = 1 + n_leading, self.entries_per_row - 1 - n_inputs, n_inputs - n_leading
        return np.repeat([False, True, False], widths)


class DenseRows(Rows):
    """Products are in float32, whatever the scale of the values."""

    def __init__(self, design: Array, m: int, n_actions: int) -> None:
        self.design, self._m, self._n_actions = design, m, n_actions

    def at(self, theta: Floats, actions: Ints) -> Floats:
        shared, own, unit = self._split(theta)
        if self._m < self._n_actions:
            leading = self.design[:, : self._m]
            values = self.design @ shared + np.einsum("nm,nmr->nr", leading, own[actions])
        elif self._n_actions * shared.shape[1] <= FEW_FUNCTIONS and not _is_sorted(actions):
            each = self._each_action(shared, own).reshape(-1, shared.shape[1])
            values = each.take(np.arange(len(actions)) * self._n_actions + actions, axis=0)
        else:
            values = np.empty((len(actions), shared.shape[1]), dtype=np.float32)
            for action, rows in self._by_action(actions):
                coefficients = shared.copy()
                coefficients[: self._m] += own[action]
                values[rows] = self.design[rows] @ coefficients
        return restored(values, theta, unit)

    def under(self, theta: Floats, target: Target) -> Floats:
        shared, own, unit = self._split(theta)
        (n_actions, m, n_functions), probs = own.shape, _normalised(target.table)
        # The order of the products decides the size of what lies between them.
        if m < n_actions:
            mixed = (probs @ own.reshape(n_actions, -1)).reshape(len(probs), m, n_functions)
            values = self.design @ shared + np.einsum("nm,nmr->nr", self.design[:, :m], mixed)
        else:
            values = np.einsum("na,nar->nr", probs, self._each_action(shared, own))
        return restored(values, theta, unit)

    def _each_action(self, shared: Array, own: Array) -> Array:
        """(rows, actions, functions)."""
        coefficients = np.repeat(shared[:, None], self._n_actions, axis=1)
        coefficients[: self._m] += own.transpose(1, 0, 2)
        values = self.design @ coefficients.reshape(len(shared), -1)
        return values.reshape(len(values), *coefficients.shape[1:])

    def by_action(self, theta: Floats) -> Floats:
        shared, own, unit = self._split(theta)
        return self._each_action(shared, own)[..., 0] * unit + theta[0]

    def sum_at(self, values: Floats, actions: Ints) -> Floats:
        unit = unit_of(values)
        scaled = (values / unit).astype(np.float32)
        return self._sums(scaled[:, None], actions, self.design)[:, 0] * unit

    def sum_by_action(self, weights: Array) -> Floats:
        unit = unit_of(weights)
        scaled = (weights / unit).astype(np.float32)
        own = scaled.T @ self.design[:, : self._m]
        return np.append(scaled.sum(axis=1) @ self.design, own).astype(np.float64) * unit

    def gram(self, weights: Floats, actions: Ints) -> Moment:
        """(size, p): the columns of the shared features, from which the others follow."""
        rooted = self._weighted(np.sqrt(weights))  # a symmetric product takes half the time
        return self._sums(rooted, actions, rooted)

    def cross(self, weights: Floats, actions: Ints, reached: Array, probs: Array) -> Moment:
        """The rows must be sorted by action, or they will be copied."""
        (n, p), m = self.design.shape, self._m
        expected = np.empty((n, p - m + self._n_actions * m), dtype=np.float32)
        expected[:, : p - m] = reached[:, m:]
        own = expected[:, p - m :].reshape(n, self._n_actions, m)
        np.multiply(_normalised(probs)[:, :, None], reached[:, None, :m], out=own)
        sums = self._sums(expected, actions, self._weighted(weights))
        # The first m shared columns are the sums of the actions' own.
        leading = sums[:, p - m :].reshape(len(sums), self._n_actions, m).sum(axis=1)
        return np.hstack([leading, sums])

    def _weighted(self, weights: Floats) -> Array:
        return self.design * weights.astype(np.float32)[:, None]

    def _sums(self, values: Array, actions: Ints, design: Array) -> Floats:
        """(size, columns) sum of psi(s, a) values', with `design` as the features."""
        p, m = design.shape[1], self._m
        sums = np.zeros((p + self._n_actions * m, values.shape[1]))
        own = sums[p:].reshape(self._n_actions, m, values.shape[1])
        for action, rows in self._by_action(actions):
            left = design[rows]
            own[action] = left[:, :m].T @ (left if values is design else values[rows])
        sums[:m], sums[m:p] = own.sum(axis=0), design[:, m:].T @ values
        return sums

    def _by_action(self, actions: Ints) -> Iterator[tuple[int, Ints | slice]]:
        order = None if _is_sorted(actions) else stable_order(actions)
        counts = np.bincount(actions)
        stops = counts.cumsum()
        for action in np.flatnonzero(counts):
            run = slice(stops[action] - counts[action], stops[action])
            yield int(action), run if order is None else order[run]

    def _split(self, theta: Floats) -> tuple[Array, Array, Floats]:
        (scaled, unit), p = in_own_units(theta), self.design.shape[1]
        return scaled[:p], scaled[p:].reshape(self._n_actions, self._m, scaled.shape[1]), unit


def in_own_units(theta: Floats) -> tuple[Array, Floats]:
    """Each function in a unit of its own, and without its constant, which would take float32's
    digits. Also those units."""
    varying = theta.reshape(len(theta), -1).copy()
    varying[0] = 0
    unit = np.ldexp(0.5, np.frexp(np.abs(varying).max(axis=0))[1])
    return (varying / unit).astype(np.float32), unit


def restored(values: Array, theta: Floats, unit: Floats) -> Floats:
    whole = values * unit
    whole += theta[0]
    return whole.reshape(len(values), *theta.shape[1:])


def _is_sorted(actions: Ints) -> bool:
    return bool((actions[1:] >= actions[:-1]).all())


def _normalised(probs: Array) -> Array:
    single = probs.astype(np.float32)
    return single / (single @ np.ones(probs.shape[1], dtype=np.float32))[:, None]


class RidgeSolver(Solver):
    """Each action's own block is eliminated first, which leaves a p x p system. The first
    `n_of_states` shared features ignore the action."""

    def __init__(
        self, gram: Floats, m: int, ridge: Ridge, is_unused: Bools, n_of_states: int
    ) -> None:
        self._gram, self._n_of_states = gram, n_of_states
        self._p = p = gram.shape[1]
        rounding = 2e-7 * np.trace(gram[:p]) / p + 1e-9  # of float32 sums
        barrier = 1e15 * is_unused
        penalty = np.diag(np.append(1e-9, np.full(p - 1, ridge.shared + rounding)) + barrier)
        self._shared_gram = gram[:p] + penalty
        coupling = gram[p:].reshape((len(gram) - p) // max(m, 1), m, p)
        self._own_inverse = np.linalg.inv(
            coupling[:, :, :m] + np.diag(ridge.own + rounding + barrier[:m])
        )
        self._own_on_shared = (self._own_inverse @ coupling).reshape(-1, p)
        self._inverse = np.linalg.inv(self._shared_gram - gram[p:].T @ self._own_on_shared)

    def __call__(self, sums: Floats) -> Floats:
        of_shared, of_own = sums[: self._p], sums[self._p :]
        shared = self._inverse @ (of_shared - of_own @ self._own_on_shared)
        own = self._own_inverse @ of_own.reshape(*self._own_inverse.shape[:2], 1)
        return np.concatenate([shared, own.ravel() - self._own_on_shared @ shared])

    def sums_of(self, theta: Floats) -> Floats:
        (n_actions, m, _), p = self._own_inverse.shape, self._p
        sums = self._gram @ theta[:p]
        sums[:p] += theta[p:] @ self._gram[p:]
        own_grams = self._gram[p:].reshape(n_actions, m, p)[:, :, :m]
        sums[p:] += (own_grams @ theta[p:].reshape(n_actions, m, 1)).ravel()
        return sums

    def ratio(self, mass: Floats) -> Floats:
        return self(mass)

    def state_ratio(self, mass: Floats) -> Floats:
        theta, n = np.zeros(len(mass)), self._n_of_states
        theta[:n] = np.linalg.solve(self._shared_gram[:n, :n], mass[:n])
        return theta
