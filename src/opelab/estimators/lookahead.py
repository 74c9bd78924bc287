"""From Q at one step to V at the states that transitions lead to, and its transpose."""

from typing import Protocol

from opelab.data.arrays import Floats, Ints, divide, frozen
from opelab.data.target import Probabilities
from opelab.estimators.problem import Problem, shared_by_metrics
from opelab.estimators.transitions import Transitions
from opelab.function_classes.basis import Basis
from opelab.function_classes.tabular import Table


class Lookahead(Protocol):
    first_steady_step: int  # from which the target no longer changes with the step

    def value_function(self, theta: Floats, step: int) -> Floats:
        """What the basis's cross moment takes."""

    def spread(self, mass: Floats, step: int) -> Floats:
        """The transpose: from what the cross moment gives, the mass on the features."""

    def values(self, functions: Floats, points: Ints) -> Floats:
        """(points, n) V, from a column for each of n value functions."""


class ByRow:
    """The cross moment already has each next row's own probabilities."""

    first_steady_step = 0

    def __init__(self, basis: Basis, moves: Transitions) -> None:
        self._basis, self._moves = basis, moves

    def value_function(self, theta: Floats, step: int) -> Floats:
        return theta

    def spread(self, mass: Floats, step: int) -> Floats:
        return mass

    def values(self, functions: Floats, points: Ints) -> Floats:
        return self._basis.rows(points).under(functions, self._moves.target_at(points))


class ByState:
    """A table takes the target's mean in each state, at the step where that matters."""

    def __init__(self, problem: Problem, states: Ints) -> None:
        data, self._states = problem.data, states
        space, logged = data.numbered_states()
        sums = data.target.sums_by(logged, space.size, data.unequal_row_weights)
        self._overall = frozen(divide(sums, sums.sum(axis=1, keepdims=True), 1 / data.n_actions))
        self.first_steady_step = 0
        if data.target.varies_within(logged, 1e-6):
            self._cells, self.first_steady_step = problem.cells, data.longest

    def _policy(self, step: int) -> Floats:
        if step >= self.first_steady_step:
            return self._overall
        cells = self._cells
        here = cells.at(step)
        states, counts, logged = cells.state[here], cells.counts[here], cells.policy[here]
        # A state that was not logged at this step leans as those do that were.
        policy = self._overall * (
            divide(counts @ logged, counts @ self._overall[states], 1.0) + 1e-9
        )
        policy[states] = logged
        return policy / policy.sum(axis=1, keepdims=True)

    def value_function(self, theta: Floats, step: int) -> Floats:
        return Probabilities(self._policy(step)).expectation(theta.reshape(self._overall.shape))

    def spread(self, mass: Floats, step: int) -> Floats:
        return (mass[:, None] * self._policy(step)).ravel()

    def values(self, functions: Floats, points: Ints) -> Floats:
        return functions.take(self._states[points], axis=0)


def lookahead(problem: Problem, basis: Basis, moves: Transitions) -> Lookahead:
    return _by_state(problem, basis) if isinstance(basis, Table) else ByRow(basis, moves)


@shared_by_metrics
def _by_state(problem: Problem, table: Table) -> ByState:
    return ByState(problem, table.states)
