"""Policies built from probabilities or from action values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from opelab.data.arrays import Array, Floats, frozen
from opelab.data.validation import check_distributions
from opelab.policies.torch_modules import on_arrays

Policy = Callable[[Array], Array]


class Table:
    """A row of `probabilities` for each state, from `first_state` up."""

    def __init__(self, probabilities: ArrayLike, first_state: int = 0) -> None:
        self.first_state = first_state
        self.probabilities = frozen(np.array(probabilities, dtype=np.float64, ndmin=2))
        check_distributions(self.probabilities, "probabilities")

    def __call__(self, observations: Array) -> Floats:
        rows = np.subtract(observations, self.first_state, dtype=np.int64)
        if (outside := (rows < 0) | (rows >= len(self.probabilities))).any():
            raise IndexError(
                f"the table has rows for the states {self.first_state} to "
                f"{self.first_state + len(self.probabilities) - 1}, and none for "
                f"{rows[outside][0] + self.first_state}"
            )
        return self.probabilities[rows]


class Fixed(Table):
    """The same probabilities in every state."""

    def __call__(self, observations: Array) -> Floats:
        return self.probabilities.repeat(len(observations), axis=0)


@dataclass(frozen=True)
class EpsilonGreedy:
    """The best action under `q`, or with probability `epsilon` any action."""

    q: Callable[[Array], Array]
    epsilon: float

    def __post_init__(self) -> None:
        if not 0 <= self.epsilon <= 1:
            raise ValueError(f"epsilon must be from 0 to 1, not {self.epsilon}")

    def __call__(self, observations: Array) -> Floats:
        values = np.asarray(on_arrays(self.q)(observations))
        probs = np.full(values.shape, self.epsilon / values.shape[1])
        probs[np.arange(len(values)), values.argmax(axis=1)] += 1 - self.epsilon
        return probs


@dataclass(frozen=True)
class Softmax:
    """Probabilities in proportion to exp(q / temperature)."""

    q: Callable[[Array], Array]
    temperature: float

    def __post_init__(self) -> None:
        if not self.temperature > 0:
            raise ValueError(f"temperature must be above 0, not {self.temperature}")

    def __call__(self, observations: Array) -> Floats:
        values = np.asarray(on_arrays(self.q)(observations), dtype=np.float64)
        odds = np.exp((values - values.max(axis=1, keepdims=True)) / self.temperature)
        return odds / odds.sum(axis=1, keepdims=True)
