"""The log as one-step transitions, pooled over time."""

from dataclasses import dataclass

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Array, Bools, Floats, Ints, divide, rows_of, sum_by
from opelab.data.states import UNKNOWN
from opelab.estimators.problem import Problem, shared_by_metrics


@dataclass(frozen=True, eq=False)
class Transitions:
    """Each starts at a point, takes an action, and ends or leads to another point.

    The log's points are its rows, and then the state that each episode ends in.
    """

    points: Ints
    actions: Ints
    following: Ints  # a point, or UNKNOWN
    weights: Floats  # how much each tells of what comes next
    continuation: Floats | None  # the chance of reaching `following`, if it is not 1
    row_probs: Array  # the target at the points that are rows
    later_probs: Array  # and at those after them

    def target_at(self, points: Ints) -> Array:
        n_rows = len(self.row_probs)
        probs = rows_of(self.row_probs, np.minimum(points, n_rows - 1))
        if (later := points >= n_rows).any():
            probs[later] = self.later_probs[points[later] - n_rows]
        return probs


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
    is_usable, final_probs = _final_states(problem)
    following = points[1:].copy()
    following[data.last_rows] = np.where(
        is_usable, data.n_rows + np.arange(len(is_usable)), UNKNOWN
    )
    weights = outcome_weights(data, ~is_usable & ~data.terminated)
    endings = data.last_rows[data.terminated]
    if np.array_equal(data.terminated, data.lengths == data.horizon):
        weights[endings] = 0  # these flags only mark the time limit
    space, states = data.numbered_states()
    if space.features is None and not weights[endings].all():
        # A pair that always terminated is known, however it was thinned.
        pairs, n_pairs = states * data.n_actions + data.actions, space.size * data.n_actions
        always = sum_by(pairs[endings], None, n_pairs) == sum_by(pairs, None, n_pairs)
        weights[(always & (sum_by(pairs, weights, n_pairs) == 0))[pairs]] = 1
    return Transitions(
        points[:-1], data.actions, following, weights, None, data.target_probs, final_probs
    )


def _final_states(problem: Problem) -> tuple[Bools, Array]:
    """Whether each episode's final state can be valued, and the target there."""
    data = problem.data
    space, states = data.numbered_states()
    probs = np.broadcast_to(1 / data.n_actions, (data.n_episodes, data.n_actions))
    if data.final_states is None or not problem.is_sequential:
        return np.zeros(data.n_episodes, dtype=bool), probs
    is_usable = (data.final_states != UNKNOWN) & ~data.terminated
    if problem.function_class.is_table_for(data):
        return is_usable, probs  # nothing tells the actions apart in a state that has no row
    row_of_state = np.full(space.size, UNKNOWN)
    row_of_state[states] = np.arange(data.n_rows)
    rows = row_of_state[data.final_states]
    probs, is_new = data.target_probs[rows], is_usable & (rows == UNKNOWN)
    if data.target_policy is None:
        return is_usable & ~is_new, probs
    if is_new.any():
        probs[is_new] = data.target_policy(space.observations(data.final_states[is_new]))
    return is_usable, probs
