"""Offers to subscribers: skewed features and spending, churn, and a trait that is never seen."""

import numpy as np

from opelab.data.arrays import Array, Floats, Ints
from opelab.envs.applied.base import Scenario, logistic
from opelab.envs.batched import Outcomes

DISCOUNTS = np.array([0.0, 0.1, 0.3])


class Offers(Scenario):
    """Seen: usual spending, visits, tenure, and noise. Unseen: how much a subscriber has come to
    expect a discount, which each one raises. Spending is log-normal."""

    n_actions = 3

    def start(self, n_episodes: int, rng: np.random.Generator) -> Floats:
        skewed = rng.lognormal([3, 1, 2, 0, 0, 0], [0.7, 0.8, 1, 1, 1, 1], (n_episodes, 6))
        return np.column_stack([skewed, np.zeros(n_episodes)])

    def advance(self, states: Array, actions: Ints, rng: np.random.Generator) -> Outcomes:
        n, discount = len(states), DISCOUNTS[actions]
        usual, visits, tenure, expected = states[:, [0, 1, 2, -1]].T
        appeal = 4 * (discount - expected)
        buys = rng.random(n) < logistic(np.log(visits) - 1.2 + appeal * (1 + (usual < 20)))
        rewards = buys * usual * (1 - discount) * rng.lognormal(0, 0.6, n)
        leaves = rng.random(n) < logistic(-1.8 - 0.4 * np.log(tenure) - appeal)
        reached = states.copy()
        reached[:, 1] = visits**0.8 * rng.lognormal(0.1 + 0.25 * buys, 0.3)
        reached[:, 2], reached[:, -1] = tenure + 1, 0.5 * expected + 0.3 * discount
        return Outcomes(reached, rewards, leaves)

    def observe(self, states: Array) -> Array:
        return states[:, :-1]


def logged(observations: Array) -> Floats:
    return np.outer(1 - np.log(observations[:, 1]), [-0.4, 0, 0.4]) + np.array([0.5, 0, -0.3])


def candidate(observations: Array) -> Floats:
    return np.outer(3 - np.log(observations[:, 0]), [-1.5, 0, 1.5]) + np.array([0, 0.5, 0])
