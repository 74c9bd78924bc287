"""What bases on learned features have in common."""

import copy
from abc import abstractmethod
from typing import Self

import numpy as np
from scipy import sparse

from opelab.data.arrays import Array, Floats, Ints, chunks
from opelab.data.threads import side_by_side
from opelab.function_classes.basis import Basis, Points
from opelab.function_classes.features import Design, Features
from opelab.function_classes.inputs import Inputs

# A design is kept from its first use, or when asked to for each of some targets, up to these sizes.
# A larger one is computed wherever it is needed.
FEW_ENTRIES, MAX_KEPT_ENTRIES = 2 * 10**7, 10**8
ROWS_PER_COEFFICIENT = 10


class LearnedBasis(Basis):
    """Functions of `features(inputs)`."""

    entries_per_row: int
    _whole_design: Design | None = None

    def __init__(self, name: str, inputs: Inputs, features: Features, n_actions: int) -> None:
        self.name, self.inputs, self.features, self.n_actions = name, inputs, features, n_actions

    @abstractmethod
    def design_of(self, encoded: Array) -> Design: ...

    @abstractmethod
    def coefficients(self, theta: Floats) -> Floats:
        """(features, actions), such that the design times these is f."""

    def design(self, points: Points) -> Design:
        if self._whole_design is None and self._n_entries <= FEW_ENTRIES:
            self.keep_design(1)
        if (whole := self._whole_design) is None:
            return self._computed(points)
        is_gather = isinstance(whole, np.ndarray) and not isinstance(points, slice)
        return whole.take(points, axis=0) if is_gather else whole[points]

    def keep_design(self, n_targets: int) -> None:
        if self._whole_design is None and self._n_entries <= MAX_KEPT_ENTRIES * min(n_targets, 3):
            self._whole_design = self._at_every_point()

    @property
    def _n_entries(self) -> int:
        return len(self.inputs) * self.entries_per_row

    def _at_every_point(self) -> Design:
        n_points = len(self.inputs)
        first, *others = chunks(n_points, self.entries_per_row)
        if sparse.issparse(leading := self._computed(first)):
            rest = side_by_side(self._computed, others, n_points)
            return sparse.vstack([leading, *rest], format="csr")
        whole = np.empty((n_points, leading.shape[1]), dtype=leading.dtype)
        whole[first] = leading
        side_by_side(lambda run: np.copyto(whole[run], self._computed(run)), others, n_points)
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
        other.inputs, other._whole_design = inputs, None
        return other

    def select(self, points: Ints) -> Self:
        return self.on(self.inputs.select(points))
