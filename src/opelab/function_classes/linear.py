"""Linear functions of fixed features."""

from dataclasses import dataclass

import numpy as np

from opelab.data import StateSpace
from opelab.function_classes.base import Approximator, FunctionClass
from opelab.function_classes.features import Fourier, Local, Raw, sample_of
from opelab.function_classes.linear_model import LinearModel
from opelab.function_classes.local_model import LocalModel
from opelab.function_classes.tabular import Table

FEATURES: dict[str, type[Raw]] = {"local": Local, "fourier": Fourier, "raw": Raw}
STATES_PER_FEATURE = 16


@dataclass(frozen=True)
class Linear(FunctionClass):
    """`features` is local, fourier or raw. Discrete states are one-hot, which is a table."""

    has_fixed_features = True

    features: str = "local"
    max_features: int = 2048
    ridge: float | None = None

    def __post_init__(self) -> None:
        if self.features not in FEATURES:
            raise ValueError(f"features must be one of {', '.join(FEATURES)}, not {self.features}")
        if not 2 <= self.max_features <= 20_000 or not (self.ridge is None or self.ridge > 0):
            raise ValueError("max_features must be from 2 to 20,000, and ridge above 0")

    def on(self, space: StateSpace, seed: int) -> Approximator:
        if space.features is None:
            return Table()
        rng = np.random.default_rng([seed, 2])
        size = min(self.max_features, max(space.size // STATES_PER_FEATURE, 64))
        features = FEATURES[self.features].of(sample_of(space.features, rng), size, rng)
        if self.features == "local":
            return LocalModel(space.features, features, self.ridge or 0.03)
        return LinearModel(space.features, features, self.ridge or 1e-3)
