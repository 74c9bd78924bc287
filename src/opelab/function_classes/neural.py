"""Features from a network's last hidden layer."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from opelab.data.arrays import Array, Ints
from opelab.function_classes.base import Examples, FunctionClass
from opelab.function_classes.basis import Basis
from opelab.function_classes.held_out import dense_basis
from opelab.function_classes.inputs import Inputs
from opelab.function_classes.network import NUMPY, Backend, Network, channels_last, choose_backend
from opelab.function_classes.training import Schedule, train

# After each round, FQE on the features so far gives better values to learn from.
MAX_ROUNDS, STEPS_PER_ROUND = 4, 750
STEPS_PER_STATE = 4  # a few distinct states need fewer steps than the budget
LEAST_FOR_GPU = 10**7  # products a step; with fewer, launching its kernels takes longer


@dataclass(frozen=True)
class Neural(FunctionClass):
    """The hidden layers learn in `budget` gradient steps, and the last layer is solved exactly."""

    width: int = 64
    depth: int = 2
    budget: int = 3000
    batch_size: int = 256
    learning_rate: float = 0.015
    ridge: float | None = None
    device: str = "auto"
    weight_decay: float = 0.1
    robust: bool = False  # a few large errors do not rule what the hidden layers learn

    def __post_init__(self) -> None:
        for name in ("width", "depth", "budget", "batch_size", "learning_rate", "ridge"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, not {value}")
        if not 0 <= self.weight_decay * self.learning_rate < 1:
            raise ValueError(
                f"weight_decay must be from 0 to below 1 / learning_rate, not {self.weight_decay}"
            )
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise ValueError(f"device must be auto, cpu or cuda, not {self.device}")

    def learn(self, inputs: Inputs, examples: Examples, rng: np.random.Generator) -> Basis:
        n_steps = min(self.budget, STEPS_PER_STATE * inputs.n_distinct)
        n_shares = min(max(n_steps // STEPS_PER_ROUND, 1), MAX_ROUNDS)
        n_rounds = n_shares if examples.taught_by else 1
        if examples.taught_by or examples.is_rough:
            n_steps = math.ceil(n_steps / n_shares)
        schedule = Schedule(
            n_steps, self.batch_size, self.learning_rate, self.weight_decay, self.robust
        )
        network, backend = self._untrained(inputs, rng), self._backend()
        name, encoded, taught = type(self).__name__.lower(), inputs[examples.points], examples
        for rounds_left in reversed(range(n_rounds)):
            with backend.full_precision():
                network = train(network, encoded, taught, schedule, backend, rng)
            if rounds_left and examples.taught_by:
                taught = examples.taught_by(dense_basis(name, inputs, network, taught))
        return dense_basis(name, inputs, network, examples, self.ridge)

    def _backend(self) -> Backend:
        is_small = self.batch_size * self.depth * self.width**2 < LEAST_FOR_GPU
        return NUMPY if is_small and self.device == "auto" else choose_backend(self.device)

    def _untrained(self, inputs: Inputs, rng: np.random.Generator) -> Network:
        return Network(self._dense_layers(inputs.width, rng), np.empty((0, 0, 1), dtype=np.int64))

    def _dense_layers(self, n_inputs: int, rng: np.random.Generator) -> tuple[Array, ...]:
        sizes = [n_inputs] + [self.width] * self.depth
        return tuple(_random_layer(n_in, n_out, rng) for n_in, n_out in pairwise(sizes))

    def check(self, shape: tuple[int, ...]) -> None:
        if self.device.startswith("cuda"):
            choose_backend(self.device)

    def prepare(self) -> None:
        self._backend()


@dataclass(frozen=True)
class Convolutional(Neural):
    """The same behind two 3 x 3 convolutions of stride 2, for (channels, height, width) images."""

    channels: int = 16

    def check(self, shape: tuple[int, ...]) -> None:
        super().check(shape)
        if len(shape) not in (2, 3) or self.channels < 1:
            raise ValueError(
                f"function_class=cnn needs channels, and images; these have shape {shape}"
            )

    def _backend(self) -> Backend:
        return choose_backend(self.device)

    def _untrained(self, inputs: Inputs, rng: np.random.Generator) -> Network:
        image: Ints = channels_last(inputs.space.shape)
        height, width, n_channels = image.shape
        filters = [_random_layer(9 * n, self.channels, rng) for n in (n_channels, self.channels)]
        n_outputs = self.channels * math.ceil(height / 4) * math.ceil(width / 4)
        dense = self._dense_layers(n_outputs + inputs.width - image.size, rng)
        return Network((*filters, *dense), image)


def _random_layer(n_inputs: int, n_outputs: int, rng: np.random.Generator) -> Array:
    """Wide enough that the units bend within the data, and each in its own place."""
    weights = rng.normal(scale=max(n_inputs, 1) ** -0.5, size=(n_inputs, n_outputs))
    return np.vstack([weights, rng.normal(scale=0.6, size=n_outputs)]).astype(np.float32)
