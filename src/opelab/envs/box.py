"""Acting in an environment whose actions are a Box."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from opelab.data.arrays import Array, Floats, Ints
from opelab.data.continuous import Normal
from opelab.policies.actors import Actor, Replay, as_actor


def bounds_of(space: spaces.Box) -> Floats:
    """(2, dimensions)."""
    return np.array([space.low.ravel(), space.high.ravel()], dtype=np.float64)


@dataclass(frozen=True, eq=False)
class BoxPolicy:
    """Its actions are clipped to the bounds."""

    source: Any
    bounds: Floats

    @cached_property
    def _actor(self) -> Actor:
        return as_actor(self.source)

    def __call__(self, observations: Array) -> Normal:
        # Copies, since a policy may change its input in place, or reuse its output.
        found = self._actor(observations.copy())
        if found.mean.shape != (len(observations), self.bounds.shape[1]):
            raise ValueError(
                f"the environment's actions have shape {self.bounds.shape[1:]}, and the policy's "
                f"have {found.mean.shape[1:]}"
            )
        is_final = (found.std == 0) & (found.squashed_to is None)
        mean = np.where(is_final, found.mean.clip(*self.bounds), found.mean)
        return Normal(mean, found.std.copy(), found.squashed_to)

    @cached_property
    def players(self) -> list[BoxPolicy]:
        is_replay = isinstance(self.source, Replay)
        return [BoxPolicy(x, self.bounds) for x in self.source.policies] if is_replay else [self]

    def act(
        self, observations: Array, episodes: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Its actions, and their densities; NaN where it has none."""
        actions = np.empty((len(episodes), self.bounds.shape[1]))
        densities = np.empty(len(episodes))
        for turn, player in enumerate(self.players):
            if (own := episodes % len(self.players) == turn).any():
                actions[own], densities[own] = player._act(observations[own], rng)
        return actions, densities

    def _act(self, observations: Array, rng: np.random.Generator) -> tuple[Floats, Floats]:
        policy = self(observations)
        actions = policy.sample(rng).clip(*self.bounds)
        if not policy.has_density:
            return actions, np.full(len(actions), np.nan)
        return actions, policy.density(actions, self.bounds)
