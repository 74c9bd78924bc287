"""The one way from scores to an interval."""

import math

import numpy as np

from opelab.inference.bounds import Bounds, Range
from opelab.inference.likelihood import mean_range
from opelab.inference.scores import Margins, Scores

ROUNDING = 1e-12  # the last digits of a sum of many terms


def interval(scores: Scores, level: float, bounds: Bounds) -> Range:
    """Sampling doubt, plus the bias that other estimates suggest, plus structural doubt.

    It holds the estimate, and otherwise stays within the limits of a value.
    """
    value, (least, most) = scores.value, bounds.limits
    below, above = sampling_margins(scores, level, bounds).plus(scores.bias).plus(scores.structural)
    rounding = ROUNDING * abs(value)
    lower, upper = max(value - below - rounding, least), min(value + above + rounding, most)
    return float(min(lower, value)), float(max(upper, value))


def sampling_margins(scores: Scores, level: float, bounds: Bounds) -> Margins:
    """By empirical likelihood, which follows the scores' skew."""
    if not math.isfinite(scores.standard_error):
        return bounds.room(scores.value)
    influence, weights = scores.by_unit(scores.influence), scores.weights
    one_episode = scores.n_units / len(scores.influence)  # as a share of a unit
    extremes = scores.design_effect * np.array([[-scores.extreme.below], [scores.extreme.above]])
    if weights is None or np.ptp(weights) < 1e-6:
        # The sign of a lone large score is chance, so the log may lack its mirror image.
        columns = [influence]
        unlogged = np.vstack([one_episode * extremes, [-influence.min()], [-influence.max()]])
    else:
        # A missing episode may have a rare return or a rare weight, but hardly both.
        ordinary = bounds.room(scores.value).at_most(Margins(*[bounds.return_spread] * 2))
        below, above = ordinary.each_times(bounds.tail_weights)
        heaviest = max(scores.heaviest, weights.max(), 2.0)
        columns = [influence, scores.by_unit(weights - 1)]
        unlogged = one_episode * np.array(
            [
                *([end, len(weights) / scores.effective_size - 1] for end in extremes[:, 0]),
                *([heaviest * end, heaviest - 1] for end in (-below, above)),
                [0.0, -1.0],
            ]
        )
    if not np.isfinite(unlogged).all():
        return bounds.room(scores.value)
    if not (influence.any() or unlogged[:, 0].any()):
        return Margins()
    low, high = mean_range(columns, unlogged, _slack(scores, level, bounds))
    # The likelihood stays among its points, and a few groups' totals are not far enough apart.
    least = 0.0 if scores.groups is None else student(level, scores) * scores.standard_error
    return Margins(max(-float(low), least), max(float(high), least))


def student(level: float, scores: Scores) -> float:
    """The two-sided quantile, for as many degrees of freedom as the scores have."""
    from scipy.special import stdtrit

    fewest = 2 if scores.groups is None else 1
    return float(stdtrit(max(scores.effective_units - 1, fewest), (1 + level) / 2))


def _slack(scores: Scores, level: float, bounds: Bounds) -> float:
    """Half the squared quantile; rising, as events get few, to the exact figure for none."""
    usual, with_no_event = student(level, scores) ** 2 / 2, -math.log((1 - level) / 2)
    return usual + max(with_no_event - usual, 0) / (1 + 2 * bounds.n_informative)
