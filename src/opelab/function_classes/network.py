"""Hidden layers in torch, and the same layers frozen as features."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from opelab.data.arrays import Array, Floats
from opelab.function_classes.features import Design


def choose_device(name: str) -> torch.device:
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise ValueError(f"device={name}, but torch finds no CUDA device; use device=cpu or auto")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.device(name)


class Adam:
    """torch's fused Adam without its Optimizer class, whose bookkeeping costs as much as a small
    network's gradient, and whose first use imports for seconds."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._parameters = parameters
        self._means = [torch.zeros_like(parameter) for parameter in parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in parameters]
        self._count = torch.zeros((), device=parameters[0].device)

    def step(self, outputs: Tensor, slope: Tensor, learning_rate: float) -> None:
        """Descend a loss whose gradient with respect to `outputs` is `slope`."""
        gradients = torch.autograd.grad(outputs, self._parameters, slope)
        counts = [self._count.add_(1)] * len(gradients)
        with torch.no_grad():
            torch._fused_adam_(
                self._parameters,
                gradients,
                self._means,
                self._squares,
                [],
                counts,
                lr=learning_rate,
                beta1=0.9,
                beta2=0.999,
                weight_decay=0.0,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )


def initial_layers(sizes: list[int], rng: np.random.Generator) -> list[Tensor]:
    """(inputs + 1, outputs) matrices, each with its bias as the last row."""
    layers = []
    for n_in, n_out in pairwise(sizes):
        bound = 1 / np.sqrt(n_in)
        layers.append(torch.tensor(rng.uniform(-bound, bound, (n_in + 1, n_out))).float())
    return layers


def as_images(batch: Tensor) -> Tensor:
    """With channels first, wherever they were."""
    if batch.ndim == 3:
        return batch[:, None]
    return batch.movedim(3, 1) if batch.shape[3] <= 4 < batch.shape[1] else batch


def hidden_outputs(
    inputs: Tensor, filters: list[Tensor], weights: list[Tensor], biases: list[Tensor]
) -> Tensor:
    """Whole-number inputs stand for one-hot rows."""
    for bank in filters:
        inputs = torch.nn.functional.silu(torch.conv2d(inputs, bank, stride=2, padding=1))
    inputs = inputs.flatten(1) if filters else inputs
    for weight, bias in zip(weights, biases, strict=True):
        mixed = (
            torch.addmm(bias, inputs, weight)
            if inputs.is_floating_point()
            else weight[inputs] + bias
        )
        inputs = torch.nn.functional.silu(mixed)
    return inputs


@dataclass(frozen=True, eq=False)
class Hidden:
    """A network's last hidden layer, and a constant."""

    kind: ClassVar[str] = "hidden"
    labels: Array  # of discrete states, sorted; otherwise empty
    mean: Floats
    spread: Floats
    first: Array  # (inputs + 1, width), with the bias last
    rest: Array  # (depth - 1, width + 1, width)
    first_filters: Array  # (out, in, 3, 3), or empty if there are no convolutions
    second_filters: Array

    def inputs(self, observations: Array) -> Tensor:
        if len(self.labels):
            return torch.tensor(np.searchsorted(self.labels, observations))
        flat = observations.reshape(len(observations), -1)
        scaled = torch.tensor((flat - self.mean) / self.spread, dtype=torch.float32)
        return as_images(scaled.reshape(observations.shape)) if len(self.first_filters) else scaled

    def __call__(self, observations: Array) -> Design:
        layers = [torch.tensor(layer) for layer in (self.first, *self.rest)]
        weights, biases = [layer[:-1] for layer in layers], [layer[-1] for layer in layers]
        filters = [torch.tensor(x) for x in (self.first_filters, self.second_filters) if len(x)]
        design = np.ones((len(observations), self.first.shape[1] + 1), dtype=np.float32)
        design[:, :-1] = hidden_outputs(self.inputs(observations), filters, weights, biases).numpy()
        return design
