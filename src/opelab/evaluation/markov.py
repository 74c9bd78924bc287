"""Whether a discrete state holds all that matters.

A gap between two estimates shows a hidden state only once its bias is several of their errors.
A table's own Bellman errors show it far sooner.
"""

from typing import NamedTuple

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Floats, Ints, compiled, divide, factorize, sum_by
from opelab.estimators import FQE
from opelab.estimators.doubly_robust import Residuals
from opelab.estimators.problem import Problem, shared
from opelab.estimators.transitions import outcome_weights

SIGNIFICANT = 4.5  # standard scores; the statistic is skewed where groups are few
GROUPS_PER_ROW, MAX_GROUPS, PRIME = 16, 2**21, 2**31 - 1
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
    if logged.longest == 1 or not _centred_errors(problem).errors.any():
        return None
    steps, moves = logged.steps, logged.numbered_states()[1] * logged.n_actions + logged.actions
    for option in options:
        if option != memory and _is_explained_by(problem, _histories(steps, moves, *option)):
            return option
    return None


@compiled
def _histories(steps: Ints, moves: Ints, window: int, has_step: bool) -> Ints:
    """A number for each row's last `window` moves, and maybe its step. Large ones wrap around."""
    numbers, radix = np.empty(len(steps), dtype=np.int64), moves.max() + 2
    for row, step in enumerate(steps):
        number = step if has_step else 0
        for lag in range(1, window + 1):
            number = (number * radix + (moves[row - lag] + 1 if lag <= step else 0)) % PRIME
        numbers[row] = number
    return numbers


def target_knows_more(problem: Problem) -> bool:
    """Whether the target differs between rows of one state and step."""
    target, states = problem.data.target, problem.data.numbered_states()[1]
    if problem.data.is_continuous:  # its actions may be draws
        return False
    return target.varies_within(states, ROUNDING / 2) and target.varies_within(
        problem.cells.of_row, ROUNDING
    )


def policies_know_more(problem: Problem) -> bool:
    """Whether either policy acted on something that the state lacks."""
    data = problem.data
    if target_knows_more(problem):
        return True
    if data.behavior_probs is None or data.behavior_is_estimated:
        return False
    return _is_explained_by(problem, (data.behavior_probs * 20).round().astype(np.int64))


def _is_explained_by(problem: Problem, labels: Ints) -> bool:
    """Whether rows of one state and action that share a label also share FQE's Bellman errors.

    If the state is enough, errors of different rows are uncorrelated. The statistic sums the
    products of errors over pairs of rows in one group, and holds whatever their variances. Labels
    past the room for them share groups, which costs a little power and no validity.
    """
    centred = _centred_errors(problem)
    n_pairs, n_labels = len(centred.shares), int(labels.max()) + 1
    room = max(min(GROUPS_PER_ROW * len(labels), MAX_GROUPS) // n_pairs, 7)
    if n_labels > room:
        labels, n_labels = labels * 48_271 % PRIME % room, room  # a full-period multiplier
    groups, errors = centred.pairs * n_labels + labels, centred.errors
    if (clusters := problem.data.clusters) is not None:  # a cluster's rows may agree in any case
        n_units = problem.data.n_units
        keys, places = factorize(groups * n_units + clusters.repeat(problem.data.lengths))
        groups, errors = keys // n_units, sum_by(places, errors, len(keys))
    by_group = _by_group(groups, n_pairs * n_labels, errors)
    sums, squares, fourths, counts = by_group.T
    # Centring makes a pair's errors slightly anticorrelated; the last term adds that back.
    others = (counts.reshape(n_pairs, -1) - 1).clip(0) * squares.reshape(n_pairs, -1)
    statistic = sums @ sums - squares.sum() + centred.shares @ others.sum(axis=1)
    variance = 2 * (squares @ squares - fourths.sum())
    return bool(statistic > SIGNIFICANT * np.sqrt(max(variance, 1e-300)))


@compiled
def _by_group(groups: Ints, n_groups: int, errors: Floats) -> Floats:
    sums = np.zeros((n_groups, 4))
    for group, error in zip(groups, errors):  # noqa: B905 (numba lacks `strict`)
        sums[group, 0] += error
        sums[group, 1] += error**2
        sums[group, 2] += error**4
        sums[group, 3] += error != 0
    return sums


class _Centred(NamedTuple):
    pairs: Ints  # (rows,) numbers of the logged pairs of state and action
    errors: Floats  # (rows,) less their pair's mean, and weighed as FQE weighs the row
    shares: Floats  # (pairs,) 1 over the number of other rows


@shared
def _centred_errors(problem: Problem) -> _Centred:
    data, weights = problem.data, outcome_weights(problem.data, problem.data.censored)
    weighted = data.weighted_rows(weights)
    keys, pairs = factorize(data.numbered_states()[1] * data.n_actions + data.actions)
    errors, counts = Residuals.of(problem, FQE()).errors, sum_by(pairs, weights, len(keys))
    sums, totals = (sum_by(pairs, x, len(keys)) for x in (weighted * errors, weighted))
    errors = errors - divide(sums, totals)[pairs]
    errors *= weighted
    largest = max(errors.max(), -errors.min())
    is_rounding = largest <= 1e-9 * problem.largest_reward * problem.duration(data.horizon)
    errors *= 0 if is_rounding else 1 / largest
    return _Centred(pairs, errors, divide(1.0, (counts - 1).clip(1)))
