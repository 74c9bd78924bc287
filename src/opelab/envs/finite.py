"""Finite MDPs with a known model: batched rollouts, and exact values by dynamic programming."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces
from scipy import sparse

from opelab.data.arrays import Array, Bools, Floats, Ints
from opelab.envs.batched import BatchedEnv, Dynamics, Outcomes, draw


@dataclass(frozen=True, eq=False, kw_only=True)
class FiniteModel(Dynamics):
    """Each (state, action) has a few branches; the arrays are (states, actions, branches)."""

    start_probs: Floats  # (states,)
    probs: Floats
    next_states: Ints
    rewards: Floats
    terminal: Bools
    reward_noise: Floats | None = None  # the standard deviation of normal noise
    observations: Array | None = None  # (states, ...) where the state itself is not seen

    @property
    def follows_its_table(self) -> bool:
        """A subclass may start or advance episodes in its own way."""
        return (type(self).start, type(self).advance) == (FiniteModel.start, FiniteModel.advance)

    @property
    def acting_states(self) -> Ints:
        """All but those that only end an episode, which a policy need not know."""
        is_entered = self.start_probs > 0
        is_entered[self.next_states[(self.probs > 0) & ~self.terminal]] = True
        return np.flatnonzero(is_entered)

    def has_same_table(self, other: FiniteModel | None) -> bool:
        names = ("start_probs", "probs", "next_states", "rewards", "terminal")
        return other is not None and all(
            np.array_equal(getattr(self, name), getattr(other, name), equal_nan=True)
            for name in names
        )

    def start(self, n_episodes: int, rng: np.random.Generator) -> Ints:
        return rng.choice(len(self.start_probs), n_episodes, p=self.start_probs)

    def advance(self, states: Ints, actions: Ints, rng: np.random.Generator) -> Outcomes:
        _, n_actions, n_branches = self.probs.shape
        taken = (states * n_actions + actions) * n_branches
        if n_branches > 1:
            taken += draw(self.probs[states, actions], rng)
        rewards = self.rewards.take(taken)
        if self.reward_noise is not None:
            rewards += self.reward_noise.take(taken) * rng.standard_normal(len(states))
        return Outcomes(self.next_states.take(taken), rewards, self.terminal.take(taken))

    def observe(self, states: Ints) -> Array:
        return states if self.observations is None else self.observations[states]

    def backup(self, values: Floats, gamma: float) -> Floats:
        """Q (states, actions), one step before the state values `values`."""
        rewards, moves = self._expected
        return rewards + gamma * (moves @ values).reshape(rewards.shape)

    def value(self, policy: Floats, gamma: float, horizon: int) -> float:
        """The expected return over `horizon` steps of `policy` (states, actions)."""
        policy, values = policy / policy.sum(axis=1, keepdims=True), np.zeros(len(policy))
        for _ in range(horizon):
            values = np.einsum("sa,sa->s", policy, self.backup(values, gamma))
        return float(self.start_probs @ values)

    def best_q(self, gamma: float) -> Floats:
        """By value iteration, and rounded so that ties break alike on every machine."""
        values = np.zeros(len(self.start_probs))
        for _ in range(10_000):
            q = self.backup(values, gamma)
            previous, values = values, q.max(axis=1)
            if (abs(values - previous) <= 1e-12 * abs(previous)).all():
                break
        return q.round(10)

    @cached_property
    def _expected(self) -> tuple[Floats, sparse.csr_array]:
        n_states, n_actions, _ = self.probs.shape
        state, action, _ = going_on = np.nonzero(self.probs * ~self.terminal)
        moves = self.probs[going_on], (state * n_actions + action, self.next_states[going_on])
        rewards = (self.probs * self.rewards).sum(axis=2)
        return rewards, sparse.csr_array(moves, shape=(n_states * n_actions, n_states))


class FiniteEnv(BatchedEnv):
    """A Gymnasium environment made from a FiniteModel."""

    def __init__(self, model: FiniteModel, horizon: int) -> None:
        super().__init__(model, horizon)
        n_states, n_actions, _ = model.probs.shape
        seen = model.observe(np.arange(n_states))
        self.action_space = spaces.Discrete(n_actions)
        if seen.ndim == 1:
            first = min(int(seen.min()), 0)
            self.observation_space = spaces.Discrete(int(seen.max()) + 1 - first, start=first)
        else:
            low, high = seen.min(), seen.max()
            self.observation_space = spaces.Box(low, high, seen.shape[1:], seen.dtype.type)
