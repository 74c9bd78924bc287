"""The scores of a weighted mean, with the doubt that the weights leave."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Floats, divide
from opelab.estimators.bandwidth import WIDER, jumps_near, smoothing_bias, weights_at
from opelab.estimators.influence import weighted_sums
from opelab.estimators.problem import Problem, shared_by_metrics
from opelab.estimators.support import ROUNDING, SIGNIFICANT
from opelab.estimators.weights import StepWeights
from opelab.inference import Bounds, Margins, Scores


class Overlap(NamedTuple):
    effective_size: float
    missing: float  # the share of the target's episodes that the log has been shown to lack
    weights: Floats | None  # (episodes,) with expectation 1, unless some are missing
    heaviest: float


def weighted_scores(
    problem: Problem,
    value: float,
    influence: Floats,
    overlap: Overlap,
    surprise: Margins | None,
    bounds: Bounds | None = None,
) -> Scores:
    """`surprise` is the largest error of a reward's prediction, where there is one. `bounds` are
    those of what is averaged, if that is not the return."""
    bounds, n = bounds or problem.bounds, problem.data.n_episodes
    # The fewer the effective episodes, the less the logged returns say of the target's.
    doubt = min(4 / overlap.effective_size, 1.0)
    usual = bounds.likely_room(value) if surprise is None else surprise
    reach = usual.times(1 - doubt).plus(bounds.room(value).times(doubt))
    return Scores(
        value,
        influence,
        overlap.effective_size,
        reach.times(n / overlap.effective_size).each_times(bounds.tail_weights),
        overlap.weights,
        overlap.heaviest,
        structural=bounds.room(value).times(overlap.missing),
        groups=problem.data.clusters,
    )


def allowing_for_smoothing(
    problem: Problem,
    scores: Scores,
    value_with: Callable[[StepWeights], float],
    outcomes: Floats,
    gamma: float,
) -> Scores:
    """The rows' `outcomes`, discounted by `gamma`, add up to what is averaged."""
    data = problem.data
    if not data.needs_kernel:
        return scores
    assert data.bandwidth is not None
    jumps = jumps_near(data, outcomes, gamma)
    bias = smoothing_bias(scores, value_with(_wider_weights(problem)), data.bandwidth, jumps)
    return replace(scores, bias=scores.bias.plus(bias))


@shared_by_metrics
def _wider_weights(problem: Problem) -> StepWeights:
    assert problem.data.bandwidth is not None
    return weights_at(problem.data, WIDER * problem.data.bandwidth)


@shared_by_metrics
def overlap_of(problem: Problem, weights: StepWeights, stepwise: bool) -> Overlap:
    """A mean weight well below 1 shows that some of the target's episodes are missing."""
    data, sizes, means = problem.data, weights.effective_sizes, weights.means
    errors = means * np.sqrt((divide(1.0, sizes) - 1 / data.n_episodes).clip(0))
    shortfall = np.where(1 - means > np.maximum(SIGNIFICANT * errors, ROUNDING), 1 - means, 0.0)
    missing = np.maximum.accumulate(np.where(weights.exhausted[:, 0], 1.0, shortfall))
    # A step counts by the rewards that are still to come, or by its own.
    stakes = problem.discounts if stepwise else np.ones(data.longest)
    shares = stakes / stakes.sum() if stepwise else np.eye(1, data.longest, data.longest - 1)[0]
    size = 1 / float(shares @ (1 / sizes.clip(1)))
    if absent := float(stakes @ np.diff(missing, prepend=0)):
        return Overlap(size, absent, None, 0.0)
    scales = np.exp(weights.rows.log_scale)
    mean_weights = weighted_sums(
        data.offsets, weights.rows.scaled, None, shares * scales, np.zeros(data.longest)
    )
    after_end = (scales * (1 - shares.cumsum()))[data.lengths - 1]
    mean_weights += weights.rows.scaled[data.last_rows] * after_end
    if data.sample_weights is not None:  # what is known is that they match the sample weights
        mean_weights += 1 - data.sample_weights
    return Overlap(size, 0.0, mean_weights, _heaviest_unlogged(data))


def _heaviest_unlogged(data: Trajectories) -> float:
    """An action that was never logged weighs at least as much as the target wants it."""
    if data.is_continuous or not data.has_whole_target:
        return 0.0
    if not (unlogged := np.bincount(data.actions, minlength=data.n_actions) == 0).any():
        return 0.0
    return float(data.target.sums_by(np.zeros(data.n_rows, np.int64), 1, None)[0, unlogged].max())
