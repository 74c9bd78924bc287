"""Continuous actions: a normal or deterministic policy, and the range that a log covers.

An action that is clipped to a bound has a mass there. So a "density" is a product over the
dimensions, of a probability for each that is at its bound and a density for each other.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from opelab.data import validation
from opelab.data.arrays import Array, Bools, Floats, Ints, compiled, frozen
from opelab.data.target import N_DRAWS, Selection, Target
from opelab.errors import DataError

N_NOISES = 4093  # a prime, so that no episode's length keeps step with it
FEWEST_TIES, N_NEIGHBOURS = 3, 4
FAR = 40.0  # standard deviations, past which a normal density is 0 as a float
ROOT_OF_TWO_PI = math.sqrt(2 * math.pi)
SATURATED = 1 - 1e-7  # single precision cannot tell tanh from 1 past this
ROUNDING = 1e-6  # of single precision, as a share of the range


@dataclass(frozen=True, eq=False)
class Normal(Target):
    """Independent in each dimension, and deterministic where the spread is 0."""

    mean: Floats  # (rows, dimensions)
    std: Floats
    squashed_to: Floats | None = None  # (2, dimensions) if tanh then maps it between these ends

    @staticmethod
    def of(mean: Array, std: Array | float = 0.0, squashed_to: Floats | None = None) -> Normal:
        mean = np.asarray(mean, dtype=np.float64)
        return Normal(mean, np.broadcast_to(np.asarray(std, np.float64), mean.shape), squashed_to)

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, rows: Selection) -> Normal:
        return replace(self, mean=self.mean[rows], std=self.std[rows])

    def check(self, actions: Array) -> None:
        if self.mean.shape != actions.shape:
            found, logged = (math.prod(x.shape[1:]) for x in (self.mean, actions))
            problem = (
                f"the target's actions have {found} dimension{'s' * (found != 1)}, and the log's "
                f"have {logged}; give one number for each"
            )
            raise DataError(problem, column="target_action")
        validation.check_amounts(self.mean, "target_action")
        validation.check_amounts(self.std, "target_std")
        validation.refuse_any(self.std < 0, self.std, "target_std", "a spread cannot be negative")

    @property
    def has_density(self) -> bool:
        return bool(self.std.all())

    @property
    def centre(self) -> Floats:
        """(rows, dimensions) its median."""
        return self.squashed(self.mean)

    def squashed(self, amounts: Floats) -> Floats:
        if self.squashed_to is None:
            return amounts
        low, high = self.squashed_to
        return low + (high - low) * (1 + np.tanh(amounts)) / 2

    def draws(self, keys: Ints) -> Floats:
        if not self.std.any():
            return self.centre[:, None]
        noise = _noises(self.mean.shape[1])[keys % N_NOISES]
        return self.squashed(self.mean[:, None] + self.std[:, None] * noise)

    def sample(self, rng: np.random.Generator) -> Floats:
        return self.with_noise(rng.standard_normal(self.mean.shape))

    def with_noise(self, standard: Floats) -> Floats:
        return self.squashed(self.mean + self.std * standard)

    def summary(self, sample: Ints, most: int) -> Floats:
        return self.centre[:, :most]

    def density(self, actions: Floats, clipped_at: Floats) -> Floats:
        """(rows,) at these actions. It must have one."""
        return np.exp(self._log_densities(actions, clipped_at).sum(axis=1))

    def smoothed_density(self, actions: Floats, clipped_at: Floats, bandwidth: Floats) -> Floats:
        """The same with a Gaussian kernel wherever it is deterministic (Kallus and Zhou, 2018).

        What the kernel spills past the logged range joins a bound's mass, or else is cut off. An
        action at a bound has a ratio, and keeps all its mass there.
        """
        logged, is_noisy = logged_range(actions), self.std > 0
        is_smoothed = ~is_noisy & (logged[0] < logged[1])  # what never varies has no density
        given = actions, self.centre, is_smoothed, logged, clipped_at, bandwidth
        densities = _kernel(*(frozen(np.ascontiguousarray(x)) for x in given))
        if is_noisy.any():
            own = replace(self, std=np.where(is_noisy, self.std, 1.0))
            densities *= np.exp(own._log_densities(actions, clipped_at).sum(1, where=is_noisy))
        return densities

    def _log_densities(self, actions: Floats, clipped_at: Floats) -> Floats:
        from scipy.special import log_ndtr

        amounts, log_slopes = self._unsquashed(actions)
        z = (amounts - self.mean) / self.std
        logs = -(z * z + math.log(2 * math.pi)) / 2 - np.log(self.std) - log_slopes
        for at_bound, sign in ((actions <= clipped_at[0], 1), (actions >= clipped_at[1], -1)):
            logs[at_bound] = log_ndtr(sign * z[at_bound])
        if self.squashed_to is not None:
            low, high = self.squashed_to + ROUNDING * np.ptp(self.squashed_to, axis=0) * [[-1], [1]]
            logs[(actions < low) | (actions > high)] = -np.inf
        return logs

    def _unsquashed(self, actions: Floats) -> tuple[Floats, Floats | float]:
        """What tanh maps to these, and the logarithm of its slope there."""
        if self.squashed_to is None:
            return actions, 0.0
        low, high = self.squashed_to
        shares = (2 * (actions - low) / (high - low) - 1).clip(-SATURATED, SATURATED)
        return np.arctanh(shares), np.log((1 - shares**2) * (high - low) / 2)

    def mass_outside(self, low: Floats, high: Floats, clipped_at: Floats) -> Floats:
        """(rows,) the chance of an action beyond these ends, which may differ by row.

        Noise that passes a bound is clipped, as the log's was. But the bound may have been the
        logging policy's own, so a deterministic action past it is outside.
        """
        from scipy.special import ndtr

        inside = ((low <= (centre := self.centre)) & (centre <= high)) * 1.0
        if self.std.any():
            spread = np.where(self.std > 0, self.std, 1.0)
            below, above = (
                ndtr((self._unsquashed(x)[0] - self.mean) / spread) for x in (low, high)
            )
            below = np.where(low <= clipped_at[0], 0, below)
            above = np.where(high >= clipped_at[1], 1, above)
            inside = np.where(self.std > 0, above - below, inside)
        masses = 1 - inside.prod(axis=1)
        return masses * (masses > ROUNDING)


@compiled
def _kernel(
    actions: Floats,
    centres: Floats,
    is_smoothed: Bools,
    logged: Floats,
    clipped_at: Floats,
    bandwidth: Floats,
) -> Floats:
    def tail(z: float) -> float:
        return math.erfc(z / math.sqrt(2)) / 2 if z < FAR else 0.0

    densities = np.empty(len(actions))
    for row in range(len(actions)):
        exponent, factor = 0.0, 1.0
        for at, width in enumerate(bandwidth):
            if not is_smoothed[row, at]:
                continue
            action, least, most = actions[row, at], logged[0, at], logged[1, at]
            low, high, slack = clipped_at[0, at], clipped_at[1, at], ROUNDING * (most - least)
            centre = min(max(centres[row, at], least), most)
            z = (action - centre) / width
            if centre <= low + slack:
                factor *= action <= low
            elif centre >= high - slack:
                factor *= action >= high
            else:
                if low < action < high:
                    exponent, factor = exponent - z * z / 2, factor / (width * ROOT_OF_TWO_PI)
                else:
                    factor *= tail(abs(z))
                below = tail((centre - least) / width) if low < least else 0.0
                above = tail((most - centre) / width) if high > most else 0.0
                factor /= 1 - below - above
        densities[row] = factor * math.exp(exponent)
    return densities


def logged_range(actions: Floats) -> Floats:
    """(2, dimensions) the least and the greatest."""
    return np.array([[column.min(), column.max()] for column in actions.T]).T


def clipping_bounds(actions: Floats) -> Floats:
    """(2, dimensions) the ends at which actions pile up, and otherwise infinities."""
    bounds = np.tile([[-np.inf], [np.inf]], actions.shape[1])
    for dimension, column in enumerate(actions.T):
        values, counts = np.unique(column, return_counts=True)
        for side, own in enumerate((counts, counts[::-1])):
            # Rounded amounts tie everywhere.
            usual = own[1 : 1 + N_NEIGHBOURS].mean() if len(own) > 1 else np.inf
            if own[0] >= FEWEST_TIES and own[0] - usual > 4 * math.sqrt(usual - 1):
                bounds[side, dimension] = values[-side]
    return bounds


def reach(amounts: Floats) -> Floats:
    """(2, dimensions) how far out these might have gone, but for chance: past each end by as much
    as the outermost few are spread. That is nothing for a bound, and about a standard deviation
    for a normal tail."""
    few = min(math.isqrt(len(amounts)), len(amounts) - 1)
    ordered = np.partition(amounts, sorted({0, few, len(amounts) - 1 - few, len(amounts) - 1}), 0)
    ends, inner = ordered[[0, -1]], ordered[[few, -1 - few]]
    return 2 * ends - inner + ROUNDING * np.abs(ends).max(axis=0) * [[-1], [1]]


@cache
def _noises(n_dimensions: int) -> Floats:
    """(keys, draws, dimensions) standard normal. Each key's are mirrored pairs, with one draw in
    each equally likely part of every dimension."""
    from scipy.special import ndtri

    rng, shape = np.random.default_rng(0), (N_NOISES, N_DRAWS // 2, n_dimensions)
    within = rng.permuted(np.broadcast_to(np.arange(N_NOISES)[:, None, None], shape), axis=0)
    levels = (np.arange(N_DRAWS // 2)[:, None] + (within + 0.5) / N_NOISES) / N_DRAWS
    half = ndtri(rng.permuted(levels, axis=1)) * rng.choice([-1, 1], shape)
    flat = half.reshape(-1, n_dimensions)
    half = half @ np.linalg.inv(np.linalg.cholesky(flat.T @ flat / len(flat))).T
    return np.concatenate([half, -half], axis=1)
