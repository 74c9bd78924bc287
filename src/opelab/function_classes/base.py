"""What an estimator may ask of a function class."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from scipy import sparse

from opelab.data import StateSpace
from opelab.data.arrays import Array, Floats, Ints
from opelab.function_classes.losses import CrossEntropy, Loss, Moments, Quadratic

# From targets (inputs, outputs) to fitted outputs. The weights are fixed, so that iterative
# methods pay for a factorisation once.
Regression = Callable[[Floats], Floats]


class Approximator(ABC):
    """One function under fitting, on a fixed set of states.

    A *regression* stands alone, and backs off to the data's means where it has no data. A
    *correction* is added to some other fit, and so backs off to zero.
    """

    # Steps are fitted together until they have this many rows between them.
    block_rows: int = 1
    # An iteration has converged when it moves values by less than this share of their size.
    tolerance: float = 1e-13

    @abstractmethod
    def regression(self, weights: Floats, n_fits: int = 1) -> Regression:
        """Weighted squares over all states, to be solved for up to `n_fits` sets of targets."""

    @abstractmethod
    def correction(self, weights: Floats, states: Ints) -> Regression:
        """Weighted squares over the given states."""

    @abstractmethod
    def minimise(self, loss: Quadratic | Moments, states: Ints) -> Floats:
        """The correction (states, outputs) that minimises a quadratic form."""

    @abstractmethod
    def classify(self, loss: CrossEntropy) -> sparse.csr_array:
        """Probabilities, shaped as the counts. A row is empty if nothing can be said of it."""

    def learn(self, loss: Loss, states: Ints) -> None:  # noqa: B027
        """Adapt the features to a loss before corrections are fitted. Fixed ones do nothing."""

    def parameters(self) -> dict[str, Array]:
        """What it takes to evaluate the last regression again."""
        return {}


class FunctionClass(ABC):
    """The settings of a family of functions."""

    @abstractmethod
    def on(self, space: StateSpace, seed: int) -> Approximator:
        """A fresh function on these states."""

    def check(self, *, has_features: bool) -> None:  # noqa: B027
        """Raise ValueError if the class cannot serve such states."""

    def prepare(self) -> None:  # noqa: B027
        """Do slow imports now, so that they stay out of timed fits."""
