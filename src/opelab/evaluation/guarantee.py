"""A lower bound on the value that holds at any sample size and overlap."""

import numpy as np

from opelab.data.arrays import Floats
from opelab.estimators import Problem
from opelab.inference import betting


def guaranteed_lower_bound(problem: Problem) -> float | None:
    """The value is at least this at the problem's level, if the episodes are independent and the
    propensities are true. It bets on step-wise IS of rewards less their floor."""
    data = problem.data
    if problem.reward_range is None or data.behavior_probs is None or data.behavior_is_estimated:
        return None
    if data.needs_kernel:  # it would bound another policy's value
        return None
    if data.sample_weights is not None or data.clusters is not None:  # the terms are dependent
        return None
    floor, rows = min(problem.reward_range[0], 0.0), problem.row_weights
    with np.errstate(over="ignore", invalid="ignore"):
        weights: Floats = np.nan_to_num(
            rows.scaled * (np.exp(rows.log_scale) * problem.discounts)[data.steps]
        )
        terms = data.episode_sums(weights * (data.rewards - floor))
        # An absorbed step pays 0, which is above the floor. A censored one counts as the floor.
        absorbed = problem.gamma * problem.duration(data.horizon - data.lengths) * data.terminated
        terms += np.nan_to_num(weights[data.last_rows] * absorbed * -floor)
    bound = floor * problem.duration(data.horizon) + betting.lower_bound(terms, problem.level)
    return max(bound, problem.bounds.limits[0])
