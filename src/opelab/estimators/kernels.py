"""IH's kernel on features: a narrow Gaussian about a batch of landmarks, plus a wide one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from opelab.data.arrays import Array, Floats, Ints, chunks, compiled, frozen, sum_by
from opelab.estimators.problem import Problem, shared
from opelab.estimators.representation import reward_examples, target_summary
from opelab.estimators.transitions import states_of_points
from opelab.function_classes.features import FEW_INPUTS, LEADING_INPUTS, Fourier, Local
from opelab.function_classes.inputs import N_FOLDS, Inputs, Signal

N_NEAREST = 4  # landmarks that share a state; the narrow kernel counts as 0 at the rest
N_WAVES = 64  # random features that stand for the wide kernel
CANDIDATES_PER_LANDMARK = 10


class Mass(NamedTuple):
    """A measure on states, as far as the kernel can tell: its sums of the kernel's features."""

    local: Floats  # (landmarks,)
    smooth: Floats  # (width,)

    def plus(self, other: Mass, factor: float = 1.0) -> Mass:
        return Mass(self.local + factor * other.local, self.smooth + factor * other.smooth)

    def times(self, factor: float) -> Mass:
        return Mass(factor * self.local, factor * self.smooth)


class Features(NamedTuple):
    """The kernel's features at a few points, as plain arrays, which are quick to index."""

    nearest: Ints  # (points, few) landmarks
    shares: Floats  # (points, few) in each
    smooth: Floats  # (points, width)
    n_landmarks: int

    def by_landmark(self, weights: Floats) -> Floats:
        parts = self.shares * weights[:, None]
        return sum_by(self.nearest.ravel(), parts.ravel(), self.n_landmarks)

    def mass(self, weights: Floats) -> Mass:
        return Mass(self.by_landmark(weights), weights @ self.smooth)


@dataclass(frozen=True, eq=False)
class Kernel:
    """On the log's points: its rows, and then the state that each episode ends in."""

    coordinates: Array  # (points, dimensions)
    shares: sparse.csr_array  # (points, landmarks) the narrow kernel, scaled to sum to 1
    bandwidth: float  # of the narrow kernel
    waves: Fourier

    @classmethod
    def about_landmarks(cls, problem: Problem, size: int, weights: Floats) -> Kernel:
        """Up to `size` distinct states, spread over the rows that have `weights` (rows,).

        The narrow kernel is exp(-(distance / bandwidth) ** 2). The bandwidth is the root mean
        squared distance from a row to its nearest landmark. So it narrows as the batch grows, and
        is 0 once every state is a landmark.
        """
        points, rng = coordinates(problem), problem.rng("landmarks")
        rows = np.flatnonzero(weights)
        size = min(size, most_landmarks(weights))
        rows = rows[np.argsort(rng.exponential(size=len(rows)) / weights[rows])]
        _, firsts = np.unique(problem.data.numbered_states()[1][rows], return_index=True)
        candidates = points[rows[np.sort(firsts)[: CANDIDATES_PER_LANDMARK * size]]]
        landmarks = Local.spread_over(candidates, size, rng).centres
        squares, nearest = _nearest(landmarks, points)
        variance = float(squares[: len(weights), 0].mean())
        shares = np.exp((squares[:, :1] - squares) / (variance + 1e-300))
        shares /= shares.sum(axis=1, keepdims=True)
        starts = np.arange(0, shares.size + 1, shares.shape[1])
        shape = len(points), len(landmarks)
        narrow = sparse.csr_array((shares.ravel(), nearest.ravel(), starts), shape=shape)
        waves = Fourier.draw(points.shape[1], N_WAVES, problem.rng("waves"))
        return cls(points, narrow, variance**0.5, waves)

    @property
    def width(self) -> int:
        return self.coordinates.shape[1] + len(self.waves.phases)

    def smooth(self, points: Ints) -> Floats:
        """(points, width) the wide kernel's features, after the coordinates themselves."""
        own = self.coordinates[points]
        return np.concatenate([own, self.waves(own)], axis=1, dtype=np.float64)

    def variation(self, mass: Mass) -> float:
        """The least that its positive and negative parts can add up to, by either kernel."""
        waves = mass.smooth[self.coordinates.shape[1] :] / self.waves.amplitude
        return float(max(np.abs(mass.local).sum(), np.abs(waves).max()))

    def at(self, points: Ints) -> Features:
        n_points, n_landmarks = self.shares.shape
        parts = self.shares.indices, self.shares.data
        nearest, shares = (x.reshape(n_points, -1)[points] for x in parts)
        return Features(nearest, shares, self.smooth(points), n_landmarks)


def is_table(problem: Problem) -> bool:
    """Whether the kernel is the identity. Labels have no distance."""
    data = problem.data
    return data.numbered_states()[0].features is None or problem.function_class.is_table_for(data)


def most_landmarks(weights: Floats) -> int:
    """With fewer than two rows for each, landmarks would only retrace the logged episodes."""
    return max(int(np.count_nonzero(weights)) // 2, 1)


def target_columns(problem: Problem) -> Array:
    return target_summary(problem.data.target, np.arange(problem.data.n_rows))


@shared
def coordinates(problem: Problem) -> Array:
    """(points, dimensions) the standardised inputs, the most relevant first. Where there are too
    many, the rest enter by a random projection, which keeps different states apart."""
    data, rows = problem.data, np.arange(problem.data.n_rows)
    space, folds = data.numbered_states()[0], problem.folds(N_FOLDS).astype(np.int8)
    signals = [Signal(rows, values) for values in (data.rewards, *target_columns(problem).T)]
    folds, sample = np.append(folds.repeat(data.lengths), folds), reward_examples(problem).points
    inputs = Inputs.of(space, states_of_points(data), folds, sample, signals)
    mixing = np.eye(inputs.width, np.clip(inputs.width, 1, LEADING_INPUTS), dtype=np.float32)
    if inputs.width > LEADING_INPUTS:
        kept = 0 if len(space.shape) > 1 else LEADING_INPUTS - FEW_INPUTS  # pixels have no order
        rest = mixing[kept:, kept:]
        rest[:] = problem.rng("projection").normal(size=rest.shape) / len(rest) ** 0.5
    # Once for each state, or rounding would set its points apart.
    _, firsts, places = np.unique(inputs.states, return_index=True, return_inverse=True)
    runs = chunks(len(firsts), inputs.width)
    return np.vstack([inputs[firsts[run]] @ mixing for run in runs])[places]


def _nearest(landmarks: Floats, points: Array) -> tuple[Floats, Ints]:
    """(points, few) squared distances to the nearest landmarks, ascending, and their numbers."""
    n_nearest = min(N_NEAREST, len(landmarks))
    if points.shape[1] <= FEW_INPUTS:
        from scipy.spatial import KDTree

        distances, nearest = KDTree(landmarks).query(points, range(1, n_nearest + 1))
        return distances**2, nearest
    # In more dimensions a tree rules out too few, and one matrix product is quicker.
    squares = np.empty((len(points), n_nearest))
    nearest = np.zeros((len(points), n_nearest), dtype=np.int64)
    across, sizes = landmarks.T.astype(np.float32), np.sum(landmarks**2, axis=1, dtype=np.float32)
    for run in chunks(len(points), len(landmarks)):
        _keep_least(sizes, frozen(2 * points[run] @ across), squares[run], nearest[run])
    return (squares + np.einsum("nd,nd->n", points, points)[:, None]).clip(0), nearest


@compiled
def _keep_least(sizes: Array, products: Array, least: Floats, places: Ints) -> None:
    """Fills `least` with each row's least of sizes - products, and `places` with their columns."""
    last = least.shape[1] - 1
    for row in range(len(products)):
        least[row] = np.inf
        for column in range(len(sizes)):
            value = sizes[column] - products[row, column]
            if value < least[row, last]:
                rank = last
                while rank and value < least[row, rank - 1]:
                    least[row, rank], places[row, rank] = (
                        least[row, rank - 1],
                        places[row, rank - 1],
                    )
                    rank -= 1
                least[row, rank], places[row, rank] = value, column
