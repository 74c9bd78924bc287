"""Importance sampling (the paper's Table 1), and the behaviour policy's own mean return."""

from dataclasses import dataclass, replace
from functools import partial

from opelab.data.arrays import Floats
from opelab.estimators.base import Estimator
from opelab.estimators.doubly_robust import DoublyRobust
from opelab.estimators.influence import final_influence, stepwise_influence
from opelab.estimators.problem import Problem, shared_by_metrics
from opelab.estimators.results import Estimate
from opelab.estimators.status import Kind, NoEstimate
from opelab.estimators.weighted_scores import (
    Overlap,
    allowing_for_smoothing,
    overlap_of,
    weighted_scores,
)
from opelab.estimators.weights import RowWeights, StepWeights
from opelab.inference import Scores


@dataclass(frozen=True)
class ImportanceSampling(Estimator):
    """IS weighs each return by rho_0:T; with `stepwise`, each reward by rho_0:t.

    With `normalise` (WIS) the weights are divided by their sum, not by the episode count.
    """

    stepwise: bool = False
    normalise: bool = False

    def estimate(self, problem: Problem) -> Estimate:
        return self.estimate_with(problem, problem.step_weights)

    def estimate_with(self, problem: Problem, weights: StepWeights) -> Estimate:
        refuse_if_exhausted(weights, first_step_only=problem.gamma == 0 and self.stepwise)
        learned = {"episode_weights": weights.final_shares()}
        return Estimate(self._value(problem, weights), learned=learned)

    def _value(self, problem: Problem, weights: StepWeights) -> float:
        if not self.stepwise:
            return float(weights.mean_at_end(problem.returns, normalise=self.normalise)[0])
        rewards, gamma = problem.data.rewards, problem.gamma
        return float(weights.discounted_means(rewards, gamma, normalise=self.normalise).sum())

    def influence(self, problem: Problem) -> Floats:
        data, weights, normalise = problem.data, problem.step_weights, self.normalise
        if self.stepwise:
            own = stepwise_influence(weights, data.rewards, problem.gamma, normalise=normalise)
        else:
            own = final_influence(weights, problem.returns, normalise=normalise)
        if normalise or data.sample_weights is None:
            return own
        # The divisor is the sum of the sample weights, which varies too.
        return own - (problem.evaluate(self).value or 0.0) * (data.sample_weights - 1)

    def scores(self, problem: Problem, value: float) -> Scores:
        if not self.normalise:
            # The mean weight's error is known, and dividing by it removes that part of the error.
            twin = problem.scores(ImportanceSampling(self.stepwise, normalise=True))
            return twin.centred_on(value)
        data, overlap = problem.data, overlap_of(problem, problem.step_weights, self.stepwise)
        own = weighted_scores(problem, value, self.influence(problem), overlap, None)
        own = allowing_for_smoothing(
            problem, own, partial(self._value, problem), data.rewards, problem.gamma
        )
        own = replace(own, omits_fit=data.behavior_is_estimated)
        if data.behavior_is_estimated and data.space is not None:
            # Errors in the propensities bias this to first order, and WDR only to second.
            wdr = DoublyRobust(normalise=True)
            if problem.evaluate(wdr).value is not None:
                return own.checked_against(problem.scores(wdr))
        return own


@dataclass(frozen=True)
class Naive(Estimator):
    """The mean discounted return of the logged episodes: the behaviour policy's value."""

    def estimate(self, problem: Problem) -> Estimate:
        step_wis = ImportanceSampling(stepwise=True, normalise=True)
        return step_wis.estimate_with(problem, logged_weights(problem))

    def scores(self, problem: Problem, value: float) -> Scores:
        data, weights = problem.data, logged_weights(problem)
        influence = stepwise_influence(weights, data.rewards, problem.gamma, normalise=True)
        overlap = Overlap(float(weights.effective_sizes.mean()), 0.0, None, 0.0)
        return weighted_scores(problem, value, influence, overlap, None)


def refuse_if_exhausted(weights: StepWeights, *, first_step_only: bool) -> None:
    if failure := weights.failure(first_step_only=first_step_only):
        raise NoEstimate(Kind.UNDEFINED.because(failure))


@shared_by_metrics
def logged_weights(problem: Problem) -> StepWeights:
    return StepWeights(problem.data, RowWeights.as_logged(problem.data), problem.whole_sample)
