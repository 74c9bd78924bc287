"""What every estimate carries: one number for each independent unit, and what they cannot show."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, Ints, divide, factorize, norm, sum_by


class Margins(NamedTuple):
    """Distances from an estimate, both at least 0."""

    below: float = 0.0
    above: float = 0.0

    @staticmethod
    def toward(gap: float) -> Margins:
        return Margins(max(-gap, 0.0), max(gap, 0.0))

    @property
    def mirrored(self) -> Margins:
        return Margins(self.above, self.below)

    def times(self, factor: float) -> Margins:
        return Margins(factor * self.below, factor * self.above)

    def each_times(self, factors: Margins) -> Margins:
        return Margins(self.below * factors.below, self.above * factors.above)

    def plus(self, other: Margins) -> Margins:
        return Margins(self.below + other.below, self.above + other.above)

    def less(self, other: Margins) -> Margins:
        return self.plus(other.times(-1))

    def at_least(self, other: Margins) -> Margins:
        return Margins(max(self.below, other.below), max(self.above, other.above))

    def at_most(self, other: Margins) -> Margins:
        return Margins(min(self.below, other.below), min(self.above, other.above))


NONE = Margins()
WORTHWHILE = 0.95  # of the error, at most, that a control variate must leave
FOLDS_DIFFER = 2.0  # times the standard error, which four folds show by chance once in 135


@dataclass(frozen=True, eq=False)
class Scores:
    """The scores are `value + influence`: their mean is the estimate, and their spread its error.

    The independent unit is an episode or, with `groups`, a group of episodes.
    """

    value: float
    influence: Floats  # (episodes,) with mean 0
    effective_size: float  # how many equally weighted episodes would be as good
    # Sampling doubt that the log may hide: the influence of one extreme episode that it lacks.
    extreme: Margins = NONE
    # (episodes,) importance weights, whose expectation is known to be 1; and how heavy one can be.
    weights: Floats | None = None
    heaviest: float = 0.0
    bias: Margins = NONE  # what less assuming estimates suggest
    structural: Margins = NONE  # the most that the target can gain or lose beyond the log
    groups: Ints | None = None  # (episodes,) the unit of each, numbered from 0
    unwidened: Floats | None = None  # the influence, if it has since been scaled to a truer spread
    omits_fit: bool = False  # whether it takes estimated propensities for known, to first order
    is_by_episode: bool = True  # or else only each group's total influence is known

    @staticmethod
    def of(
        terms: Floats, effective_size: float, extreme: Margins = NONE, groups: Ints | None = None
    ) -> Scores:
        """Of the mean of `terms` (episodes,)."""
        value = float(terms.mean())
        return Scores(value, terms - value, effective_size, extreme, groups=groups)

    @staticmethod
    def unknown(value: float, n_episodes: int) -> Scores:
        """Of an estimate whose error cannot be measured."""
        return Scores(value, np.broadcast_to(np.nan, n_episodes), 1.0, is_by_episode=False)

    @cached_property
    def n_units(self) -> int:
        return len(self.influence) if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def effective_units(self) -> float:
        if self.groups is None:
            return min(self.effective_size, self.n_units)
        return min(self.effective_size, effective_size(sum_by(self.groups, None, self.n_units)))

    def by_unit(self, by_episode: Floats) -> Floats:
        """(units,) with the same mean."""
        if self.groups is None:
            return by_episode
        return sum_by(self.groups, by_episode, self.n_units) * (self.n_units / len(by_episode))

    @cached_property
    def standard_error(self) -> float:
        n = self.n_units
        error = norm(self.by_unit(self.influence)) / math.sqrt(n * (n - 1)) if n > 1 else math.inf
        return error if math.isfinite(error) else math.inf

    @property
    def design_effect(self) -> float:
        """How many episodes of a cluster act as one, going by what clustering does to the variance
        (Kish, 1965)."""
        if self.groups is None or not self.is_by_episode:
            return 1.0
        ratio = divide(self.standard_error, replace(self, groups=None).standard_error)
        return float(np.clip(ratio**2, 1, len(self.groups) / self.n_units))

    def correlation(self, other: Scores) -> float:
        by_unit = replace(self, groups=_coarser(self, other)).by_unit
        one, two = (divide(x, norm(x)) for x in map(by_unit, (self.influence, other.influence)))
        return float(np.nan_to_num(one @ two))

    @property
    def exact_influence(self) -> Floats:
        return self.influence if self.unwidened is None else self.unwidened

    def widened(self, influence: Floats) -> Scores:
        return replace(self, influence=influence, unwidened=self.exact_influence)

    def allowing_for(self, folds: Ints) -> Scores:
        """Episodes of one fold share a fit, whose error their scores should have cancelled. Where
        the folds' means differ far beyond chance it has not, and the spread is theirs."""
        n_folds, error = int(folds.max()) + 1, self.standard_error
        if n_folds < 2 or not 0 < error < math.inf:
            return self
        ratio = replace(self, groups=folds).standard_error / error
        return self.widened(ratio * self.influence) if ratio > FOLDS_DIFFER else self

    def checked_against(self, other: Scores) -> Scores:
        """Allowing for the gap to an estimate that assumes less, and for that one's doubts."""
        gap = other.value - self.value
        bias = Margins(other.bias.below - gap, other.bias.above + gap)
        return replace(
            self,
            bias=self.bias.at_least(bias),
            structural=self.structural.at_least(other.structural),
            extreme=self.extreme.at_least(other.extreme),
        )

    def centred_on(self, value: float) -> Scores:
        """For an estimate that errs as this one does, but for the gap between them."""
        return replace(self, value=value, bias=NONE).checked_against(self)

    def minus(self, other: Scores) -> Scores:
        """Of the difference of two estimates from the same episodes."""
        influence = self.influence - other.influence
        is_widened = self.unwidened is not None or other.unwidened is not None
        # An extreme episode moves both estimates as far alike as the logged ones do, and so does a
        # bias that both may have.
        spread = max(norm(self.influence), norm(other.influence))
        unlike = min(norm(influence) / spread, 1.0) if 0 < spread < math.inf else 1.0
        cancelled = self.bias.at_most(other.bias).times(1 - unlike)
        return Scores(
            self.value - other.value,
            influence,
            min(self.effective_size, other.effective_size),
            self.extreme.at_least(other.extreme.mirrored).times(unlike),
            bias=self.bias.less(cancelled).plus(other.bias.less(cancelled).mirrored),
            structural=self.structural.plus(other.structural.mirrored),
            groups=_coarser(self, other),
            unwidened=self.exact_influence - other.exact_influence if is_widened else None,
            omits_fit=self.omits_fit != other.omits_fit,
            is_by_episode=self.is_by_episode and other.is_by_episode,
        )

    def controlled_by(
        self, control: Scores, sample_weights: Floats | None, steepest: float = math.inf
    ) -> Scores:
        """Less the part of its error that goes with that of an estimate of 0, if that is worth
        while. The slope is as if each episode were repeated by its sample weight."""
        if not (0 < control.standard_error < math.inf and 0 < self.standard_error < math.inf):
            return self
        roots = 1.0 if sample_weights is None else np.sqrt(sample_weights)
        own, along = self.exact_influence / roots, control.influence / roots
        slope = float(np.clip(own @ (along / norm(along)) / norm(along), -steepest, steepest))
        if norm(own - slope * along) >= WORTHWHILE * norm(own):
            return self
        steadier = self.minus(Scores(slope * control.value, slope * control.influence, math.inf))
        return replace(steadier, extreme=self.extreme)

    def within(self, episodes: Ints, sample_weights: Floats | None) -> Scores:
        """Of the value for some of the episodes, which were picked by how they start."""
        shares = np.ones(len(episodes)) if sample_weights is None else sample_weights[episodes]

        def centred(influence: Floats) -> Floats:
            own = influence[episodes]
            return (own - shares * (own.sum() / shares.sum())) / shares.mean()

        weights, shift = self.weights, self.exact_influence[episodes].sum() / shares.sum()
        return replace(
            self,
            value=self.value + float(np.nan_to_num(shift)),
            influence=centred(self.influence),
            effective_size=max(self.effective_size * len(episodes) / len(self.influence), 1.0),
            weights=None if weights is None else 1 + (weights[episodes] - 1) / shares.mean(),
            groups=None if self.groups is None else factorize(self.groups[episodes])[1],
            unwidened=None if self.unwidened is None else centred(self.unwidened),
        )


def _coarser(one: Scores, other: Scores) -> Ints | None:
    """A jackknife's groups hold whole clusters."""
    return min(one, other, key=lambda scores: scores.n_units).groups


def effective_size(weights: Floats) -> float:
    """(sum w) ** 2 / sum w ** 2."""
    size = norm(weights)
    return max((float(np.abs(weights).sum()) / size) ** 2, 1.0) if 0 < size < math.inf else 1.0
