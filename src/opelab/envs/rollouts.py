"""Running a policy for many episodes at once."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Array, Floats, Ints, frozen, offsets_of
from opelab.data.assembly import assemble
from opelab.data.target import Probabilities, Target
from opelab.envs.batched import Dynamics, Outcomes, draw
from opelab.envs.box import BoxPolicy
from opelab.policies import Policy

type Acting = Policy | BoxPolicy


class Step(NamedTuple):
    """One step of the episodes that are still running."""

    t: int
    episodes: Ints
    observations: Array
    probs: Array  # of all actions; or the density of each continuous one
    actions: Array
    outcomes: Outcomes


def starts(dynamics: Dynamics, n_episodes: int, rng: np.random.Generator) -> Iterator[Array]:
    """Batches of start states. Each is drawn only once the last has been played."""
    size = dynamics.max_batch or n_episodes
    for first in range(0, n_episodes, size):
        yield dynamics.start(min(size, n_episodes - first), rng)


def play(
    dynamics: Dynamics,
    policy: Acting,
    batches: Iterable[Array],
    horizon: int,
    rng: np.random.Generator,
) -> Iterator[Step]:
    """An episode from each start state, numbered through all the batches."""
    n_started = 0
    for states in batches:
        episodes = n_started + np.arange(len(states))
        n_started += len(states)
        for t in range(horizon):
            observations = dynamics.observe(states)
            actions, probs = _act(policy, observations, episodes, rng)
            outcomes = dynamics.advance(states, actions, rng)
            yield Step(t, episodes, observations, probs, actions, outcomes)
            over = outcomes.terminated
            over = over if outcomes.truncated is None else over | outcomes.truncated
            episodes, states = episodes[~over], outcomes.states[~over]
            if not len(episodes):
                break


def _act(
    policy: Acting, observations: Array, episodes: Ints, rng: np.random.Generator
) -> tuple[Array, Array]:
    if isinstance(policy, BoxPolicy):
        return policy.act(observations, episodes, rng)
    probs = as_target(policy, observations).table
    return draw(probs, rng), probs


def as_target(policy: Acting, observations: Array) -> Target:
    if isinstance(policy, BoxPolicy):
        return policy(observations)
    # Copies, since a policy may change its input in place, or reuse its output.
    return Probabilities(frozen(np.array(policy(observations.copy()))))


def returns(
    dynamics: Dynamics,
    policy: Acting,
    batches: Iterable[Array],
    gamma: float,
    horizon: int,
    rng: np.random.Generator,
    watch: Callable[[Step, Array], None] | None = None,
) -> Floats:
    """The discounted return of one episode from each start state. `watch` is shown each step, and
    the observations that it reached."""
    totals = np.zeros(0)
    for step in play(dynamics, policy, batches, horizon, rng):
        states, rewards, terminated, truncated = step.outcomes
        if truncated is not None and step.t < horizon - 1 and (truncated & ~terminated).any():
            raise ValueError(
                f"the environment stops episodes after {step.t + 1} steps, before env.horizon="
                f"{horizon}, so there is no true value; lower the horizon or raise its limit"
            )
        if step.t == 0:
            totals = np.append(totals, np.zeros(len(states)))
        totals[step.episodes] += gamma**step.t * rewards
        if watch:
            watch(step, dynamics.observe(states))
    return totals


def log_episodes(
    dynamics: Dynamics,
    behavior: Acting,
    target: Acting,
    n_episodes: int,
    horizon: int,
    rng: np.random.Generator,
    action_labels: tuple[str, ...] | None,
) -> Trajectories:
    """Episodes of `behavior`, with what `target` would have done at each step."""
    lengths = np.zeros(n_episodes, dtype=np.int64)
    terminated = np.zeros(n_episodes, dtype=bool)
    steps: list[Step] = []
    for step in play(dynamics, behavior, starts(dynamics, n_episodes, rng), horizon, rng):
        if not steps:
            finals = np.repeat(step.observations[:1], n_episodes, axis=0)
        steps.append(step)
        lengths[step.episodes] = step.t + 1
        terminated[step.episodes] = step.outcomes.terminated
        finals[step.episodes] = dynamics.observe(step.outcomes.states)

    first_rows = offsets_of(lengths)[:-1]
    rows = np.concatenate([first_rows[step.episodes] + step.t for step in steps])
    order = np.empty_like(rows)
    order[rows] = np.arange(len(rows))

    def by_episode(by_step: list[Array]) -> Array:
        return np.concatenate(by_step).take(order, axis=0)

    observations = by_episode([step.observations for step in steps])
    probs = by_episode([step.probs for step in steps])
    fields = assemble(
        lengths=lengths,
        actions=by_episode([step.actions for step in steps]),
        rewards=by_episode([step.outcomes.rewards for step in steps]),
        target=as_target(target, observations),
        behavior_probs=None if probs.ndim == 1 and np.isnan(probs).any() else probs,
        observations=observations,
        final_observations=finals,
        terminated=terminated,
        horizon=horizon,
        target_policy=partial(as_target, target),
        action_labels=action_labels,
    )
    return Trajectories(
        **fields, clipped_at=target.bounds if isinstance(target, BoxPolicy) else None
    )
