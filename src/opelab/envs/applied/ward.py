"""Treatment on a ward: thresholds, laboratory values that are often missing, and survival."""

import numpy as np

from opelab.data.arrays import Array, Floats, Ints
from opelab.envs.applied.base import Scenario, logistic
from opelab.envs.batched import Outcomes

N_LABS, MISSING = 8, 0.3


class Ward(Scenario):
    """The state is severity, kidney function, age, then laboratory values. A dose of 0, 1 or 2
    lowers severity, but the highest harms weak kidneys. Discharge pays 1, and death nothing."""

    n_actions = 3

    def start(self, n_episodes: int, rng: np.random.Generator) -> Floats:
        severity, kidneys = rng.gamma(4, 0.5, n_episodes), rng.normal(size=n_episodes)
        return self._tested(severity, kidneys, rng.uniform(20, 90, n_episodes), rng)

    def advance(self, states: Array, actions: Ints, rng: np.random.Generator) -> Outcomes:
        severity, kidneys, age = states[:, :3].T
        is_toxic, noise = (actions == 2) & (kidneys < -0.5), rng.normal(size=(2, len(states)))
        severity = severity + 0.1 - 0.3 * actions + 0.9 * is_toxic + 0.35 * noise[0]
        kidneys = kidneys - 0.08 * actions + 0.15 * noise[1]
        dies = rng.random(len(states)) < logistic(1.1 * severity + (age > 70) - 5.5)
        leaves = ~dies & (severity < 0.6)
        return Outcomes(self._tested(severity, kidneys, age, rng), leaves * 1.0, dies | leaves)

    @staticmethod
    def _tested(severity: Floats, kidneys: Floats, age: Floats, rng: np.random.Generator) -> Floats:
        labs = np.outer(severity, np.linspace(-1, 1, N_LABS)) + rng.normal(size=(len(age), N_LABS))
        labs[rng.random(labs.shape) < MISSING] = np.nan
        return np.column_stack([severity, kidneys, age, labs])


def logged(observations: Array) -> Floats:
    """More for the sicker, whatever their kidneys."""
    return -np.abs(np.arange(3) - observations[:, :1] / 2)


def candidate(observations: Array) -> Floats:
    return np.eye(3)[np.where(observations[:, 1] < -0.4, 1, 2)]
