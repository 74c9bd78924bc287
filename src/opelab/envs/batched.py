"""Environments that advance many episodes at once."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from opelab.data.arrays import Array, Bools, Floats, Ints, compiled, frozen


class Outcomes(NamedTuple):
    """One step of each running episode."""

    states: Array
    rewards: Floats
    terminated: Bools
    truncated: Bools | None = None


class Dynamics(ABC):
    """The rules of an environment, applied to a batch of states."""

    # The start states, if they are few and equally likely: true values then take each in turn.
    even_starts: Array | None = None
    max_batch: int | None = None  # the most episodes that it can run at once

    @abstractmethod
    def start(self, n_episodes: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def advance(self, states: Array, actions: Array, rng: np.random.Generator) -> Outcomes: ...

    def observe(self, states: Array) -> Array:
        """What policies and logs see of the states."""
        return states

    def exact_value(self, policy: object, gamma: float, horizon: int) -> float | None:
        """Where a formula gives it for this policy."""
        return None

    def close(self) -> None:  # noqa: B027 (most hold nothing)
        """Release what the episodes held. More may be started afterwards."""


class BatchedEnv(gymnasium.Env[Any, Any]):
    """The Gymnasium face of some `dynamics`: a batch of one."""

    def __init__(self, dynamics: Dynamics, horizon: int) -> None:
        self.dynamics, self.horizon = dynamics, horizon

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._states, self._steps = self.dynamics.start(1, self.np_random), 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"{action} is not in {self.action_space}")
        outcome = self.dynamics.advance(self._states, np.array([action]), self.np_random)
        self._states, self._steps = outcome.states, self._steps + 1
        terminated = bool(outcome.terminated[0])
        is_cut = outcome.truncated is not None and bool(outcome.truncated[0])
        truncated = (is_cut or self._steps >= self.horizon) and not terminated
        return self._observation(), float(outcome.rewards[0]), terminated, truncated, {}

    def _observation(self) -> Any:
        return self.dynamics.observe(self._states).astype(self.observation_space.dtype)[0]


def draw(probs: Array, rng: np.random.Generator) -> Ints:
    """One index from each row of `probs` (batch, choices)."""
    return _pick(frozen(probs.astype(np.float64, copy=False)), rng.random(len(probs)))


@compiled
def _pick(probs: Floats, uniforms: Floats) -> Ints:
    picks = np.zeros(len(probs), dtype=np.int64)
    for row in range(len(probs)):
        total = 0.0
        for choice in range(probs.shape[1]):
            total += probs[row, choice]
        passed = 0.0
        for choice in range(probs.shape[1] - 1):
            passed += probs[row, choice]
            picks[row] += passed <= uniforms[row] * total
    return picks
