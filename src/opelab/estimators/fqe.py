"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), over a finite horizon."""

from dataclasses import dataclass

import numpy as np

from opelab.data.arrays import Floats
from opelab.data.target import expectation
from opelab.estimators.base import DirectMethod, NoEstimate, QFunction
from opelab.estimators.problem import Problem
from opelab.estimators.transitions import Transitions
from opelab.function_classes import Approximator


@dataclass(frozen=True)
class FQE(DirectMethod):
    """Q_k is the regression of r + gamma V_k-1(s') over all transitions, from Q_0 = 0.

    A row at step t reads Q_(horizon - t).
    """

    def fit(self, problem: Problem) -> QFunction:
        seen = Transitions.of(problem)
        # Rewards are fitted apart, since a cut row has a reward and no transition.
        rewards = problem.approximator().regression(seen.counts)(seen.rewards)
        return backward_induction(problem, seen, rewards, problem.approximator())


def backward_induction(
    problem: Problem, model: Transitions, rewards: Floats, function: Approximator
) -> QFunction:
    """Q_k = rewards + gamma fit(successors V_k-1), until k is the horizon or Q stops moving.

    The logged states come first among the model's.
    """
    cells, horizon = problem.cells, problem.data.horizon
    if horizon > 1 and not model.weights.any():
        raise NoEstimate("undefined: no row says what came next")
    regress = function.regression(model.weights, n_fits=horizon - 1) if horizon > 1 else None
    follows_step = not np.allclose(cells.policy, model.policy[cells.state], rtol=0, atol=1e-6)
    starts = cells.at(0)
    start_shares = cells.counts[starts] / problem.data.n_episodes

    q_cells = np.empty(cells.policy.shape)
    q, values, value_curve = rewards, np.zeros(len(rewards)), []
    for step in reversed(range(horizon)):
        if regress is not None and step < horizon - 1:
            q = rewards + problem.gamma * regress((model.successors @ values).reshape(q.shape))
        here = cells.at(step)
        q_cells[here] = q[cells.state[here]]
        previous, values = values, expectation(model.policy, q)
        if follows_step:
            values[cells.state[here]] = expectation(cells.policy[here], q_cells[here])
        value_curve.append(start_shares @ values[cells.state[starts]])
        settled = np.abs(values - previous).max() <= function.tolerance * np.abs(values).max()
        if settled and not follows_step:
            earlier = cells.at(0, step)
            q_cells[earlier] = q[cells.state[earlier]]
            break
    return QFunction(
        q_cells, learned=function.parameters(), curves={"value": np.array(value_curve)}
    )
