"""Choosing among estimates that assume less and less, and so vary more and more.

It is Lepski's principle, on the gaps between estimates from the same episodes.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from opelab.data.arrays import divide, norm
from opelab.inference.scores import Margins, Scores

# In standard errors of a gap: beyond the first a higher rung may be worth its variance, and beyond
# the second it contradicts the lower. A smaller bias is left to the interval.
SUGGESTION, CONTRADICTION = 2.0, 3.0
REACH = 1.1  # a gap whose noise is this many of an estimate's standard errors counts by half
GUESS_REACH = 1.65  # the same, where it stands against a mere guess at the bias
REMAINING = 0.3  # of what more memory has changed, the share that yet more may
CHANCE = 0.3  # of its noise is taken off a gap, which would otherwise widen every interval
FEW, MANY = 20, 200  # effective episodes: a noise may be twice what it seems, or is just that
UNCORRECTED = 0.5  # of a correction, as is left by one that finds two thirds of the bias
ROUNDING = 1e-9


class Rung(NamedTuple):
    name: str
    scores: Scores
    depth: float = 1  # it is right if only this many of the latest states matter; 0 if shrunk
    is_model: bool = False
    is_rejected: bool = False  # the log shows that more matters
    has_given_out: bool = False  # its weights are too few to check anything
    is_smoothed: bool = False  # its weights are those of a policy near the target


class Choice(NamedTuple):
    rung: Rung
    scores: Scores  # the rung's, with the bias that the others suggest
    is_forced: bool  # whether the lowest rung was contradicted


class _Gap(NamedTuple):
    """A higher rung's value less a lower one's."""

    size: float
    noise: float
    weight: float  # from 1 to 0, as its noise comes to drown the lower rung's own error


def climb(rungs: Sequence[Rung]) -> Choice:
    """The rung with the least error, of those that no higher one contradicts."""
    ordered = sorted(rungs, key=lambda rung: (rung.depth, not rung.is_model))
    sound = [x for x in ordered if not x.has_given_out and math.isfinite(x.scores.standard_error)]
    if not sound:
        rung = min(ordered, key=lambda x: sum(x.scores.structural))
        return Choice(rung, rung.scores, is_forced=False)
    # Those that assume nothing differ only by chance, and the steadiest speaks for them all.
    top = _steadiest([x for x in sound if x.depth == math.inf])
    standing = [x for x in sound if x.depth < math.inf and not x.is_rejected] + top or sound[-1:]
    options, error = [], 0.0
    for index, rung in enumerate(standing):
        scores = rung.scores
        gaps = _gaps(scores, [higher.scores for higher in standing[index + 1 :]])
        # Heavy weights hide their variance, so a higher rung counts as no steadier than a lower.
        is_light = rung.depth == math.inf and scores.effective_size >= min(
            MANY, len(scores.influence) / 2
        )
        error = scores.standard_error if is_light else max(error, scores.standard_error)
        allowed = sum(scores.bias) + ROUNDING * abs(scores.value)
        if all(abs(gap.size) <= CONTRADICTION * gap.noise + allowed for gap in gaps):
            shown = (
                gap.weight * (abs(gap.size) - SUGGESTION * gap.noise - allowed) for gap in gaps
            )
            # The last factor settles a near tie for the lower rung.
            options.append((math.hypot(error, max([0.0, *shown])) * 1.02**index, index, gaps))
    _, index, gaps = min(options)
    rung, bias = standing[index], _bias_of(gaps)
    own_bias = rung.scores.bias
    # It is a guess, and gives way as far as exact weights on every step can check it.
    if top and gaps and not top[0].is_smoothed:
        checked = _audible(gaps[-1].noise, GUESS_REACH * rung.scores.standard_error)
        own_bias = _between(own_bias, top[0].scores.bias, checked)
    is_forced = sound[0].is_rejected or options[0][1] > 0
    if is_forced:
        bias = bias.at_least(_what_may_remain(rung, ordered))
    if rung.depth == 0 and (whole := [x.scores for x in standing if x.depth > 0]):
        # What shrinking hides can be seen only through the whole weights.
        bias = bias.at_least(_reach_of(whole[0], rung.scores, whole[0].bias))
    return Choice(rung, replace(rung.scores, bias=own_bias.at_least(bias)), is_forced)


def _between(one: Margins, other: Margins, share: float) -> Margins:
    return one.times(1 - share).plus(other.times(share))


def _steadiest(rungs: Sequence[Rung]) -> list[Rung]:
    """One, if there is any. A later one must win clearly: it may just have missed a large score."""
    ranked = sorted(enumerate(rungs), key=lambda x: _doubt(x[1]) * 1.1 ** x[0])
    return [rung for _, rung in ranked[:1]]


def _doubt(rung: Rung) -> float:
    """About the width of its interval."""
    scores = rung.scores
    one_more = sum(scores.extreme) / len(scores.influence)
    return math.hypot(4 * scores.standard_error, one_more) + sum(scores.bias)


def suggested_bias(scores: Scores, higher: Scores) -> Margins:
    """For an estimate that stays as it is. If it is contradicted, the other's error is its own."""
    (gap,) = _gaps(scores, [higher])
    if abs(gap.size) <= CONTRADICTION * gap.noise:
        return _bias_of([gap])
    further = 2 * max(higher.standard_error - scores.standard_error, 0)
    return Margins.toward(gap.size + math.copysign(further, gap.size))


def allowing_for_contradiction(scores: Scores, higher: Scores) -> Scores:
    """They stay as they are, unless the estimate that assumes less contradicts them."""
    (gap,) = _gaps(scores, [higher])
    if not abs(gap.size) > CONTRADICTION * gap.noise + sum(scores.bias) + sum(higher.structural):
        return scores
    return replace(scores, bias=scores.bias.at_least(suggested_bias(scores, higher)))


def what_corrections_leave(by_weights: Scores, by_features: float, surplus: float) -> Margins:
    """From what each has changed in a fit's value. A fitted ratio is smoother than the true one,
    and learned features than the true values, so each corrects only part of a bias.

    A change of many standard errors is a sign of features that have found what there was to find.
    But if the log has `surplus` times the rows that they learned from, its noise has gone on
    falling, and their error has not.
    """
    error = by_weights.standard_error
    most = error * max(surplus, 1) ** 0.25
    of_features = math.copysign(min(UNCORRECTED * abs(by_features), most), by_features)
    of_weights = _bias_of([_Gap(by_weights.value, error, UNCORRECTED)])
    return of_weights.at_least(Margins.toward(of_features))


def _bias_of(gaps: Sequence[_Gap]) -> Margins:
    """The largest gap that is not drowned."""
    sizes = (math.copysign(x.weight * max(abs(x.size) - CHANCE * x.noise, 0), x.size) for x in gaps)
    return Margins.toward(max(sizes, key=abs, default=0.0))


def _gaps(lower: Scores, higher: Sequence[Scores]) -> list[_Gap]:
    """Skewed scores look certain until their rare large one comes. So a gap's noise includes one
    such on the side that would close it, and grows as the effective episodes get few."""
    gaps, spread = [], 0.0
    for other in higher:
        difference = other.minus(lower)
        closing = difference.extreme[difference.value < 0] / len(difference.influence)
        spread = max(spread, difference.standard_error)
        noise = math.hypot(spread, closing) * (1 + FEW / other.effective_units)
        gaps.append(_Gap(difference.value, noise, _audible(noise, REACH * lower.standard_error)))
    return gaps


def _audible(noise: float, reach: float) -> float:
    """From 1 to 0, and a half where the two are equal."""
    return 1 / (1 + min(noise / (reach or noise or 1), 1e50) ** 4)


def _what_may_remain(chosen: Rung, ordered: Sequence[Rung]) -> Margins:
    """Once a model has failed, no finite depth is known to be enough. The estimates that assume
    nothing say how far off it can be."""
    if chosen.depth == math.inf:
        return Margins()
    value = chosen.scores.value
    reaches = (
        _reach_of(x.scores, chosen.scores, x.scores.structural)
        for x in ordered
        if x.depth == math.inf
    )
    most = min(reaches, key=sum, default=Margins(math.inf, math.inf))
    if chosen.is_rejected:
        return most
    return Margins.toward(REMAINING * (value - ordered[0].scores.value)).at_most(most)


def _reach_of(other: Scores, own: Scores, beyond: Margins) -> Margins:
    """How far past its own sampling doubt an estimate must reach to go as far as the other."""
    further, gap = 2 * (other.standard_error - own.standard_error), other.value - own.value
    return Margins(further - gap, further + gap).plus(beyond).at_least(Margins())


def differences(one: Sequence[Rung], other: Sequence[Rung]) -> list[Rung]:
    """The ladder of one policy's value less another's. Rungs pair by name. Where the ladders
    share none, each pairs with the other's choice."""
    others = {rung.name: rung for rung in other}
    pairs = [(rung, others[rung.name]) for rung in one if rung.name in others]
    if not pairs:
        choice = climb(other)
        pairs = [(rung, choice.rung._replace(scores=choice.scores)) for rung in one]
    return [
        a._replace(
            scores=a.scores.minus(b.scores),
            is_rejected=a.is_rejected or b.is_rejected,
            has_given_out=a.has_given_out or b.has_given_out,
            is_smoothed=a.is_smoothed or b.is_smoothed,
        )
        for a, b in pairs
    ]


def mixture(one: Scores, other: Scores) -> Scores:
    """Of two estimates that assume alike, by their precisions. Half their gap joins the bias.

    The steadier may only be the closer fit to this log, so both have a say in the error.
    """
    errors = math.hypot(one.standard_error, other.standard_error)
    if not 0 < errors < math.inf:
        return one
    share, gap = (one.standard_error / errors) ** 2, other.value - one.value
    influence = one.influence + share * (other.influence - one.influence)
    spread = math.sqrt(norm(one.influence)) * math.sqrt(norm(other.influence))
    return replace(
        one,
        value=one.value + share * gap,
        influence=influence * divide(spread, norm(influence)),
        unwidened=(1 - share) * one.exact_influence + share * other.exact_influence,
        bias=_between(one.bias, other.bias, share).plus(Margins(abs(gap) / 2, abs(gap) / 2)),
    )
