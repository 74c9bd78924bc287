"""Environments by their Gymnasium id, and good policies for the finite ones."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from opelab.data.arrays import Floats, Ints
from opelab.envs.finite import FiniteModel
from opelab.envs.simulator import known_dynamics


def make(id: str, horizon: int, **settings: Any) -> gymnasium.Env[Any, Any]:
    """`gymnasium.make`, with the horizon in place of the registered step limit."""
    return gymnasium.make(id, max_episode_steps=horizon, **settings)


def optimal_q(env: gymnasium.Env[Any, Any], gamma: float = 0.99) -> Callable[[Ints], Floats]:
    """The best action values, by value iteration on the environment's model."""
    model = known_dynamics(env)
    if not isinstance(model, FiniteModel):
        raise ValueError("optimal_q needs an environment with a P table")
    values = np.zeros(len(model.start_probs))
    for _ in range(10_000):
        q = model.backup(values, gamma)
        previous, values = values, q.max(axis=1)
        if np.allclose(values, previous, rtol=1e-12, atol=0):
            break
    return q.round(10).__getitem__  # so that ties break alike on every machine
