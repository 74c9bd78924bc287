"""Environments by their Gymnasium id, and good policies for the finite ones."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from opelab.data.arrays import Array, Floats, divide, sum_by
from opelab.envs.finite import FiniteModel
from opelab.envs.simulator import known_dynamics


def make(id: str, horizon: int, **settings: Any) -> gymnasium.Env[Any, Any]:
    """`gymnasium.make`, with the horizon in place of the registered step limit."""
    return gymnasium.make(id, max_episode_steps=horizon, **settings)


def optimal_q(env: gymnasium.Env[Any, Any], gamma: float = 0.99) -> Callable[[Array], Floats]:
    """The best action values in the environment's model, averaged over states that look alike."""
    model = known_dynamics(env)
    if not isinstance(model, FiniteModel):
        raise ValueError("optimal_q needs an environment with a P table")
    q, seen = model.best_q(gamma), model.observations
    if seen is None:
        return q.__getitem__
    if seen.ndim == 1:
        size = seen.max() + 1
        return divide(sum_by(seen, q, size), sum_by(seen, None, size)[:, None]).__getitem__
    known = seen.reshape(len(seen), -1).astype(np.float32)

    def of_nearest(observations: Array) -> Floats:
        flat = observations.reshape(len(observations), -1).astype(np.float32)
        return q[((known**2).sum(axis=1) - 2 * flat @ known.T).argmin(axis=1)]

    return of_nearest
