"""A jump in the outcome close to a deterministic target, as at a round price or a reserve bid.

A kernel borrows from its far side. That bias does not fall with the bandwidth, so no gap between
kernels shows it. It is found as a change point in the outcome, by the action's offset.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Floats, divide, sum_by, unit_of
from opelab.data.continuous import Normal
from opelab.inference import Margins

# Offsets count in units of the widest bandwidth. Their bins narrow toward the target.
FURTHEST, NEAR, FINEST, N_BINS = 24.0, 2.5, 1e-3, 256
STRIDE = math.asinh(FURTHEST / FINEST) / (N_BINS // 2)
EDGES = FINEST * np.sinh(STRIDE * (np.arange(N_BINS + 1) - N_BINS // 2))
DEGREE, RIVAL_DEGREE = 2, 5  # of the polynomial beside a step, and of one that it must beat
FEWEST_ROWS = 100  # in a window
# Squared standard errors. To be found: a chance of about 1%, which halves with each window.
FOUND, FOR_EACH_WINDOW = 11.0, 2 * math.log(2)
PLAUSIBLE = 10.6  # less than the best, for a 99% set of places (Hansen, 2000)
REFUTED = 2.5  # standard errors by which a narrower window finds it smaller: it was only a bend


class Bins(NamedTuple):
    """Sums over the rows."""

    counts: Floats
    offsets: Floats
    outcomes: Floats
    squares: Floats


class Steps(NamedTuple):
    """A step's least squares beside a polynomial, were it at each bin's upper edge."""

    sizes: Floats
    errors: Floats
    rival: float  # the evidence for a higher degree instead, in squared standard errors


class Jump(NamedTuple):
    dimension: int
    unit: float
    bins: Bins
    size: float  # upward, in an episode's return
    places: Floats  # the offsets where it may be

    def bias(self, bandwidth: Floats) -> Margins:
        """Its size, by the kernel's share on the side that the target is not on."""
        offsets = divide(self.bins.offsets, self.bins.counts)
        kernel = np.exp(-((offsets * self.unit / bandwidth[self.dimension]) ** 2) / 2)
        weights = self.bins.counts * kernel
        beyond = divide((EDGES[:-1] >= self.places[:, None]) @ weights, weights.sum())
        gaps = self.size * ((self.places <= 0) - beyond)
        return Margins(-float(gaps.min()), float(gaps.max())).at_least(Margins())


def jumps_in(data: Trajectories, outcomes: Floats, widest: Floats, n_steps: float) -> list[Jump]:
    """At most one for each dimension. `n_steps` of the rows' `outcomes` make up a return."""
    assert isinstance(data.target, Normal)
    assert data.clipped_at is not None
    unit = unit_of(outcomes)  # so that their squares stay within range
    found, outcomes = [], (outcomes - outcomes.mean()) / unit
    for dimension, (logged, wanted) in enumerate(
        zip(data.actions.T, data.target.centre.T, strict=True)
    ):
        offsets, (low, high) = (logged - wanted) / widest[dimension], data.clipped_at[:, dimension]
        # The rows at a bound have states of their own, which would pass for a jump.
        kept = (np.minimum(logged, wanted) > low) & (np.maximum(logged, wanted) < high)
        kept &= (np.abs(offsets) < FURTHEST) & (data.target.std[:, dimension] == 0)
        bins = _binned(offsets[kept], outcomes[kept])
        if jump := _change_point(bins):
            size, places = jump
            found.append(Jump(dimension, widest[dimension], bins, n_steps * unit * size, places))
    return found


def bias_of_jumps(jumps: list[Jump], bandwidth: Floats) -> Margins:
    return Margins(*map(sum, zip(*(jump.bias(bandwidth) for jump in jumps), strict=True)))


def _binned(offsets: Floats, outcomes: Floats) -> Bins:
    places = np.floor(np.arcsinh(offsets / FINEST) / STRIDE).astype(np.int64) + N_BINS // 2
    columns = np.ones(len(offsets)), offsets, outcomes, outcomes**2
    return Bins(*(sum_by(places.clip(0, N_BINS - 1), x, N_BINS) for x in columns))


def _change_point(bins: Bins) -> tuple[float, Floats] | None:
    """Its size and possible places, by the widest window that no narrower one refutes."""
    windows = list(_steps_by_window(bins))
    for index, (sizes, errors, rival) in enumerate(windows):
        evidence = (sizes / errors) ** 2
        size, error = (x[best := evidence.argmax()] for x in (sizes, errors))
        if evidence[best] <= max(FOUND + index * FOR_EACH_WINDOW, rival):
            continue
        is_refuted = any(
            abs(size) - np.sign(size) * x.sizes[best]
            > REFUTED * math.sqrt(max(x.errors[best] ** 2 - error**2, 0))
            for x in windows[index + 1 :]
        )
        if not is_refuted:
            is_plausible = (evidence > evidence[best] - PLAUSIBLE) & (sizes * size > 0)
            # It may lie inside the bin on either side of an edge.
            return float(size), EDGES[np.convolve(is_plausible, np.ones(3))[: N_BINS + 1] > 0]
    return None


def _steps_by_window(bins: Bins) -> Iterator[Steps]:
    """Each window is half as wide as the last."""
    offsets, means = (divide(x, bins.counts) for x in (bins.offsets, bins.outcomes))
    reach = np.abs(offsets).max()
    while (
        reach > FINEST and (counts := bins.counts * (np.abs(offsets) <= reach)).sum() >= FEWEST_ROWS
    ):
        roots, total = np.sqrt(counts), counts.sum()
        powers = np.vander(offsets / reach, RIVAL_DEGREE + 1, increasing=True)
        smooth, bends = np.hsplit(np.linalg.qr(roots[:, None] * powers)[0], [DEGREE + 1])
        explained = (roots * means) @ smooth
        left = roots * means - smooth @ explained
        variance = (bins.squares[counts > 0].sum() - explained @ explained) / total
        # The squared length of what the polynomial leaves of a step is its precision.
        lengths = counts.cumsum() - np.sum((roots[:, None] * smooth).cumsum(axis=0) ** 2, axis=1)
        is_tried = (np.abs(EDGES[1:]) <= min(NEAR, reach / 2)) & (lengths > 2) & (variance > 0)
        lengths *= is_tried
        sizes = -divide((roots * left).cumsum(), lengths)
        rival = float(divide(np.sum((left @ bends) ** 2), variance))
        yield Steps(sizes, np.sqrt(divide(variance, lengths, np.inf)), rival)
        reach /= 2
