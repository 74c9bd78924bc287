"""Whether a discrete state holds all that matters."""

import numpy as np

from opelab.data.arrays import Floats, Ints, divide, factorize, sum_by
from opelab.estimators import FQE, Problem
from opelab.estimators.doubly_robust import Residuals

SIGNIFICANT = 4.5  # standard scores; the statistic is skewed where groups are few


def is_explained_by(problem: Problem, finer_states: Ints) -> bool:
    """Whether rows that share a finer state also share FQE's Bellman errors.

    If the state is enough, errors of different rows are uncorrelated. The statistic sums the
    products of errors over pairs of rows in one group, and holds whatever their variances.
    """
    data = problem.data
    errors, usable, weights = problem.shared("centred errors", lambda: _centred_errors(problem))
    if not errors.any():
        return False
    keys, group = factorize(finer_states * data.n_actions + data.actions)

    def totals(by_row: Floats) -> Floats:
        return sum_by(group, by_row, len(keys))

    # Centring makes a pair's errors slightly anticorrelated; this adds that back.
    statistic = totals(weights) @ (totals(usable) - 1).clip(0)
    squares = totals(errors * errors)
    statistic += np.sum(totals(errors) ** 2 - squares)
    variance = 2 * np.sum(squares**2 - totals(np.square(errors * errors)))
    return bool(statistic > SIGNIFICANT * np.sqrt(max(variance, 1e-300)))


def _centred_errors(problem: Problem) -> tuple[Floats, Floats, Floats]:
    """By row: the error less its pair's mean, whether the row counts, and the squared error
    over the number of its pair's other rows."""
    data = problem.data
    usable = np.ones(data.n_rows)
    usable[data.last_rows[data.censored]] = 0
    pairs = data.numbered_states()[1] * data.n_actions + data.actions
    n_pairs = int(pairs.max()) + 1
    counts, errors = sum_by(pairs, usable, n_pairs), Residuals.of(problem, FQE()).errors
    errors = usable * (errors - divide(sum_by(pairs, usable * errors, n_pairs), counts)[pairs])
    largest = np.abs(errors).max()
    is_rounding = largest <= 1e-9 * np.abs(data.rewards).max() * problem.duration(data.horizon)
    errors *= 0 if is_rounding else 1 / largest
    return errors, usable, errors * errors * divide(1.0, counts - 1).clip(0)[pairs]
