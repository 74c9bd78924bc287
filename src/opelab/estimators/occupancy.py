"""Where the target policy goes, according to the logged transitions."""

from collections.abc import Iterator

import numpy as np

from opelab.data.arrays import Floats, sum_by
from opelab.estimators.problem import Problem
from opelab.estimators.transitions import Transitions
from opelab.function_classes import Linear
from opelab.function_classes.base import Averager

NEGLIGIBLE = 1e-4  # share of the mass at which following it further changes nothing
TARGET_SHARE = 0.9
GUIDE = Linear(max_features=1024)


def visits(problem: Problem, model: Transitions) -> Iterator[tuple[Floats, Floats]]:
    """For each step, the target's discounted mass on each (state, action), and the same mass
    moved onto pairs whose outcome is known, as an averaging fit would move it."""
    data = problem.data
    guide = GUIDE.on(model.space, problem.seed)
    assert isinstance(guide, Averager)
    carry, arrivals = guide.transpose(model.weights), model.successors.T.tocsr()
    starts = data.numbered_states()[1][data.first_rows]
    mass = sum_by(starts, None, model.space.size) / data.n_episodes
    for _ in range(data.horizon):
        wanted = mass[:, None] * model.policy
        carried = carry(wanted)
        yield wanted, carried
        mass = problem.gamma * (arrivals @ carried.ravel())
        if mass.sum() < NEGLIGIBLE:
            return


def emphasis(problem: Problem, model: Transitions) -> Floats:
    """Weights for a fit of limited capacity: mostly the target's visits, partly the log's.

    Iterated least squares is a contraction under the target's own distribution, and under the
    log's it need not be. The estimate also depends on errors only where the target goes.
    """
    total = np.zeros(model.weights.shape)
    for _, carried in visits(problem, model):
        total += carried
    return (
        TARGET_SHARE * total / total.sum()
        + (1 - TARGET_SHARE) * model.weights / model.weights.sum()
    )
