"""Where the target policy goes, according to the logged transitions."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from opelab.data.arrays import Floats, sum_by
from opelab.estimators.problem import Problem
from opelab.estimators.transitions import Transitions
from opelab.function_classes import Approximator, Linear

TARGET_SHARE = 0.9
TETHER = 4  # times the local fit's typical residual
GUIDE = Linear(max_features=1024, ridge=0.1)
MAX_KEPT = 4 * 10**6  # entries: beyond this, neighbouring steps are summed


@dataclass
class Stretch:
    """The target's discounted mass over some steps, as (states, actions) arrays."""

    ratio: Floats  # for each logged row of the pair
    unseen: Floats  # the mass that had to be moved, since nothing was known where it fell


class Visits:
    """The target's mass, followed forward until it is `negligible`.

    At each step `function` turns it into weights on the logged rows, whose outcomes carry it on.
    By default the function is a table or a local average.
    """

    def __init__(
        self,
        problem: Problem,
        model: Transitions,
        function: Approximator | None = None,
        negligible: float = 1e-4,
    ) -> None:
        data, self._model = problem.data, model
        self._function = function = function or problem.approximator(model.space, GUIDE)
        ratio_for, unseen = function.density_ratio(model.weights), function.unseen(model.weights)
        arrivals = model.successors.T.tocsr()
        n_steps = problem.steps_that_matter(negligible)
        width = math.ceil(n_steps / max(MAX_KEPT // unseen.size, 4))

        starts = data.numbered_states()[1][data.first_rows]
        mass = sum_by(starts, None, model.space.size) / data.n_episodes
        self.wanted = np.zeros(unseen.shape)  # summed over all steps
        self.stretches: dict[int, Stretch] = {}  # by first step; the horizon's last leads nowhere
        for step in range(n_steps):
            wanted = mass[:, None] * model.policy
            self.wanted += wanted
            if step == data.horizon - 1 or mass.sum() < negligible:
                break
            ratio = ratio_for(wanted)
            mass = problem.gamma * (arrivals @ (model.weights * ratio).ravel())
            if step % width == 0:
                self.stretches[step] = stretch = Stretch(ratio, wanted * unseen)
            else:
                stretch.ratio += ratio
                stretch.unseen += wanted * unseen
        self.rewarded = Stretch(
            function.density_ratio(model.counts)(self.wanted),
            self.wanted * function.unseen(model.counts),
        )

    @staticmethod
    def of(problem: Problem) -> "Visits":
        return problem.shared("visits", lambda: Visits(problem, Transitions.of(problem)))

    @property
    def value(self) -> float:
        """The logged rewards, weighed by the ratio."""
        return float(np.vdot(self.rewarded.ratio, self._model.counts * self._model.rewards))

    @property
    def diagnostics(self) -> dict[str, float]:
        """The share of the target's steps that take an unseen action, and their number."""
        unseen = float(self.rewarded.unseen.sum())
        return {"unseen_mass": unseen / float(self.wanted.sum()), "unseen_steps": unseen}

    def emphasis(self) -> Floats:
        """Weights for a fit of limited capacity: mostly the target's visits, partly the log's.

        Iterated least squares is a contraction under the target's own distribution, and under
        the log's it need not be. The estimate also depends on errors only where the target goes.
        """
        logged = self._model.weights
        visited = logged * sum(stretch.ratio for stretch in self.stretches.values())
        shares = visited / (visited.sum() or 1), logged / (logged.sum() or 1)
        return TARGET_SHARE * shares[0] + (1 - TARGET_SHARE) * shares[1]

    def tether(self) -> Callable[[Floats, Floats], Floats]:
        """From targets and their fit, the fit held near a local one.

        A flexible fit can make a state its own successor, whose value then runs away. Local
        fits seldom do, and nor can what stays within a fixed distance of them.
        """
        weights = self.emphasis()
        local, seen = self._function.regression(weights), np.flatnonzero(weights)
        shares = weights.take(seen) / weights.sum()

        def hold(targets: Floats, fitted: Floats) -> Floats:
            centre = local(targets)
            residuals = np.abs(targets - centre).take(seen)
            mean = shares @ residuals
            # The geometric mean, so that a runaway's own residuals do not lengthen the tether.
            length = mean and TETHER * mean * np.exp(shares @ np.log(residuals / mean + 0.1))
            return fitted.clip(centre - length, centre + length)

        return hold
