"""Randomly generated MDPs, whose state may be partly hidden."""

import numpy as np

from opelab.envs.finite import FiniteEnv, FiniteModel


class RandomMDP(FiniteEnv):
    """Each action leads to `branching` random states, or with chance `ending` terminates.

    A reward is the sum of a state's part and an action's. With `n_hidden` above 1, that many
    states share each observation, and the hidden part persists as the last action left it.
    """

    def __init__(
        self,
        horizon: int = 20,
        n_observations: int = 20,
        n_actions: int = 3,
        n_hidden: int = 1,
        branching: int = 3,
        ending: float = 0.0,
        reward_noise: float = 0.5,
        layout: int = 0,
    ) -> None:
        if min(n_observations, n_actions, n_hidden, branching) < 1 or not 0 <= ending < 1:
            raise ValueError("the counts must be at least 1, and ending from 0 to below 1")
        rng, n_states = np.random.default_rng(layout), n_observations * n_hidden
        shape = (n_states, n_actions, branching + 1)
        state, action, branch = np.indices(shape)
        seen, hidden = np.divmod(state, n_hidden)
        next_hidden = np.where(rng.random(shape) < 0.5, hidden, action % n_hidden)
        moves = rng.dirichlet(np.ones(branching), shape[:2]) * (1 - ending)
        pay = rng.normal(size=n_observations)[seen] + 2 * np.sqrt(hidden)
        pay += rng.normal(scale=0.5, size=(n_observations, n_actions))[seen, action]
        model = FiniteModel(
            start_probs=np.full(n_states, 1 / n_states),
            probs=np.concatenate([moves, np.full((*shape[:2], 1), ending)], axis=2),
            next_states=rng.integers(n_observations, size=shape) * n_hidden + next_hidden,
            rewards=pay,
            terminal=branch == branching,
            reward_noise=np.full(shape, reward_noise),
            observations=np.arange(n_states) // n_hidden if n_hidden > 1 else None,
        )
        super().__init__(model, horizon)
