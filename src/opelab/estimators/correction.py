"""What debiases a fitted model's value: its Bellman errors, weighed by the target's occupancy."""

from functools import partial

import numpy as np

from opelab.data.arrays import Floats, Ints, chunks
from opelab.data.threads import side_by_side
from opelab.estimators.bandwidth import correcting_ratios
from opelab.estimators.bellman import Bellman, move_errors
from opelab.estimators.occupancy import Occupancy
from opelab.estimators.problem import Problem
from opelab.estimators.representation import representation
from opelab.estimators.results import RowValues
from opelab.estimators.transitions import outcome_weights
from opelab.function_classes.basis import Solver
from opelab.inference import Margins, Scores
from opelab.inference.scores import effective_size


class Correction:
    """sum_t w_t(s, a) (r + gamma V_t+1(s') - Q_t(s, a)) for each metric and row, a fold at a time.

    A move's error is interpolated between knots, and then shifted to be exact at the row's own
    step: a state that tells the time has all its weight there. With `by_state`, w is
    the fitted ratio of states times the logged one of actions.
    """

    def __init__(self, metrics: list[Problem], by_state: bool) -> None:
        self._metrics, self._by_state, n_rows = metrics, by_state, metrics[0].data.n_rows
        self.state_ratios, self._weights = np.empty(n_rows), np.empty(n_rows)
        self._reward_errors, self._move_terms = np.empty((2, len(metrics), n_rows))
        self._own_step_weights = np.zeros(n_rows)
        self._ratios = correcting_ratios(metrics[0].data) if by_state else np.empty(0)

    def add(self, fits: list[Bellman], occupancy: Occupancy, rows: Ints) -> None:
        """`fits` has one for each metric."""
        fit, data, features = fits[0], self._metrics[0].data, fits[0].features
        knots = fit.knots[: 0 if fit.periods.moves_differ else None]
        masses = occupancy.by_knot[: len(knots)]
        on_moves = [self._ratio(occupancy.move_solvers[0], mass) for mass in masses]
        errors_of, has_gaps = move_errors(fits, knots), 0 < len(knots) < fit.n_steps - 1
        has_own_error = data.steps < fit.n_steps - 1
        has_own_error[data.last_rows[data.censored]] = False

        def add_chunk(thetas: Floats, own: Ints) -> None:
            chunk = fit.basis.rows(own)
            fitted = chunk.at(thetas, data.actions[own])
            rewards, w, by_knot = np.split(fitted, [len(fits), len(fits) + 2], axis=1)
            of_states = features.weights(own, of_states=True)
            factors = of_states * self._ratios[own] if self._by_state else features.weights(own)
            self.state_ratios[own], self._weights[own] = of_states * w[:, 0], factors * w[:, 1]
            factors *= fit.log.weights[own]
            if has_gaps:
                total = has_own_error[own] * np.einsum("nk->n", by_knot)
                _take_off(by_knot, total, occupancy.positions.take(data.steps[own], mode="clip"))
                self._own_step_weights[own] = factors * total
            terms = np.einsum("nk,nmk->mn", by_knot, errors_of(own, chunk))
            for index, metric in enumerate(self._metrics):
                self._reward_errors[index, own] = metric.data.rewards[own] - rewards[:, index]
                self._move_terms[index, own] = factors * terms[index]

        for period, places in enumerate(fit.periods.split(data.steps, rows)):
            solver, mass = occupancy.reward_solvers[period], occupancy.by_period[period]
            ratios = solver.state_ratio(mass), self._ratio(solver, mass), *on_moves
            scaled = (occupancy.fit.sums.starts.n_episodes * ratio for ratio in ratios)
            thetas = np.column_stack([*(one.rewards[period] for one in fits), *scaled])
            own = rows[places]
            runs = chunks(len(own), max(fit.basis.width, 4 * len(ratios) * len(fits)))
            side_by_side(partial(add_chunk, thetas), (own[at] for at in runs), len(own))

    def _ratio(self, solver: Solver, mass: Floats) -> Floats:
        return solver.state_ratio(mass) if self._by_state else solver.ratio(mass)

    def largest_errors(self, index: int) -> Margins:
        errors = self._reward_errors[index]
        return Margins(-errors.min(), errors.max()).at_least(Margins())

    def scores(self, index: int, values: RowValues) -> Scores:
        """Of the metric in that place."""
        problem, reward_errors = self._metrics[index], self._reward_errors[index]
        data, weights, own_step = problem.data, self._weights, self._own_step_weights
        terms = weights * reward_errors
        terms += self._move_terms[index]
        if representation(problem).periods.moves_differ:  # then a row speaks only for its own step
            own_step = outcome_weights(data, data.censored) * weights
        if own_step.any():
            errors = values.errors(data, problem.gamma)
            errors -= reward_errors
            terms += np.multiply(errors, own_step, out=errors)
        by_episode = values.start_terms(data) + data.episode_sums(terms)
        sizes = np.abs(weights, out=terms)
        typical = float(sizes @ sizes / (sizes.sum() or 1))
        extreme = extreme_influence(problem, typical, self.largest_errors(index))
        size = effective_size(data.episode_sums(sizes))
        return Scores.of(by_episode, size, extreme, data.clusters)


def _take_off(by_knot: Floats, amounts: Floats, positions: Floats) -> None:
    """Each row's amount, shared between the two knots around its position."""
    rows, knots = np.arange(len(by_knot)), positions.astype(np.int64).clip(max=by_knot.shape[1] - 2)
    of_next = amounts * (positions - knots)
    by_knot[rows, knots] -= amounts - of_next
    by_knot[rows, knots + 1] -= of_next


def extreme_influence(problem: Problem, typical_weight: float, reward_errors: Margins) -> Margins:
    """A row that weighs as those do that count, with a reward as surprising as any in the log.

    Even where none surprises, one more episode might, by as much as rewards ordinarily vary.
    """
    floor = Margins(*[problem.bounds.reward_spread] * 2)
    return (
        reward_errors.times(typical_weight).at_least(floor).each_times(problem.bounds.tail_weights)
    )
