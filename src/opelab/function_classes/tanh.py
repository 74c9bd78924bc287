"""tanh within 3e-6, for single precision. NumPy's would take a fifth of a network's fit."""

import numpy as np

from opelab.data.arrays import Array, compiled

SATURATED = np.float32(6.9)
N_TERMS = 13


def _lambert() -> tuple[tuple[np.float32, ...], ...]:
    """tanh x = x / (1 + z / (3 + z / (5 + ...))), with z = x ** 2, as x times a ratio of two
    polynomials in z. Their coefficients, from the highest power down."""
    above, below = np.zeros(1), np.ones(1)
    for odd in range(2 * N_TERMS - 1, 0, -2):
        above, below = below, np.polyadd(odd * below, np.append(above, 0))
    return tuple(tuple(map(np.float32, np.trim_zeros(x, "f") / below[-1])) for x in (above, below))


ABOVE, BELOW = _lambert()


@compiled
def tanh_in_place(rows: Array, bias: Array) -> Array:
    """Of each row plus the bias."""
    for row in range(rows.shape[0]):
        for unit in range(rows.shape[1]):
            x = min(max(rows[row, unit] + bias[unit], -SATURATED), SATURATED)
            z, above, below = x * x, np.float32(0), np.float32(0)
            for coefficient in ABOVE:
                above = above * z + coefficient
            for coefficient in BELOW:
                below = below * z + coefficient
            rows[row, unit] = x * above / below
    return rows
