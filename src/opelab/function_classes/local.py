"""Regression on local features. theta is a flat (centres, actions) table."""

from functools import cached_property

import numpy as np
from scipy import sparse

from opelab.data.arrays import Array, Floats, Ints, divide
from opelab.data.target import Target
from opelab.function_classes.basis import RATIO_RIDGE, Lookup, Moment, Points, Ridge, Rows, Solver
from opelab.function_classes.features import Design, Local
from opelab.function_classes.inputs import Inputs
from opelab.function_classes.learned import ROWS_PER_COEFFICIENT, LearnedBasis
from opelab.function_classes.tabular import Means

SLIVER = 0.5  # of a row's weight: any less at a centre says nothing of it


class LocalBasis(LearnedBasis):
    def __init__(self, inputs: Inputs, features: Local, n_actions: int, pull: float) -> None:
        """`pull` draws each coefficient toward its weighted average, as a share of its weight."""
        super().__init__("linear", inputs, features, n_actions)
        self._pull = pull if features.n_nearest > 1 else 1e-9
        self.size, self.entries_per_row = len(features.centres) * n_actions, features.n_nearest
        self.width, self.constant = max(features.n_nearest, n_actions), np.ones(self.size)
        self.cross_width = features.n_nearest * n_actions
        self.rows_per_fit = ROWS_PER_COEFFICIENT * self.size

    def design_of(self, encoded: Array) -> Design:
        return self.features(encoded)

    def coefficients(self, theta: Floats) -> Floats:
        return theta.reshape(-1, self.n_actions)

    def rows(self, points: Points) -> LocalRows:
        return LocalRows(self.design(points), self.n_actions)

    def cross(
        self, rows: Rows, weights: Floats, actions: Ints, following: Ints, target: Lookup
    ) -> Moment:
        assert isinstance(rows, LocalRows)
        probs = target(following).table
        places, taken = np.nonzero(probs)
        shares = probs[places, taken] / probs.sum(axis=1)[places]
        left = rows.psi(actions, weights)[places]
        return (left.T @ self.rows(following[places]).psi(taken, shares)).tocsr()

    def solver(self, gram: Moment, ridge: Ridge) -> Solver:
        return _PulledToAverage(gram, self.n_actions, self._pull)


class LocalRows(Rows):
    def __init__(self, design: sparse.csr_array, n_actions: int) -> None:
        self.design, self._n_actions = design, n_actions

    def psi(self, actions: Ints, weights: Floats | None = None) -> sparse.csr_array:
        design, repeats = self.design, np.diff(self.design.indptr)
        columns = design.indices * np.int64(self._n_actions) + actions.repeat(repeats)
        values = design.data if weights is None else design.data * weights.repeat(repeats)
        shape = (design.shape[0], design.shape[1] * self._n_actions)
        return sparse.csr_array((values, columns, design.indptr), shape=shape)

    def at(self, theta: Floats, actions: Ints) -> Floats:
        return self.psi(actions) @ theta

    def under(self, theta: Floats, target: Target) -> Floats:
        probs = target.table
        each = self.by_action(theta).reshape(*probs.shape, *theta.shape[1:])
        return np.einsum("na,na...->n...", probs / probs.sum(axis=1, keepdims=True), each)

    def by_action(self, theta: Floats) -> Floats:
        return self.design @ theta.reshape(self.design.shape[1], -1)

    def sum_at(self, values: Floats, actions: Ints) -> Floats:
        return values @ self.psi(actions)

    def sum_by_action(self, weights: Array) -> Floats:
        return (self.design.T @ weights).ravel()

    def gram(self, weights: Floats, actions: Ints) -> Moment:
        return (self.psi(actions, weights).T @ self.psi(actions)).tocsr()


class _PulledToAverage(Solver):
    """A weighted average cannot amplify an error. Least squares can, and iterated it diverges.
    So the fit is the average, plus a ridge regression on what that leaves."""

    def __init__(self, gram: sparse.csr_array, n_actions: int, pull: float) -> None:
        self._gram, self._pull = gram, pull
        self._mass = gram.sum(axis=1).reshape(-1, n_actions)
        self._pooled = Means(self._mass.sum(axis=1, keepdims=True))
        # A trace of the centre's mean decides for an action that has next to no weight there.
        self._trace = 1e-3 * self._pooled.counts / n_actions + 1e-100
        self._supported = Means(self._mass * (self._mass >= min(SLIVER, self._mass.max())))

    def _average(self, sums: Floats) -> Floats:
        table = sums.reshape(self._mass.shape)
        pooled = self._pooled(table.sum(axis=1))[:, None]
        return (pooled + (table - pooled * self._mass) / (self._mass + self._trace)).ravel()

    @cached_property
    def _factors(self) -> tuple[Floats, Moment]:
        from scipy.sparse.linalg import splu

        unit = divide(1.0, np.sqrt(self._mass * (self._mass > 1e-200))).ravel()
        scaling = sparse.diags_array(unit)
        scaled = scaling @ self._gram @ scaling + self._pull * sparse.eye_array(len(unit))
        return unit, splu(scaled.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})

    def _refined(self, average: Floats, sums: Floats) -> Floats:
        unit, factor = self._factors
        return average + unit * factor.solve(unit * (sums - self.sums_of(average)))

    def __call__(self, sums: Floats) -> Floats:
        return self._refined(self._average(sums), sums)

    def sums_of(self, theta: Floats) -> Floats:
        return self._gram @ theta

    def near(self, theta: Floats, sums: Floats) -> Floats:
        """An average alone, since a few rows' least squares would not be stable."""
        return theta + self._average(sums - self.sums_of(theta))

    def bounded(self, sums: Floats) -> Floats:
        """Within the range of the averages, since a conditional mean is within its targets'."""
        average = self._average(sums)
        return self._refined(average, sums).clip(average.min(), average.max())

    def ratio(self, mass: Floats) -> Floats:
        """That of the average, which is never negative."""
        return self._conserving(self._supported.ratio(mass), mass)

    def state_ratio(self, mass: Floats) -> Floats:
        by_centre = mass.reshape(self._mass.shape).sum(axis=1)
        ratios = by_centre / (self._pooled.counts[:, 0] + RATIO_RIDGE.shared)
        return self._conserving(ratios.repeat(self._mass.shape[1]), mass)

    def _conserving(self, theta: Floats, mass: Floats) -> Floats:
        return theta * (mass.sum() / (np.vdot(self._mass, theta) or 1.0))
