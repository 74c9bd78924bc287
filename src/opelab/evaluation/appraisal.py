"""One policy's value in one metric, and the lift of one over another."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from opelab.data.arrays import Floats
from opelab.data.outcomes import REWARD
from opelab.estimators import Estimator, Naive, Problem
from opelab.estimators.control import advantage_control
from opelab.evaluation.decision import BEHAVIOR, Interval, Lift, Verdict
from opelab.inference import Bounds, Margins, Scores, interval
from opelab.inference.intervals import ROUNDING, student
from opelab.inference.ladder import Rung, climb, differences
from opelab.inference.lifts import growth_to_settle, relative
from opelab.policies.behavior import may_be_the_target


class Appraisal(NamedTuple):
    """The ladder is empty if there is no interval."""

    name: str
    estimate: Interval
    ladder: list[Rung]

    @property
    def scores(self) -> Scores:
        assert self.estimate.value is not None
        return replace(climb(self.ladder).scores, value=self.estimate.value)


@dataclass(eq=False)
class Appraiser:
    """A policy, and the estimator that speaks for it."""

    name: str
    problem: Problem
    estimator: Estimator | None
    of_other_metrics: Estimator | None  # the same, unless it rests on a Q function of the reward
    with_intervals: bool

    def __post_init__(self) -> None:
        self._by_metric: dict[str, Appraised] = {}

    def __getitem__(self, metric: str) -> Appraised:
        if metric not in self._by_metric:
            self._by_metric[metric] = self._appraised(metric)
        return self._by_metric[metric]

    def _appraised(self, metric: str) -> Appraised:
        problem = self.problem if metric == REWARD else self.problem.for_metric(metric)
        estimator = self.estimator if metric == REWARD else self.of_other_metrics
        own = _appraise(self.name, problem, estimator, self.with_intervals)
        logged = _appraise(BEHAVIOR, problem, Naive(), bool(own.ladder))
        has_model = any(rung.is_model for rung in own.ladder)
        terms = Terms(problem.bounds, problem.level, self.problem.data.lower_is_better(metric))
        control = advantage_control(problem) if has_model else None
        return Appraised(
            own, logged, control, problem.data.sample_weights, self._may_be_behavior, terms
        )

    @cached_property
    def _may_be_behavior(self) -> bool:
        return may_be_the_target(self.problem.data)


class Terms(NamedTuple):
    """On which a metric is judged."""

    bounds: Bounds
    level: float
    lower_is_better: bool


class Appraised(NamedTuple):
    """All that is kept of a problem, whose fits are as long as the log."""

    own: Appraisal
    logged: Appraisal
    control: Scores | None
    weights: Floats | None  # the sample weights
    may_be_behavior: bool
    terms: Terms

    def against(self, other: Appraised | None) -> Contrast:
        """Another target, or else the behaviour policy."""
        baseline = self.logged if other is None else other.own
        ladder = baseline.ladder and differences(self.own.ladder, baseline.ladder)
        if other is None:
            ladder = [rung._replace(scores=self._allowing_for_luck(rung.scores)) for rung in ladder]
        may_be_alike = other is None and self.may_be_behavior
        return Contrast(self.own, baseline, ladder, self.terms, may_be_alike)

    def _allowing_for_luck(self, gap: Scores) -> Scores:
        """The logged returns hold the luck of the actions that happened to be drawn. Fitted
        propensities take it out of a weighted mean, though its scores do not show that, and so
        it stays in the gap. It is at most the logged mean's own error."""
        if gap.omits_fit and 0 < (error := gap.standard_error) < math.inf:
            luck = self.logged.ladder[0].scores.standard_error
            return gap.widened(gap.influence * math.hypot(1, luck / error))
        return gap if self.control is None else gap.controlled_by(self.control, self.weights)


def _appraise(
    name: str, problem: Problem, estimator: Estimator | None, with_interval: bool
) -> Appraisal:
    if estimator is None:
        return Appraisal(name, Interval(), [])
    found = problem.report(estimator, with_interval=with_interval)
    ladder = [] if found.lower is None else estimator.ladder(problem)
    return Appraisal(name, Interval(found.value, found.lower, found.upper), ladder)


@dataclass(frozen=True)
class Contrast:
    """The differences have a ladder of their own. Two policies that act alike have errors that
    cancel in the weighted estimates, which may then be the most precise."""

    target: Appraisal
    baseline: Appraisal
    ladder: list[Rung]
    terms: Terms
    may_be_alike: bool  # the policies; then a difference of 0 stays within every interval

    @cached_property
    def scores(self) -> Scores:
        scores = climb(self.ladder).scores
        return replace(scores, bias=scores.bias.plus(Margins(self._rounding, self._rounding)))

    @property
    def _rounding(self) -> float:
        """Of the two values, which may be equal."""
        return ROUNDING * abs(self.target.estimate.value or 0)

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
        _, lower, upper = self.difference
        if lower is None or upper is None or lower <= 0 <= upper:
            return Verdict.UNCLEAR
        if n_claims > 1:
            lower, upper = self._ends(self._level_for(n_claims))
        if lower <= 0 <= upper:
            return Verdict.UNCLEAR
        return Verdict.BETTER if (lower > 0) != self.terms.lower_is_better else Verdict.WORSE

    def lift(self, n_claims: int = 1) -> Lift:
        lift = Lift(*self.difference, self.baseline.name, self._relative(), self.verdict(n_claims))
        if lift.verdict is not Verdict.UNCLEAR or not self.ladder:
            return lift
        scores, level = self.scores, self._level_for(n_claims)
        ends = self._ends(level) if n_claims > 1 else self.difference.ends
        growth = growth_to_settle(scores, ends, student(level, scores))
        if growth == math.inf:
            return replace(lift, beyond_log=any(scores.structural))
        if self.may_be_alike or abs(scores.value) <= self._rounding:
            return lift
        needed = max((growth - 1) * len(scores.influence), 1)
        return replace(lift, episodes_needed=int(float(f"{needed:.2g}")))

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

    def _ends(self, level: float) -> tuple[float, float]:
        lower, upper = interval(self.scores, level, self.terms.bounds.of_a_difference())
        return (min(lower, 0.0), max(upper, 0.0)) if self.may_be_alike else (lower, upper)
