"""Where the logged states lie, so that imagined ones can be kept there."""

from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Bools, Floats, divide
from opelab.data.continuous import clipping_bounds, reach

N_EXAMINED = 20_000
STEADY = 0.01  # the most that an invariant varies, where each of its terms would by about 1


class Invariants(NamedTuple):
    """Sums of the standardised features and their squares that stay the same in every logged
    state, as cos² + sin² does. No logged move says how to return to them, so a fit's small errors
    would carry a long rollout ever further away."""

    linear: Floats  # (features, invariants)
    square: Floats
    reach: Floats  # (2, invariants)

    @classmethod
    def of(cls, scores: Floats, is_moving: Bools) -> Invariants:
        # A feature with two values is a line in its own square, which says nothing of a state.
        has_inner_values = ((scores > scores.min(0)) & (scores < scores.max(0))).any(axis=0)
        is_used = np.tile(is_moving & has_inner_values, 2)
        terms = np.hstack([scores, scores**2])[:, is_used]
        centred = terms - terms.mean(axis=0)
        variances, directions = np.linalg.eigh(centred.T @ centred / len(terms))
        steady = directions[:, variances < STEADY**2]
        weights = np.zeros((len(is_used), steady.shape[1]))
        weights[is_used] = steady
        linear, square = np.split(weights, 2)
        return cls(linear, square, reach(terms @ steady))

    def correction(self, scores: Floats) -> Floats:
        """(..., features) to subtract: a step of steepest descent on their squared excess, of the
        length that would be best if they were linear."""
        values = scores @ self.linear + scores**2 @ self.square
        excess = values - values.clip(*self.reach)
        slope = excess @ self.linear.T + 2 * scores * (excess @ self.square.T)
        effect = slope @ self.linear + (2 * scores * slope) @ self.square
        return slope * divide(*((x**2).sum(axis=-1, keepdims=True) for x in (slope, effect)))


class Extent(NamedTuple):
    walls: Floats  # (2, features) the bounds at which states pile up, or infinities
    reach: Floats  # and the ends of what they can speak for
    centre: Floats  # (features,)
    spreads: Floats
    invariants: Invariants

    @classmethod
    def of(cls, states: Floats, following: Floats, is_moving: Bools) -> Extent:
        """Of the features of some rows in a random order, and of the states that they led to."""
        logged = np.vstack([states, following])
        centre, spreads = logged.mean(axis=0), logged.std(axis=0)
        examined = np.vstack([states[:N_EXAMINED], following[:N_EXAMINED]])
        invariants = Invariants.of(divide(examined - centre, spreads), is_moving)
        return cls(clipping_bounds(states), reach(logged), centre, spreads, invariants)

    def confine(self, features: Floats) -> tuple[Floats, Floats]:
        """The nearest within reach, and how far each was past that, in spreads."""
        features = features.clip(*self.walls)
        correction = self.invariants.correction(divide(features - self.centre, self.spreads))
        within = (features - self.spreads * correction).clip(*self.walls).clip(*self.reach)
        return within, divide(np.abs(features - within), self.spreads)
