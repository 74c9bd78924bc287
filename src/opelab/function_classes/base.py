"""What a function class is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Array, Bools, Floats, Ints, divide
from opelab.function_classes.basis import Basis
from opelab.function_classes.inputs import Inputs


@dataclass(frozen=True, eq=False)
class Examples:
    """A bounded sample of what features should predict from the state and the action."""

    points: Ints
    actions: Array
    # (examples, labels): the reward first, then any that speak for other metrics. If fits are
    # iterated, V(s) and gamma V(s') come last.
    labels: Floats
    weights: Floats
    held_out: Bools  # these judge what was learned from the others
    n_actions: int  # that have coefficients of their own; 1 if actions are among the inputs
    # If fits will be iterated: the same examples, with the values that a better basis gives.
    taught_by: Callable[[Basis], Examples] | None = None
    is_sequential: bool = False
    reward_weights: Floats | None = None  # on the first label alone, beside `weights`
    errors_compound: bool = False  # over so many steps that only a close fit will do
    n_of_metrics: int = 0  # labels
    is_rough: bool = False  # whether the caller mends what the fit misses, so a short one will do

    def where(self, kept: Bools | Ints) -> Examples:
        by_example = ("points", "actions", "labels", "weights", "held_out", "reward_weights")
        arrays = {name: x for name in by_example if (x := getattr(self, name)) is not None}
        return replace(self, **{name: x[kept] for name, x in arrays.items()})

    @property
    def groups(self) -> Ints:
        """(examples,) the action, where each has coefficients of its own."""
        return self.actions if self.n_actions > 1 else np.zeros(len(self.points), dtype=np.int64)

    def weights_of(self, label: int) -> Floats:
        return (
            self.weights
            if label or self.reward_weights is None
            else self.weights * self.reward_weights
        )

    @property
    def main_labels(self) -> list[int]:
        """Those that a basis is judged on. The others only help it to learn."""
        last = self.labels.shape[1] - 1
        return sorted({*range(1 + self.n_of_metrics), max(last - 1, 0), last})

    @cached_property
    def standardised(self) -> Floats:
        """The labels with mean 0 and variance 1; or all 0, where one varies only by rounding."""
        labels = divide(self.labels, np.abs(self.labels).max(axis=0))
        centred = labels - np.average(labels, axis=0, weights=self.weights)
        centred *= np.ptp(labels, axis=0) > 1e-7
        return divide(centred, np.sqrt(np.average(centred**2, axis=0, weights=self.weights)))


class FunctionClass(ABC):
    """The settings of a family of functions."""

    @abstractmethod
    def learn(self, inputs: Inputs, examples: Examples, rng: np.random.Generator) -> Basis: ...

    def is_table_for(self, data: Trajectories) -> bool:
        """Whether it gives each of these states values of its own, and so has nothing to learn."""
        return False

    def check(self, shape: tuple[int, ...]) -> None:  # noqa: B027
        """Raise ValueError if it cannot serve observations of this shape; a label's is ()."""

    def prepare(self) -> None:  # noqa: B027
        """Do slow imports now, so that they stay out of timed fits."""
