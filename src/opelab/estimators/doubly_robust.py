"""DR and WDR (Thomas and Brunskill, 2016), which is also SDR (Jiang and Li, 2016)."""

from dataclasses import dataclass

import numpy as np

from opelab.data.arrays import Floats, Ints, compiled, frozen
from opelab.data.target import expectation
from opelab.estimators.base import OK, DirectMethod, Estimate, QFunction
from opelab.estimators.fqe import FQE
from opelab.estimators.importance import WeightedEstimator
from opelab.estimators.problem import Problem
from opelab.estimators.weights import StepWeights


class Residuals:
    """How far a Q function is from agreeing with each logged step."""

    def __init__(self, problem: Problem, q: QFunction) -> None:
        data, q_rows = problem.data, problem.q_rows(q)
        values = expectation(data.target_probs, q.values, q_rows)
        self.start_values = values[data.first_rows]  # (episodes,)
        # (rows,) r + gamma V(s') - Q(s, a), and its middle term, which only censoring needs.
        self.errors, self.ahead = values, np.zeros(data.n_rows) if data.censored.any() else None
        _replace_by_td_errors(
            values,
            self.ahead,
            data.offsets,
            data.actions,
            data.rewards,
            frozen(q.values),
            q_rows,
            problem.gamma,
        )
        self._gamma = problem.gamma

    @staticmethod
    def of(problem: Problem, method: DirectMethod) -> "Residuals":
        return problem.latest("residuals", problem.q_function(method), Residuals)

    def partial_estimates(self, weights: StepWeights, *, normalise: bool) -> Floats:
        """(steps + 1, samples). Row j + 1 corrects Q with steps 0 to j; row 0 is Q alone."""
        corrections = weights.discounted_means(self.errors, self._gamma, normalise=normalise)
        if self.ahead is not None:
            # A cut row has no V(s'): the rows that inherit its weight supply theirs.
            ahead = weights.discounted_means(self.ahead, self._gamma, normalise=normalise)
            corrections += weights.inherited * ahead
        corrections = np.where(weights.blind, 0.0, corrections)
        return np.vstack([weights.samples.mean(self.start_values), corrections]).cumsum(axis=0)


def hybrid_status(problem: Problem) -> str:
    failure = problem.step_weights.failure(first_step_only=problem.gamma == 0)
    return OK if failure is None else f"rests on Q: {failure}"


@dataclass(frozen=True)
class DoublyRobust(WeightedEstimator):
    """mean V(s_0) + sum_t gamma^t w_t (r_t + gamma V(s_t+1) - Q(s_t, a_t)).

    The weights w_t are rho_0:t / n, or with `normalise` (WDR) they sum to 1 at each step.
    """

    q: DirectMethod = FQE()  # noqa: RUF009 (it is frozen)
    normalise: bool = False

    def values(self, problem: Problem, weights: StepWeights) -> Floats:
        residuals = Residuals.of(problem, self.q)
        return residuals.partial_estimates(weights, normalise=self.normalise)[-1]

    def estimate(self, problem: Problem) -> Estimate:
        weights = problem.step_weights
        value = float(self.values(problem, weights)[0])
        q = problem.q_function(self.q)
        return Estimate(value, hybrid_status(problem), q.diagnostics, problem.describe(q))


@compiled
def _replace_by_td_errors(
    values: Floats,
    ahead: Floats | None,
    offsets: Ints,
    actions: Ints,
    rewards: Floats,
    q: Floats,
    q_rows: Ints | None,
    gamma: float,
) -> None:
    """`values` come in as V(s) at each row. V(s') counts as 0 at a last row."""
    for episode in range(len(offsets) - 1):
        last = offsets[episode + 1] - 1
        for row in range(offsets[episode], last + 1):
            future = 0.0 if row == last else gamma * values[row + 1]
            source = row if q_rows is None else q_rows[row]
            values[row] = rewards[row] + future - q[source, actions[row]]
            if ahead is not None:
                ahead[row] = future
