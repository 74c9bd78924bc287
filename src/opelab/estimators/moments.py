"""The sums over rows that a Bellman equation needs. They add across chunks, folds and workers."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, Ints
from opelab.data.states import UNKNOWN
from opelab.estimators.problem import Problem
from opelab.estimators.transitions import Transitions
from opelab.function_classes.basis import Moment, Rows
from opelab.function_classes.representation import Representation


class Starts(NamedTuple):
    mass: Floats  # sum over episodes of the expected psi(s_0, .)
    n_episodes: float  # by their sample weights


class Rewards(NamedTuple):
    gram: Moment  # sum psi psi'
    sums: Floats  # sum psi (r - the log's mean reward)


class Moves(NamedTuple):
    gram: Moment  # sum psi psi' over the rows whose outcome is known
    cross: Moment  # sum psi E[psi(s', .)]'
    weight: float


class Moments(NamedTuple):
    starts: Starts
    rewards: list[Rewards]  # for each period
    moves: list[Moves]  # likewise; or one for all; or none, if only the first reward counts


def total[Sums: (Starts, Rewards, Moves)](parts: Iterable[Sums]) -> Sums:
    return reduce(lambda one, other: type(one)(*map(add, one, other, strict=True)), parts)


def by_period[Sums: (Rewards, Moves)](parts: Iterable[list[Sums]]) -> list[Sums]:
    return [total(period) for period in zip(*parts, strict=True)]


def combined(parts: Sequence[Moments]) -> Moments:
    starts, rewards, moves = zip(*parts, strict=True)
    return Moments(total(starts), by_period(rewards), by_period(moves))


def moments(
    problem: Problem,
    features: Representation,
    rewards: list[Rewards],
    first_rows: Ints,
    log: Transitions,
    chosen: Ints,
    scale: float = 1.0,
) -> Moments:
    """With the moves of the `chosen` transitions, each of which stands for `scale` of them."""
    steps, periods = problem.data.steps, features.periods
    parts = periods.split(steps, log.points[chosen]) if periods.moves_differ else [slice(None)]
    moves = [_moves(features, log, chosen[at], scale) for at in parts if problem.is_sequential]
    return Moments(_starts(problem, features, first_rows), rewards, moves)


def reward_moments(
    problem: Problem, features: Representation, rows: Ints
) -> dict[str, list[Rewards]]:
    """Of the reward and each further metric, in one pass."""
    metrics = problem.for_each_metric()
    periods = features.periods.split(problem.data.steps, rows)
    parts = [_rewards(metrics, features, rows[at]) for at in periods]
    return {
        one.metric: [Rewards(gram, sums[index]) for gram, sums in parts]
        for index, one in enumerate(metrics)
    }


def _starts(problem: Problem, features: Representation, rows: Ints) -> Starts:
    mass, weights = np.zeros(features.basis.size), problem.data.row_sample_weights[rows]
    for at, chunk in features.basis.in_chunks(rows, problem.data.target.width):
        mass += chunk.sum_under(weights[at], problem.data.target[rows[at]])
    return Starts(mass, weights.sum())


def _rewards(metrics: list[Problem], features: Representation, rows: Ints) -> Rewards:
    """With a row of sums for each metric."""

    def of_chunk(own: Ints, chunk: Rows) -> Rewards:
        weights, actions = features.weights(own), metrics[0].data.actions[own]
        centred = (one.data.rewards[own] - one.mean_reward for one in metrics)
        sums = np.array([chunk.sum_at(weights * values, actions) for values in centred])
        return Rewards(chunk.gram(weights, actions), sums)

    return total(of_chunk(rows[at], chunk) for at, chunk in features.basis.in_chunks(rows))


def _moves(features: Representation, log: Transitions, chosen: Ints, scale: float) -> Moves:
    basis = features.basis

    def of_chunk(own: Ints, chunk: Rows) -> Moves:
        actions, following = log.actions[own], log.following[own]
        weights = scale * log.weights[own] * features.weights(log.points[own])
        going_on = weights * (following != UNKNOWN)
        if log.continuation is not None:
            going_on *= log.continuation[own]
        cross = basis.cross(chunk, going_on, actions, following.clip(0), log.target_at)
        return Moves(chunk.gram(weights, actions), cross, weights.sum())

    chunks = basis.in_chunks(log.points[chosen], basis.cross_width)
    return total(of_chunk(chosen[at], chunk) for at, chunk in chunks)
