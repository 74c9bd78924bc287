"""A lower confidence bound on the mean of non-negative terms, which assumes nothing else."""

import numpy as np

from opelab.data.arrays import Floats

STAKES = np.concatenate([2.0 ** -np.arange(1, 15), [0.75, 0.95]])


def lower_bound(terms: Floats, level: float) -> float:
    """The least mean m that betting cannot refute (Waudby-Smith and Ramdas's approach).

    If the mean is m, staking a fixed share of one's wealth on each term / m is a fair game. So by
    Markov's inequality, wealth averaged over stakes reaches 1 / (1 - level) that rarely.
    """
    positive = np.minimum(terms[terms > 0], np.finfo(float).max / 1e10)
    if not len(positive):
        return 0.0
    # Rounding down by a hundredth of a percent keeps the bound, and leaves few distinct terms.
    levels, counts = np.unique(np.floor(np.log(positive) * 1e4), return_counts=True)
    n_zeros = len(terms) - len(positive)

    def refuted(log_mean: float) -> bool:
        gains = np.logaddexp(np.log1p(-STAKES), np.log(STAKES) + levels[:, None] / 1e4 - log_mean)
        log_wealth = counts @ gains + n_zeros * np.log1p(-STAKES)
        return bool(np.logaddexp.reduce(log_wealth) >= np.log(len(STAKES) / (1 - level)))

    low, high = levels[0] / 1e4 - 60, levels[-1] / 1e4
    if not refuted(low):
        return 0.0
    while high - low > 1e-5:
        middle = (low + high) / 2
        low, high = (middle, high) if refuted(middle) else (low, middle)
    return float(np.exp(low))
