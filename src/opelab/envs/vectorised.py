"""Batched rollouts of Gymnasium environments that have no dynamics of ours."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

from opelab.data.arrays import Array, Ints
from opelab.envs.batched import Dynamics, Outcomes
from opelab.envs.layers import Env, layers

MakeEnv = Callable[[], Env]

POOL_SIZE = 64  # copies enough to spread the cost of a call of the policy
SEEDS = 2**62
PORTABLE_SEEDS = 2**31  # what np.random.seed and a C int can take


def array_space(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """That of an observation as policies and logs see it: a label, or one array."""
    if isinstance(space, spaces.Discrete | spaces.Box):
        return space
    if not space.is_np_flattenable:
        raise ValueError(
            f"the environment's observations are {space}, which have no fixed size; "
            "wrap it so that they are a Box"
        )
    return spaces.flatten_space(space)


class VectorisedDynamics(Dynamics):
    """A copy of the environment for each episode. A state is the copy's number.

    Gymnasium's SyncVectorEnv would go on stepping those that have finished. With `pooled`, a few
    copies play the episodes in turn.
    """

    def __init__(self, make_env: MakeEnv, *, pooled: bool = False) -> None:
        self._make_env, self._open = make_env, ExitStack()
        self._envs: list[Env] = []
        self.max_batch = POOL_SIZE if pooled else None

    def start(self, n_episodes: int, rng: np.random.Generator) -> Ints:
        if self.max_batch is None:
            self.close()
        while len(self._envs) < n_episodes:
            self._envs.append(env := self._make_env())
            self._open.callback(env.close)
        first = self._envs[0]
        self._actions: Any = first.action_space
        self._seen, self._as_arrays = first.observation_space, array_space(first.observation_space)
        is_gymnasiums = all(type(x).__module__.startswith("gymnasium.") for x in layers(first))
        seed, n_seeds = int(rng.integers(SEEDS)), SEEDS if is_gymnasiums else PORTABLE_SEEDS
        self._observations = self._stacked(
            [
                self._copied(env.reset(seed=(seed + index) % n_seeds)[0])
                for index, env in enumerate(self._envs[:n_episodes])
            ]
        )
        return np.arange(n_episodes)

    def advance(self, states: Ints, actions: Array, rng: np.random.Generator) -> Outcomes:
        rewards, observations = np.empty(len(states)), []
        terminated, truncated = np.empty((2, len(states)), dtype=bool)
        taken = (actions + getattr(self._actions, "start", 0)).astype(self._actions.dtype)
        taken = taken.reshape(len(states), *self._actions.shape)
        for row, (index, action) in enumerate(zip(states.tolist(), taken, strict=True)):
            seen, rewards[row], terminated[row], truncated[row], _ = self._envs[index].step(action)
            observations.append(self._copied(seen))
        self._observations[states] = self._stacked(observations)
        return Outcomes(states, rewards, terminated, truncated)

    def observe(self, states: Ints) -> Array:
        return self._observations[states]

    def close(self) -> None:
        self._envs = []
        self._open.close()

    def _copied(self, observation: Any) -> Array:
        """At once, since the next copy of the environment may write to the same buffer."""
        is_array = self._as_arrays is self._seen
        return np.array(observation if is_array else spaces.flatten(self._seen, observation))

    def _stacked(self, observations: list[Array]) -> Array:
        space, stacked = self._as_arrays, np.array(observations)
        loses_fractions = stacked.dtype.kind == "f" and np.dtype(space.dtype).kind != "f"
        if stacked.shape[1:] != space.shape or loses_fractions:
            raise ValueError(
                f"the environment gives {stacked.dtype} observations of shape {stacked.shape[1:]}, "
                f"but its observation_space is {self._seen}; make the two agree"
            )
        return stacked.astype(space.dtype, copy=False)


class CartPoleDynamics(Dynamics):
    """Gymnasium's batched CartPole, with the constants of a single one. A state is a cart's number.

    Carts that have finished start again by themselves, and are ignored.
    """

    def __init__(self, env: Env, horizon: int) -> None:
        self._constants = {name: x for name, x in vars(env.unwrapped).items() if np.isscalar(x)}
        self._horizon = horizon

    def start(self, n_episodes: int, rng: np.random.Generator) -> Ints:
        self._carts = CartPoleVectorEnv(n_episodes, self._horizon)
        vars(self._carts).update(self._constants)
        self._observations, _ = self._carts.reset(seed=int(rng.integers(SEEDS)))
        return np.arange(n_episodes)

    def advance(self, states: Ints, actions: Ints, rng: np.random.Generator) -> Outcomes:
        all_actions = np.zeros(self._carts.num_envs, dtype=np.int64)
        all_actions[states] = actions
        self._observations, rewards, terminated, truncated, _ = self._carts.step(all_actions)
        paid = rewards[states].astype(np.float64)
        return Outcomes(states, paid, terminated[states], truncated[states])

    def observe(self, states: Ints) -> Array:
        return self._observations[states]
