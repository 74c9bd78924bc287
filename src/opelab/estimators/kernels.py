"""Kernel norms as sums of squares: e' K e = |L e|^2, with K cut into batches along its diagonal."""

import numpy as np
from scipy import sparse

from opelab.data.arrays import Array, Floats, Ints, factorize
from opelab.estimators.problem import Problem
from opelab.estimators.representation import representation
from opelab.function_classes.learned import LearnedBasis

LANDMARKS, MAX_MOMENTS = 1000, 256
# A Gaussian kernel sees this many batches, or without batches this many rows.
MAX_BATCHES, MAX_ROWS = 32, 100_000


def kernel_root(
    problem: Problem, rows: Ints, batch_size: int | None, rng: np.random.Generator
) -> tuple[Ints, sparse.sparray]:
    """The rows that the kernel compares, in its order, and L (moments, those rows)."""
    space, states = problem.data.numbered_states()
    basis = representation(problem).basis
    if space.features is None or not isinstance(basis, LearnedBasis):
        rows = rows if batch_size is None else rng.permutation(rows)
        return rows, _identity_root(states[rows], batch_size)
    rows = rng.permutation(rows)[: MAX_ROWS if batch_size is None else MAX_BATCHES * batch_size]
    return rows, _gaussian_root(basis.inputs[rows], batch_size)


def _identity_root(states: Ints, batch_size: int | None) -> sparse.csc_array:
    """L (moments, rows) for K(s, s') = [s == s']: one moment for each state in each batch."""
    rows = np.arange(len(states))
    batch = 0 if batch_size is None else rows // batch_size
    _, moment = factorize(batch * (states.max() + 1) + states)
    return sparse.csc_array((np.ones(len(rows)), moment, np.arange(len(rows) + 1)))


def _gaussian_root(features: Array, batch_size: int | None) -> sparse.csr_array:
    """L (moments, rows) for a Gaussian kernel on standardised features, in consecutive batches.

    The bandwidth is the median distance. With no `batch_size` all rows are one batch, whose
    kernel is spanned by the first LANDMARKS of them (Nystrom's method).
    """
    from scipy.linalg import solve_triangular
    from scipy.linalg.lapack import dpstrf
    from scipy.spatial.distance import cdist, pdist

    points = np.column_stack([features, np.zeros(len(features))])
    distances = pdist(points[:LANDMARKS], "sqeuclidean")
    bandwidth = np.median(distances[distances > 0]) if distances.any() else 1.0

    def kernel(left: Floats, right: Floats) -> Floats:
        return np.exp(cdist(left, right, "sqeuclidean") / (-2 * bandwidth))

    def root(batch: Floats, landmarks: Floats) -> sparse.csr_array:
        # Pivoting keeps only as many moments as the kernel matrix has directions.
        factor, pivots, rank, _ = dpstrf(kernel(landmarks, landmarks), tol=1e-4)
        rank = min(rank, MAX_MOMENTS)
        spanning = kernel(landmarks[pivots[:rank] - 1], batch)
        return sparse.csr_array(solve_triangular(factor[:rank, :rank], spanning, trans="T"))

    if batch_size is None:
        return root(points, points[:LANDMARKS])
    batches = np.split(points, range(batch_size, len(points), batch_size))
    return sparse.block_diag([root(batch, batch) for batch in batches], format="csr")
