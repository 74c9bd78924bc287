"""What a difference amounts to: as a share of its baseline, and in data that would settle it."""

import math

from opelab.inference.bounds import Range
from opelab.inference.scores import Margins, Scores

# Four times in five, an estimate is no more than this many standard errors short of the truth.
POWER = 0.84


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
        other = most - 1 if side * of_difference < 0 else 1 - least
        if other >= 1:  # the quadratic would open downward
            return of_difference / size / most
        # (value - r)^2 = own^2 - 2 r together own other + r^2 other^2
        a, b, c = 1 - other**2, value - together * own * other, value**2 - own**2
        return (b + side * math.sqrt(max(b * b - a * c, 0))) / a

    return end(-1, of_gap[0]), end(1, of_gap[1])


def growth_to_settle(gap: Scores, ends: Range, quantile: float) -> float:
    """How many times as large a log would likely show the gap's sign, were the gap as estimated.
    Infinite if structural doubt alone hides it. `quantile` is the interval's, in standard errors.
    """
    side = int(gap.value < 0)
    margin = Margins(gap.value - ends[0], ends[1] - gap.value)[side]
    fixed = gap.structural[side]
    if abs(gap.value) <= fixed:
        return math.inf
    shrinking = max(margin - fixed, 0)
    return (shrinking * (1 + POWER / quantile) / (abs(gap.value) - fixed)) ** 2
