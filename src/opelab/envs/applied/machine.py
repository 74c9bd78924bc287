"""Servicing a machine: a long horizon, and a rare failure that costs far more than any step."""

import numpy as np

from opelab.data.arrays import Array, Floats, Ints
from opelab.envs.applied.base import Scenario, logistic
from opelab.envs.batched import Outcomes

N_SENSORS, SERVICE, FAILURE = 10, 2.0, 40.0


class Machine(Scenario):
    """The state is wear, load, and sensors that mix the two with noise. A step pays the load.
    Action 1 services the machine; a service or a failure resets its wear."""

    n_actions = 2

    def start(self, n_episodes: int, rng: np.random.Generator) -> Floats:
        return self._sensed(rng.uniform(0, 1, n_episodes), rng.uniform(0.5, 1.5, n_episodes), rng)

    def advance(self, states: Array, actions: Ints, rng: np.random.Generator) -> Outcomes:
        (wear, load), n = states[:, :2].T, len(states)
        fails = (actions == 0) & (rng.random(n) < logistic(2.2 * wear * load - 7))
        rewards = load - SERVICE * actions - FAILURE * fails
        wear = np.where(fails | (actions == 1), 0, wear + rng.exponential(0.15 * load))
        load = (0.2 + 0.8 * load + 0.15 * rng.normal(size=n)).clip(0.2, 2)
        return Outcomes(self._sensed(wear, load, rng), rewards, np.zeros(n, dtype=bool))

    @staticmethod
    def _sensed(wear: Floats, load: Floats, rng: np.random.Generator) -> Floats:
        angles = np.arange(N_SENSORS)
        sensors = np.outer(wear, np.cos(angles)) + np.outer(load, np.sin(angles))
        return np.column_stack([wear, load, sensors + rng.normal(size=sensors.shape)])


def logged(observations: Array) -> Floats:
    return np.outer(1.2 * observations[:, 0] - 3, [0, 1])


def candidate(observations: Array) -> Floats:
    return np.outer(4 * (observations[:, 0] * observations[:, 1] - 1.3), [0, 1])
