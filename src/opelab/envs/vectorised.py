"""Batched rollouts of any Gymnasium environment, through its vector interface."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorEnv
from gymnasium.wrappers import (
    FlattenObservation,
    OrderEnforcing,
    PassiveEnvChecker,
    TimeLimit,
    TransformAction,
)

from opelab.data.arrays import Array, Ints
from opelab.envs.batched import Dynamics, Outcomes

MakeEnv = Callable[[], gymnasium.Env[Any, Any]]


def without_checks(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    """Peel off the wrappers that `gymnasium.make` adds, which leave the rules as they are."""
    while isinstance(env, TimeLimit | OrderEnforcing | PassiveEnvChecker):
        env = env.env
    return env


class VectorisedDynamics(Dynamics):
    """A state is an episode's number: the real states stay inside the environments."""

    def __init__(self, make_env: MakeEnv) -> None:
        self._make_env = make_env

    def start(self, n_episodes: int, rng: np.random.Generator) -> Ints:
        self._envs = self._vectorise(n_episodes)
        self._observations, _ = self._envs.reset(seed=int(rng.integers(2**62)))
        return np.arange(n_episodes)

    def advance(self, states: Ints, actions: Ints, rng: np.random.Generator) -> Outcomes:
        all_actions = np.zeros(self._envs.num_envs, dtype=np.int64)
        all_actions[states] = actions
        self._observations, rewards, terminated, truncated, _ = self._envs.step(all_actions)
        return Outcomes(states, rewards[states], terminated[states], truncated[states])

    def observe(self, states: Ints) -> Array:
        return self._observations[states]

    def _vectorise(self, n_episodes: int) -> VectorEnv[Any, Any, Any]:
        env = self._make_env()
        if env.spec and env.spec.vector_entry_point and without_checks(env) is env.unwrapped:
            return gymnasium.make_vec(env.spec, n_episodes, "vector_entry_point")
        return SyncVectorEnv([self._make_plain] * n_episodes)

    def _make_plain(self) -> gymnasium.Env[Any, Any]:
        """With actions counted from 0, and observations that fit in one array."""
        env = self._make_env()
        actions = env.action_space
        if isinstance(actions, spaces.Discrete) and actions.start != 0:
            env = TransformAction(env, lambda a: a + actions.start, spaces.Discrete(actions.n))
        plain = isinstance(env.observation_space, spaces.Discrete | spaces.Box)
        return env if plain else FlattenObservation(env)
