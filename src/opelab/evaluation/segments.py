"""Values and lifts for some of the episodes, from their scores in the fit to all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, Ints, divide, offsets_of, stable_order
from opelab.data.outcomes import Segments
from opelab.estimators import Problem
from opelab.estimators.control import ratio_control
from opelab.estimators.multistep import FEWEST_EFFECTIVE
from opelab.estimators.support import chances_of_leaving
from opelab.evaluation.contrast import Contrast, Valuation
from opelab.evaluation.decision import Interval, Segment, Verdict
from opelab.inference import Bounds, Margins, Scores, interval
from opelab.inference.ladder import FEW, Rung, climb


def segments(
    whole: Contrast, total: Contrast, target: Problem, baseline: Problem | None
) -> dict[str, dict[str, Segment]]:
    """From the scores of `whole`, averaging to `total`. `baseline` is none for the behaviour
    policy. A segment counts as harmed among all of them."""
    columns = target.data.segments
    n_claims = sum(len(column.labels) for column in columns.values())

    def segment(contrast: Contrast) -> Segment:
        lift, found = contrast.lift(n_claims), contrast.target.estimate
        size, is_harmed = len(contrast.scores.influence), lift.verdict is Verdict.WORSE
        return Segment(found.value, found.lower, found.upper, size, lift, is_harmed)

    def of_column(column: Segments) -> dict[str, Segment]:
        split = _Split(column, target.data.sample_weights)
        contrasts = split.contrasts(whole, total, target, baseline)
        return dict(zip(column.labels, map(segment, contrasts), strict=True))

    return {name: of_column(column) for name, column in columns.items()}


class _Policy(NamedTuple):
    """How a target's actions stand to the log's, in each segment."""

    leaving: Floats  # the chance of an unsupported step
    controls: list[Scores | None]


class _Split:
    def __init__(self, column: Segments, sample_weights: Floats | None) -> None:
        edges = offsets_of(np.bincount(column.codes))[1:-1]
        self._members: list[Ints] = np.split(stable_order(column.codes), edges)
        self._weights = sample_weights
        self._shares = np.bincount(column.codes, sample_weights) / len(column.codes)

    def contrasts(
        self, whole: Contrast, total: Contrast, target: Problem, baseline: Problem | None
    ) -> Iterator[Contrast]:
        (bounds, level, _), one, other = whole.terms, self._policy(target), self._policy(baseline)

        def valued(of_all: Valuation, scores: Scores, doubt: Margins) -> Valuation:
            (rung,) = ladder = _alone(scores, doubt)
            estimate = Interval(scores.value, *interval(rung.scores, level, bounds))
            return Valuation(of_all.name, estimate, ladder, any(doubt))

        for own, theirs, gap, *chances in zip(
            self._scores(whole.target.ladder, total.target.estimate.value, [one], bounds),
            self._scores(whole.baseline.ladder, total.baseline.estimate.value, [other], bounds),
            self._scores(whole.ladder, total.gap, [one, other], bounds.of_a_difference()),
            one.leaving,
            other.leaving,
            strict=True,
        ):
            # What is little of the log may be all of a segment.
            of_own = bounds.likely_room(own.value).times(chances[0])
            of_theirs = bounds.likely_room(theirs.value).times(chances[1])
            yield replace(
                whole,
                target=valued(whole.target, own, of_own),
                baseline=valued(whole.baseline, theirs, of_theirs),
                ladder=_alone(gap, of_own.plus(of_theirs.mirrored)),
            )

    def _policy(self, problem: Problem | None) -> _Policy:
        """The fit may miss a segment's level, which then errs with its ratios' luck."""
        if problem is None:
            return _Policy(np.zeros(len(self._members)), [None] * len(self._members))
        leaving, control = chances_of_leaving(problem, self._members), ratio_control(problem)
        controls = [
            control.within(members, self._weights) if len(members) >= FEW and not chance else None
            for members, chance in zip(self._members, leaving, strict=True)
        ]
        return _Policy(leaving, controls)

    def _scores(
        self, ladder: Sequence[Rung], total: float | None, policies: list[_Policy], bounds: Bounds
    ) -> list[Scores]:
        """Each segment climbs a ladder of its own, since the model may fit one and not another.
        They are then moved to average to the total, the least certain furthest."""
        leaving, found = np.sum([policy.leaving for policy in policies], axis=0), []
        for index, part in enumerate(divide(leaving, self._shares @ leaving, 1.0)):
            controls = [x for policy in policies if (x := policy.controls[index])]
            own = [self._within(rung, self._members[index], part, controls) for rung in ladder]
            found.append(climb(own).scores)
        values = np.array([scores.value for scores in found])
        errors = np.array([scores.standard_error for scores in found])
        errors = errors.clip(max=errors[np.isfinite(errors)].max(initial=0))
        pulls = self._shares * divide(errors, errors.max(), 1.0) ** 2
        assert total is not None
        for _ in values:  # each round that does not reach the total brings one more to a limit
            values = values.clip(*bounds.limits)
            lack = total - self._shares @ values
            free = pulls * (values != bounds.limits[int(lack > 0)])
            values += lack * divide(free, self._shares @ free)
            if np.array_equal(values, values.clip(*bounds.limits)):
                break
        return [x.centred_on(float(value)) for x, value in zip(found, values, strict=True)]

    def _within(self, rung: Rung, members: Ints, part: float, controls: list[Scores]) -> Rung:
        """`part` of the structural doubt is this segment's."""
        scores = rung.scores.within(members, self._weights)
        for control in controls:
            weights = None if self._weights is None else self._weights[members]
            scores = scores.controlled_by(control, weights)
        is_thin = not rung.is_model and scores.effective_size < FEWEST_EFFECTIVE
        return rung._replace(
            scores=replace(scores, structural=scores.structural.times(part)),
            has_given_out=rung.has_given_out or is_thin,
        )


def _alone(scores: Scores, structural: Margins) -> list[Rung]:
    return [Rung("", replace(scores, structural=scores.structural.at_least(structural)))]
