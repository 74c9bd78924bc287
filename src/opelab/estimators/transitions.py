"""The log as one-step transitions, pooled over time."""

from dataclasses import dataclass

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Array, Bools, Floats, Ints, divide, factorize, sum_by
from opelab.data.states import UNKNOWN
from opelab.data.target import Spliced, Target
from opelab.estimators.problem import Problem, shared_by_metrics


@dataclass(frozen=True, eq=False)
class Transitions:
    """Each starts at a point, takes an action, and ends or leads to another point.

    The log's points are its rows, and then the state that each episode ends in.
    """

    points: Ints
    actions: Array
    following: Ints  # a point, or UNKNOWN
    weights: Floats  # how much each tells of what comes next
    continuation: Floats | None  # the chance of reaching `following`, if it is not 1
    target: Target  # at the points that are rows
    later_target: Target  # and at those after them

    def target_at(self, points: Ints) -> Target:
        n_rows = len(self.target)
        own, is_later = self.target[np.minimum(points, n_rows - 1)], points >= n_rows
        if not is_later.any():
            return own
        return Spliced(own, is_later, self.later_target[points[is_later] - n_rows])


def outcome_weights(data: Trajectories, cut: Bools) -> Floats:
    """(rows,) how much each row tells of what comes next, if `cut` (episodes,) ends tell nothing.

    To drop cut rows alone would make termination look too likely. So at each step the
    terminated rows are thinned as much as the others were.
    """
    last_steps = data.lengths - 1
    n_cut = data.ending_at(cut)
    n_going_on = data.ending_at(~cut & ~data.terminated) + np.append(data.reaching[1:], 0)
    kept = divide(n_going_on, n_going_on + n_cut, 1.0)
    weights = np.ones(data.n_rows)
    weights[data.last_rows] = np.where(data.terminated, kept[last_steps], ~cut)
    return weights


def states_of_points(data: Trajectories) -> Ints:
    """An end that was not logged stands as state 0, and nothing leads to it."""
    finals = np.zeros(data.n_episodes) if data.final_states is None else data.final_states.clip(0)
    return np.concatenate([data.numbered_states()[1], finals], dtype=np.int64, casting="unsafe")


@shared_by_metrics
def transitions(problem: Problem) -> Transitions:
    data, points = problem.data, np.arange(problem.data.n_rows + 1)
    is_usable, final_target = _final_states(problem)
    following = points[1:].copy()
    following[data.last_rows] = np.where(
        is_usable, data.n_rows + np.arange(len(is_usable)), UNKNOWN
    )
    weights = outcome_weights(data, ~is_usable & ~data.terminated)
    endings = data.last_rows[data.terminated]
    if np.array_equal(data.terminated, data.lengths == data.horizon):
        weights[endings] = 0  # these flags only mark the time limit
    space, states = data.numbered_states()
    if space.features is None and not data.is_continuous and not weights[endings].all():
        # A pair that always terminated is known, however it was thinned.
        distinct, pairs = factorize(states * data.n_actions + data.actions)
        n_pairs = len(distinct)
        always = sum_by(pairs[endings], None, n_pairs) == sum_by(pairs, None, n_pairs)
        weights[(always & (sum_by(pairs, weights, n_pairs) == 0))[pairs]] = 1
    return Transitions(
        points[:-1], data.actions, following, weights, None, data.target, final_target
    )


def _final_states(problem: Problem) -> tuple[Bools, Target]:
    """Whether each episode's final state can be valued, and the target there."""
    data = problem.data
    space, states = data.numbered_states()
    unused = data.target[data.last_rows]
    if data.final_states is None or not problem.is_sequential:
        return np.zeros(data.n_episodes, dtype=bool), unused
    is_usable = (data.final_states != UNKNOWN) & ~data.terminated
    if problem.function_class.is_table_for(data):
        return is_usable, unused  # a table has the target by state
    row_of_state = np.full(space.size, UNKNOWN)
    row_of_state[states] = np.arange(data.n_rows)
    rows = row_of_state[data.final_states]
    logged, is_new = data.target[rows], is_usable & (rows == UNKNOWN)
    if data.target_policy is None or not is_new.any():
        return is_usable & ~is_new, logged
    asked = data.target_policy(space.observations(data.final_states[is_new]))
    return is_usable, Spliced(logged, is_new, asked)
