"""Values and lifts for some of the episodes, from their scores in the fit to all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from opelab.data.arrays import Floats, Ints, divide, offsets_of, stable_order
from opelab.data.outcomes import Segments
from opelab.estimators import Problem
from opelab.estimators.multistep import FEWEST_EFFECTIVE
from opelab.estimators.support import chances_of_leaving
from opelab.evaluation.appraisal import Appraisal, Contrast
from opelab.evaluation.decision import Interval, Segment, Verdict
from opelab.inference import Margins, Scores, interval
from opelab.inference.ladder import Rung, climb


def segments(
    whole: Contrast, target: Problem, baseline: Problem | None
) -> dict[str, dict[str, Segment]]:
    """`baseline` is none for the behaviour policy. A segment counts as harmed among all of them."""
    columns = target.data.segments
    n_claims = sum(len(column.labels) for column in columns.values())

    def segment(contrast: Contrast) -> Segment:
        lift, found = contrast.lift(n_claims), contrast.target.estimate
        size, is_harmed = len(contrast.scores.influence), lift.verdict is Verdict.WORSE
        return Segment(found.value, found.lower, found.upper, size, lift, is_harmed)

    def of_column(column: Segments) -> dict[str, Segment]:
        contrasts = _Split(column, target.data.sample_weights).contrasts(whole, target, baseline)
        return dict(zip(column.labels, map(segment, contrasts), strict=True))

    return {name: of_column(column) for name, column in columns.items()}


class _Split:
    def __init__(self, column: Segments, sample_weights: Floats | None) -> None:
        edges = offsets_of(np.bincount(column.codes))[1:-1]
        self._members: list[Ints] = np.split(stable_order(column.codes), edges)
        self._weights = sample_weights
        self._shares = np.bincount(column.codes, sample_weights) / len(column.codes)

    def contrasts(
        self, whole: Contrast, target: Problem, baseline: Problem | None
    ) -> Iterator[Contrast]:
        bounds, level, _ = whole.terms
        leaving = [
            chances_of_leaving(policy, self._members) if policy else np.zeros(len(self._shares))
            for policy in (target, baseline)
        ]

        def appraised(of_all: Appraisal, scores: Scores, doubt: Margins) -> Appraisal:
            (rung,) = ladder = _alone(scores, doubt)
            estimate = Interval(scores.value, *interval(rung.scores, level, bounds))
            return Appraisal(of_all.name, estimate, ladder)

        for own, other, gap, *chances in zip(
            self._scores(whole.target.ladder, whole.target.estimate.value, leaving[0]),
            self._scores(whole.baseline.ladder, whole.baseline.estimate.value, leaving[1]),
            self._scores(whole.ladder, whole.gap, leaving[0] + leaving[1]),
            *leaving,
            strict=True,
        ):
            # What is little of the log may be all of a segment.
            of_own = bounds.likely_room(own.value).times(chances[0])
            of_other = bounds.likely_room(other.value).times(chances[1])
            yield replace(
                whole,
                target=appraised(whole.target, own, of_own),
                baseline=appraised(whole.baseline, other, of_other),
                ladder=_alone(gap, of_own.plus(of_other.mirrored)),
            )

    def _scores(self, ladder: Sequence[Rung], whole: float | None, leaving: Floats) -> list[Scores]:
        """Each segment climbs a ladder of its own, since the model may fit one and not another.
        They are then moved to average to the whole, the least certain furthest."""
        parts = divide(leaving, self._shares @ leaving, 1.0).clip(max=1)
        found = [
            climb([self._within(rung, members, part) for rung in ladder]).scores
            for members, part in zip(self._members, parts, strict=True)
        ]
        values = np.array([scores.value for scores in found])
        errors = np.array([scores.standard_error for scores in found])
        errors = errors.clip(max=errors[np.isfinite(errors)].max(initial=0))
        pulls = self._shares * divide(errors, errors.max(), 1.0) ** 2
        values += (whole - self._shares @ values) * pulls / (self._shares @ pulls)
        return [replace(x, value=float(value)) for x, value in zip(found, values, strict=True)]

    def _within(self, rung: Rung, members: Ints, part: float) -> Rung:
        """`part` of the structural doubt is this segment's."""
        scores = rung.scores.within(members, self._weights)
        is_thin = not rung.is_model and scores.effective_size < FEWEST_EFFECTIVE
        return rung._replace(
            scores=replace(scores, structural=scores.structural.times(part)),
            has_given_out=rung.has_given_out or is_thin,
        )


def _alone(scores: Scores, structural: Margins) -> list[Rung]:
    return [Rung("", replace(scores, structural=scores.structural.at_least(structural)))]
