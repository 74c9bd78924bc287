"""Gymnasium's Pendulum, for many episodes at once."""

from typing import Any

import numpy as np

from opelab.data.arrays import Array, Floats
from opelab.envs.batched import Dynamics, Outcomes


class PendulumDynamics(Dynamics):
    """With the constants of a single one. A state is the angle from upright, and its speed."""

    def __init__(self, env: Any) -> None:
        self._dt, self._top_speed, self._top_torque = env.dt, env.max_speed, env.max_torque
        self._gravity, self._leverage = 1.5 * env.g / env.l, 3 / (env.m * env.l**2)

    def start(self, n_episodes: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(-1, 1, (n_episodes, 2)) * [np.pi, 1]

    def advance(self, states: Floats, actions: Array, rng: np.random.Generator) -> Outcomes:
        (angle, speed), torque = states.T, actions[:, 0].clip(-self._top_torque, self._top_torque)
        tilt = (angle + np.pi) % (2 * np.pi) - np.pi
        rewards = -(tilt**2 + speed**2 / 10 + torque**2 / 1000)
        push = self._gravity * np.sin(angle) + self._leverage * torque
        speed = (speed + self._dt * push).clip(-self._top_speed, self._top_speed)
        reached = np.column_stack([angle + self._dt * speed, speed])
        return Outcomes(reached, rewards, np.zeros(len(states), dtype=bool))

    def observe(self, states: Floats) -> Array:
        angle, speed = states.T
        return np.column_stack([np.cos(angle), np.sin(angle), speed]).astype(np.float32)
