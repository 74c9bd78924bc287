"""One policy set against another, in one metric."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from opelab.evaluation.decision import Interval, Lift, Verdict
from opelab.inference import Bounds, Margins, Range, Scores, interval
from opelab.inference.intervals import ROUNDING, student
from opelab.inference.ladder import Choice, Rung, climb
from opelab.inference.lifts import growth_to_settle, relative


class Terms(NamedTuple):
    """On which a metric is judged."""

    bounds: Bounds
    level: float
    lower_is_better: bool


@dataclass(frozen=True)
class Valuation:
    """Of one policy. The ladder is empty if there is no interval."""

    name: str
    estimate: Interval
    ladder: list[Rung]
    leaves_log: bool = False  # whether it takes actions that the behaviour policy never does

    @cached_property
    def scores(self) -> Scores:
        assert self.estimate.value is not None
        return replace(climb(self.ladder).scores, value=self.estimate.value)


@dataclass(frozen=True)
class Contrast:
    """The differences have a ladder of their own. Two policies that act alike have errors that
    cancel in the weighted estimates, which may then be the most precise."""

    target: Valuation
    baseline: Valuation
    ladder: list[Rung]
    terms: Terms
    may_be_alike: bool  # the policies; then a difference of 0 stays within every interval

    @cached_property
    def _choice(self) -> Choice:
        return climb(self.ladder)

    @property
    def rests_on_model(self) -> bool:
        return bool(self.ladder) and self._choice.rung.depth < math.inf

    @cached_property
    def scores(self) -> Scores:
        scores = self._choice.scores
        return replace(scores, bias=scores.bias.plus(Margins(self._rounding, self._rounding)))

    @property
    def gap(self) -> float | None:
        if self.ladder:
            return self.scores.value
        one, other = self.target.estimate.value, self.baseline.estimate.value
        return None if one is None or other is None else one - other

    @cached_property
    def difference(self) -> Interval:
        return Interval(self.gap, *(self._ends(self.terms.level) if self.ladder else ()))

    def verdict(self, n_claims: int = 1) -> Verdict:
        """As one of `n_claims`, of which the chance that any is wrong stays within the level's."""
        if not self.ladder:
            return Verdict.UNCLEAR
        sign = _sign(self.difference.ends)
        if sign and n_claims > 1:
            sign = _sign(self._ends(self._level_for(n_claims)))
        if not sign:
            return Verdict.UNCLEAR
        return Verdict.BETTER if (sign > 0) != self.terms.lower_is_better else Verdict.WORSE

    def lift(self, n_claims: int = 1) -> Lift:
        lift = Lift(*self.difference, self.baseline.name, self._relative(), self.verdict(n_claims))
        if lift.verdict is not Verdict.UNCLEAR or not self.ladder or self.may_be_alike:
            return lift
        scores, (lower, upper) = self.scores, self.difference.ends
        size, side = abs(scores.value), int(scores.value < 0)
        # Weights that fall short by chance count as structural too, and more data would mend that.
        fixed = scores.structural[side] * (self.target.leaves_log or self.baseline.leaves_log)
        if size <= fixed + self._rounding or scores.standard_error == math.inf:
            return replace(lift, beyond_log=bool(size <= fixed > 0))
        margin = Margins(scores.value - lower, upper - scores.value)[side]
        error = max(margin - fixed, 0) / student(self.terms.level, scores)
        growth = growth_to_settle(size, error, fixed, student(self._level_for(n_claims), scores))
        needed = max((growth - 1) * len(scores.influence), 1)
        return replace(lift, episodes_needed=int(float(f"{needed:.2g}")))

    @property
    def _rounding(self) -> float:
        """Of the two values, which may be equal."""
        return ROUNDING * abs(self.target.estimate.value or 0)

    def _relative(self) -> Interval:
        gap, size = self.gap, self.baseline.estimate.value
        if gap is None or not size:
            return Interval()
        ends = self.ladder and relative(
            self.scores, self.difference.ends, self.baseline.scores, self.baseline.estimate.ends
        )
        return Interval(gap / abs(size), *(ends or ()))

    def _level_for(self, n_claims: int) -> float:
        """Bonferroni's."""
        return 1 - (1 - self.terms.level) / n_claims

    def _ends(self, level: float) -> Range:
        """No wider than the two policies' own intervals allow, as heavy weights can make them."""
        bounds, value = self.terms.bounds, self.scores.value
        lower, upper = interval(self.scores, level, bounds.of_a_difference())
        (low, high), (their_low, their_high) = (
            x.estimate.ends if level == self.terms.level else interval(x.scores, level, bounds)
            for x in (self.target, self.baseline)
        )
        widest = (low - their_high - self._rounding, high - their_low + self._rounding)
        if widest[0] <= value <= widest[1]:
            lower, upper = max(lower, widest[0]), min(upper, widest[1])
        if not math.isfinite(upper - lower):
            below, above = bounds.of_a_difference().room(value)
            lower, upper = value - below, value + above
        return (min(lower, 0.0), max(upper, 0.0)) if self.may_be_alike else (lower, upper)


def _sign(ends: Range) -> int:
    """0, unless the interval excludes it."""
    return int(ends[0] > 0) - int(ends[1] < 0)
