"""What the applied problems share."""

import numpy as np
from gymnasium import spaces

from opelab.data.arrays import Floats
from opelab.envs.batched import BatchedEnv, Dynamics


class Scenario(Dynamics):
    n_actions: int
    action_bounds: Floats | None = None  # (2, dimensions) instead, if they are continuous


class Applied(BatchedEnv):
    """The Gymnasium face of a scenario."""

    def __init__(self, scenario: Scenario, horizon: int) -> None:
        super().__init__(scenario, horizon)
        shape = scenario.observe(scenario.start(1, np.random.default_rng(0))).shape[1:]
        if (bounds := scenario.action_bounds) is None:
            self.action_space = spaces.Discrete(scenario.n_actions)
        else:
            self.action_space = spaces.Box(bounds[0], bounds[1], dtype=np.float64)
        self.observation_space = spaces.Box(-np.inf, np.inf, shape, np.float64)


def logistic(scores: Floats) -> Floats:
    return (1 + np.tanh(scores / 2)) / 2
