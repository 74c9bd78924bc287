"""Bellman operators fitted to the whole log, or to all of it but one fold."""

from collections.abc import Iterator

import numpy as np

from opelab.data.arrays import Ints
from opelab.estimators.bellman import Bellman
from opelab.estimators.moments import Moments, Rewards, combined, moments, reward_moments
from opelab.estimators.occupancy import Occupancy
from opelab.estimators.problem import Problem, shared
from opelab.estimators.representation import representation
from opelab.estimators.status import Kind, NoEstimate
from opelab.estimators.transitions import transitions
from opelab.function_classes.inputs import N_FOLDS


def rows_by_fold(problem: Problem, n_folds: int) -> Iterator[Ints]:
    data, folds = problem.data, problem.folds(n_folds)
    for fold in range(n_folds):
        yield (
            np.flatnonzero((folds == fold).repeat(data.lengths))
            if n_folds > 1
            else transitions(problem).points
        )


@shared
def _rewards_by_fold(problem: Problem, n_folds: int) -> list[list[Rewards]]:
    features = representation(problem)
    return [reward_moments(problem, features, rows) for rows in rows_by_fold(problem, n_folds)]


@shared
def _moments_by_fold(problem: Problem, n_folds: int) -> list[Moments]:
    data, features, log = problem.data, representation(problem), transitions(problem)
    # Past this many rows a fit's error is its features', which more of them would not mend.
    share, rng, found = min(features.basis.most_moves / data.n_rows, 1.0), problem.rng("moves"), []
    rewards = _rewards_by_fold(problem.sibling or problem, n_folds)
    for fold, rows in enumerate(rows_by_fold(problem, n_folds)):
        starts = data.first_rows[problem.folds(n_folds) == fold]
        chosen = rows if share == 1 else rows[rng.random(len(rows)) < share]
        found.append(moments(problem, features, rewards[fold], starts, log, chosen, 1 / share))
    return found


def _fit(problem: Problem, n_folds: int, left_out: int | None) -> Bellman:
    parts = [x for fold, x in enumerate(_moments_by_fold(problem, n_folds)) if fold != left_out]
    return Bellman(problem, representation(problem), transitions(problem), combined(parts))


@shared
def whole_fit(problem: Problem) -> Bellman:
    """Features are always cross-fitted too, so their sums are taken by fold at once."""
    is_table = problem.function_class.is_table_for(problem.data)
    return _fit(problem, 1 if is_table else min(N_FOLDS, problem.data.n_episodes), None)


@shared
def whole_occupancy(problem: Problem) -> Occupancy:
    return Occupancy(whole_fit(problem))


def fits_without_each(problem: Problem, n_folds: int) -> Iterator[tuple[Ints, Bellman]]:
    """Each fold's rows, and the fit to the other folds."""
    if not 2 <= n_folds <= problem.data.n_episodes:
        raise NoEstimate(Kind.UNDEFINED.because(f"{max(n_folds, 2)} folds need as many episodes"))
    for fold, rows in enumerate(rows_by_fold(problem, n_folds)):
        yield rows, _fit(problem, n_folds, fold)
