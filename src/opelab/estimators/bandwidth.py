"""The kernel about a deterministic continuous target, which otherwise has no ratio.

Its bias falls with the square of the bandwidth, so a kernel that is wider by the root of 2 is off
by as much again. That gap chooses the bandwidth, and then widens the interval.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Floats, divide
from opelab.data.continuous import Normal
from opelab.estimators.influence import stepwise_influence
from opelab.estimators.jumps import Jump, bias_of_jumps, jumps_in
from opelab.estimators.weights import RowWeights, StepWeights
from opelab.inference import Margins, Samples, Scores

WIDER = math.sqrt(2)
FEWEST_EFFECTIVE, MOST_BANDWIDTHS = 30, 16
# Times the gap. It is 1 for a smooth reward, and 2.4 where the target sits on a corner of it.
BIAS_OF_GAP = 2.0
FALL = 1.5  # the power of the bandwidth that a bias falls by: 2 if smooth, and 1 at a corner
WIDEST_SHARE = 0.2  # of the rows, in effect, which about doubles the noise of a correction
MANY_EPISODES = 2000  # past which that share falls, as it best does at a corner
NEAR = 0.7  # the bandwidth that keeps a share of normal actions, over the distance that holds it
MAX_ROWS = 50_000
SIGNIFICANT = 2.5  # standard errors
UNDERSMOOTHING = 2.0  # how much more a bias counts than noise, since an interval can only guess it


def with_bandwidth(data: Trajectories, gamma: float) -> Trajectories:
    """That which suits step WIS."""
    if not data.needs_kernel or data.behavior_probs is None or data.bandwidth is not None:
        return data
    widest, jumps = widest_bandwidth(data, data.longest), jumps_near(data, data.rewards, gamma)
    return replace(data, bandwidth=best_bandwidth(widest, partial(_step_wis, data, gamma), jumps))


def jumps_near(data: Trajectories, outcomes: Floats, gamma: float) -> list[Jump]:
    """Those in the rows' `outcomes`, which add up to a return."""
    return jumps_in(data, outcomes, widest_bandwidth(data), data.discounted_length(gamma))


def best_bandwidth(
    widest: Floats, estimate: Callable[[Floats], Scores], jumps: list[Jump]
) -> Floats:
    """That with the least estimated error."""
    grid = widest / WIDER ** np.arange(-1, MOST_BANDWIDTHS)[:, None]
    usable = takewhile(lambda x: x.effective_size >= FEWEST_EFFECTIVE, map(estimate, grid[2:]))
    found = ((x.value, x.standard_error) for x in chain(map(estimate, grid[:2]), usable))
    values, errors = np.nan_to_num(np.transpose(list(found)), posinf=0)
    narrow = errors[errors.argmin() :]
    np.maximum.accumulate(narrow, out=narrow)  # few rows hide their variance
    bias, totals = 0.0, []
    for index in range(1, len(values)):
        # Noise may hide a gap. And the gaps vanish where a kernel is so wide that it weighs all
        # rows alike, which only the narrow ones can show (Goldenshluger and Lepski, 2011).
        noises = np.sqrt(np.abs(errors[index:] ** 2 - errors[index] ** 2))
        shown = np.max(np.abs(values[index:] - values[index]) - SIGNIFICANT * noises)
        gap = abs(values[index - 1] - values[index]) - _noise_of_gap(len(widest)) * errors[index]
        bias = max(gap, bias / WIDER**FALL, shown)
        both = max(bias, *bias_of_jumps(jumps, grid[index]))
        totals.append(math.hypot(UNDERSMOOTHING * both, errors[index]))
    return grid[1 + np.argmin(totals)]


def widest_bandwidth(data: Trajectories, n_steps: int = 1) -> Floats:
    """That which keeps a share of the rows over so many steps. A wider one could hide its bias: a
    fit's errors average to 0 under any kernel that its features resolve, and the gaps vanish."""
    assert isinstance(data.target, Normal)
    share = (WIDEST_SHARE * min(MANY_EPISODES / data.n_episodes, 1) ** (1 / 3)) ** (1 / n_steps)
    spreads, rows = spread_about_target(data), slice(None, None, data.n_rows // MAX_ROWS + 1)
    if_normal = share ** (1 / len(spreads)) / WIDER
    # Skewed actions are denser about some targets than their spread says.
    offsets = (data.actions[rows] - data.target[rows].centre) / spreads
    distances = np.sqrt(np.mean(offsets**2, axis=1))
    apart = distances[distances > 1e-6]
    return spreads * min(if_normal, NEAR * np.quantile(apart, share) if len(apart) else 1.0)


def correcting_ratios(data: Trajectories) -> Floats:
    return data.fresh_ratios(widest_bandwidth(data)) if data.needs_kernel else data.ratios


def weights_at(data: Trajectories, bandwidth: Floats) -> StepWeights:
    return StepWeights(data, RowWeights.of(data, bandwidth), Samples.whole(data))


def smoothing_bias(
    scores: Scores, with_wider_kernel: float, bandwidth: Floats, jumps: list[Jump]
) -> Margins:
    """With the noise in that gap (Calonico, Cattaneo and Titiunik, 2014)."""
    noise = _noise_of_gap(len(bandwidth)) * float(np.nan_to_num(scores.standard_error, posinf=0))
    gap = float(np.nan_to_num(scores.value - with_wider_kernel))
    bias = Margins.toward(BIAS_OF_GAP * gap).at_least(bias_of_jumps(jumps, bandwidth))
    return bias.plus(Margins(noise, noise))


def _noise_of_gap(n_dimensions: int) -> float:
    """In standard errors of the narrower estimate, from the integrals of the kernels' products."""
    return math.sqrt(1 + 0.5 ** (n_dimensions / 2) - 2 * (2 / 3) ** (n_dimensions / 2))


def spread_about_target(data: Trajectories) -> Floats:
    """(dimensions,) the spread of the logged actions about a line in the target's."""
    assert isinstance(data.target, Normal)
    rows = slice(None, None, data.n_rows // MAX_ROWS + 1)
    logged, wanted = (x - x.mean(axis=0) for x in (data.actions[rows], data.target[rows].centre))
    slopes = divide((logged * wanted).sum(axis=0), (wanted * wanted).sum(axis=0))
    spreads = np.maximum((logged - slopes * wanted).std(axis=0), 1e-4 * logged.std(axis=0))
    return np.where(spreads > 0, spreads, 1.0)


def _step_wis(data: Trajectories, gamma: float, bandwidth: Floats) -> Scores:
    weights = weights_at(data, bandwidth)
    value = weights.discounted_means(data.rewards, gamma, normalise=True).sum()
    influence = stepwise_influence(weights, data.rewards, gamma, normalise=True)
    stakes = gamma ** np.arange(data.longest)
    size = 1 / np.average(1 / weights.effective_sizes.clip(1), weights=stakes)
    return Scores(float(value), influence, float(size), groups=data.clusters)
