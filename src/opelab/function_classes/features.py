"""Fixed features of continuous states. Each is sized and scaled from the logged states."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np
from scipy import sparse

from opelab.data.arrays import Array, Floats, Ints, compiled, divide

Design: TypeAlias = Any  # (states, features), a dense array or a sparse one

MAX_SAMPLE = 50_000  # states that scales and centres are chosen from


class Features(Protocol):
    """A dataclass of arrays, so that it can be stored."""

    kind: ClassVar[str]

    def __call__(self, observations: Array) -> Design: ...


def sample_of(observations: Array, rng: np.random.Generator) -> Floats:
    chosen = rng.permutation(len(observations))[:MAX_SAMPLE]
    return observations[chosen].reshape(len(chosen), -1).astype(np.float64)


def mean_and_spread(sample: Floats) -> tuple[Floats, Floats]:
    """For standardising. A two-valued feature is scaled by its range, or a rare one would rule."""
    low, high = sample.min(axis=0), sample.max(axis=0)
    two_valued = ((sample == low) | (sample == high)).all(axis=0)
    spread = np.where(two_valued, (high - low) / 2, sample.std(axis=0))
    return sample.mean(axis=0), np.where(high > low, spread, np.inf)


@dataclass(frozen=True, eq=False)
class Raw:
    """The standardised observation, and a constant."""

    kind: ClassVar[str] = "raw"
    mean: Floats
    spread: Floats

    @classmethod
    def of(cls, sample: Floats, size: int, rng: np.random.Generator) -> "Raw":
        return cls(*mean_and_spread(sample))

    def standardise(self, observations: Array) -> Floats:
        return (observations.reshape(len(observations), -1) - self.mean) / self.spread

    def __call__(self, observations: Array) -> Design:
        return np.column_stack([self.standardise(observations), np.ones(len(observations))])


@dataclass(frozen=True, eq=False)
class Fourier(Raw):
    """Random Fourier features of a Gaussian kernel (Rahimi and Recht, 2007), and a constant."""

    kind: ClassVar[str] = "fourier"
    frequencies: Floats
    phases: Floats

    @classmethod
    def of(cls, sample: Floats, size: int, rng: np.random.Generator) -> "Fourier":
        n_dims, size = sample.shape[1], min(size, 256)
        frequencies = rng.normal(scale=2.0 / np.sqrt(n_dims), size=(n_dims, size))
        return cls(*mean_and_spread(sample), frequencies, rng.uniform(0, 2 * np.pi, size))

    def __call__(self, observations: Array) -> Design:
        angles = self.standardise(observations) @ self.frequencies + self.phases
        return np.column_stack([np.cos(angles), np.ones(len(observations))])


@dataclass(frozen=True, eq=False)
class Local(Raw):
    """Shares in the nearest few of many centres: never negative, and summing to 1."""

    kind: ClassVar[str] = "local"
    centres: Floats
    n_nearest: int

    @classmethod
    def of(cls, sample: Floats, size: int, rng: np.random.Generator) -> "Local":
        scaling = Raw.of(sample, size, rng)
        points = scaling.standardise(sample)
        if len(points) <= size:
            return cls(scaling.mean, scaling.spread, np.unique(points, axis=0), n_nearest=1)
        chosen = _spread_out(np.ascontiguousarray(points.T), rng.random(size))
        centres = np.unique(points[chosen], axis=0)
        n_nearest = min(points.shape[1] + 2, 8, len(centres) - 1)
        return cls(scaling.mean, scaling.spread, centres, max(n_nearest, 1))

    def __call__(self, observations: Array) -> Design:
        from scipy.spatial import KDTree

        n_nearest = int(self.n_nearest)
        distances, nearest = KDTree(self.centres).query(
            self.standardise(observations), n_nearest + 1
        )
        # A share falls to zero just as its centre drops out of the nearest few.
        shares = (1 - divide(distances[:, :-1], distances[:, -1:])) ** 2 + 1e-12
        shares /= shares.sum(axis=1, keepdims=True)
        rows = np.arange(0, shares.size + 1, n_nearest)
        shape = len(observations), len(self.centres)
        return sparse.csr_array((shares.ravel(), nearest[:, :-1].ravel(), rows), shape=shape)


@compiled
def _spread_out(points: Floats, uniforms: Floats) -> Ints:
    """Draw from `points` (dimensions, n) by squared distance from earlier draws (k-means++)."""
    chosen = np.zeros(len(uniforms), dtype=np.int64)
    gaps, distances = np.full(points.shape[1], np.inf), np.empty(points.shape[1])
    for index in range(1, len(chosen)):
        distances[:] = 0
        for axis in points:
            centre = axis[chosen[index - 1]]
            for point in range(len(axis)):
                distances[point] += (axis[point] - centre) ** 2
        np.minimum(gaps, distances, gaps)
        left, point = uniforms[index] * gaps.sum(), 0
        while point < len(gaps) - 1 and left >= gaps[point]:
            left -= gaps[point]
            point += 1
        chosen[index] = point
    return chosen
