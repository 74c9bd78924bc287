"""All that is learned from a sample: the features, which rows matter, and which steps differ."""

from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, Ints
from opelab.function_classes.basis import RATIO_RIDGE, Basis, Points, Ridge


class Periods(NamedTuple):
    """Runs of steps that pay differently. Each one's fit is the pooled fit plus a correction."""

    starts: Ints = np.zeros(1, dtype=np.int64)
    ridge: Ridge = RATIO_RIDGE  # on the corrections
    moves_differ: bool = False  # whether what follows a step differs too

    def of(self, steps: Ints | int) -> Ints:
        return np.searchsorted(self.starts, steps, side="right") - 1

    def split(self, steps: Ints, rows: Ints) -> list[Points]:
        """For each period, its places among `rows`."""
        if len(self.starts) == 1:
            return [slice(None)]
        periods = self.of(steps[rows])
        return [np.flatnonzero(periods == period) for period in range(len(self.starts))]


class Representation(NamedTuple):
    basis: Basis
    # How much each row weighs in a fit: more where the target goes, if that is known.
    state_emphasis: Floats | None = None  # (rows,) with mean 1
    action_emphasis: Floats | None = None  # (rows,) with mean 1 in each state
    periods: Periods = Periods()
    sample_weights: Floats | None = None  # (rows,) how many each stands for

    def weights(self, rows: Ints, *, of_states: bool = False) -> Floats:
        weights = np.ones(len(rows))
        of_actions = None if of_states else self.action_emphasis
        for factor in (self.state_emphasis, of_actions, self.sample_weights):
            if factor is not None:
                weights *= factor[rows]
        return weights

    def select(self, rows: Ints, points: Ints) -> Representation:
        factors = self.state_emphasis, self.action_emphasis, self.sample_weights
        of_states, of_actions, weights = (None if x is None else x[rows] for x in factors)
        basis = self.basis.select(points)
        return Representation(basis, of_states, of_actions, self.periods, weights)
