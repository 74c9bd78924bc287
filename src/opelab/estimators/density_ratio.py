"""IH (Liu, Li, Tang and Zhou, 2018): weigh steps by the ratio of state densities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, divide, log, sum_by
from opelab.estimators.back_off import backed_off
from opelab.estimators.balance import solve_log_ratios
from opelab.estimators.base import Estimator
from opelab.estimators.batch_size import BatchSize
from opelab.estimators.importance import refuse_if_exhausted
from opelab.estimators.kernels import is_table
from opelab.estimators.model_scores import checked_model_scores
from opelab.estimators.pooled_balance import stationary_visits, target_visits
from opelab.estimators.problem import Problem
from opelab.estimators.results import Estimate
from opelab.estimators.status import OK, Kind, Status
from opelab.estimators.support import ROUNDING
from opelab.estimators.unseen import unseen_in_table
from opelab.estimators.weights import RowWeights, StepWeights
from opelab.inference import Scores

MAX_BATCH_SIZE = 16_384


@dataclass(frozen=True)
class IH(Estimator):
    """The rewards under weights gamma^t w_t(s) rho.

    w balances the flow of states, as a kernel sees it: w_0 = 1, and what arrives by w_t(s) rho is
    w_t+1(s'). On features the moves are pooled over time. `stationary` has one w for all steps, as
    Liu et al. do, which is biased if the horizon cuts episodes. `batch_size` is the side of the
    kernel matrix. Without one a table is solved exactly, and features get what the log can fill.
    """

    batch_size: BatchSize = None
    stationary: bool = False

    def __post_init__(self) -> None:
        size = self.batch_size
        is_count = isinstance(size, int) and 1 <= size <= MAX_BATCH_SIZE
        if not (is_count or size in (None, "auto")):
            raise ValueError(
                f"batch_size must be auto, null, or a count up to {MAX_BATCH_SIZE}, not {size}"
            )

    def estimate(self, problem: Problem) -> Estimate:
        data, cells = problem.data, problem.cells
        # Where only first steps count, the ratio is known to be 1.
        solve = _in_table if is_table(problem) or not problem.is_sequential else _on_features
        total, ratios, diagnostics = solve(problem, self.batch_size, self.stationary)
        states = data.numbered_states()[0].observations(cells.state)
        learned = {"step": cells.step, "state": states, "ratio": ratios}
        return Estimate(total(data.rewards), _status(problem, total), diagnostics, learned)

    def scores(self, problem: Problem, value: float) -> Scores:
        return super().scores(problem, value).checked_against(checked_model_scores(problem))


class Solution(NamedTuple):
    total: Callable[[Floats], float]  # the target's discounted sum of something that each row has
    ratios: Floats  # (cells,)
    diagnostics: dict[str, float]


def _in_table(problem: Problem, batch_size: BatchSize, stationary: bool) -> Solution:
    size = None if batch_size == "auto" else batch_size  # batches only add noise to a table
    data, log_ratios = problem.data, solve_log_ratios(problem, size, stationary)
    logs = log_ratios[problem.cells.of_row] + log(data.weighted_rows(backed_off(problem).ratios))
    rows = RowWeights.from_logs(data, logs, accumulate=False)
    weights = StepWeights(data, rows, problem.whole_sample)
    refuse_if_exhausted(weights, first_step_only=problem.gamma == 0)
    log_mass = weights.log_total + log(problem.discounts)[:, None]
    mass = np.exp(log_mass - log_mass.max(axis=0))
    # Absorbing steps count, those after the longest episode too.
    absorbed = mass[-1] * problem.gamma * problem.duration(data.horizon - data.longest)

    def total(values: Floats) -> float:
        """The mean per step under the weights, times the sum of gamma^t."""
        sums = weights.samples.step_sums(rows.scaled, values)
        sums = (mass * weights.factors(normalise=True) * sums).sum(axis=0)
        return float((problem.duration(data.horizon) * sums / (mass.sum(axis=0) + absorbed))[0])

    return Solution(total, np.exp(log_ratios), unseen_in_table(problem))


def _on_features(problem: Problem, batch_size: BatchSize, stationary: bool) -> Solution:
    data, cells = problem.data, problem.cells
    kernel, visits = (stationary_visits if stationary else target_visits)(problem, batch_size)
    logged = data.weighted_rows(backed_off(problem).ratios) / data.n_episodes
    ratios = divide(*(sum_by(cells.of_row, x, len(cells)) for x in (visits, logged)))
    diagnostics = {"landmarks": float(kernel.shares.shape[1]), "bandwidth": kernel.bandwidth}
    return Solution(lambda values: float(visits @ values), ratios, diagnostics)


def _status(problem: Problem, total: Callable[[Floats], float]) -> Status:
    shares = backed_off(problem).shares
    if shares is None or (share := total(shares) / total(np.ones(len(shares)))) <= ROUNDING:
        return OK
    return Kind.UNTRUSTED.because(
        f"{share:.0%} of the target's steps take an action that the behaviour never takes there"
    )
