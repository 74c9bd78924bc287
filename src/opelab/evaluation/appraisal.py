"""A policy's value in each metric, and what it takes to set it against another's."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from opelab.data.arrays import Floats
from opelab.data.outcomes import REWARD
from opelab.estimators import Estimator, ImportanceSampling, Naive, Problem
from opelab.estimators.control import advantage_control
from opelab.estimators.status import OK
from opelab.estimators.support import chance_of_leaving
from opelab.evaluation.auto import Auto
from opelab.evaluation.contrast import Contrast, Terms, Valuation
from opelab.evaluation.decision import BEHAVIOR, Interval
from opelab.inference import Margins, Scores, interval
from opelab.inference.ladder import allowing_for_contradiction, climb, differences
from opelab.inference.lifts import extreme_difference
from opelab.policies.behavior import may_be_the_target

STEP_WIS = ImportanceSampling(stepwise=True, normalise=True)


@dataclass(frozen=True)
class _Appraisal:
    """All that is kept of one metric's problem, whose fits are as long as the log."""

    own: Valuation
    logged: Valuation  # the behaviour policy's
    terms: Terms
    surprise: Margins  # the most that a reward departs from the mean
    control: Scores | None


@dataclass(eq=False)
class Appraiser:
    """A policy, and the estimator that speaks for it."""

    name: str
    problem: Problem
    estimator: Estimator | None
    of_other_metrics: Estimator | None  # the same, unless it rests on a Q function of the reward
    with_intervals: bool
    _by_metric: dict[str, _Appraisal] = field(default_factory=dict, init=False)

    def against(self, other: Appraiser | None, metric: str = REWARD) -> Contrast:
        """Another target, or else the behaviour policy."""
        found = self._appraisal(metric)
        baseline = other._appraisal(metric).own if other else found.logged
        ladder = baseline.ladder and differences(found.own.ladder, baseline.ladder)
        if ladder:
            extreme = extreme_difference(self._ratio_gaps(other), found.surprise)
            gaps = (x.scores if other else self._allowing_for_luck(x.scores, found) for x in ladder)
            ladder = [
                rung._replace(scores=replace(gap, extreme=gap.extreme.at_least(extreme)))
                for rung, gap in zip(ladder, gaps, strict=True)
            ]
        may_be_alike = other is None and self._may_be_behavior
        return Contrast(found.own, baseline, ladder, found.terms, may_be_alike)

    def _ratio_gaps(self, other: Appraiser | None) -> Floats:
        data = self.problem.data
        return data.weighted_rows(data.ratios - (other.problem.data.ratios if other else 1))

    @cached_property
    def _may_be_behavior(self) -> bool:
        return may_be_the_target(self.problem.data)

    def _allowing_for_luck(self, gap: Scores, found: _Appraisal) -> Scores:
        """The logged returns hold the luck of the actions that happened to be drawn. Fitted
        propensities take it out of a weighted mean, though its scores do not show that, and so
        it stays in the gap. It is at most the logged mean's own error."""
        if gap.omits_fit and 0 < (error := gap.standard_error) < math.inf:
            luck = found.logged.scores.standard_error
            return gap.widened(gap.influence * math.hypot(1, luck / error))
        if found.control is None:
            return gap
        # The luck enters once. A steeper slope would magnify any action that the log lacks.
        return gap.controlled_by(found.control, self.problem.data.sample_weights, steepest=1)

    def _appraisal(self, metric: str) -> _Appraisal:
        if metric not in self._by_metric:
            self._by_metric[metric] = self._appraised(metric)
        return self._by_metric[metric]

    def _appraised(self, metric: str) -> _Appraisal:
        problem = self.problem if metric == REWARD else self.problem.for_metric(metric)
        estimator = self.estimator if metric == REWARD else self.of_other_metrics
        own, bounds = _valuation(self.name, problem, estimator, self.with_intervals), problem.bounds
        if any(any(rung.scores.structural) for rung in own.ladder):
            own = replace(own, leaves_log=chance_of_leaving(self.problem) > 0)
        (low, high), mean = bounds.rewards, problem.mean_reward
        return _Appraisal(
            own if isinstance(estimator, Auto) else _checked(own, problem),
            _valuation(BEHAVIOR, problem, Naive(), bool(own.ladder)),
            Terms(bounds, problem.level, self.problem.data.lower_is_better(metric)),
            Margins(mean - low, high - mean).each_times(bounds.tail_weights),
            advantage_control(problem) if any(rung.is_model for rung in own.ladder) else None,
        )


def _valuation(
    name: str, problem: Problem, estimator: Estimator | None, with_interval: bool
) -> Valuation:
    if estimator is None:
        return Valuation(name, Interval(), [])
    found = problem.report(estimator, with_interval=with_interval)
    ladder = [] if found.lower is None else estimator.ladder(problem)
    return Valuation(name, Interval(found.value, found.lower, found.upper), ladder)


def _checked(own: Valuation, problem: Problem) -> Valuation:
    """A model's bias would pass for a lift, since the logged mean has none. `auto` looks for it;
    any other estimator is held against the weights."""
    if not own.ladder or problem.evaluate(STEP_WIS).status != OK:
        return own
    rung = climb(own.ladder).rung
    scores = allowing_for_contradiction(rung.scores, problem.scores(STEP_WIS))
    if scores is rung.scores:
        return own
    ends = interval(scores, problem.level, problem.bounds)
    ladder = [rung._replace(scores=scores)]
    return replace(own, estimate=Interval(own.estimate.value, *ends), ladder=ladder)
