"""The neural class's settings. torch loads only when one is used."""

import re
from dataclasses import dataclass

from opelab.data import StateSpace
from opelab.function_classes.base import Approximator, FunctionClass


@dataclass(frozen=True)
class Neural(FunctionClass):
    """A network whose hidden layers learn by Adam, and whose last layer is solved exactly.

    `budget` counts the gradient steps of one fit; an iterative method spreads them over its rounds.
    """

    width: int = 64
    depth: int = 2
    budget: int = 3000
    batch_size: int = 256
    learning_rate: float = 5e-3
    ridge: float = 1e-3
    device: str = "auto"

    def __post_init__(self) -> None:
        for name in ("width", "depth", "budget", "batch_size", "learning_rate", "ridge"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above 0, not {getattr(self, name)}")
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise ValueError(f"device must be auto, cpu or cuda, not {self.device}")

    def on(self, space: StateSpace, seed: int) -> Approximator:
        from opelab.function_classes.neural_model import NeuralModel

        return NeuralModel(self, space, seed)

    def check(self, shape: tuple[int, ...]) -> None:
        if self.device.startswith("cuda"):
            from opelab.function_classes.network import choose_device

            choose_device(self.device)

    def prepare(self) -> None:
        import torch

        import opelab.function_classes.neural_model  # noqa: F401

        torch.set_num_threads(1)  # layers this small only lose by more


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
