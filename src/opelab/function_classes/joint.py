"""Ridge regression on features of the state and the action together.

The expectation under a target is the mean of the features at a few of its actions.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from opelab.data.arrays import Array, Bools, Floats, Ints, compiled, frozen, unit_of
from opelab.data.target import Target
from opelab.function_classes.action_inputs import ActionEncoder, Effects, JointInputs
from opelab.function_classes.basis import Lookup, Moment, Points, Ridge, Rows, Solver
from opelab.function_classes.dense import DenseBasis, RidgeSolver, in_own_units, restored
from opelab.function_classes.features import Design, Features, Fourier
from opelab.function_classes.inputs import MAX_INPUTS


def joint_blocks(
    features: Features, waves: Fourier, acting: ActionEncoder, encoded: Array
) -> list[Array]:
    """What ignores the action comes first. With the products a quadratic is exact."""
    own, states, learned = *np.split(encoded, [acting.width], axis=1), features(encoded)
    return [
        *(np.ones((len(encoded), 1), np.float32), states[:, :MAX_INPUTS], waves(states)),
        *(own, _products(frozen(encoded), min(acting.n_factors, encoded.shape[1]))),
        learned.toarray() if sparse.issparse(learned) else learned,
    ]


@compiled
def _products(inputs: Array, n_factors: int) -> Array:
    """Of the leading inputs, in pairs."""
    products = np.empty((len(inputs), n_factors * (n_factors + 1) // 2), dtype=np.float32)
    for row in range(len(inputs)):
        column = 0
        for first in range(n_factors):
            for second in range(first + 1):
                products[row, column] = inputs[row, first] * inputs[row, second]
                column += 1
    return products


class JointBasis(DenseBasis):
    """As a dense basis with one action, and no coefficients of that action's own."""

    inputs: JointInputs

    def __init__(self, name: str, inputs: JointInputs, features: Features) -> None:
        super().__init__(name, inputs, features, 1, most_own=0)

    def _blocks(self, encoded: Array) -> list[Array]:
        inputs = self.inputs
        return joint_blocks(self.features, inputs.waves, inputs.action_encoder, encoded)

    def design_of(self, encoded: Array) -> Design:
        return np.concatenate(self._blocks(encoded), axis=1, dtype=np.float32)

    def rows(self, points: Points) -> JointRows:  # type: ignore[override]
        return JointRows(
            self, np.arange(len(self.inputs))[points] if isinstance(points, slice) else points
        )

    def cross(
        self, rows: Rows, weights: Floats, actions: Array, following: Ints, target: Lookup
    ) -> Moment:
        assert isinstance(rows, JointRows)
        weighted = rows.design_at(actions) * weights.astype(np.float32)[:, None]
        reached = self.rows(following).design_under(target(following))
        return (weighted.T @ reached).astype(np.float64)

    @cached_property
    def _widths(self) -> list[int]:
        return [block.shape[1] for block in self._blocks(self.inputs[:1])]

    def solver(self, gram: Moment, ridge: Ridge) -> Solver:
        return RidgeSolver(gram, 0, ridge, self.is_unused, n_of_states=sum(self._widths[:3]))

    def _are_features(self) -> Bools:
        return np.repeat([False, False, True, False, False, True], self._widths)


class JointRows(Rows):
    def __init__(self, basis: JointBasis, points: Ints) -> None:
        self._basis, self._points = basis, points

    def design_at(self, actions: Array) -> Array:
        if np.array_equal(actions, self._basis.inputs.actions[self._points]):
            return self._as_logged
        return self._mean_design([actions])

    def design_under(self, target: Target) -> Array:
        return self._mean_design(list(target.draws(self._points).swapaxes(0, 1)))

    @cached_property
    def _as_logged(self) -> Array:
        return self._basis.design(self._points)

    def _mean_design(self, actions: list[Array]) -> Array:
        first, *others = map(
            self._basis.design_of, self._basis.inputs.with_each(self._points, actions)
        )
        return sum(others, first) / np.float32(len(actions)) if others else first

    @cached_property
    def _at_every_action(self) -> Array:
        encoder, n = self._basis.inputs.action_encoder, len(self._points)
        assert isinstance(encoder, Effects)
        pairs = JointRows(self._basis, self._points.repeat(len(encoder.popularity)))
        return pairs._mean_design([np.tile(np.arange(len(encoder.popularity)), n)])

    def at(self, theta: Floats, actions: Array) -> Floats:
        return values_of(self.design_at(actions), theta)

    def under(self, theta: Floats, target: Target) -> Floats:
        return values_of(self.design_under(target), theta)

    def by_action(self, theta: Floats) -> Floats:
        return values_of(self._at_every_action, theta).reshape(len(self._points), -1)

    def sum_at(self, values: Floats, actions: Array) -> Floats:
        return _sums(self.design_at(actions), values)

    def sum_under(self, values: Floats, target: Target) -> Floats:
        return _sums(self.design_under(target), values)

    def sum_by_action(self, weights: Array) -> Floats:
        return _sums(self._at_every_action, weights.ravel())

    def gram(self, weights: Floats, actions: Array) -> Moment:
        rooted = self.design_at(actions) * np.sqrt(weights).astype(np.float32)[:, None]
        return (rooted.T @ rooted).astype(np.float64)


def values_of(design: Array, theta: Floats) -> Floats:
    scaled, unit = in_own_units(theta)
    return restored(design @ scaled, theta, unit)


def _sums(design: Array, values: Floats) -> Floats:
    unit = unit_of(values)
    return ((values / unit).astype(np.float32) @ design).astype(np.float64) * unit
