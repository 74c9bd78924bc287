"""Running a policy for many episodes at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Array, Floats, Ints, offsets_of
from opelab.data.assembly import assemble
from opelab.envs.batched import Dynamics, Outcomes, draw
from opelab.policies import Policy


class Step(NamedTuple):
    """One step of the episodes that are still running."""

    episodes: Ints
    observations: Array
    probs: Array
    actions: Ints
    outcomes: Outcomes


def play(
    dynamics: Dynamics, policy: Policy, states: Array, horizon: int, rng: np.random.Generator
) -> Iterator[Step]:
    episodes = np.arange(len(states))
    for _ in range(horizon):
        observations = dynamics.observe(states)
        probs = np.asarray(policy(observations))
        actions = draw(probs, rng)
        outcomes = dynamics.advance(states, actions, rng)
        yield Step(episodes, observations, probs, actions, outcomes)
        over = outcomes.terminated
        over = over if outcomes.truncated is None else over | outcomes.truncated
        episodes, states = episodes[~over], outcomes.states[~over]
        if not len(episodes):
            return


def returns(
    dynamics: Dynamics,
    policy: Policy,
    states: Array,
    gamma: float,
    horizon: int,
    rng: np.random.Generator,
) -> Floats:
    """The discounted return of one episode from each of `states`."""
    totals = np.zeros(len(states))
    for t, step in enumerate(play(dynamics, policy, states, horizon, rng)):
        _, rewards, terminated, truncated = step.outcomes
        if truncated is not None and t < horizon - 1 and (truncated & ~terminated).any():
            raise ValueError(
                f"the environment stops episodes after {t + 1} steps, before env.horizon="
                f"{horizon}, so there is no true value; lower the horizon or raise its limit"
            )
        totals[step.episodes] += gamma**t * rewards
    return totals


def log_episodes(
    dynamics: Dynamics,
    behavior: Policy,
    target: Policy,
    n_episodes: int,
    horizon: int,
    rng: np.random.Generator,
) -> Trajectories:
    """Episodes of `behavior`, with what `target` would have done at each step."""
    states = dynamics.start(n_episodes, rng)
    finals = dynamics.observe(states).copy()
    lengths = np.zeros(n_episodes, dtype=np.int64)
    terminated = np.zeros(n_episodes, dtype=bool)
    steps = []
    for t, step in enumerate(play(dynamics, behavior, states, horizon, rng)):
        steps.append(step)
        lengths[step.episodes] = t + 1
        terminated[step.episodes] = step.outcomes.terminated
        finals[step.episodes] = dynamics.observe(step.outcomes.states)

    first_rows = offsets_of(lengths)[:-1]
    rows = np.concatenate([first_rows[step.episodes] + t for t, step in enumerate(steps)])
    order = np.empty_like(rows)
    order[rows] = np.arange(len(rows))

    def by_episode(by_step: list[Array]) -> Array:
        return np.concatenate(by_step).take(order, axis=0)

    observations = by_episode([step.observations for step in steps])
    fields = assemble(
        lengths=lengths,
        actions=by_episode([step.actions for step in steps]),
        rewards=by_episode([step.outcomes.rewards for step in steps]),
        target_probs=np.asarray(target(observations)),
        behavior_probs=by_episode([step.probs for step in steps]),
        observations=observations,
        final_observations=finals,
        terminated=terminated,
        horizon=horizon,
        target_policy=target,
    )
    return Trajectories(**fields)
