"""The paper's Mountain Car (section 4.3): Gymnasium's physics, with each action held."""

import numpy as np
from gymnasium import spaces

from opelab.data.arrays import Array, Floats, Ints
from opelab.envs.batched import BatchedEnv, Dynamics, Outcomes

LEFT, RIGHT, GOAL, TOP_SPEED = -1.2, 0.6, 0.5, 0.07
FORCE, GRAVITY = 0.001, 0.0025


class MountainCarDynamics(Dynamics):
    """A state is (position, velocity)."""

    even_starts: Floats = np.array([[-0.6, 0.0], [-0.5, 0.0], [-0.4, 0.0]])

    def __init__(self, frame_skip: int) -> None:
        self.frame_skip = frame_skip

    def start(self, n_episodes: int, rng: np.random.Generator) -> Floats:
        return rng.choice(self.even_starts, n_episodes)

    def advance(self, states: Floats, actions: Ints, rng: np.random.Generator) -> Outcomes:
        position, velocity = states.T
        arrived = np.zeros(len(states), dtype=bool)
        for _ in range(self.frame_skip):
            push = (actions - 1) * FORCE - GRAVITY * np.cos(3 * position)
            speed = (velocity + push).clip(-TOP_SPEED, TOP_SPEED)
            moved = (position + speed).clip(LEFT, RIGHT)
            speed[(moved == LEFT) & (speed < 0)] = 0
            position, velocity = np.where(arrived, (position, velocity), (moved, speed))
            arrived = (position >= GOAL) & (velocity >= 0)
        return Outcomes(np.stack([position, velocity], axis=1), np.full(len(states), -1.0), arrived)

    def observe(self, states: Floats) -> Array:
        return states.astype(np.float32)


class MountainCar(BatchedEnv):
    """Push left, coast or push right for `frame_skip` frames. Each decision pays -1."""

    def __init__(self, horizon: int = 250, frame_skip: int = 5) -> None:
        if frame_skip < 1:
            raise ValueError(f"frame_skip must be at least 1, not {frame_skip}")
        super().__init__(MountainCarDynamics(frame_skip), horizon)
        low, high = np.array([[LEFT, -TOP_SPEED], [RIGHT, TOP_SPEED]], dtype=np.float32)
        self.action_space, self.observation_space = spaces.Discrete(3), spaces.Box(low, high)
