"""IH (Liu, Li, Tang and Zhou, 2018): weigh steps by the ratio of state densities."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from opelab.data.arrays import Floats, log, norm
from opelab.estimators.balance import solve_log_ratios
from opelab.estimators.base import Estimator
from opelab.estimators.importance import refuse_if_exhausted
from opelab.estimators.model_scores import checked_model_scores
from opelab.estimators.problem import Problem
from opelab.estimators.results import Estimate
from opelab.estimators.weights import RowWeights, StepWeights
from opelab.inference import Samples, Scores

MAX_BATCH_SIZE = 16_384


@dataclass(frozen=True)
class IH(Estimator):
    """The mean reward per step under weights gamma^t w_t(s) rho, times the sum of gamma^t.

    w >= 0 minimises the kernel norm of the balance residuals: 1 - w_0(s) at a start, and
    w_t(s) rho - w_t+1(s') at a move. Steps are solved first to last. `stationary` has one
    w for all steps, as Liu et al. do, which is biased if the horizon cuts episodes.
    `batch_size` is the side of the kernel matrix; "auto" doubles it until that stops mattering.
    """

    batch_size: int | Literal["auto"] | None = None
    stationary: bool = False

    def __post_init__(self) -> None:
        size = self.batch_size
        is_count = isinstance(size, int) and 1 <= size <= MAX_BATCH_SIZE
        if not (is_count or size in (None, "auto")):
            raise ValueError(
                f"batch_size must be auto, null, or a count up to {MAX_BATCH_SIZE}, not {size}"
            )

    def log_ratios(self, problem: Problem) -> Floats:
        """(cells,) log w."""
        if self.batch_size == "auto":
            return self._settled(problem).log_ratios(problem)
        return solve_log_ratios(problem, self.batch_size, self.stationary)

    def _settled(self, problem: Problem) -> IH:
        """The first size that moves the estimate by under a quarter of its standard error twice
        running. Lepski's principle, applied as sizes are tried, since larger ones cost more."""
        data, estimates = problem.data, []
        samples = Samples.bootstrap(data, 50, problem.rng("batch size"))
        size, largest = 32, min(data.n_rows if self.stationary else data.n_episodes, MAX_BATCH_SIZE)
        while size < largest:
            trial = replace(self, batch_size=size)
            weights = trial.weights(problem)
            estimates.append(trial.values(problem, weights)[0])
            resampled = trial.values(problem, StepWeights(data, weights.rows, samples))
            error = norm(resampled - resampled.mean()) / len(resampled) ** 0.5
            if len(estimates) > 2 and np.ptp(estimates[-3:]) <= error / 4:
                return trial
            size *= 2
        return replace(self, batch_size=None)

    def weights(self, problem: Problem) -> StepWeights:
        data = problem.data
        logs = self.log_ratios(problem)[problem.cells.of_row] + log(data.weighted_rows(data.ratios))
        rows = RowWeights.from_logs(data, logs, accumulate=False)
        return StepWeights(data, rows, problem.whole_sample)

    def values(self, problem: Problem, weights: StepWeights) -> Floats:
        data = problem.data
        log_mass = weights.log_total + log(problem.discounts)[:, None]
        mass = np.exp(log_mass - log_mass.max(axis=0))
        sums = weights.samples.step_sums(weights.rows.scaled, data.rewards)
        rewards = (mass * weights.factors(normalise=True) * sums).sum(axis=0)
        # Absorbing steps count, those after the longest episode too.
        absorbed = mass[-1] * problem.gamma * problem.duration(data.horizon - data.longest)
        return problem.duration(data.horizon) * rewards / (mass.sum(axis=0) + absorbed)

    def estimate(self, problem: Problem) -> Estimate:
        weights, cells = self.weights(problem), problem.cells
        refuse_if_exhausted(weights, first_step_only=problem.gamma == 0)
        states = problem.data.numbered_states()[0].observations(cells.state)
        learned = {"step": cells.step, "state": states, "ratio": np.exp(self.log_ratios(problem))}
        return Estimate(float(self.values(problem, weights)[0]), learned=learned)

    def scores(self, problem: Problem, value: float) -> Scores:
        return super().scores(problem, value).checked_against(checked_model_scores(problem))
