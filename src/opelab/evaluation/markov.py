"""Whether a discrete state holds all that matters."""

import numpy as np

from opelab.data.arrays import Ints, divide, factorize, sum_by
from opelab.estimators import FQE, Problem
from opelab.estimators.doubly_robust import Residuals

SIGNIFICANT = 4.5  # standard scores; the statistic is skewed where groups are few


def is_explained_by(problem: Problem, finer_states: Ints) -> bool:
    """Whether rows that share a finer state also share FQE's Bellman errors.

    If the state is enough, errors of different rows are uncorrelated. The statistic sums the
    products of errors over pairs of rows in one group, and holds whatever their variances.
    """
    data = problem.data
    errors = Residuals.of(problem, FQE()).errors.copy()
    usable = np.ones(data.n_rows)
    usable[data.last_rows[data.censored]] = 0
    pairs = data.numbered_states()[1] * data.n_actions + data.actions
    n_pairs = int(pairs.max()) + 1
    counts = sum_by(pairs, usable, n_pairs)
    errors = usable * (errors - divide(sum_by(pairs, usable * errors, n_pairs), counts)[pairs])
    if np.abs(errors).max() <= 1e-9 * np.abs(data.rewards).max() * problem.duration(data.horizon):
        return False
    errors /= np.abs(errors).max()

    keys, group = factorize(finer_states * data.n_actions + data.actions)
    totals, squares, fourths = (sum_by(group, errors**power, len(keys)) for power in (1, 2, 4))
    # Centring makes a pair's errors slightly anticorrelated; this adds that back.
    companions = sum_by(group, usable, len(keys))[group] - 1
    centring = errors**2 @ divide(companions, counts[pairs] - 1).clip(0, 1)
    variance = 2 * np.sum(squares**2 - fourths)
    return bool(
        np.sum(totals**2 - squares) + centring > SIGNIFICANT * np.sqrt(max(variance, 1e-300))
    )
