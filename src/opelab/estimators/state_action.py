"""The state-action density ratio, alone and doubly robust."""

from dataclasses import dataclass

import numpy as np

from opelab.data.arrays import Floats, divide
from opelab.estimators.base import Estimator
from opelab.estimators.cross_fitting import cross_fitted
from opelab.estimators.fits import whole_occupancy
from opelab.estimators.model_scores import checked_model_scores
from opelab.estimators.problem import Problem
from opelab.estimators.representation import representation
from opelab.estimators.results import Estimate
from opelab.estimators.unseen import unseen_in_table
from opelab.function_classes.inputs import N_FOLDS
from opelab.function_classes.tabular import Table
from opelab.inference import Scores


@dataclass(frozen=True)
class StateActionRatio(Estimator):
    """Minimax weight learning (Uehara, Huang and Jiang, 2020): sum of w(s, a) r over the rows.

    w = sum_t gamma^t w_t. Each w_t weighs the rows of all steps, so that every function f of the
    class has the same total as under the target: sum w_t f(s, a) = sum w_t-1 f(s', pi).
    """

    def estimate(self, problem: Problem) -> Estimate:
        data, features, occupancy = problem.data, representation(problem), whole_occupancy(problem)
        rows, weights = np.arange(data.n_rows), np.empty(data.n_rows)
        for period, places in enumerate(features.periods.split(data.steps, rows)):
            own, mass = rows[places], occupancy.by_period[period]
            theta = occupancy.reward_solvers[period].ratio(mass)
            for at, chunk in features.basis.in_chunks(own):
                weights[own[at]] = features.weights(own[at]) * chunk.at(
                    theta, data.actions[own[at]]
                )
        # Rounding must not change the total, or the level of the rewards would matter.
        weights *= divide(occupancy.n_steps, weights.sum(), 1.0)
        space, states = data.numbered_states()
        ratio: Floats = weights
        if isinstance(features.basis, Table):
            states, ratio = np.arange(space.size), theta.reshape(space.size, -1)
        learned = {"state": space.observations(states), "ratio": ratio * data.n_rows}
        value = float(weights @ data.rewards)
        return Estimate(value, diagnostics=unseen_in_table(problem), learned=learned)

    def scores(self, problem: Problem, value: float) -> Scores:
        """The ratio is FQE's transpose: the same estimate in a table, and near it elsewhere."""
        return checked_model_scores(problem).centred_on(value)


@dataclass(frozen=True)
class DoubleRL(Estimator):
    """Double reinforcement learning (Kallus and Uehara, 2020), cross-fitted over episodes:

    mean V(s_0) + sum_t gamma^t w_t(s, a) (r + gamma V_t+1(s') - Q_t(s, a)), over held-out rows.
    Q is FQE's. On features, w is the state's ratio times the action's, if there are propensities.
    """

    n_folds: int = N_FOLDS

    def __post_init__(self) -> None:
        if self.n_folds < 2:
            raise ValueError(f"n_folds must be at least 2, not {self.n_folds}")

    def _n_folds(self, problem: Problem) -> int:
        return max(min(self.n_folds, problem.data.n_units), 2)

    def estimate(self, problem: Problem) -> Estimate:
        scores = cross_fitted(problem, self._n_folds(problem)).debiased
        learned = {"terms": scores.value + scores.influence}
        return Estimate(scores.value, diagnostics=unseen_in_table(problem), learned=learned)

    def scores(self, problem: Problem, value: float) -> Scores:
        own = cross_fitted(problem, self._n_folds(problem)).debiased
        return own.checked_against(checked_model_scores(problem))
