"""Choosing a dose: one step, a continuous action, and harm on either side of the right amount."""

import numpy as np

from opelab.data.arrays import Array, Floats
from opelab.envs.applied.base import Scenario
from opelab.envs.batched import Outcomes

MOST = 100.0  # milligrams


class Dosing(Scenario):
    """A patient has a weight in kilograms, an age, a gene that slows clearance, and three
    measurements that do not matter. The cost grows as the miss to the power 1.5, which has a
    corner at the right dose, as in Kallus and Zhou (2018)."""

    action_bounds = np.array([[0.0], [MOST]])

    def start(self, n_episodes: int, rng: np.random.Generator) -> Floats:
        weight, age = rng.lognormal(4.3, 0.2, n_episodes), rng.uniform(20, 90, n_episodes)
        gene = rng.random(n_episodes) < 0.3
        return np.column_stack([weight, age, gene, rng.normal(size=(n_episodes, 3))])

    def advance(self, states: Array, actions: Array, rng: np.random.Generator) -> Outcomes:
        miss = (actions[:, 0] - needed(states)) / 20
        frailty = (states[:, 1] / 90) ** 2
        costs = np.abs(miss) ** 1.5 * (1 + frailty * (miss > 0)) + frailty
        rewards = -costs + 0.5 * rng.normal(size=len(states))
        return Outcomes(states, rewards, np.ones(len(states), dtype=bool))


def needed(observations: Array) -> Floats:
    weight, age, gene = observations[:, :3].T
    return 55 * (weight / 75) ** 0.75 * np.exp(-np.maximum(age - 50, 0) / 80) * (1 - 0.45 * gene)


def by_weight(observations: Array) -> Floats:
    """The usual practice."""
    return 0.55 * observations[:, 0]


def blend(observations: Array, insight: float) -> Floats:
    """From the usual practice at 0 to the right dose at 1."""
    return by_weight(observations) + insight * (needed(observations) - by_weight(observations))
