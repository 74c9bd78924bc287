"""Choosing lessons: nothing is paid until an exam at the end, which the weakest topic decides."""

import numpy as np

from opelab.data.arrays import Array, Floats, Ints
from opelab.envs.applied.base import Scenario, logistic
from opelab.envs.batched import Outcomes

N_TOPICS, N_LESSONS = 4, 10


class Tutor(Scenario):
    """The state is the skill in each topic, the student's pace, and an unseen count of lessons."""

    n_actions = N_TOPICS

    def start(self, n_episodes: int, rng: np.random.Generator) -> Floats:
        skills, pace = rng.normal(size=(n_episodes, N_TOPICS)), rng.uniform(0.3, 0.7, n_episodes)
        return np.column_stack([skills, pace, np.zeros(n_episodes)])

    def advance(self, states: Array, actions: Ints, rng: np.random.Generator) -> Outcomes:
        n, reached = len(states), states.copy()
        reached[:, :N_TOPICS] += 0.1 * rng.normal(size=(n, N_TOPICS)) - 0.02
        reached[np.arange(n), actions] += states[:, N_TOPICS]
        reached[:, -1] += 1
        is_exam = reached[:, -1] >= N_LESSONS
        passes = rng.random(n) < logistic(2.5 * reached[:, :N_TOPICS].min(axis=1) - 0.5)
        return Outcomes(reached, np.where(is_exam & passes, 1.0, 0.0), is_exam)

    def observe(self, states: Array) -> Array:
        return states[:, :-1]


def logged(observations: Array) -> Floats:
    return -0.2 * observations[:, :N_TOPICS]


def candidate(observations: Array) -> Floats:
    return -1.2 * observations[:, :N_TOPICS]
