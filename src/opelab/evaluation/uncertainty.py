"""A Spread, and so an interval, for any estimator."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opelab.data.arrays import Floats, divide
from opelab.estimators import (
    FQE,
    IH,
    MAGIC,
    DirectMethod,
    DoubleRL,
    DoublyRobust,
    Estimate,
    Estimator,
    ImportanceSampling,
    Problem,
    Reg,
    StateActionRatio,
)
from opelab.estimators.base import Sensitivity
from opelab.estimators.importance import WeightedEstimator
from opelab.estimators.mrdr import MRDR
from opelab.estimators.occupancy import Visits
from opelab.estimators.problem import Shared
from opelab.estimators.weights import StepWeights
from opelab.evaluation.bounds import Bounds, mean_weights
from opelab.evaluation.costs import N_REFITS, obstacle
from opelab.function_classes import Linear
from opelab.inference import Margins, Samples, Spread
from opelab.inference.spread import Z_SQUARED, rare_share

MAX_RESAMPLES, MIN_RESAMPLES = 500, 10
RESAMPLED_STEPS = 4 * 10**6  # resamples times steps, unless that leaves too few
STEP_WIS = ImportanceSampling(stepwise=True, normalise=True)


class Uncertainty:
    """It keeps nothing itself: all its work is shared through the problem."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    @property
    def bounds(self) -> Bounds:
        return self._problem.shared("bounds", lambda: Bounds.of(self._problem))

    @property
    def samples(self) -> Samples:
        problem, data = self._problem, self._problem.data
        count = min(max(RESAMPLED_STEPS // data.longest, MIN_RESAMPLES), MAX_RESAMPLES)
        return problem.shared(
            "samples", lambda: Samples.bootstrap(data, count, problem.rng("intervals"))
        )

    def estimate(self, estimator: Estimator) -> Estimate:
        return self._once("estimate", estimator, self._problem.evaluate)

    def with_interval(self, estimator: Estimator) -> Estimate:
        return self.add_interval(estimator, self.estimate(estimator))

    def add_interval(self, estimator: Estimator, estimate: Estimate) -> Estimate:
        self._once("estimate", estimator, lambda _: estimate)
        if estimate.value is None or estimate.lower is not None:
            return estimate
        lower, upper = self.interval(estimate.value, self.spread(estimator))
        return replace(estimate, lower=lower, upper=upper)

    def interval(self, value: float, spread: Spread) -> tuple[float, float]:
        margins, room = spread.margins(), self.bounds.room(value)
        if self.bounds.certain or not math.isfinite(sum(margins)):
            margins = Margins(*map(min, margins, room))
        # The last digits of a sum of many terms are rounding.
        rounding = 0.0 if self.bounds.certain else 1e-12 * abs(value)
        return float(value - margins.below - rounding), float(value + margins.above + rounding)

    def spread(self, estimator: Estimator) -> Spread:
        """Of an estimator that has a number."""
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            return self._once("spread", estimator, self._spread)

    def _once(self, kind: str, estimator: Estimator, work: Callable[[Estimator], Shared]) -> Shared:
        return self._problem.shared((kind, self._problem.key(estimator)), lambda: work(estimator))

    def _spread(self, estimator: Estimator) -> Spread:
        estimate = self.estimate(estimator)
        assert estimate.value is not None
        value = estimate.value
        if estimate.spread is not None:
            return estimate.spread
        match estimator:
            case FQE():
                found = self._problem.q_function(estimator).sensitivity
                spread = self._linearised(found, value) if found else self._jackknife(estimator)
                return self._covering(value, spread, STEP_WIS) if self._is_blurred else spread
            case DoubleRL():
                spread = self._linearised(estimator.cross_fit(self._problem)[1], value)
                return self._covering(value, spread, STEP_WIS) if self._is_blurred else spread
            case StateActionRatio():
                # The ratio is FQE's transpose: the same estimate in a table, and near it elsewhere.
                return self._covering(value, self._nothing(), FQE())
            case MAGIC(q=q):
                # Its choice of blend defeats resampling. It is right if either extreme is.
                return self._covering(value, self._nothing(), q, DoublyRobust(q, normalise=True))
            case ImportanceSampling(normalise=False) | DoublyRobust(normalise=False):
                # A log that lacks the rare heavy weights lacks them in every resample too.
                twin = replace(estimator, normalise=True)
                return self._covering(value, self._bootstrap(estimator, value), twin)
            case ImportanceSampling() if self._has_doubtful_weights:
                # WDR stands if either the estimated propensities or Q are right.
                wdr = DoublyRobust(FQE(), normalise=True)
                return self._covering(value, self._bootstrap(estimator, value), wdr)
            case DoublyRobust(q=q) if not self._problem.q_function(q).by_row:
                # Residuals of a Q fitted to these very rows are too small where rows are few.
                return self._as_wide(self._bootstrap(estimator, value), q)
            case IH():
                spread = self._beyond_weights(self._jackknife(estimator), estimator, value)
                return self._as_wide(spread, FQE() if self._is_discrete else STEP_WIS)
            case WeightedEstimator():
                return self._bootstrap(estimator, value)
            case Reg() | MRDR():
                return self._covering(value, self._jackknife(estimator), STEP_WIS)
            case DirectMethod() if self._problem.q_function(estimator).by_row:
                # Nothing is known of a given Q's error but what the weights reveal.
                return self._covering(value, self._nothing(), DoublyRobust(estimator, True))
            case DirectMethod():
                return self._as_wide(self._jackknife(estimator), FQE())
        return self._as_wide(self._jackknife(estimator), STEP_WIS)

    @property
    def _is_discrete(self) -> bool:
        return self._problem.data.numbered_states()[0].features is None

    @property
    def _is_blurred(self) -> bool:
        """Whether FQE has a bias that nothing within it reveals: it merges states that the
        target tells apart, or it is linear in many dimensions."""
        n_features = math.prod(self._problem.data.numbered_states()[0].shape)
        is_crude = isinstance(self._problem.function_class, Linear) and n_features > 4
        return is_crude or self._problem.cells.target_knows_more

    @property
    def _has_doubtful_weights(self) -> bool:
        return self._problem.data.behavior_is_estimated and not obstacle(self._problem, "fqe")

    def _nothing(self) -> Spread:
        return Spread(np.zeros(len(self.samples.n_episodes)), math.inf)

    def _as_wide(self, spread: Spread, other: Estimator) -> Spread:
        if self.estimate(other).value is None:
            return spread.at_least(Margins(math.inf, math.inf))
        return spread.at_least(self.spread(other).margins())

    def _covering(self, value: float, spread: Spread, *others: Estimator) -> Spread:
        """Widened to hold the others' intervals."""
        for other in map(self.with_interval, others):
            if other.lower is None or other.upper is None:
                return spread.at_least(self.bounds.room(value))
            spread = spread.at_least(Margins(value - other.lower, other.upper - value))
        return spread

    def _bootstrap(self, estimator: WeightedEstimator, value: float) -> Spread:
        rows = estimator.weights(self._problem).rows
        weights = self._problem.shared(
            ("resampled", id(rows)), lambda: StepWeights(self._problem.data, rows, self.samples)
        )
        resampled = estimator.values(self._problem, weights)
        return self._beyond_weights(Spread(resampled, math.inf), estimator, value)

    def _beyond_weights(self, spread: Spread, estimator: WeightedEstimator, value: float) -> Spread:
        """Few effective episodes leave room for rare ones, and a mean weight below 1 hints at
        them. One well below 1 shows that the rest of the target's episodes are missing, and
        those may be worth anything."""
        weights = estimator.weights(self._problem)
        sizes = weights.effective_sizes
        means = mean_weights(weights)
        plausible = means * (1 + divide(2.0, np.sqrt(sizes)))
        missing = np.where(weights.blind[:, 0], 1.0, (1 - plausible).clip(0))
        stakes = self._problem.discounts if estimator.stepwise else 1.0

        def overall(by_step: Floats) -> float:
            return float(np.sum(stakes * np.diff(np.maximum.accumulate(by_step), prepend=0)))

        rare = overall(rare_share(sizes))
        return replace(
            spread,
            degrees_of_freedom=min(spread.degrees_of_freedom, Z_SQUARED * (1 / rare - 1) - 1),
            rare=self.bounds.rare(value, min(rare + overall((1 - means).clip(0)), 1)),
            unknown=Margins(*(overall(missing) * side for side in self.bounds.room(value))),
        )

    def _linearised(self, found: Sensitivity, value: float) -> Spread:
        low, high = self.bounds.rewards
        unseen = found.unseen_steps * np.array(
            [found.unseen_reward - low, high - found.unseen_reward]
        )
        unseen += max(self._unsupported_steps() - found.unseen_steps, 0) * (high - low)
        return Spread(
            self.samples.mean(found.influence),
            found.effective_episodes - 1,
            found.extra_variance,
            self.bounds.rare(value, float(rare_share(found.effective_episodes))),
            Margins(*map(min, found.at_stake + unseen.clip(0), self.bounds.room(value))),
        )

    def _unsupported_steps(self) -> float:
        """A fit on features smooths over the edge of a region where an action is never taken.
        The propensities do not: the mean ratio falls short of 1 by the target's mass there."""
        problem, data = self._problem, self._problem.data
        if self._is_discrete or data.behavior_probs is None:
            return 0.0
        shortfall = 1 - data.ratios.mean() - 2 * data.ratios.std() / math.sqrt(data.n_rows)
        return float(shortfall * Visits.of(problem).wanted.sum())

    def _jackknife(self, estimator: Estimator) -> Spread:
        """Refit without each of a few groups of episodes."""
        values = [
            part.evaluate(estimator).value for part in self._problem.shared("parts", self._parts)
        ]
        n = len(values)
        variance = (
            math.inf if n < 2 or None in values else (n - 1) * float(np.var(np.array(values)))
        )
        return replace(self._nothing(), degrees_of_freedom=n - 1, extra_variance=variance)

    def _parts(self) -> list[Problem]:
        problem = self._problem
        n_groups = min(N_REFITS, problem.data.n_episodes)
        group = problem.rng("jackknife").permutation(problem.data.n_episodes) % n_groups
        return [problem.on(group != left_out) for left_out in range(n_groups) if n_groups > 1]
