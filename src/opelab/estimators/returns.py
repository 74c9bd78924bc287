"""The returns that Reg and MRDR fit: each row's estimate of the target's Q(s_t, a_t)."""

from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Bools, Floats, Ints, compiled, divide, sum_by
from opelab.estimators.fqe import FQE
from opelab.estimators.problem import Problem
from opelab.estimators.status import OK, Kind, NoEstimate, Status

LEAST_WEIGHT = 1e-150  # to divide by: the quotients' squares are then still floats


class NormalisedReturns(NamedTuple):
    """R_t = v_t + d_t + sum_(u > t) gamma^(u-t) (w_u / w_t) d_u, all (rows,).

    w are step WIS's weights, so w_u / w_t is rho_t+1:u over its mean. v_t is step t's mean return,
    and d_u = r_u + gamma v_u+1 - v_u is a row's departure from it. Only departures are weighed, so
    the weights' noise does not grow with the level of the rewards.
    """

    first: Floats  # v_t + d_t
    later: Floats  # the sum
    excess: Floats  # the same sum of w_u / w_t - 1, which is 0 in expectation


def normalised_returns(problem: Problem) -> NormalisedReturns:
    """At the step where the weights give out, FQE's V stands for all that follows."""
    data, gamma, stop = problem.data, problem.gamma, n_weighted_steps(problem)
    steps, rewards = data.steps, data.rewards
    weights = problem.row_weights.scaled * (steps < stop)
    factors = problem.step_weights.factors(normalise=True)[:, 0]
    if 0 < stop < data.longest:
        rows, rewards = np.flatnonzero(steps == stop), rewards.copy()
        rewards[rows] = problem.row_values(problem.q_function(FQE())).expected[rows]
        weights[rows] = weights[rows - 1]
        factors[stop] = factors[stop - 1] * (1 + problem.step_weights.inherited[stop - 1, 0])

    # A cut episode is given the mean future. Its weight has gone to the others.
    has_future = np.ones(data.n_rows, dtype=bool)
    has_future[data.last_rows] = data.censored
    totals = sum_by(steps, weights, data.longest)
    means, going_on = (
        divide(sum_by(steps, weights * x, data.longest), totals) for x in (rewards, has_future)
    )
    levels = _levels(means, gamma * going_on)
    first = rewards + gamma * levels[1:][steps] * has_future
    weights *= factors[steps]
    durations = problem.duration(np.arange(min(stop + 1, data.longest), dtype=np.float64))
    later, excess = _weigh_later_steps(
        data.offsets, data.censored, weights, first - levels[steps], durations[::-1].copy(), gamma
    )
    return NormalisedReturns(first, later, excess)


def n_weighted_steps(problem: Problem) -> int:
    """Those before the weights give out, or are left to episodes that have ended."""
    weights = problem.step_weights
    is_spent = weights.running[:, 0] == 0
    if problem.gamma == 0:
        return 0 if is_spent[0] else len(is_spent)
    return int(np.append(is_spent | weights.exhausted[:, 0], True).argmax())


def status_of_returns(problem: Problem, *, normalise: bool) -> Status:
    weights, stop = problem.step_weights, n_weighted_steps(problem)
    if failure := weights.failure(first_step_only=problem.gamma == 0):
        return (Kind.RESTS_ON_FQE if normalise else Kind.MISSES_REWARDS).because(failure)
    if normalise and stop < problem.data.longest and weights.going_on[stop - 1, 0]:
        return Kind.RESTS_ON_FQE.because(f"no running episode has any weight from step {stop}")
    return OK


@compiled
def _levels(rewards: Floats, discounts: Floats) -> Floats:
    """(steps + 1,) v_t = rewards_t + discounts_t v_t+1."""
    levels = np.zeros(len(rewards) + 1)
    for step in range(len(rewards) - 1, -1, -1):
        levels[step] = rewards[step] + discounts[step] * levels[step + 1]
    return levels


@compiled
def _weigh_later_steps(
    offsets: Ints, censored: Bools, weights: Floats, errors: Floats, durations: Floats, gamma: float
) -> tuple[Floats, Floats]:
    """`durations` is the discounted number of steps after each. Both sums are divided by w_t last,
    so that neither can overflow. In `excess` a terminated episode keeps its last weight."""
    later, excess = np.zeros(len(weights)), np.zeros(len(weights))
    for episode in range(len(censored)):
        first = offsets[episode]
        last = min(offsets[episode + 1] - first, len(durations)) - 1
        total, mass = 0.0, 0.0 if censored[episode] else weights[first + last] * durations[last]
        for step in range(last, -1, -1):
            weight = weights[first + step]
            if weight > 0 and durations[step] > 0:
                later[first + step] = gamma * total / max(weight, LEAST_WEIGHT)
                excess[first + step] = gamma * (mass / max(weight, LEAST_WEIGHT) - durations[step])
            total, mass = weight * errors[first + step] + gamma * total, weight + gamma * mass
    return later, excess


def printed_returns(problem: Problem) -> Floats:
    """(rows,) R_t = r_t + gamma rho_t+1 R_t+1: unbiased for the target's Q(s_t, a_t)."""
    data = problem.data
    if problem.gamma > 0 and data.censored[data.lengths == data.longest].any():
        reason = f"no episode runs past step {data.longest - 1}, short of the horizon"
        raise NoEstimate(Kind.UNDEFINED.because(reason))
    first_rows, censored = data.first_rows[data.longest_first], data.censored[data.longest_first]
    weights = data.row_sample_weights[first_rows]
    return _printed_returns(
        first_rows, censored, weights, data.running, data.rewards, data.ratios, problem.gamma
    )


@compiled
def _printed_returns(
    first_rows: Ints,
    censored: Bools,
    weights: Floats,
    running: Ints,
    rewards: Floats,
    ratios: Floats,
    gamma: float,
) -> Floats:
    """Episodes come longest first.

    A censored episode is given the mean future of those that go on, whose departures from that
    mean grow to make up for it. That is unbiased, and exact if all futures are alike.
    """
    returns, future = np.empty(len(rewards)), np.zeros(len(first_rows))
    for step in range(len(running) - 2, -1, -1):
        n_going_on = running[step + 1]
        ended = slice(n_going_on, running[step])
        cut, going_on, mean = weights[ended][censored[ended]].sum(), 0.0, 0.0
        if cut and n_going_on:
            going_on = weights[:n_going_on].sum()
            mean = (weights[:n_going_on] * future[:n_going_on]).sum() / going_on
        for episode in range(running[step]):
            ahead = future[episode]
            if episode >= n_going_on:
                ahead = mean if censored[episode] else 0.0
            elif cut:
                ahead += (ahead - mean) * cut / going_on
            row = first_rows[episode] + step
            returns[row] = rewards[row] + gamma * ahead
            future[episode] = ratios[row] * returns[row] if ratios[row] else 0.0
    return returns
