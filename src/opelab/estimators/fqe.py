"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), over a finite horizon."""

from dataclasses import dataclass, replace

import numpy as np

from opelab.data.arrays import Floats
from opelab.data.target import expectation
from opelab.estimators.base import DirectMethod, NoEstimate, QFunction
from opelab.estimators.occupancy import Visits
from opelab.estimators.problem import Problem
from opelab.estimators.sensitivity import Ledger
from opelab.estimators.transitions import Transitions
from opelab.function_classes.base import Approximator
from opelab.function_classes.losses import Squares


@dataclass(frozen=True)
class FQE(DirectMethod):
    """Q_k is the regression of r + gamma V_k-1(s') over all transitions, from Q_0 = 0.

    A row at step t reads Q_(horizon - t).
    """

    def fit(self, problem: Problem) -> QFunction:
        seen, visits = Transitions.of(problem), Visits.of(problem)
        ledger = Ledger(problem, visits)
        return backward_induction(problem, seen, problem.approximator(), visits, ledger)


def backward_induction(
    problem: Problem,
    model: Transitions,
    function: Approximator,
    visits: Visits,
    ledger: Ledger | None = None,
) -> QFunction:
    """Q_k = fit(rewards) + gamma fit(successors V_k-1), until k is the horizon or Q stops moving.

    Rewards are fitted apart, since a cut row has a reward and no transition. The logged states
    come first among the model's.
    """
    cells, n_steps = problem.cells, problem.steps_that_matter(1e-300)
    reward_function = function.fresh()
    rewards = reward_function.fit(Squares(model.counts, model.rewards))
    if n_steps > 1:
        if not model.weights.any():
            raise NoEstimate("undefined: no row says what came next")
        weights = visits.emphasis() if function.has_limited_capacity else model.weights
        regress = function.iterated_regression(weights, n_fits=n_steps - 1)
    may_run_away = model.space.features is not None and not function.is_local
    hold = visits.tether() if may_run_away and n_steps > 1 else None
    follows_step = not np.allclose(cells.policy, model.policy[cells.state], rtol=0, atol=1e-6)
    starts = cells.at(0)
    start_shares = cells.counts[starts] / problem.data.n_episodes

    q_cells = rewards[cells.state]
    q, passed_on, values = rewards, rewards, np.zeros(len(rewards))
    value_curve: list[float] = []
    for step in reversed(range(n_steps)):
        if value_curve:
            targets = (model.successors @ values).reshape(q.shape)
            futures = regress(targets)
            q = passed_on = rewards + problem.gamma * futures
            if hold:
                passed_on = rewards + problem.gamma * hold(targets, futures)
            if ledger:
                ledger.record(step, step + 1, values, futures)
        here = cells.at(step)
        q_cells[here] = q[cells.state[here]]
        previous, values = values, expectation(model.policy, passed_on)
        if follows_step:
            values[cells.state[here]] = expectation(cells.policy[here], q_cells[here])
        value_curve.append(float(start_shares @ values[cells.state[starts]]))
        settled = np.abs(values - previous).max() <= function.tolerance * np.abs(values).max()
        if settled and not follows_step:
            earlier = cells.at(0, step)
            q_cells[earlier] = q[cells.state[earlier]]
            if ledger and len(value_curve) > 1:
                ledger.record(0, step, previous, futures)
            break

    _refuse_if_held(function.overshoot * problem.duration(n_steps), values)
    terms = reward_function.terms + [term.affine(problem.gamma) for term in function.terms]
    curves = {"value": np.array(value_curve), "loss": np.array(function.losses)}
    fitted = QFunction(q_cells, terms=terms, diagnostics=visits.diagnostics, curves=curves)
    if ledger is None:
        return fitted
    return replace(fitted, sensitivity=ledger.close(rewards, problem.start_values(fitted)))


def _refuse_if_held(total_overshoot: float, values: Floats) -> None:
    """Each fit is held within the range of its targets. That must not be what keeps it finite."""
    if total_overshoot > 0.5 * np.abs(values).max():
        raise NoEstimate("diverged: only the bounds on the values hold the fit")
