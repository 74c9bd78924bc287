"""What an estimator may ask of a function class."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy import sparse

from opelab.data import StateSpace
from opelab.data.arrays import Floats, Ints
from opelab.function_classes.fitted import Term
from opelab.function_classes.losses import CrossEntropy, Loss, Moments, Quadratic, Squares

# From targets (inputs, outputs) to fitted outputs. The weights are fixed, so that iterative
# methods pay for a factorisation once.
Regression = Callable[[Floats], Floats]


class Approximator(ABC):
    """One function under fitting, on a fixed set of states.

    A *regression* stands alone, and backs off to the data's means where it has no data. A
    *correction* is added to some other fit, and so backs off to zero.
    """

    # An iteration has converged when it moves values by less than this share of their size.
    tolerance: float = 1e-13
    # Whether a better fit in one place costs a worse one elsewhere.
    has_limited_capacity: bool = False
    learns_features: bool = False
    is_local: bool = False  # whether a target sways the fit only near its own state

    def __init__(self) -> None:
        self.terms: list[Term] = []  # the last fit, if it can be evaluated off these states
        self.losses: list[float] = []  # each regression's weighted mean squared error
        self.overshoot = 0.0  # how far, on average, the last one was pulled back into range

    def block_rows(self, n_outputs: int) -> int:
        """Steps are fitted together until they have this many rows between them."""
        return 1

    @abstractmethod
    def fresh(self) -> "Approximator":
        """Another function of the same class on the same states."""

    @abstractmethod
    def regression(self, weights: Floats) -> Regression:
        """Weighted squares over all states, with the features as they are."""

    def iterated_regression(self, weights: Floats, n_fits: int) -> Regression:
        """The same for a run of up to `n_fits` related targets, which features may learn from."""
        return self.regression(weights)

    def fit(self, loss: Squares) -> Floats:
        """Learn from one set of targets, and regress on them."""
        self.learn(loss, np.arange(len(loss.weights)))
        return self.regression(loss.weights)(loss.targets)

    @abstractmethod
    def correction(self, weights: Floats, states: Ints) -> Regression:
        """Weighted squares over the given states."""

    @abstractmethod
    def minimise(self, loss: Quadratic | Moments, states: Ints) -> Floats:
        """The correction (states, outputs) that minimises a quadratic form."""

    @abstractmethod
    def classify(self, loss: CrossEntropy) -> sparse.csr_array:
        """Probabilities, shaped as the counts. A row is empty if nothing can be said of it."""

    @abstractmethod
    def density_ratio(self, weights: Floats) -> Regression:
        """From mass on any (state, output) to the w >= 0 for which weights * w gives the
        features the same totals."""

    def unseen(self, weights: Floats) -> Floats:
        """The share of each (state, output) that has no target of its own to go by."""
        return np.broadcast_to(weights.sum(axis=0) == 0, weights.shape).astype(np.float64)

    def learn(self, loss: Loss, states: Ints) -> None:  # noqa: B027
        """Adapt the features to a loss before corrections are fitted. Fixed ones do nothing."""


class FunctionClass(ABC):
    """The settings of a family of functions."""

    has_fixed_features = False  # if so, functions on the same states share them

    @abstractmethod
    def on(self, space: StateSpace, seed: int) -> Approximator:
        """A fresh function on these states."""

    def check(self, shape: tuple[int, ...]) -> None:  # noqa: B027
        """Raise ValueError if it cannot serve observations of this shape; a label's is ()."""

    def prepare(self) -> None:  # noqa: B027
        """Do slow imports now, so that they stay out of timed fits."""
