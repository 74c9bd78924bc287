"""Of a difference: what the log may hide, its share of the baseline, and what would settle it."""

import math

from opelab.data.arrays import Floats, divide
from opelab.inference.bounds import Range
from opelab.inference.scores import Margins, Scores

# Four times in five, an estimate is no more than this many standard errors short of the truth.
POWER = 0.84


def extreme_difference(ratio_gaps: Floats, surprise: Margins) -> Margins:
    """The influence of one surprising reward, at a row where two policies differ as they do where
    it counts. They may differ only in a few rows, none of which happened to have such a reward."""
    more, less = (
        float(divide(x @ x, x.sum())) for x in (ratio_gaps.clip(0), -ratio_gaps.clip(max=0))
    )
    return surprise.times(more).at_least(surprise.mirrored.times(less))


def relative(gap: Scores, of_gap: Range, baseline: Scores, of_baseline: Range) -> Range | None:
    """The interval of gap / |baseline|, from theirs; none if the baseline may be 0.

    It is Fieller's, with each side's own margin for a standard error (Donner and Zou, 2012). So it
    excludes 0 just when the gap's interval does.
    """
    if of_baseline[0] <= 0 <= of_baseline[1]:
        return None
    size = abs(baseline.value)
    least, most = sorted(abs(end) / size for end in of_baseline)
    value, together = gap.value / size, math.copysign(1, baseline.value) * gap.correlation(baseline)

    def end(side: int, of_difference: float) -> float:
        own = abs(of_difference / size - value)
        widest = most if side * of_difference < 0 else least  # the baseline that moves it most
        other = abs(widest - 1)
        # Structural doubt does not average out, and past 1 the quadratic would open downward.
        if any(baseline.structural) or other >= 1:
            return of_difference / size / widest
        # (value - r)^2 = own^2 - 2 r together own other + r^2 other^2
        a, b, c = 1 - other**2, value - together * own * other, value**2 - own**2
        return (b + side * math.sqrt(max(b * b - a * c, 0))) / a

    return end(-1, of_gap[0]), end(1, of_gap[1])


def growth_to_settle(size: float, error: float, fixed: float, quantile: float) -> float:
    """How many times as large a log would likely show the sign of a gap, were it of this `size`.
    More data shrinks the standard `error`, and not the `fixed` margin, which must be the smaller.
    """
    return ((quantile + POWER) * error / (size - fixed)) ** 2
