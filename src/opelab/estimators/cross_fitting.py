"""Q and the target's occupancy at each row, from fits that did not see its episode."""

from itertools import starmap
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, Ints, divide
from opelab.data.threads import side_by_side
from opelab.estimators.bellman import Bellman
from opelab.estimators.correction import Correction
from opelab.estimators.fits import fits_without_each, whole_fit, whole_occupancy
from opelab.estimators.occupancy import Occupancy
from opelab.estimators.problem import Problem, shared, shared_by_metrics
from opelab.estimators.representation import representation
from opelab.estimators.results import RowValues
from opelab.estimators.row_values import fill, unfilled
from opelab.estimators.status import NoEstimate
from opelab.estimators.transitions import transitions
from opelab.function_classes.inputs import N_FOLDS
from opelab.function_classes.tabular import Table
from opelab.inference import Margins, Scores

# A table whose entries rest on this many rows is as good as held out already.
AMPLE_ROWS, NEGLIGIBLE_MASS = 50, 1e-4


class Nuisances(NamedTuple):
    values: RowValues  # at each row's own step
    state_ratios: Floats  # (rows,) the target's discounted visits, for each logged one
    running: Floats  # (steps,) gamma ** t times the chance that the target takes step t
    n_steps: float  # the sum of those up to the horizon, which the log may stop short of
    debiased: Scores  # of mean V(s_0) + sum_t w_t(s, a) (r + gamma V_t+1(s') - Q_t(s, a))
    debiased_by_state: Scores | None  # for a thin table: the same with the logged action ratios
    reward_errors: Margins  # the largest


@shared
def nuisances(problem: Problem) -> Nuisances:
    """A table's FQE has no bias to correct, so there they only measure its error: each held-out
    Bellman error weighs as much as its row does in the whole fit."""
    n_folds = max(min(N_FOLDS, problem.data.n_units), 2)
    if not isinstance(representation(problem).basis, Table):
        return cross_fitted(problem, n_folds)
    whole = whole_occupancy(problem)
    return in_sample(problem) if is_ample(whole) else _held_out([problem], n_folds, whole)[0]


@shared
def cross_fitted(problem: Problem, n_folds: int) -> Nuisances:
    try:
        return _of_each_metric(problem, n_folds)[problem.metric]
    except NoEstimate:  # it may be another metric's fit that failed
        return _held_out([problem], n_folds)[0]


@shared_by_metrics
def _of_each_metric(problem: Problem, n_folds: int) -> dict[str, Nuisances]:
    """In one pass, since most of it goes on the features and the occupancy."""
    metrics = problem.for_each_metric()
    return dict(zip([x.metric for x in metrics], _held_out(metrics, n_folds), strict=True))


def in_sample(problem: Problem) -> Nuisances:
    return _held_out([problem], 1, whole_occupancy(problem))[0]


def unseen_steps(occupancy: Occupancy) -> float:
    """How often in an episode the target takes a pair that a table has no row for."""
    return float(occupancy.by_period[0] @ (occupancy.fit.sums.rewards[0].gram == 0))


def is_ample(table: Occupancy) -> bool:
    # With sample weights a total says only how few rows there can be.
    counts = table.fit.sums.rewards[0].gram / table.fit.problem.data.row_sample_weights.max()
    variances = divide(table.by_period[0] ** 2, counts)
    leverage = divide(variances, counts).sum() / (variances.sum() or 1)
    return bool(
        leverage * AMPLE_ROWS <= 1 and unseen_steps(table) <= NEGLIGIBLE_MASS * table.n_steps
    )


def _held_out(
    metrics: list[Problem], n_folds: int, whole: Occupancy | None = None
) -> list[Nuisances]:
    """With one fold, nothing is held out. The occupancy is each fold's own, unless it is given."""
    problem, data = metrics[0], metrics[0].data
    values = [unfilled(data.n_rows) for _ in metrics]
    # A fitted ratio of states and actions is smoothed, and the logged one of actions is exact. A
    # table's is not smoothed, but it has none for the pairs that it lacks.
    has_ratios, basis = data.behavior_probs is not None, representation(problem).basis
    corrections = [Correction(metrics, has_ratios and not isinstance(basis, Table))]
    if isinstance(basis, Table) and has_ratios and whole and n_folds > 1:
        corrections += [Correction(metrics, True)] * (not whole.fit.lookahead.first_steady_step)

    def add_fold(fold: tuple[Ints, list[Bellman]]) -> tuple[Floats, float]:
        (rows, fits), share = fold, len(fold[0]) / data.n_rows
        occupancy = whole or Occupancy(fits[0])
        fill(values, [fit.q for fit in fits], problem, basis, rows)
        for correction in corrections:
            correction.add(fits, occupancy, rows)
        return share * occupancy.running, share * occupancy.n_steps

    folds = [(transitions(problem).points, list(map(whole_fit, metrics)))] if n_folds == 1 else None
    by_fold = side_by_side(add_fold, folds or fits_without_each(metrics, n_folds), data.n_rows)
    running, n_steps = map(np.add.reduce, zip(*by_fold, strict=True))

    def of_metric(index: int, own: RowValues) -> Nuisances:
        scores = (x.scores(index, own).allowing_for(problem.folds(n_folds)) for x in corrections)
        ratios, largest = corrections[0].state_ratios, corrections[0].largest_errors(index)
        return Nuisances(own, ratios, running, n_steps, next(scores), next(scores, None), largest)

    return list(starmap(of_metric, enumerate(values)))
