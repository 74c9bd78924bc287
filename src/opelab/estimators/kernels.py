"""Kernel norms as sums of squares: e' K e = |L e|^2, with K cut into batches along its diagonal."""

import numpy as np
from scipy import sparse

from opelab.data.arrays import Ints, factorize


def identity_root(states: Ints, batch_size: int | None) -> sparse.csc_array:
    """L (moments, rows) for K(s, s') = [s == s']: one moment for each state in each batch."""
    rows = np.arange(len(states))
    batch = 0 if batch_size is None else rows // batch_size
    _, moment = factorize(batch * (states.max() + 1) + states)
    return sparse.csc_array((np.ones(len(rows)), moment, np.arange(len(rows) + 1)))
