"""The worst episodes: a quantile of the return, and the mean beyond it (CVaR).

Both come from means of functions of the return, under the episodes' final weights.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opelab.data.arrays import Floats, sum_by
from opelab.estimators import Problem
from opelab.estimators.importance import logged_weights
from opelab.estimators.influence import final_influence
from opelab.estimators.support import chance_of_leaving
from opelab.estimators.weighted_scores import (
    Overlap,
    allowing_for_smoothing,
    overlap_of,
    weighted_scores,
)
from opelab.estimators.weights import StepWeights
from opelab.evaluation.decision import Interval, Tail
from opelab.inference import Range, Scores, interval

N_CUTS, N_GUESSES, N_DRAWN = 5, 6, 120
ROUNDING = 1e-9  # ten shares of 0.01 must reach 0.1


def tail(problem: Problem, share: float, with_intervals: bool, *, as_logged: bool = False) -> Tail:
    """Of the worst `share` of the target's episodes, or with `as_logged` the behaviour's."""
    weights = logged_weights(problem) if as_logged else problem.step_weights
    if weights.failure():
        return Tail()
    overlap = Overlap(weights.effective_sample_size(), 0.0, None, 0.0)
    gains = _Gains(problem, weights, overlap if as_logged else _overlap(problem))
    quantile, cvar = gains.quantile_and_cvar(share)
    if not with_intervals:
        return Tail(gains.as_returns(quantile), gains.as_returns(cvar), gains.drawn())
    of_quantile = gains.quantile_interval(share, quantile)
    of_cvar = gains.cvar_interval(share, quantile, of_quantile)
    found = gains.as_returns(quantile, *of_quantile), gains.as_returns(cvar, *of_cvar)
    return Tail(*found, gains.drawn())


def _overlap(problem: Problem) -> Overlap:
    """A share of episodes too small for the weights to miss may be much of a tail."""
    overlap, chance = overlap_of(problem, problem.step_weights, False), chance_of_leaving(problem)
    return overlap._replace(missing=chance, weights=None) if chance > overlap.missing else overlap


class _Gains:
    """The returns, negated if less is better, so that the worst are the lowest."""

    def __init__(self, problem: Problem, weights: StepWeights, overlap: Overlap) -> None:
        self._problem, self._weights, self._overlap = problem, weights, overlap
        self._sign = sign = -1 if problem.data.lower_is_better() else 1
        self._shares, self._gains = weights.final_shares(), sign * problem.returns
        self._bounds = problem.bounds.of_function(lambda x: sign * x, self._gains)
        self._design_effect = Scores.of(self._gains, 1, groups=problem.data.clusters).design_effect

    def quantile_and_cvar(self, share: float) -> tuple[float, float]:
        """CVaR is the greatest q + E min(G - q, 0) / share, which is at the quantile (Rockafellar
        and Uryasev, 2000)."""
        at = float(self._quantiles(self._gains, share * (1 - ROUNDING)))
        return at, at + float(self._shares @ np.minimum(self._gains - at, 0)) / share

    def quantile_interval(self, share: float, value: float) -> Range:
        """It holds each gain that may be the least with `share` at or below it."""
        whole = ~self._problem.data.censored
        cuts = np.union1d(self._gains[whole], self._bounds.possible)
        places = cuts.searchsorted(self._gains[whole])
        reached = sum_by(places, self._shares[whole], len(cuts)).cumsum()

        def first_to_reach(end: int) -> float:
            def chance(cut: float) -> float:
                return self._mean_of(lambda x: np.where(x <= cut, 1.0, 0.0), (0.0, 1.0))[end]

            # A chance's margin changes slowly with the cut, so each one says where to look next.
            low, high, margin = 0, len(cuts) - 1, 0.0
            for _ in range(N_GUESSES):
                if low < high:
                    at = int(np.clip(reached.searchsorted(share - margin), low, high - 1))
                    margin = (found := chance(cuts[at])) - reached[at]
                    low, high = (low, at) if found >= share else (at + 1, high)
            return cuts[bisect_left(cuts, share, low, high, key=chance)]

        return min(first_to_reach(1), value), max(first_to_reach(0), value)

    def cvar_interval(self, share: float, quantile: float, of_quantile: Range) -> Range:
        """Each end is the greatest too, over the quantile's interval."""

        def ends_at(q: float) -> Floats:
            return q + np.divide(self._mean_of(lambda x: np.minimum(x - q, 0)), share)

        ends = np.max([ends_at(q) for q in {quantile, *np.linspace(*of_quantile, N_CUTS)}], axis=0)
        lower, upper = np.clip(ends, self._bounds.possible[0], of_quantile[1])
        return lower, upper

    def as_returns(self, *gains: float) -> Interval:
        """From a value and any ends of its interval, which is made to hold it."""
        value, *ends = (self._sign * float(x) + 0.0 for x in gains)
        return Interval(value, min(value, *ends), max(value, *ends)) if ends else Interval(value)

    def drawn(self) -> list[tuple[float, float]]:
        """Evenly spaced quantiles of the return, as the corners of a staircase."""
        quantiles = self._quantiles(self._problem.returns, (np.arange(N_DRAWN) + 0.5) / N_DRAWN)
        levels, counts = np.unique(quantiles, return_counts=True)
        corners = np.column_stack([counts.cumsum() - counts, counts.cumsum()]).ravel() / N_DRAWN
        return list(zip(levels.repeat(2).tolist(), corners.tolist(), strict=True))

    def _quantiles(self, values: Floats, chances: Floats | float) -> Any:
        return np.quantile(values, chances, weights=self._shares, method="inverted_cdf")

    def _mean_of(self, function: Callable[[Floats], Floats], stated: Range | None = None) -> Range:
        """The interval, for a monotone function."""
        problem, values = self._problem, function(self._gains)
        bounds = self._bounds.of_function(function, values, stated)
        mean = float(self._shares @ values)
        influence = final_influence(self._weights, values, normalise=True)
        scores = weighted_scores(problem, mean, influence, self._overlap, None, bounds)
        if problem.data.needs_kernel and self._weights is problem.step_weights:
            scores = allowing_for_smoothing(
                problem,
                scores,
                lambda x: float(x.final_shares() @ values),
                values.repeat(problem.data.lengths),
                1.0,
            )
        # A cluster that the log lacks may lie further into the tail than any logged one. So its
        # design effect is taken between the tail's and the returns'.
        together = max(self._design_effect / scores.design_effect, 1) ** 0.5
        scores = replace(scores, extreme=scores.extreme.times(together))
        return interval(scores, problem.level, bounds)
