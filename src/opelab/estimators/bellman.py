"""A fitted Bellman operator, and FQE as its iteration."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from opelab.data.arrays import Floats, Ints
from opelab.data.states import UNKNOWN
from opelab.estimators.lookahead import lookahead
from opelab.estimators.moments import Moments, Rewards, total
from opelab.estimators.problem import Problem
from opelab.estimators.q_path import QPath
from opelab.estimators.status import Kind, NoEstimate
from opelab.estimators.transitions import Transitions
from opelab.function_classes.basis import Ridge, Rows
from opelab.function_classes.representation import Representation

Regress = Callable[[Floats, int], Floats]  # from V_t+1 and t to the regression of V_t+1(s')

CHECK_EVERY = 8  # iterations between looks at whether one has settled or run away
N_PROBES = 512
RIDGE_FACTORS = 4.0 ** np.arange(12)  # tried in turn, until an iteration is stable


class Unstable(Exception):
    """An iteration has left the range that its terms must stay in."""


def with_least_stable_ridge[Result](iterate: Callable[[Ridge], Result], ridge: Ridge) -> Result:
    for factor in RIDGE_FACTORS:
        try:
            return iterate(ridge.times(factor))
        except Unstable:
            continue
    raise NoEstimate(Kind.DIVERGED.because("no ridge makes the iteration stable"))


class Bellman:
    """Rewards are fitted apart from moves, since a cut row has a reward and no transition."""

    def __init__(
        self, problem: Problem, features: Representation, log: Transitions, sums: Moments
    ) -> None:
        if sums.moves and not any(moves.weight for moves in sums.moves):
            raise NoEstimate(Kind.UNDEFINED.because("no row says what came next"))
        # The problem keeps its fits, and a cycle would keep a large log in memory.
        self.problem: Problem = weakref.proxy(problem)
        self.features, self.sums, self.log = features, sums, log
        self.basis, self.periods = features.basis, features.periods
        self.lookahead = lookahead(problem, self.basis, log)
        self.starts = sums.starts.mass / sums.starts.n_episodes
        self.n_steps = problem.data.horizon if sums.moves else 1

    @cached_property
    def q(self) -> QPath:
        return with_least_stable_ridge(self._fitted_q, self.basis.value_ridge)

    def _fitted_q(self, ridge: Ridge) -> QPath:
        """Q_t = argmin sum (Q(s, a) - r - gamma V_t+1(s'))^2, from Q_H = 0 (Le et al., 2019)."""
        regress, gamma, step = self._regression(ridge), self.problem.gamma, self.n_steps - 1
        q = gain = self.reward_at(step)
        path = QPath(self.problem, self.n_steps, q, self.starts, self.knots)
        while step > 0:
            values, step = self.lookahead.value_function(q, step), step - 1
            earlier = self.reward_at(step) + gamma * regress(values, step)
            q, gain, last_gain = earlier, earlier - q, gain
            path.add(step, q)
            if step % CHECK_EVERY == 0:
                self._check(q, gain, step)
                n_alike = step - self.steady_steps(step).start
                if n_alike > 0 and self.is_geometric(gain, last_gain, q, n_alike):
                    path.keep(step, q)
                    q, step = q + gamma * self.problem.duration(n_alike) * gain, step - n_alike
                    path.keep(step, q)
        return path

    @property
    def value(self) -> float:
        return float(self.starts @ self.q.first)

    def reward_at(self, step: int) -> Floats:
        return self.rewards[self.periods.of(step) if len(self.rewards) > 1 else 0]

    @cached_property
    def rewards(self) -> list[Floats]:
        """Each period's fit."""
        return with_least_stable_ridge(self._fitted_rewards, self.basis.reward_ridge)

    def _fitted_rewards(self, ridge: Ridge) -> list[Floats]:
        basis, parts = self.basis, self.sums.rewards
        gram, sums = total(parts)
        pooled = basis.solver(gram, ridge)(sums)
        level = self.problem.mean_reward * basis.constant
        if self.problem.data.is_continuous:  # it may be asked far from the logged actions
            self._check(level + pooled, level + pooled, self.n_steps - 1)
        if len(parts) == 1:
            return [level + pooled]
        solvers = (basis.solver(part.gram, self.periods.ridge) for part in parts)
        return [level + s.near(pooled, part.sums) for s, part in zip(solvers, parts, strict=True)]

    def _regression(self, ridge: Ridge) -> Regress:
        if not (parts := self.sums.moves):
            return lambda values, step: 0 * values
        pooled = total(parts)
        solver = self.basis.solver(pooled.gram, ridge)
        if len(parts) == 1:
            return lambda values, step: solver.bounded(pooled.cross @ values)
        own_ridge = max(ridge, self.periods.ridge)
        own = cache(lambda period: self.basis.solver(parts[period].gram, own_ridge))

        def regress(values: Floats, step: int) -> Floats:
            period = int(self.periods.of(step))
            theta = solver.bounded(pooled.cross @ values)
            return own(period).near(theta, parts[period].cross @ values)

        return regress

    def steady_steps(self, step: int) -> range:
        """Those around `step` that all have one operator."""
        starts, period = [*self.periods.starts.tolist(), self.n_steps], self.periods.of(step)
        if step < (first := self.lookahead.first_steady_step):
            return range(step, step + 1)
        return range(max(starts[period], first), min(starts[period + 1], self.n_steps))

    def is_geometric(self, term: Floats, previous: Floats, scale: Floats, n_left: int) -> bool:
        """Whether each of the terms left is gamma times the last, or too small to matter."""
        duration, size = self.problem.duration(n_left), np.abs(scale).max()
        drift = np.abs(term - self.problem.gamma * previous).max()
        allowed = self.basis.tolerance * (np.abs(term).max() + size / duration) / duration
        return bool(drift <= max(allowed, 2e-15 * size))

    def _check(self, q: Floats, gain: Floats, step: int) -> None:
        """One more step adds a reward's expectation, if all steps are alike. Twice the largest
        reward allows for overshoot."""
        if not (self.basis.may_diverge and len(self._probes)):
            return
        problem, n_steps = self.problem, self.n_steps - step
        theta, n_rewards = gain, problem.gamma ** (n_steps - 1) + 1e-4
        if len(self.sums.rewards) > 1:
            theta, n_rewards = q, problem.duration(n_steps)
        values = self.lookahead.values(theta, self.log.following[self._probes])
        if not np.abs(values).max() <= 2 * n_rewards * problem.largest_reward:
            raise Unstable

    @cached_property
    def _probes(self) -> Ints:
        """Some transitions that lead on."""
        leading = np.flatnonzero(self.log.following != UNKNOWN)
        return leading[:: len(leading) // N_PROBES + 1]

    @cached_property
    def knots(self) -> Ints:
        """The steps whose Bellman errors stand for those between: dense near the horizon, where
        V changes fastest."""
        if (n_moves := self.n_steps - 1) <= 12:
            return np.arange(n_moves)
        from_end = np.append(np.geomspace(1, n_moves, 8), np.linspace(1, n_moves, 5))
        return np.unique(n_moves - from_end.round().astype(np.int64))

    def with_rewards(self, problem: Problem, rewards: list[Rewards]) -> Bellman:
        """For another metric of the same rows."""
        return Bellman(problem, self.features, self.log, self.sums._replace(rewards=rewards))

    def moves_at(self, steps: Ints) -> Iterator[tuple[Floats, Floats]]:
        """For each step, gamma V_t+1 and the fit to it."""
        for step, q, later in zip(steps, self.q.at(steps), self.q.at(steps + 1), strict=True):
            ahead = self.problem.gamma * self.lookahead.value_function(later, step + 1)
            yield ahead, q - self.reward_at(step)

    def losses(self) -> Floats:
        """The mean squared error of each iteration's regression, on some of the transitions."""
        steps = self.n_steps - 1 - np.arange(1, len(self.q.value_curve))
        if not len(steps) or not len(self._probes):
            return np.empty(0)
        rows = self.basis.rows(self.log.points[self._probes])
        shown = np.unique(np.linspace(0, len(steps) - 1, 32).astype(np.int64))
        squares = (move_errors([self], steps[shown])(self._probes, rows) ** 2).mean(axis=(0, 1))
        return np.interp(np.arange(len(steps)), shown, squares)


def move_errors(fits: Sequence[Bellman], steps: Ints) -> Callable[[Ints, Rows], Floats]:
    """From transitions and their features to (transitions, fits, steps): gamma V_t+1(s') less its
    fitted mean, as if the transition had been made at each of these steps. The fits differ only in
    their rewards."""
    if not len(steps):
        return lambda chosen, rows: np.empty((len(chosen), len(fits), 0))
    log, values_of = fits[0].log, fits[0].lookahead.values
    pairs = [pair for fit in fits for pair in fit.moves_at(steps)]
    functions, fitted = map(np.column_stack, zip(*pairs, strict=True))

    def errors(chosen: Ints, rows: Rows) -> Floats:
        following = log.following[chosen]
        values = values_of(functions, following.clip(0))
        values[following == UNKNOWN] = 0
        values -= rows.at(fitted, log.actions[chosen])
        return values.reshape(len(chosen), len(fits), len(steps))

    return errors
