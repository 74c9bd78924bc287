"""Importance sampling (the paper's Table 1), and the behaviour policy's own mean return."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from opelab.data.arrays import Floats, Ints, compiled
from opelab.estimators.base import Estimate, Estimator, NoEstimate
from opelab.estimators.problem import Problem
from opelab.estimators.weights import RowWeights, StepWeights


class WeightedEstimator(Estimator):
    """A formula in weighted sums over episodes, which holds for any resample of them."""

    stepwise = True  # whether a reward's weight leaves out the steps after it

    def weights(self, problem: Problem) -> StepWeights:
        return problem.step_weights

    @abstractmethod
    def values(self, problem: Problem, weights: StepWeights) -> Floats:
        """(samples,) the estimate in each of `weights.samples`."""

    def estimate(self, problem: Problem) -> Estimate:
        weights = self.weights(problem)
        if failure := weights.failure(first_step_only=problem.gamma == 0 and self.stepwise):
            raise NoEstimate(f"undefined: {failure}")
        value = float(self.values(problem, weights)[0])
        return Estimate(value, learned={"episode_weights": weights.final_shares()})


@dataclass(frozen=True)
class ImportanceSampling(WeightedEstimator):
    """IS weighs each return by rho_0:T; with `stepwise`, each reward by rho_0:t.

    With `normalise` (WIS) the weights are divided by their sum, not by the episode count.
    """

    stepwise: bool = False
    normalise: bool = False

    def values(self, problem: Problem, weights: StepWeights) -> Floats:
        if self.stepwise:
            rewards, gamma = problem.data.rewards, problem.gamma
            return weights.discounted_means(rewards, gamma, normalise=self.normalise).sum(axis=0)
        return weights.mean_at_end(episode_returns(problem), normalise=self.normalise)


@dataclass(frozen=True)
class Naive(WeightedEstimator):
    """The mean discounted return of the logged episodes: the behaviour policy's value."""

    def weights(self, problem: Problem) -> StepWeights:
        data, sample = problem.data, problem.whole_sample
        return problem.shared(self, lambda: StepWeights(data, RowWeights.equal(data), sample))

    def values(self, problem: Problem, weights: StepWeights) -> Floats:
        return ImportanceSampling(stepwise=True, normalise=True).values(problem, weights)


def episode_returns(problem: Problem) -> Floats:
    """(episodes,) the sum of gamma ** t * r_t."""
    data = problem.data
    return problem.shared(
        "returns", lambda: _discounted_sums(data.offsets, data.rewards, problem.discounts)
    )


@compiled
def _discounted_sums(offsets: Ints, rewards: Floats, discounts: Floats) -> Floats:
    totals = np.empty(len(offsets) - 1)
    for episode in range(len(totals)):
        first, total = offsets[episode], 0.0
        for row in range(first, offsets[episode + 1]):
            total += discounts[row - first] * rewards[row]
        totals[episode] = total
    return totals
