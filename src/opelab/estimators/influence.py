"""The influence of each episode on a weighted mean."""

import numpy as np

from opelab.data.arrays import Floats, Ints, compiled, divide, frozen, log, sum_by
from opelab.estimators.weights import StepWeights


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
    own = weighted_sums(data.offsets, scaled, frozen(values), factors, centres) + ends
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


@compiled
def weighted_sums(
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
