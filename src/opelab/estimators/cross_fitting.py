"""Q and the target's occupancy at each row, from fits that did not see its episode."""

from functools import partial
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, Ints, chunks, divide
from opelab.data.threads import side_by_side
from opelab.estimators.bellman import Bellman
from opelab.estimators.fits import fits_without_each, whole_fit, whole_occupancy
from opelab.estimators.occupancy import Occupancy
from opelab.estimators.problem import Problem, shared
from opelab.estimators.q_path import interpolated
from opelab.estimators.representation import representation
from opelab.estimators.results import RowValues
from opelab.estimators.transitions import outcome_weights, transitions
from opelab.function_classes.basis import Solver
from opelab.function_classes.inputs import N_FOLDS
from opelab.function_classes.tabular import Table
from opelab.inference import Margins, Scores
from opelab.inference.scores import effective_size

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
    return in_sample(problem) if is_ample(whole) else _held_out(problem, n_folds, whole)


@shared
def cross_fitted(problem: Problem, n_folds: int) -> Nuisances:
    return _held_out(problem, n_folds)


def in_sample(problem: Problem) -> Nuisances:
    return _held_out(problem, 1, whole_occupancy(problem))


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


def _held_out(problem: Problem, n_folds: int, whole: Occupancy | None = None) -> Nuisances:
    """With one fold, nothing is held out. The occupancy is each fold's own, unless it is given."""
    data = problem.data
    values = RowValues(np.empty(data.n_rows), np.empty(data.n_rows))
    fits = [(transitions(problem).points, whole_fit(problem))] if n_folds == 1 else None
    # A fitted ratio of states and actions is smoothed, and the logged one of actions is exact. A
    # table's is not smoothed, but it has none for the pairs that it lacks.
    has_ratios, basis = data.behavior_probs is not None, representation(problem).basis
    corrections = [_Correction(problem, has_ratios and not isinstance(basis, Table))]
    if isinstance(basis, Table) and has_ratios and whole and n_folds > 1:
        corrections += [_Correction(problem, True)] * (not whole.fit.lookahead.first_steady_step)

    def add_fold(fold: tuple[Ints, Bellman]) -> tuple[Floats, float]:
        (rows, fit), share = fold, len(fold[0]) / data.n_rows
        occupancy = whole or Occupancy(fit)
        fit.q.fill(values, fit.basis, rows)
        for correction in corrections:
            correction.add(fit, occupancy, rows)
        return share * occupancy.running, share * occupancy.n_steps

    by_fold = side_by_side(add_fold, fits or fits_without_each(problem, n_folds), data.n_rows)
    running, n_steps = map(np.add.reduce, zip(*by_fold, strict=True))
    first, *other = (x.scores(values).allowing_for(problem.folds(n_folds)) for x in corrections)
    state_ratios, largest = corrections[0].state_ratios, corrections[0].largest_errors
    by_state = other[0] if other else None
    return Nuisances(values, state_ratios, running, n_steps, first, by_state, largest)


class _Correction:
    """sum_t w_t(s, a) (r + gamma V_t+1(s') - Q_t(s, a)) for each row, a fold at a time.

    A move's error is interpolated between knots, and then shifted to be exact at the row's own
    step: a state that tells the time has all its weight there. With `by_state`, w is
    the fitted ratio of states times the logged one of actions.
    """

    def __init__(self, problem: Problem, by_state: bool) -> None:
        self._problem, self._by_state, n_rows = problem, by_state, problem.data.n_rows
        self.state_ratios, self._weights = np.empty(n_rows), np.empty(n_rows)
        self._reward_errors, self._move_terms = np.empty(n_rows), np.empty(n_rows)
        self._own_step_weights = np.zeros(n_rows)

    def add(self, fit: Bellman, occupancy: Occupancy, rows: Ints) -> None:
        data, features, log = self._problem.data, fit.features, transitions(self._problem)
        knots = fit.knots[: 0 if fit.periods.moves_differ else None]
        masses = occupancy.by_knot[: len(knots)]
        on_moves = [self._ratio(occupancy.move_solvers[0], mass) for mass in masses]
        move_errors, has_gaps = fit.move_errors(knots), 0 < len(knots) < fit.n_steps - 1
        has_own_error = data.steps < fit.n_steps - 1
        has_own_error[data.last_rows[data.censored]] = False

        def add_chunk(period: int, thetas: Floats, own: Ints) -> None:
            chunk, actions = fit.basis.rows(own), data.actions[own]
            w, of_states = chunk.at(thetas, actions), features.weights(own, of_states=True)
            factors = of_states * data.ratios[own] if self._by_state else features.weights(own)
            self.state_ratios[own], self._weights[own] = of_states * w[:, 0], factors * w[:, 1]
            self._reward_errors[own] = data.rewards[own] - chunk.at(fit.rewards[period], actions)
            errors, factors = move_errors(own, chunk), factors * log.weights[own]
            terms = factors * np.einsum("nk,nk->n", w[:, 2:], errors)
            if has_gaps:
                total = factors * has_own_error[own] * np.einsum("nk->n", w[:, 2:])
                knot, share = np.divmod(occupancy.positions.take(data.steps[own], mode="clip"), 1)
                terms -= total * interpolated(errors, knot.astype(np.int64), share)
                self._own_step_weights[own] = total
            self._move_terms[own] = terms

        for period, places in enumerate(fit.periods.split(data.steps, rows)):
            solver, mass = occupancy.reward_solvers[period], occupancy.by_period[period]
            ratios = solver.state_ratio(mass), self._ratio(solver, mass), *on_moves
            thetas = np.column_stack(ratios) * occupancy.fit.sums.starts.n_episodes
            own = rows[places]
            runs = chunks(len(own), max(fit.basis.width, 4 * len(ratios)))
            side_by_side(partial(add_chunk, period, thetas), (own[at] for at in runs), len(own))

    def _ratio(self, solver: Solver, mass: Floats) -> Floats:
        return solver.state_ratio(mass) if self._by_state else solver.ratio(mass)

    @property
    def largest_errors(self) -> Margins:
        return Margins(-self._reward_errors.min(), self._reward_errors.max()).at_least(Margins())

    def scores(self, values: RowValues) -> Scores:
        problem, data, weights = self._problem, self._problem.data, self._weights
        terms, own_step = self._move_terms, self._own_step_weights
        if representation(problem).periods.moves_differ:  # then a row speaks only for its own step
            own_step = outcome_weights(data, data.censored) * weights
        if own_step.any():
            move_errors = values.errors(data, problem.gamma)
            move_errors -= self._reward_errors
            terms += np.multiply(move_errors, own_step, out=move_errors)
        terms += weights * self._reward_errors
        size = effective_size(data.episode_sums(np.abs(weights, out=weights)))
        typical = float(weights @ weights / (weights.sum() or 1))
        extreme = extreme_influence(problem, typical, self.largest_errors)
        by_episode = values.start_terms(data) + data.episode_sums(terms)
        return Scores.of(by_episode, size, extreme, data.clusters)


def extreme_influence(problem: Problem, typical_weight: float, reward_errors: Margins) -> Margins:
    """A row that weighs as those do that count, with a reward as surprising as any in the log.

    Even where none surprises, one more episode might, by as much as rewards ordinarily vary.
    """
    floor = Margins(*[problem.bounds.reward_spread] * 2)
    return (
        reward_errors.times(typical_weight).at_least(floor).each_times(problem.bounds.tail_weights)
    )
