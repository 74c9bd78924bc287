"""Lepski's principle, as SLOPE applies it (Su, Srinath and Krishnamurthy, 2020)."""

import numpy as np

from opelab.data.arrays import Floats


def lepski(estimates: Floats, deviations: Floats) -> int:
    """Estimates come from the most biased to the least, and so from the least variable to the most.

    The choice is the first whose interval of two deviations meets those of all after it.
    """
    widths = 2 * np.maximum.accumulate(deviations)
    lowest_upper = np.minimum.accumulate((estimates + widths)[::-1])[::-1]
    highest_lower = np.maximum.accumulate((estimates - widths)[::-1])[::-1]
    return int(np.argmax(highest_lower <= lowest_upper + 1e-12 * np.abs(estimates).max()))
