"""Ratios that value an action which the behaviour never takes as those that it does take there."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from opelab.data.arrays import Floats, divide, frozen
from opelab.estimators.kernels import Kernel, is_table
from opelab.estimators.problem import Problem, shared
from opelab.estimators.support import never_taken, shortfall, target_mass_below

N_REGIONS = 256  # on features, in which the ratios' shortfall is measured


class BackedOff(NamedTuple):
    """rho + u, where u is the target's mass on such actions. Its mean in any state is 1."""

    ratios: Floats  # (rows,)
    shares: Floats | None = None  # (rows,) u's, unless it is 0 throughout


@shared
def backed_off(problem: Problem) -> BackedOff:
    data, ratios = problem.data, problem.data.ratios
    if data.behavior_dist is None:
        masses = _located_shortfall(problem)
    else:
        masses = target_mass_below(data, never_taken(data))
    # Where no row has weight, the log says nothing of the target.
    if masses is None or not masses.any() or not ratios.any():
        return BackedOff(ratios)
    return BackedOff(frozen(ratios + masses), divide(masses, ratios + masses))


def _located_shortfall(problem: Problem) -> Floats | None:
    """Without the other actions' probabilities, u is what a region's mean ratio lacks of 1. Some
    lack a little by chance, so all are scaled to what the whole log lacks."""
    data, counts = problem.data, problem.data.row_sample_weights
    whole, _ = shortfall(data, counts / data.reaching.sum())
    if not whole:
        return None
    if is_table(problem):
        states = data.numbered_states()[1]
        regions = sparse.csr_array((np.ones(data.n_rows), states, np.arange(data.n_rows + 1)))
    else:
        regions = Kernel.about_landmarks(problem, N_REGIONS, counts).shares[: data.n_rows]
    masses = regions @ divide((counts * (1 - data.ratios)) @ regions, counts @ regions).clip(0)
    return masses * whole / np.average(masses, weights=counts)
