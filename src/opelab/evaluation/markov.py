"""Whether a discrete state holds all that matters.

A gap between two estimates shows a hidden state only once its bias is several of their errors.
A table's own Bellman errors show it far sooner.
"""

from typing import NamedTuple

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Floats, Ints, compiled, divide, factorize, sum_by
from opelab.data.history import with_history
from opelab.data.target import varies_within
from opelab.estimators import FQE
from opelab.estimators.doubly_robust import Residuals
from opelab.estimators.problem import Problem, shared

SIGNIFICANT = 4.5  # standard scores; the statistic is skewed where groups are few
ROUNDING = 0.02  # of probabilities written with two decimals


class Memory(NamedTuple):
    window: int
    has_step: bool

    def __str__(self) -> str:
        parts = [f"{self.window} step{'s' * (self.window > 1)} of history"] * (self.window > 0)
        parts += ["the step"] * self.has_step
        return f" with {' and '.join(parts)}" if parts else ""


def missing_memory(problem: Problem, logged: Trajectories, memory: Memory) -> Memory | None:
    """The first wider memory that explains the errors of FQE, whose states have this one."""
    window, has_step = memory
    options = [Memory(window + 1, has_step), Memory(window, True), Memory(window + 2, has_step)]
    for option in options if logged.longest > 1 and _centred_errors(problem)[0].any() else ():
        wider = option != memory and with_history(logged, option.window, with_step=option.has_step)
        if wider and _is_explained_by(problem, wider.numbered_states()[1]):
            return option
    return None


def target_knows_more(problem: Problem) -> bool:
    """Whether the target differs between rows of one state and step."""
    return varies_within(problem.data.target_probs, problem.cells.of_row, ROUNDING)


def policies_know_more(problem: Problem) -> bool:
    """Whether either policy acted on something that the state lacks."""
    data = problem.data
    if target_knows_more(problem):
        return True
    if data.behavior_probs is None or data.behavior_is_estimated:
        return False
    twentieths = (data.behavior_probs * 20).round().astype(np.int64)
    return _is_explained_by(problem, data.numbered_states()[1] * 21 + twentieths)


def _is_explained_by(problem: Problem, finer_states: Ints) -> bool:
    """Whether rows that share a finer state also share FQE's Bellman errors.

    If the state is enough, errors of different rows are uncorrelated. The statistic sums the
    products of errors over pairs of rows in one group, and holds whatever their variances.
    """
    data = problem.data
    keys, group = factorize(finer_states * data.n_actions + data.actions)
    sums, squares, fourths, counts, shares = _by_group(
        group, len(keys), *_centred_errors(problem)
    ).T
    # Centring makes a pair's errors slightly anticorrelated; the last term adds that back.
    statistic = np.sum(sums**2 - squares) + shares @ (counts - 1).clip(0)
    variance = 2 * np.sum(squares**2 - fourths)
    return bool(statistic > SIGNIFICANT * np.sqrt(max(variance, 1e-300)))


@compiled
def _by_group(group: Ints, n_groups: int, errors: Floats, usable: Floats, shares: Floats) -> Floats:
    sums = np.zeros((n_groups, 5))
    for row, error in enumerate(errors):
        for column, term in enumerate((error, error**2, error**4, usable[row], shares[row])):
            sums[group[row], column] += term
    return sums


@shared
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
    is_rounding = largest <= 1e-9 * problem.largest_reward * problem.duration(data.horizon)
    errors *= 0 if is_rounding else 1 / largest
    return errors, usable, errors * errors * divide(1.0, counts - 1).clip(0)[pairs]
