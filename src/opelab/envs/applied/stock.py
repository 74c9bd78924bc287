"""Restocking a shelf: counts, a weekly cycle, and a month of decisions."""

import numpy as np

from opelab.data.arrays import Array, Floats, Ints
from opelab.envs.applied.base import Scenario
from opelab.envs.batched import Outcomes

BOX, CAPACITY = 4, 30
WEEK = np.array([0.7, 0.8, 0.8, 0.9, 1.2, 1.6, 1.0])


class Stock(Scenario):
    """The state is the stock, the weekday and the product's popularity. An order of 0 to 3 boxes
    arrives the next day. Sales pay, and ordering, holding and empty shelves cost."""

    n_actions = 4

    def start(self, n_episodes: int, rng: np.random.Generator) -> Floats:
        stock, day = rng.integers(15, size=n_episodes), rng.integers(7, size=n_episodes)
        return np.column_stack([stock, day, rng.uniform(2, 8, n_episodes)])

    def advance(self, states: Array, actions: Ints, rng: np.random.Generator) -> Outcomes:
        stock, day, popularity = states.T
        demand = rng.poisson(popularity * WEEK[day.astype(np.int64)])
        sold = np.minimum(stock, demand)
        rewards = 2 * sold - 0.5 * (demand - sold) - 0.15 * (stock - sold) - BOX * actions
        stock = np.minimum(stock - sold + BOX * actions, CAPACITY)
        reached = np.column_stack([stock, (day + 1) % 7, popularity])
        return Outcomes(reached, rewards, np.zeros(len(states), dtype=bool))


def _up_to(level: Floats | float, observations: Array) -> Floats:
    return -np.abs(np.arange(4) - (level - observations[:, 0])[:, None] / BOX)


def logged(observations: Array) -> Floats:
    return _up_to(11.0, observations)


def candidate(observations: Array) -> Floats:
    return _up_to(2.6 * observations[:, 2], observations)
