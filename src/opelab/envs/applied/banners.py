"""Choosing a banner: one step, many actions, and hundreds of features of which few matter."""

import numpy as np

from opelab.data.arrays import Array, Floats, Ints
from opelab.envs.applied.base import Scenario, logistic
from opelab.envs.batched import Outcomes

N_FEATURES, N_BANNERS = 200, 30
THEMES = np.stack([np.cos(np.arange(N_BANNERS)), np.sin(np.arange(N_BANNERS))])


class Banners(Scenario):
    """A click is likelier where a banner's theme matches the first two features. The third says
    whether themes matter at all, and the product of the next two how keen the visitor is."""

    n_actions = N_BANNERS

    def start(self, n_episodes: int, rng: np.random.Generator) -> Floats:
        features = rng.normal(size=(n_episodes, N_FEATURES))
        features[:, N_FEATURES // 2 :] = features[:, N_FEATURES // 2 :] > 1.5
        return features

    def advance(self, states: Array, actions: Ints, rng: np.random.Generator) -> Outcomes:
        match = np.einsum("nk,kn->n", states[:, :2], THEMES[:, actions]) * (states[:, 2] > -0.5)
        clicks = rng.random(len(states)) < logistic(match + states[:, 3] * states[:, 4] - 2.5)
        return Outcomes(states, clicks.astype(np.float64), np.ones(len(states), dtype=bool))


def logged(observations: Array) -> Floats:
    return 0.5 * observations[:, 5:7] @ THEMES


def candidate(observations: Array) -> Floats:
    return 1.5 * observations[:, :2] @ THEMES
