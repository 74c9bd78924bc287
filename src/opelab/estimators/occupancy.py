"""Where the target policy goes, according to the logged transitions."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from opelab.data.arrays import Floats, sum_by
from opelab.estimators.problem import Problem
from opelab.estimators.transitions import Transitions
from opelab.function_classes import Linear
from opelab.function_classes.base import Averager

NEGLIGIBLE = 1e-4  # share of the mass at which following it further changes nothing
TARGET_SHARE = 0.9
TETHER = 6  # times the averaging fit's typical residual
GUIDE = Linear(max_features=1024)
MAX_KEPT = 4 * 10**6  # entries: beyond this, neighbouring steps are summed


@dataclass
class Stretch:
    """The target's discounted mass over some steps, as (states, actions) arrays."""

    carried: Floats  # moved onto pairs whose outcome is known, as an averaging fit moves it
    unseen: Floats  # the part that had to be moved because nothing was known


class Visits:
    """The target's mass, followed forward through an averaging model of the transitions."""

    def __init__(self, problem: Problem, model: Transitions) -> None:
        data, self._model = problem.data, model
        guide = GUIDE.on(model.space, problem.seed)
        assert isinstance(guide, Averager)
        carry, unseen = guide.transpose(model.weights), guide.unseen(model.weights)
        self._guide = guide
        arrivals = model.successors.T.tocsr()
        n_steps = problem.steps_that_matter(NEGLIGIBLE)
        width = math.ceil(n_steps / max(MAX_KEPT // unseen.size, 4))

        starts = data.numbered_states()[1][data.first_rows]
        mass = sum_by(starts, None, model.space.size) / data.n_episodes
        self.wanted = np.zeros(unseen.shape)  # summed over all steps
        self.stretches: dict[int, Stretch] = {}  # by first step; the horizon's last leads nowhere
        for step in range(n_steps):
            wanted = mass[:, None] * model.policy
            self.wanted += wanted
            if step == data.horizon - 1 or mass.sum() < NEGLIGIBLE:
                break
            carried = carry(wanted)
            mass = problem.gamma * (arrivals @ carried.ravel())
            if step % width == 0:
                self.stretches[step] = stretch = Stretch(carried, wanted * unseen)
            else:
                stretch.carried = stretch.carried + carried
                stretch.unseen += wanted * unseen
        self.rewarded = Stretch(
            guide.transpose(model.counts)(self.wanted), self.wanted * guide.unseen(model.counts)
        )

    @staticmethod
    def of(problem: Problem) -> "Visits":
        return problem.shared("visits", lambda: Visits(problem, Transitions.of(problem)))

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
        visited = np.zeros(logged.shape)
        for stretch in self.stretches.values():
            visited += stretch.carried
        shares = visited / (visited.sum() or 1), logged / (logged.sum() or 1)
        return TARGET_SHARE * shares[0] + (1 - TARGET_SHARE) * shares[1]

    def tether(self) -> Callable[[Floats, Floats], Floats]:
        """From targets and their fit, the fit held near the targets' local average.

        A flexible fit can make a state its own successor, whose value then runs away. The
        averages cannot, so neither can what stays within a fixed distance of them.
        """
        average, weights = self._guide.averaging(self._model.weights), self.emphasis()
        seen = np.flatnonzero(weights)
        shares = weights.take(seen) / weights.sum()

        def hold(targets: Floats, fitted: Floats) -> Floats:
            centre = average(targets)
            residuals = np.abs(targets - centre).take(seen)
            mean = shares @ residuals
            # The geometric mean, so that a runaway's own residuals do not lengthen the tether.
            length = mean and TETHER * mean * np.exp(shares @ np.log(residuals / mean + 0.1))
            return fitted.clip(centre - length, centre + length)

        return hold
