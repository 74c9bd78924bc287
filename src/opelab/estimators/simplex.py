"""The best mixture of some estimates, given the matrix of their errors."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np

from opelab.data.arrays import Floats
from opelab.estimators.status import Kind, NoEstimate

_in_use = threading.Lock()


def minimise_on_simplex(errors: Floats) -> Floats:
    """The x >= 0 with sum 1 that minimises x' errors x, for a positive semi-definite matrix."""
    if not np.isfinite(errors).all():
        raise NoEstimate(Kind.UNDEFINED.because("the estimates' errors overflow a float"))
    sizes = np.sqrt(np.diag(errors))
    if len(sizes) == 1 or sizes.min() == 0:
        return np.eye(len(sizes))[sizes.argmin()]
    # In the variables y = x * sizes / min(sizes) the matrix is a correlation, whatever the
    # units of the rewards, and however much the estimates differ in quality.
    shrink = sizes.min() / sizes
    spectrum, axes = np.linalg.eigh(errors / sizes / sizes[:, None])
    with _in_use:
        program, root, unit, y = _program(len(sizes))
        root.value, unit.value = np.sqrt(spectrum.clip(0))[:, None] * axes.T, shrink
        program.solve(solver="CLARABEL", warm_start=False)
        blend = y.value.clip(0) * shrink
    return blend / blend.sum()


@lru_cache(maxsize=32)
def _program(size: int) -> tuple[Any, Any, Any, Any]:
    """Compiled once for each size: compiling costs cvxpy far more than solving."""
    import cvxpy

    root, unit = cvxpy.Parameter((size, size)), cvxpy.Parameter(size)
    y = cvxpy.Variable(size, nonneg=True)
    return (
        cvxpy.Problem(cvxpy.Minimize(cvxpy.sum_squares(root @ y)), [unit @ y == 1]),
        root,
        unit,
        y,
    )
