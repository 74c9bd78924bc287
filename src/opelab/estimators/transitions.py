"""The log as one-step transitions, pooled over time."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from opelab.data import StateSpace, Trajectories
from opelab.data.arrays import Bools, Floats, Ints, divide, sum_by
from opelab.data.trajectories import UNKNOWN
from opelab.estimators.problem import Problem


@dataclass(frozen=True)
class Transitions:
    """What followed each (state, action). Dense arrays are (states, actions)."""

    space: StateSpace
    counts: Floats  # rows, which all give a reward
    rewards: Floats  # their mean
    weights: Floats  # rows whose outcome is known
    successors: sparse.csr_array  # (states * actions, states); what a row lacks of 1 terminates
    policy: Floats  # the target's probabilities
    # For the log itself: each row's pair, next state (or UNKNOWN) and outcome weight.
    rows: tuple[Ints, Ints, Floats] | None = None

    @staticmethod
    def of(problem: Problem) -> "Transitions":
        return problem.shared("transitions", lambda: pool(problem))


def outcome_weights(data: Trajectories, blind: Bools) -> Floats:
    """(rows,) how much each row tells of what comes next, if `blind` (episodes,) ends tell nothing.

    To drop cut rows alone would make termination look too likely. So at each step the
    terminated rows are thinned as much as the others were.
    """
    last_steps = data.lengths - 1
    survivors = data.running[:-1] - sum_by(last_steps, data.terminated, data.longest)
    kept = 1 - divide(sum_by(last_steps, blind, data.longest), survivors)
    weights = np.ones(data.n_rows)
    weights[data.last_rows] = np.where(data.terminated, kept[last_steps], ~blind)
    return weights


def pool(problem: Problem, episodes: Bools | None = None) -> Transitions:
    """Of all the episodes, or of some."""
    data = problem.data
    space, states = data.numbered_states()
    shape = (space.size, data.n_actions)
    n_pairs = shape[0] * shape[1]
    policy, policy_is_known = _policy_by_state(problem)

    finals = np.full(data.n_episodes, UNKNOWN) if data.final_states is None else data.final_states
    finals = np.where(data.terminated | ~policy_is_known[finals], UNKNOWN, finals)
    next_states = np.roll(states, -1)
    next_states[data.last_rows] = finals

    pairs = states * data.n_actions + data.actions
    used = np.ones(data.n_rows, dtype=bool) if episodes is None else episodes.repeat(data.lengths)
    counts = sum_by(pairs, used, n_pairs)
    row_weights = outcome_weights(data, (finals == UNKNOWN) & ~data.terminated)
    if np.array_equal(data.terminated, data.lengths == data.horizon) and data.terminated.any():
        row_weights[data.last_rows[data.terminated]] = 0  # these flags only mark the time limit
    weights = sum_by(pairs, used * row_weights, n_pairs)
    if space.features is None:  # a pair that always terminated is known, however it was thinned
        endings = sum_by(pairs[data.last_rows], used[data.last_rows] & data.terminated, n_pairs)
        weights = np.where((weights == 0) & (endings == counts), counts, weights)
    moved = used & (next_states != UNKNOWN)
    moves = sparse.csr_array(
        (np.ones(moved.sum()), (pairs[moved], next_states[moved])), shape=(n_pairs, space.size)
    )
    moves.data /= np.repeat(weights, np.diff(moves.indptr))
    return Transitions(
        space=space,
        counts=counts.reshape(shape),
        rewards=divide(sum_by(pairs, used * data.rewards, n_pairs), counts).reshape(shape),
        weights=weights.reshape(shape),
        successors=moves,
        policy=policy,
        rows=(pairs, next_states, row_weights),
    )


def _policy_by_state(problem: Problem) -> tuple[Floats, Bools]:
    """The target in each state, and whether a state can be valued with it."""
    data, cells = problem.data, problem.cells
    space, _ = data.numbered_states()
    sums = sum_by(cells.state, cells.policy * cells.counts[:, None], space.size)
    totals = sums.sum(axis=1, keepdims=True)
    policy, logged = divide(sums, totals, 1 / data.n_actions), totals[:, 0] > 0
    if data.target_policy is not None and not logged.all():
        policy[~logged] = data.target_policy(space.observations(np.flatnonzero(~logged)))
    # Nothing tells the actions apart in a discrete state that has no row, so any policy does.
    return policy, logged | (data.target_policy is not None or space.features is None)
