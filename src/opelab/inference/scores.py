"""What every estimate carries: one number for each independent unit, and what they cannot show."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, Ints, norm, sum_by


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

    def at_least(self, other: Margins) -> Margins:
        return Margins(max(self.below, other.below), max(self.above, other.above))

    def at_most(self, other: Margins) -> Margins:
        return Margins(min(self.below, other.below), min(self.above, other.above))


NONE = Margins()
FOLDS_DIFFER = 2.0  # times the standard error, which four folds show by chance once in 135


@dataclass(frozen=True, eq=False)
class Scores:
    """The scores are `value + influence`: their mean is the estimate, and their spread its error.

    A unit is an episode or, with `groups`, a group of episodes.
    """

    value: float
    influence: Floats  # (units,) with mean 0
    effective_size: float  # how many equally weighted units would be as good
    # Sampling doubt that the log may hide: the influence of one extreme unit that it lacks.
    extreme: Margins = NONE
    # (units,) importance weights, whose expectation is known to be 1; and how heavy one can be.
    weights: Floats | None = None
    heaviest: float = 0.0
    bias: Margins = NONE  # what less assuming estimates suggest
    structural: Margins = NONE  # the most that the target can gain or lose beyond the log
    groups: Ints | None = None  # (episodes,) the unit of each

    @staticmethod
    def of(terms: Floats, effective_size: float, extreme: Margins = NONE) -> Scores:
        """Of the mean of `terms` (episodes,)."""
        value = float(terms.mean())
        return Scores(value, terms - value, effective_size, extreme)

    @staticmethod
    def unknown(value: float, n_episodes: int) -> Scores:
        """Of an estimate whose error cannot be measured."""
        return Scores(value, np.broadcast_to(np.nan, n_episodes), 1.0)

    @cached_property
    def standard_error(self) -> float:
        n = len(self.influence)
        error = norm(self.influence) / math.sqrt(n * (n - 1)) if n > 1 else math.inf
        return error if math.isfinite(error) else math.inf

    def allowing_for(self, folds: Ints) -> Scores:
        """Episodes of one fold share a fit, whose error their scores should have cancelled. Where
        the folds' means differ far beyond chance it has not, and the spread is theirs."""
        n_folds, error = int(folds.max()) + 1, self.standard_error
        if n_folds < 2 or not 0 < error < math.inf:
            return self
        ratio = self.grouped(folds).standard_error / error
        return replace(self, influence=ratio * self.influence) if ratio > FOLDS_DIFFER else self

    def checked_against(self, other: Scores) -> Scores:
        """Allowing for the gap to an estimate that assumes less, and for that one's doubts."""
        gap = other.value - self.value
        bias = Margins(other.bias.below - gap, other.bias.above + gap)
        return replace(
            self,
            bias=self.bias.at_least(bias),
            structural=self.structural.at_least(other.structural),
            extreme=self.extreme.at_least(other.extreme.times(self._units_for_each_of(other))),
        )

    def centred_on(self, value: float) -> Scores:
        """For an estimate that errs as this one does, but for the gap between them."""
        return replace(self, value=value, bias=NONE).checked_against(self)

    def minus(self, other: Scores) -> Scores:
        """Of the difference of two estimates from the same episodes."""
        groups = self.groups if other.groups is None else other.groups
        one, other = self.grouped(groups), other.grouped(groups)
        influence = one.influence - other.influence
        # An extreme unit moves both estimates, as far alike as the logged units do.
        spread = max(norm(one.influence), norm(other.influence))
        unlike = min(norm(influence) / spread, 1.0) if spread else 1.0
        return Scores(
            one.value - other.value,
            influence,
            min(one.effective_size, other.effective_size),
            one.extreme.at_least(other.extreme.mirrored).times(unlike),
            bias=one.bias.plus(other.bias.mirrored),
            structural=one.structural.plus(other.structural.mirrored),
            groups=groups,
        )

    def grouped(self, groups: Ints | None) -> Scores:
        """With groups of episodes as the units."""
        if groups is None or self.groups is not None:
            return self
        n_groups = int(groups.max()) + 1
        share = n_groups / len(groups)
        return replace(
            self,
            influence=sum_by(groups, self.influence, n_groups) * share,
            extreme=self.extreme.times(share),
            weights=None,
            groups=groups,
        )

    def _units_for_each_of(self, other: Scores) -> float:
        return len(self.influence) / len(other.influence)


def effective_size(weights: Floats) -> float:
    """(sum w) ** 2 / sum w ** 2."""
    size = norm(weights)
    return max((float(np.abs(weights).sum()) / size) ** 2, 1.0) if 0 < size < math.inf else 1.0
