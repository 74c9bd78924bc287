"""Choosing IH's batch size on features: the narrowest kernel that still follows the target."""

from typing import Literal

import numpy as np

from opelab.data.arrays import Floats
from opelab.estimators.back_off import backed_off
from opelab.estimators.kernel_weights import KernelWeights
from opelab.estimators.kernels import Kernel, most_landmarks
from opelab.estimators.problem import Problem

type BatchSize = int | Literal["auto"] | None

SIZES = (4096, 2048, 1024, 512, 256, 128, 64, 32)
LARGEST_BY_DEFAULT = 1024  # up to here, most of the time goes on the rows and not the landmarks
# What is lost of the way to the target's actions is lost, about, of the way to its value.
LEAST_REACH = 0.97


def kernel_of_size(problem: Problem, batch_size: BatchSize, weights: Floats) -> Kernel:
    """With landmarks by `weights` (rows,). Without a count, the largest that has enough `reach`."""
    if isinstance(batch_size, int):
        return Kernel.about_landmarks(problem, batch_size, weights)
    largest = min(most_landmarks(weights), SIZES[0] if batch_size else LARGEST_BY_DEFAULT)
    for size in [size for size in SIZES if size <= largest] or SIZES[-1:]:
        kernel = Kernel.about_landmarks(problem, size, weights)
        if reach(problem, kernel) >= LEAST_REACH:
            break
    return kernel


def reach(problem: Problem, kernel: Kernel) -> float:
    """How far the landmarks' averages get from the behaviour's choice of actions (0) to the
    target's (1). A landmark with one row can only repeat the logged action, whatever its ratio."""
    counts, ratios = problem.data.row_sample_weights, backed_off(problem).ratios
    disfavour = 1 / (1 + ratios)  # the target's, of the logged action; bounded, unlike 1 / rho
    logged, wanted = (np.average(disfavour, weights=x) for x in (counts, counts * ratios))
    if np.isclose(logged, wanted, rtol=1e-9, atol=0):
        return 1.0
    fit, sizes = KernelWeights(kernel, counts, ratios), counts @ kernel.shares[: len(counts)]
    found = np.average(fit.averages @ disfavour[fit.rows], weights=sizes)
    return float((found - logged) / (wanted - logged))
