"""One free value for each state and action."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from opelab.data import MissingData, Trajectories
from opelab.data.arrays import Array, Floats, Ints, divide, sum_by
from opelab.data.target import Target
from opelab.function_classes.base import Examples, FunctionClass
from opelab.function_classes.basis import Basis, Lookup, Moment, Points, Ridge, Rows, Solver
from opelab.function_classes.inputs import Inputs

DENSE_LIMIT = 20_000  # entries up to which a dense product beats a sparse one


@dataclass(frozen=True)
class Tabular(FunctionClass):
    """A table. An unseen action gets its state's mean, and an unseen state the overall mean."""

    def learn(self, inputs: Inputs, examples: Examples, rng: np.random.Generator) -> Basis:
        return Table(inputs.states, inputs.space.size, examples.n_actions)

    def is_table_for(self, data: Trajectories) -> bool:
        if data.is_continuous:
            raise MissingData("a table needs discrete actions; use the function class auto")
        return True

    def check(self, shape: tuple[int, ...]) -> None:
        if shape:
            raise ValueError(
                "function_class=tabular needs discrete states; use function_class=linear or nn"
            )


class Table(Basis):
    """theta is a flat (states, actions) table."""

    name, width, cross_width, tolerance = "tabular", 1, 1, 1e-13

    def __init__(self, states: Ints, n_states: int, n_actions: int) -> None:
        self.states, self.n_states, self.n_actions = states, n_states, n_actions
        self.size = n_states * n_actions
        self.constant = np.broadcast_to(1.0, self.size)

    def rows(self, points: Points) -> TableRows:
        return TableRows(self.states[points], (self.n_states, self.n_actions))

    def cross(
        self, rows: Rows, weights: Floats, actions: Ints, following: Ints, target: Lookup
    ) -> Moment:
        """(pairs, states). The next step's function is V by state, so that a target which
        changes with the step can still use the moves of all steps."""
        assert isinstance(rows, TableRows)
        pairs, reached, shape = (
            rows.pairs(actions),
            self.states[following],
            (self.size, self.n_states),
        )
        if math.prod(shape) > 2 * len(pairs):
            return sparse.csr_array((weights, (pairs, reached)), shape=shape)
        counts = sum_by(pairs * self.n_states + reached, weights, math.prod(shape)).reshape(shape)
        return counts if counts.size <= DENSE_LIMIT else sparse.csr_array(counts)

    def solver(self, gram: Moment, ridge: Ridge) -> Means:
        return Means(gram.reshape(self.n_states, -1))

    def correction_solver(self, gram: Moment) -> Solver:
        return _MeansOrZero(gram.reshape(self.n_states, -1))

    def select(self, points: Ints) -> Table:
        return Table(self.states[points], self.n_states, self.n_actions)


class TableRows(Rows):
    def __init__(self, states: Ints, shape: tuple[int, int]) -> None:
        self.states, self._shape = states, shape

    def pairs(self, actions: Ints) -> Ints:
        return self.states * self._shape[1] + actions

    def at(self, theta: Floats, actions: Ints) -> Floats:
        return theta.take(self.pairs(actions), axis=0)

    def under(self, theta: Floats, target: Target) -> Floats:
        if theta.ndim > 1:
            return np.column_stack([self.under(one, target) for one in theta.T])
        return target.expectation(theta.reshape(self._shape), self.states)

    def by_action(self, theta: Floats) -> Floats:
        return theta.reshape(self._shape)[self.states]

    def sum_at(self, values: Floats, actions: Ints) -> Floats:
        return sum_by(self.pairs(actions), values, self._shape[0] * self._shape[1])

    def sum_by_action(self, weights: Array) -> Floats:
        return sum_by(self.states, weights, self._shape[0]).ravel()

    def sum_under(self, values: Floats, target: Target) -> Floats:
        totals = target.totals()
        return target.sums_by(self.states, self._shape[0], values / totals).ravel()

    def gram(self, weights: Floats, actions: Ints) -> Moment:
        return self.sum_at(weights, actions)


class Means(Solver):
    def __init__(self, counts: Floats) -> None:
        self.counts, self.unseen = counts, counts == 0
        self._unit, self._by_state = divide(1.0, counts), counts.sum(axis=1)
        self._is_full = not self.unseen.any()

    @cached_property
    def _state_unit(self) -> Floats:
        return divide(1.0, self._by_state)

    @cached_property
    def _unseen_states(self) -> Ints:
        return np.flatnonzero(self._by_state == 0)

    @cached_property
    def _total(self) -> float:
        return float(self._by_state.sum()) or 1.0

    def __call__(self, sums: Floats) -> Floats:
        if self._is_full:
            return sums * self._unit.ravel()
        table = sums.reshape(self.counts.shape)
        means = np.einsum("sa,s->s", table, self._state_unit)
        means[self._unseen_states] = sums.sum() / self._total
        return np.where(self.unseen, means[:, None], table * self._unit).ravel()

    def sums_of(self, theta: Floats) -> Floats:
        return self.counts.ravel() * theta

    def ratio(self, mass: Floats) -> Floats:
        """Mass on an unseen pair moves to the rows that its value backs off to."""
        if self._is_full:
            return mass * self._unit.ravel()
        table = mass.reshape(self.counts.shape)
        moved = self._by_row(np.einsum("sa,sa->s", table, self.unseen))
        return (table * self._unit + moved[:, None]).ravel()

    def state_ratio(self, mass: Floats) -> Floats:
        by_state = mass.reshape(self.counts.shape).sum(axis=1)
        return self._by_row(by_state).repeat(self.counts.shape[1])

    def _by_row(self, by_state: Floats) -> Floats:
        """Each state's mass shared among its rows, and an unseen state's among all rows."""
        return by_state * self._state_unit + by_state[self._unseen_states].sum() / self._total


class _MeansOrZero(Means):
    def __call__(self, sums: Floats) -> Floats:
        return sums * self._unit.ravel()
