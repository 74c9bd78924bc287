"""The influence of each episode on a weighted mean, and the doubt that the weights leave."""

from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, Ints, compiled, divide, frozen, log, sum_by
from opelab.estimators.problem import Problem, shared_by_metrics
from opelab.estimators.support import ROUNDING, SIGNIFICANT
from opelab.estimators.weights import StepWeights
from opelab.inference import Bounds, Margins, Scores


class Overlap(NamedTuple):
    effective_size: float
    missing: float  # the share of the target's episodes that the log has been shown to lack
    weights: Floats | None  # (episodes,) with expectation 1, unless some are missing
    heaviest: float


def stepwise_influence(
    weights: StepWeights,
    values: Floats,
    gamma: float,
    *,
    normalise: bool,
    ahead: Floats | None = None,
) -> Floats:
    """(episodes,) on sum_t gamma^t mean(w_t * values), for `values` (rows,).

    `ahead` is a part of the values that rows also supply for those whose weight they inherit.
    """
    data, sums = weights.data, weights.samples.step_sums
    scaled, inherited = weights.rows.scaled, weights.inherited[:, 0]
    factors = np.where(weights.exhausted, 0.0, weights.factors(gamma, normalise=normalise))[:, 0]
    totals, direct = sums(scaled, values)[:, 0], np.zeros(data.longest)
    if ahead is not None:
        supplied = sums(scaled, ahead)[:, 0]
        totals, direct = totals + inherited * supplied, (1 + inherited) * factors * supplied
        values = values + inherited[data.steps] * ahead
    centres, ends = np.zeros(data.longest), np.zeros(data.n_episodes)
    if normalise:
        # An episode that has ended pays 0, and so still pulls on each later mean.
        shares, log_total = weights.factors(normalise=True)[:, 0], weights.log_total[:, 0]
        centres, means = shares * totals, factors * totals
        later = sum(
            sign * np.exp(log(shares) + log_total + _log_sums_after(sign * means, log_total))
            for sign in (1, -1)
        )
        ends = np.nan_to_num(-weights.finishing * np.asarray(later)[data.lengths - 1])
    by_step = factors * (totals - centres * weights.running[:, 0])
    own = _weighted_sums(data.offsets, scaled, frozen(values), factors, centres) + ends
    return _with_censoring(weights, own, ends, by_step, direct)


def final_influence(weights: StepWeights, returns: Floats, *, normalise: bool) -> Floats:
    """(episodes,) on the mean of `returns` under the episodes' final weights."""
    centre = weights.mean_at_end(returns, normalise=True)[0] if normalise else 0.0
    ends = weights.final_shares(normalise=normalise) * (returns - centre)
    return _with_censoring(weights, ends, ends, 0.0, 0.0)


def _log_sums_after(terms: Floats, log_divisors: Floats) -> Floats:
    """log of the sum over later steps of max(terms, 0) / divisors."""
    logs = np.where(terms > 0, log(terms.clip(0)) - log_divisors, -np.inf)
    return np.append(np.logaddexp.accumulate(logs[::-1])[-2::-1], -np.inf)


def _with_censoring(
    weights: StepWeights, own: Floats, ends: Floats, by_step: Floats | float, direct: Floats | float
) -> Floats:
    """A cut episode earns a share of all that follows, and those that go on pay for it."""
    data = weights.data
    if data.censored.any():
        by_step = by_step + sum_by(data.lengths - 1, ends, data.longest)
        what_follows = by_step[::-1].cumsum()[::-1] - by_step + direct
        going_on, inherited = weights.going_on[:, 0], weights.inherited[:, 0]
        earned = divide(what_follows, going_on * (1 + inherited))
        paid = weights.rows.scaled * (-inherited * earned)[data.steps]
        last = weights.rows.scaled[data.last_rows]
        paid[data.last_rows] = data.censored * last * earned[data.lengths - 1]
        own = own + data.episode_sums(paid)
    return data.n_episodes * (own - own.mean())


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
    mean_weights = _weighted_sums(
        data.offsets, weights.rows.scaled, None, shares * scales, np.zeros(data.longest)
    )
    after_end = (scales * (1 - shares.cumsum()))[data.lengths - 1]
    mean_weights += weights.rows.scaled[data.last_rows] * after_end
    if data.sample_weights is not None:  # what is known is that they match the sample weights
        mean_weights += 1 - data.sample_weights
    # An action that was never logged weighs at least as much as the target wants it.
    unlogged = np.bincount(data.actions, minlength=data.n_actions) == 0
    unlogged &= data.logged_target_probs is None
    wanted = data.target_probs.sum(axis=0, dtype=np.float64)[unlogged] if unlogged.any() else [0]
    return Overlap(size, 0.0, mean_weights, float(max(wanted)))


@compiled
def _weighted_sums(
    offsets: Ints, weights: Floats, values: Floats | None, factors: Floats, centres: Floats
) -> Floats:
    sums = np.zeros(len(offsets) - 1)
    for episode in range(len(sums)):
        first, total = offsets[episode], 0.0
        for row in range(first, offsets[episode + 1]):
            value = 1.0 if values is None else values[row]
            total += factors[row - first] * weights[row] * (value - centres[row - first])
        sums[episode] = total
    return sums
