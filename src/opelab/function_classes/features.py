"""Maps from standardised inputs to features. Each is a dataclass of arrays, so it can be stored."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import sparse

from opelab.data.arrays import Array, Floats, Ints, compiled, divide

type Design = Any  # (rows, features), a dense array or a sparse one

LEADING_INPUTS = 48  # kernels see only the most relevant inputs, since distances blur in more
PLANE = 3  # inputs up to which a sample fills their space
FEW_INPUTS = 8  # up to which neighbours in a sample are near


class Features(Protocol):
    kind: ClassVar[str]

    def __call__(self, inputs: Array) -> Design: ...


@dataclass(frozen=True, eq=False)
class Raw:
    """Nothing beyond the inputs, which every dense design has."""

    kind: ClassVar[str] = "raw"

    def __call__(self, inputs: Array) -> Design:
        return inputs[:, :0]


@dataclass(frozen=True, eq=False)
class Fourier:
    """Random Fourier features of a mixture of Gaussian kernels (Rahimi and Recht, 2007)."""

    kind: ClassVar[str] = "fourier"
    frequencies: Array  # (inputs, features)
    phases: Array
    amplitude: float

    @classmethod
    def draw(cls, n_inputs: int, size: int, rng: np.random.Generator) -> Fourier:
        """The length scales run from half to twice the typical distance between two rows.

        Together the waves vary as much as a few inputs do. Where inputs are so few that the rows
        resolve more, they are shorter, and larger, so that the ridge holds them less.
        """
        n_inputs = min(n_inputs, LEADING_INPUTS)
        sharpest, variance = (3, 40) if n_inputs <= FEW_INPUTS else (2, 4)
        sharpness = np.geomspace(0.5, sharpest, size) / np.sqrt(max(n_inputs, 1))
        frequencies = (rng.normal(size=(n_inputs, size)) * sharpness).astype(np.float32)
        phases = rng.uniform(0, 2 * np.pi, size).astype(np.float32)
        return cls(frequencies, phases, (2 * variance / max(size, 1)) ** 0.5)

    def __call__(self, inputs: Array) -> Design:
        angles = inputs[:, : len(self.frequencies)] @ self.frequencies + self.phases
        return np.cos(angles, out=angles) * float(self.amplitude)


@dataclass(frozen=True, eq=False)
class Local:
    """Shares in the nearest few of many centres: never negative, and summing to 1."""

    kind: ClassVar[str] = "local"
    centres: Floats
    n_nearest: int

    @classmethod
    def spread_over(cls, sample: Array, size: int, rng: np.random.Generator) -> Local:
        points = _coordinates(sample, LEADING_INPUTS)
        if len(points) > size:
            points = points[_spread_out(np.ascontiguousarray(points.T), rng.random(size))]
        centres = np.unique(points, axis=0).astype(np.float64)
        is_every_point = len(centres) < size
        return cls(centres, 1 if is_every_point else max(min(centres.shape[1] + 2, 8, size - 1), 1))

    def __call__(self, inputs: Array) -> Design:
        from scipy.spatial import KDTree

        n_nearest, points = int(self.n_nearest), _coordinates(inputs, self.centres.shape[1])
        distances, nearest = KDTree(self.centres).query(points, n_nearest + 1)
        # A share falls to zero just as its centre drops out of the nearest few.
        shares = (1 - divide(distances[:, :-1], distances[:, -1:])) ** 2 + 1e-12
        shares /= shares.sum(axis=1, keepdims=True)
        rows = np.arange(0, shares.size + 1, n_nearest)
        shape = len(inputs), len(self.centres)
        return sparse.csr_array((shares.ravel(), nearest[:, :-1].ravel(), rows), shape=shape)


def _coordinates(inputs: Array, n_dims: int) -> Array:
    return inputs[:, :n_dims] if inputs.shape[1] else np.zeros((len(inputs), 1), dtype=np.float32)


@compiled
def _spread_out(points: Array, uniforms: Floats) -> Ints:
    """Draw from `points` (dimensions, n) by squared distance from earlier draws (k-means++)."""
    chosen = np.zeros(len(uniforms), dtype=np.int64)
    gaps = np.full(points.shape[1], np.inf, dtype=np.float32)
    distances = np.empty_like(gaps)
    for index in range(1, len(chosen)):
        distances[:] = 0
        for axis in points:
            centre = axis[chosen[index - 1]]
            for point in range(len(axis)):
                distances[point] += (axis[point] - centre) ** 2
        total = 0.0
        for point in range(len(gaps)):
            gaps[point] = min(gaps[point], distances[point])
            total += gaps[point]
        left, point = uniforms[index] * total, 0
        while point < len(gaps) - 1 and left >= gaps[point]:
            left -= gaps[point]
            point += 1
        chosen[index] = point
    return chosen
