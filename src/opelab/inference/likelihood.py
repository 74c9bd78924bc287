"""Empirical likelihood (Owen, 2001), with the constraint that importance weights have mean 1
(Karampatziakis, Langford and Mineiro, 2020).

A distribution q over the logged points is plausible if sum log q is within `slack` of its
maximum. It may also put mass on points that were not logged, which costs likelihood elsewhere.
"""

from collections.abc import Sequence

import numpy as np

from opelab.data.arrays import Floats, unit_of

EXACT_TAIL = 200  # the largest points of each column are kept; the rest give their moments
UNLOGGED = 1e-3  # the count of an unlogged point: a barrier that leaves the likelihood as it is


def mean_range(columns: Sequence[Floats], unlogged: Floats, slack: float) -> tuple[float, float]:
    """The least and greatest plausible means of the first column, over the distributions that give
    each other column the mean 0. Those must exist. `unlogged` is (points, columns)."""
    units = np.array([max(map(unit_of, pair)) for pair in zip(columns, unlogged.T, strict=True)])
    logged, counts = _summarised(np.array(columns) / units[:, None])
    support = np.vstack([logged, unlogged / units])
    counts = np.append(counts, np.full(len(unlogged), UNLOGGED))
    shares, values = counts / counts.sum(), support[:, 0].copy()
    constraints = np.column_stack([np.ones(len(support)), support[:, 1:]])
    # The constraints alone cost likelihood, and the slack counts from there.
    budget = slack / counts.sum() + _cost_of(support[:, 1:], shares)
    low, high = (sign * _least_mean(sign * values, constraints, shares, budget) for sign in (1, -1))
    return low * units[0], high * units[0]


def _summarised(columns: Floats) -> tuple[Floats, Floats]:
    """Fewer points with counts: the tails, and sigma points for the bulk's mean and covariance."""
    width, n = columns.shape
    if n <= 4 * EXACT_TAIL * width:
        return columns.T, np.ones(n)
    ends = [np.argpartition(np.abs(column), n - EXACT_TAIL)[-EXACT_TAIL:] for column in columns]
    tails = columns[:, np.unique(ends)]
    n_bulk = n - tails.shape[1]
    mean = (columns.sum(axis=1) - tails.sum(axis=1)) / n_bulk
    covariance = (columns @ columns.T - tails @ tails.T) / n_bulk - np.outer(mean, mean)
    variances, axes = np.linalg.eigh(covariance)
    steps = (axes * np.sqrt(width * variances.clip(0))).T
    counts = np.append(np.ones(n - n_bulk), np.full(2 * width, n_bulk / (2 * width)))
    return np.vstack([tails.T, mean + steps, mean - steps]), counts


def _cost_of(columns: Floats, shares: Floats) -> float:
    """max over b of mean log(1 + b' columns): the log-likelihood lost, for each point."""
    slope, cost = np.zeros(columns.shape[1]), 0.0
    for _ in range(200 * columns.shape[1]):
        scaled = columns / (1 + columns @ slope)[:, None]
        gradient, squares = _moments(scaled, shares)
        step = np.linalg.solve(squares, gradient)
        if step @ gradient < 1e-16:
            break
        while (columns @ (slope + 1.1 * step)).min() <= -1:
            step /= 2
        slope += step
        cost = float(shares @ np.log1p(columns @ slope))
    return cost


def _least_mean(values: Floats, constraints: Floats, shares: Floats, budget: float) -> float:
    """The dual, max over b of exp(mean log(values + b' constraints) - budget) - b_0, by Newton.

    It is concave, and any feasible b gives a valid lower bound.
    """

    def dual(terms: Floats, level: float) -> float:
        return float(np.exp(shares @ np.log(terms) - budget) - level)

    b = np.zeros(constraints.shape[1])
    b[0] = np.sqrt(shares @ values**2 / (2 * budget)) - 1.5 * min(values.min(), 0) + 1e-9
    terms = values + b[0]
    best = dual(terms, b[0])
    for _ in range(200):
        scale = best + b[0]
        if min(terms.min(), scale) < 1e-12:
            break  # the least mean is the least point
        mean, squares = _moments(constraints / terms[:, None], shares)
        gradient = scale * mean
        gradient[0] -= 1
        step = np.linalg.solve(scale * (squares - np.outer(mean, mean)), gradient)
        if step @ gradient <= 1e-9 * abs(best):
            break
        change = constraints @ step
        # No term may fall more than most of the way to 0.
        length = 1 / max(-1.1 * (change / terms).min(), 1)
        for _ in range(100):
            if (better := dual(moved := terms + length * change, b[0] + length * step[0])) > best:
                break
            length /= 2
        else:
            break
        b, terms, best = b + length * step, moved, better
    return best


def _moments(columns: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The first and second moments, the second just above singular."""
    second = (columns.T * shares) @ columns
    return shares @ columns, second + np.diag(1e-13 * second.diagonal() + 1e-200)
