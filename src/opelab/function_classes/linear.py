"""Linear functions of features that ignore the rewards."""

from dataclasses import dataclass

import numpy as np

from opelab.data import Trajectories
from opelab.function_classes.action_inputs import JointInputs, are_inputs
from opelab.function_classes.base import Examples, FunctionClass
from opelab.function_classes.basis import RATIO_RIDGE, Basis
from opelab.function_classes.features import PLANE, Fourier, Local, Raw
from opelab.function_classes.held_out import dense_basis, held_out_errors
from opelab.function_classes.inputs import Inputs
from opelab.function_classes.local import LocalBasis

FEATURES = ("auto", "local", "fourier", "raw")
STATES_PER_CENTRE, PULL = 16, 0.03
N_WAVES = 128  # a moment of the moves costs their square
MAX_LOCAL_COEFFICIENTS = 50_000


@dataclass(frozen=True)
class Linear(FunctionClass):
    """`features` is local, fourier or raw; auto is whichever of the first two does better on
    held-out rows. Discrete states are one-hot, which is a table."""

    features: str = "auto"
    max_features: int = 2048
    ridge: float | None = None

    def __post_init__(self) -> None:
        if self.features not in FEATURES:
            raise ValueError(f"features must be one of {', '.join(FEATURES)}, not {self.features}")
        if not 2 <= self.max_features <= 20_000 or not (self.ridge is None or self.ridge > 0):
            raise ValueError("max_features must be from 2 to 20,000, and ridge above 0")

    def is_table_for(self, data: Trajectories) -> bool:
        return data.numbered_states()[0].features is None and not are_inputs(data)

    def learn(self, inputs: Inputs, examples: Examples, rng: np.random.Generator) -> Basis:
        if self.features == "local":
            return self._local(inputs, examples, rng)
        n_waves = min(self.max_features, N_WAVES * (2 if examples.errors_compound else 1))
        features = Raw() if self.features == "raw" else Fourier.draw(inputs.width, n_waves, rng)
        dense = dense_basis("linear", inputs, features, examples, self.ridge)
        if self.features != "auto" or inputs.width > PLANE or isinstance(inputs, JointInputs):
            return dense
        local = self._local(inputs, examples, rng)
        local.held_out_error = float(held_out_errors(local, examples, (RATIO_RIDGE,)).sum())
        return min(local, dense, key=lambda one: one.held_out_error)

    def _local(self, inputs: Inputs, examples: Examples, rng: np.random.Generator) -> Basis:
        size = min(self.max_features, max(inputs.n_distinct // STATES_PER_CENTRE, 64))
        size = max(min(size, MAX_LOCAL_COEFFICIENTS // examples.n_actions), 2)
        size = min(size, 2 * N_WAVES) if isinstance(inputs, JointInputs) else size
        sample = inputs[rng.permutation(examples.points)[: 10 * size]]
        centres = Local.spread_over(sample, size, rng)
        if isinstance(inputs, JointInputs):
            return dense_basis("linear", inputs, centres, examples, self.ridge)
        return LocalBasis(inputs, centres, examples.n_actions, self.ridge or PULL)
