"""Bellman operators fitted to the whole log, or to all of it but one fold."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from opelab.data.arrays import Ints
from opelab.data.threads import side_by_side
from opelab.estimators.bellman import Bellman
from opelab.estimators.moments import Moments, Rewards, by_period, combined, moments, reward_moments
from opelab.estimators.occupancy import Occupancy
from opelab.estimators.problem import Problem, shared, shared_by_metrics
from opelab.estimators.representation import by_action, representation
from opelab.estimators.status import Kind, NoEstimate
from opelab.estimators.transitions import transitions
from opelab.function_classes.action_inputs import are_inputs
from opelab.function_classes.inputs import N_FOLDS


@shared_by_metrics
def rows_by_fold(problem: Problem, n_folds: int) -> list[Ints]:
    if problem.sibling is not None:
        return rows_by_fold(problem.sibling, n_folds)
    data, folds = problem.data, problem.folds(n_folds)
    if n_folds == 1:
        return [transitions(problem).points]
    by_fold = [np.flatnonzero((folds == fold).repeat(data.lengths)) for fold in range(n_folds)]
    if problem.function_class.is_table_for(data):
        return by_fold
    return [by_action(data, rows) for rows in by_fold]


@shared
def _rewards_by_fold(problem: Problem, n_folds: int) -> list[dict[str, list[Rewards]]]:
    of_rows = partial(reward_moments, problem, representation(problem))
    return side_by_side(of_rows, rows_by_fold(problem, n_folds), problem.data.n_rows)


@shared
def _moments_by_fold(problem: Problem, n_folds: int) -> list[Moments]:
    main = problem.main or problem
    owner = main if are_inputs(main.data) else main.sibling or main  # of the features
    rewards = [fold[problem.metric] for fold in _rewards_by_fold(owner, n_folds)]
    if problem.main is not None:
        parts = zip(_moments_by_fold(problem.main, n_folds), rewards, strict=True)
        return [part._replace(rewards=own) for part, own in parts]
    data, features, log = problem.data, representation(problem), transitions(problem)
    chosen = rows_by_fold(problem, n_folds)
    # Past this many rows a fit's error is its features', which more of them would not mend.
    if (share := min(features.basis.most_moves / data.n_rows, 1.0)) < 1:
        is_chosen = problem.rng("moves").random(data.n_rows) < share
        chosen = [rows[is_chosen[rows]] for rows in chosen]

    def of_fold(fold: int) -> Moments:
        starts = data.first_rows[problem.folds(n_folds) == fold]
        return moments(problem, features, rewards[fold], starts, log, chosen[fold], 1 / share)

    return side_by_side(of_fold, range(n_folds), data.n_rows)


def _fit(problem: Problem, parts: list[Moments]) -> Bellman:
    return Bellman(problem, representation(problem), transitions(problem), combined(parts))


@shared
def whole_fit(problem: Problem) -> Bellman:
    """Features are always cross-fitted too, so their sums are taken by fold at once."""
    is_table = problem.function_class.is_table_for(problem.data)
    n_folds = 1 if is_table else min(N_FOLDS, problem.data.n_units)
    return _fit(problem, _moments_by_fold(problem, n_folds))


@shared_by_metrics
def whole_occupancy(problem: Problem) -> Occupancy:
    return Occupancy(whole_fit(problem))


def fits_without_each(
    metrics: Sequence[Problem], n_folds: int
) -> Iterator[tuple[Ints, list[Bellman]]]:
    """Each fold's rows, and each metric's fit to the other folds. The sums are taken at once."""
    problem, *others = metrics
    if not 2 <= n_folds <= problem.data.n_units:
        raise NoEstimate(Kind.UNDEFINED.because(f"{max(n_folds, 2)} folds need as many episodes"))
    sums = [_moments_by_fold(one, n_folds) for one in metrics]

    def without(fold: int) -> list[Bellman]:
        own, *further = (parts[:fold] + parts[fold + 1 :] for parts in sums)
        fit = _fit(problem, own)
        rewards = (by_period(part.rewards for part in parts) for parts in further)
        return [fit, *map(fit.with_rewards, others, rewards, strict=True)]

    return zip(rows_by_fold(problem, n_folds), map(without, range(n_folds)), strict=True)
