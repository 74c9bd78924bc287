"""What bases on learned features have in common."""

import copy
from abc import abstractmethod
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from opelab.data.arrays import Array, Floats, Ints, chunks
from opelab.function_classes.basis import Basis, Points
from opelab.function_classes.features import Design, Features
from opelab.function_classes.inputs import Inputs

MAX_KEPT_ENTRIES = 10**8  # for each target: a larger design is computed whenever it is needed
ROWS_PER_COEFFICIENT = 10


class LearnedBasis(Basis):
    """Functions of `features(inputs)`."""

    entries_per_row: int

    def __init__(self, name: str, inputs: Inputs, features: Features, n_actions: int) -> None:
        self.name, self.inputs, self.features, self.n_actions = name, inputs, features, n_actions

    @abstractmethod
    def design_of(self, encoded: Array) -> Design: ...

    @abstractmethod
    def coefficients(self, theta: Floats) -> Floats:
        """(features, actions), such that the design times these is f."""

    def design(self, points: Points) -> Design:
        if len(self.inputs) * self.entries_per_row > MAX_KEPT_ENTRIES * min(self.n_targets, 3):
            return self._computed(points)
        whole = self._whole_design
        is_gather = isinstance(whole, np.ndarray) and not isinstance(points, slice)
        return whole.take(points, axis=0) if is_gather else whole[points]

    @cached_property
    def _whole_design(self) -> Design:
        first, *others = runs = list(chunks(len(self.inputs), self.entries_per_row))
        if sparse.issparse(leading := self._computed(first)):
            return sparse.vstack([leading, *map(self._computed, others)], format="csr")
        whole = np.empty((len(self.inputs), leading.shape[1]), dtype=leading.dtype)
        for run in runs:
            whole[run] = leading if run is first else self._computed(run)
        return whole

    def _computed(self, points: Points) -> Design:
        inputs = self.inputs
        states = inputs.states[points]
        if 4 * inputs.space.size > len(states) or not inputs.depend_on_state_alone:
            return self.design_of(inputs[points])
        _, first, place = np.unique(states, return_index=True, return_inverse=True)
        return self.design_of(inputs[np.arange(len(inputs))[points][first]])[place]

    def on(self, inputs: Inputs) -> Self:
        """The same functions on other points."""
        other = copy.copy(self)
        other.inputs = inputs
        vars(other).pop("_whole_design", None)
        return other

    def select(self, points: Ints) -> Self:
        return self.on(self.inputs.select(points))
