"""Where the target goes, according to a fitted Bellman operator: FQE's transpose."""

from functools import cached_property

import numpy as np

from opelab.data.arrays import Floats, sum_by
from opelab.estimators.bellman import CHECK_EVERY, Bellman, Unstable, with_least_stable_ridge
from opelab.function_classes.basis import RATIO_RIDGE, Ridge, Solver


class Occupancy:
    """The target's discounted mass on the features, in one episode.

    At each step the mass becomes weights on the logged rows, whose outcomes carry it on.
    """

    by_period: Floats  # (periods, size)
    by_knot: Floats  # (knots, size) of the steps that lead on, each shared by its nearest knots
    positions: Floats  # (steps,) among the knots
    running: Floats  # (longest,) gamma ** t times the chance of taking step t
    move_solvers: list[Solver]

    def __init__(self, fit: Bellman) -> None:
        self.fit = fit
        knots = fit.knots if len(fit.knots) else [0]
        self.positions = np.interp(np.arange(fit.n_steps - 1), knots, np.arange(len(knots)))
        with_least_stable_ridge(self._carry, RATIO_RIDGE)

    @cached_property
    def reward_solvers(self) -> list[Solver]:
        fit = self.fit
        return [fit.basis.solver(part.gram, RATIO_RIDGE) for part in fit.sums.rewards]

    @property
    def n_steps(self) -> float:
        """Discounted, in an episode."""
        return self.fit.basis.total(self.by_period.sum(axis=0))

    def _carry(self, ridge: Ridge) -> None:
        fit, gamma, last = self.fit, self.fit.problem.gamma, self.fit.n_steps - 1
        self.by_period = np.zeros((len(fit.sums.rewards), fit.basis.size))
        self.by_knot = np.zeros((len(fit.knots), fit.basis.size))
        self.running = np.zeros(fit.problem.data.longest)
        self.move_solvers = [fit.basis.solver(part.gram, ridge) for part in fit.sums.moves]
        arrivals = [part.cross.T for part in fit.sums.moves]
        mass, step = fit.starts, 0
        self._add(mass, step)
        while step < last:
            period = int(fit.periods.of(step)) if len(arrivals) > 1 else 0
            ratio, step = self.move_solvers[period].ratio(mass), step + 1
            previous, mass = mass, gamma * fit.lookahead.spread(arrivals[period] @ ratio, step)
            self._add(mass, step)
            if (last - step) % CHECK_EVERY == 0:
                self._check(ratio, previous, step - 1)
                n_alike = fit.steady_steps(step - 1).stop - 1 - step
                if n_alike > 0 and fit.is_geometric(mass, previous, fit.starts, n_alike):
                    self._add_run(mass, step + 1, gamma ** np.arange(1.0, n_alike + 1))
                    mass, step = gamma**n_alike * mass, step + n_alike

    def _add(self, mass: Floats, step: int) -> None:
        self.by_period[self.fit.periods.of(step) if len(self.by_period) > 1 else 0] += mass
        self.running[step : step + 1] = self.fit.basis.total(mass)
        if step < len(self.positions):
            knot, share = divmod(self.positions[step], 1)
            self.by_knot[int(knot)] += (1 - share) * mass
            if share:
                self.by_knot[int(knot) + 1] += share * mass

    def _add_run(self, mass: Floats, first: int, factors: Floats) -> None:
        """The same for multiples of one mass, at the steps from `first`."""
        steps, n_knots = slice(first, first + len(factors)), len(self.by_knot)
        self.by_period[self.fit.periods.of(first)] += factors.sum() * mass
        self.running[steps] = self.fit.basis.total(mass) * factors[: len(self.running[steps])]
        knots, shares = np.divmod(self.positions[steps], 1)
        knots, factors = knots.astype(np.int64), factors[: len(knots)]
        totals = sum_by(knots, factors * (1 - shares), n_knots + 1)
        totals += sum_by(knots + 1, factors * shares, n_knots + 1)
        self.by_knot += np.outer(totals[:n_knots], mass)

    def _check(self, ratio: Floats, mass: Floats, step: int) -> None:
        """Weights that sum to at most 1 have squares that do, unless they take both signs."""
        if self.fit.basis.may_diverge:
            discount = self.fit.problem.gamma**step + 1e-100
            is_mass = -0.1 <= self.fit.basis.total(mass) / discount <= 1.1
            if not (is_mass and ratio @ mass / discount**2 <= 1):
                raise Unstable
