"""Losses on a function's outputs f, an (inputs, outputs) array."""

from dataclasses import dataclass

from scipy import sparse

from opelab.data.arrays import Floats


@dataclass(frozen=True)
class Squares:
    """sum(weights * (f - targets) ** 2). A weight of 0 marks an output that was never seen."""

    weights: Floats  # (inputs, outputs)
    targets: Floats  # (inputs, outputs)


@dataclass(frozen=True)
class Quadratic:
    """sum_i f_i' hessian_i f_i - 2 slope_i' f_i: a quadratic form in each input's outputs."""

    hessian: Floats  # (inputs, outputs, outputs)
    slope: Floats  # (inputs, outputs)


@dataclass(frozen=True)
class Moments:
    """|matrix f - targets| ** 2 with f >= floor: a quadratic form across inputs, one output."""

    matrix: sparse.csr_array  # (moments, inputs)
    targets: Floats  # (moments,)
    floor: float


@dataclass(frozen=True)
class CrossEntropy:
    """-sum(counts * log p), where p has a distribution for each state and action."""

    counts: sparse.csr_array  # (states * actions, classes)


Loss = Squares | Quadratic | Moments
