"""Environments by their Gymnasium id, and good policies for the finite ones."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np

from opelab.data.arrays import Array, Floats, divide, sum_by
from opelab.envs.batched import BatchedEnv
from opelab.envs.layers import Env
from opelab.envs.tables import declared_model


def make(id: str, horizon: int, **settings: Any) -> Env:
    """`gymnasium.make`, with the horizon in place of the registered step limit."""
    settings.setdefault("max_episode_steps", horizon)
    env = gymnasium.make(id, **settings)
    if isinstance(env.unwrapped, BatchedEnv):
        env.unwrapped.horizon = horizon
    return env


def optimal_q(env: Env, gamma: float = 0.99) -> Callable[[Array], Floats]:
    """The best action values in the model beneath any wrappers, averaged over states that look
    alike. The environment is closed."""
    with closing(env):
        model = declared_model(env)
    if model is None:
        raise ValueError(
            "optimal_q needs an environment with a P table and initial_state_distrib, "
            "over its own observations and actions"
        )
    q, seen = model.best_q(gamma), model.observations
    if seen is None or seen.ndim == 1:
        first = int(getattr(env.observation_space, "start", 0))
        if seen is not None:
            rows = seen.astype(np.int64) - first
            size = int(rows.max()) + 1
            q = divide(sum_by(rows, q, size), sum_by(rows, None, size)[:, None])
        return lambda states: q[np.subtract(states, first, dtype=np.int64)]
    known = seen.reshape(len(seen), -1).astype(np.float32)

    def of_nearest(observations: Array) -> Floats:
        flat = observations.reshape(len(observations), -1).astype(np.float32)
        return q[((known**2).sum(axis=1) - 2 * flat @ known.T).argmin(axis=1)]

    return of_nearest
