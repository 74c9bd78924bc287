"""A small network and its gradient, on numpy arrays or on torch tensors alike.

At this size a step is mostly overhead: autograd's would double it, and importing torch takes longer
than a whole fit. So torch serves only to reach a GPU.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from opelab.data.arrays import Array, Ints, chunks
from opelab.function_classes.features import Design
from opelab.function_classes.tanh import tanh_in_place

type Tensor = Any  # a numpy array, or a torch tensor
N_CONVOLUTIONS = 2  # each 3 x 3, with stride 2 and padding 1


class Backend(NamedTuple):
    xp: Any  # numpy or torch
    device: str

    def put(self, array: Array) -> Tensor:
        return self.xp.asarray(array, device=self.device)

    def fetch(self, tensor: Tensor) -> Array:
        return np.array(tensor if self.xp is np else tensor.cpu().numpy())

    def full_precision(self) -> AbstractContextManager[Any]:
        """The caller may be inside `torch.autocast`."""
        if self.xp is np:
            return nullcontext()
        return self.xp.autocast(self.device.partition(":")[0], enabled=False)


NUMPY = Backend(np, "cpu")


def choose_backend(device: str) -> Backend:
    if device == "cpu":
        return NUMPY
    import torch

    if torch.cuda.is_available():
        return Backend(torch, "cuda" if device == "auto" else device)
    if device != "auto":
        raise ValueError(f"device={device}, but torch finds no CUDA device; use device=cpu or auto")
    return NUMPY


class Patches(NamedTuple):
    """A convolution as a product. Both arrays point one past the end for "nothing"."""

    pixels: Tensor  # (positions * 9,) what each patch reads
    readers: Tensor  # (pixels, 4) where in the patches each pixel is read


@cache
def _patches(height: int, width: int) -> tuple[Ints, Ints]:
    padded = np.pad(np.arange(height * width).reshape(height, width), 1, constant_values=-1)
    pixels = np.lib.stride_tricks.sliding_window_view(padded, (3, 3))[::2, ::2].ravel()
    readers = np.full((height * width, 4), len(pixels))
    for pixel, row in enumerate(readers):
        places = np.flatnonzero(pixels == pixel)
        row[: len(places)] = places
    return np.where(pixels < 0, height * width, pixels), readers


def channels_last(shape: tuple[int, ...]) -> Ints:
    """(height, width, channels) each entry's place in a flattened image of this shape."""
    places = np.arange(np.prod(shape)).reshape(shape)
    if len(shape) == 2:
        return places[..., None]
    return places if shape[2] <= 4 < shape[0] else np.moveaxis(places, 0, 2)


class Layers:
    """Each matrix is (inputs + 1, outputs), with its bias last. All are followed by tanh.

    With an `image` (from `channels_last`) the first two are convolutions, and any inputs ahead
    of the image join after them.
    """

    def __init__(self, matrices: list[Tensor], image: Ints, backend: Backend = NUMPY) -> None:
        self.matrices, self._xp = matrices, backend.xp
        self._image, self._convolutions = backend.put(image.reshape(-1, image.shape[2])), []
        height, width = image.shape[:2]
        for _ in range(N_CONVOLUTIONS if image.size else 0):
            self._convolutions.append(Patches(*map(backend.put, _patches(height, width))))
            height, width = (height + 1) // 2, (width + 1) // 2
        self._n_pixels = image.size
        self._kept: list[tuple[Tensor, Tensor]] = []
        self._ones: dict[int, Tensor] = {}

    def forward(self, inputs: Tensor) -> Tensor:
        self._kept, n = [], len(inputs)
        if self._convolutions:
            n_other = inputs.shape[1] - self._n_pixels
            values = inputs[:, n_other:][:, self._image]
            for matrix, patches in zip(self.matrices, self._convolutions, strict=False):
                read = self._padded(values)[:, patches.pixels].reshape(-1, len(matrix) - 1)
                values = self._layer(read, matrix).reshape(n, -1, matrix.shape[1])
            inputs = self._xp.concatenate([values.reshape(n, -1), inputs[:, :n_other]], 1)
        for matrix in self.matrices[len(self._convolutions) :]:
            inputs = self._layer(inputs, matrix)
        return inputs

    def backward(self, slope: Tensor, gradients: list[Tensor]) -> None:
        """Fill `gradients`, for a loss with this slope in the last forward pass's outputs. Those
        and the slope are overwritten."""
        n, n_convolutions = len(slope), len(self._convolutions)
        for index in reversed(range(len(self.matrices))):
            inputs, outputs = self._kept[index]
            # tanh' is 1 - tanh ** 2. In place, since allocations would cost as much as products.
            outputs *= outputs
            outputs *= slope
            slope -= outputs
            self.fill(gradients[index], inputs, slope)
            if index == 0:
                return
            slope, below = slope @ self.matrices[index][:-1].T, self._kept[index - 1][1]
            if index < n_convolutions:
                by_patch = self._padded(slope.reshape(n, -1, below.shape[1]))
                slope = by_patch[:, self._convolutions[index].readers].sum(2).reshape(below.shape)
            elif index == n_convolutions:
                slope = slope[:, : len(below) // n * below.shape[1]].reshape(below.shape)

    def fill(self, gradient: Tensor, inputs: Tensor, slope: Tensor) -> None:
        """That of a matrix, from its inputs and the slope in its outputs."""
        self._xp.matmul(inputs.T, slope, out=gradient[:-1])
        if len(slope) not in self._ones:
            self._ones[len(slope)] = self._xp.ones_like(slope[None, :, 0])
        self._xp.matmul(self._ones[len(slope)], slope, out=gradient[-1:])  # faster than a sum

    def _layer(self, inputs: Tensor, matrix: Tensor) -> Tensor:
        outputs = self.activation(inputs @ matrix[:-1], matrix[-1])
        self._kept.append((inputs, outputs))
        return outputs

    def activation(self, mixed: Tensor, bias: Tensor) -> Tensor:
        """Bounded, so that a fit cannot grow without limit where there are no rows."""
        if mixed.dtype == np.float32:
            return tanh_in_place(mixed, bias)
        return self._xp.tanh(mixed + bias)

    def _padded(self, values: Tensor) -> Tensor:
        return self._xp.concatenate([values, 0 * values[:, :1]], 1)


@dataclass(frozen=True, eq=False)
class Network:
    """A network's last hidden layer."""

    kind: ClassVar[str] = "network"
    matrices: tuple[Array, ...]
    image: Ints  # empty if there are no convolutions

    def __call__(self, inputs: Array) -> Design:
        layers = Layers(list(self.matrices), self.image)
        width = 16 * max(inputs.shape[1], 64)
        return np.vstack([layers.forward(inputs[rows]) for rows in chunks(len(inputs), width)])
