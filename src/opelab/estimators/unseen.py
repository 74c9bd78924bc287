"""Pairs that a table has no row for, and so values at their state's mean."""

import numpy as np

from opelab.data.arrays import divide, norm
from opelab.estimators.cross_fitting import unseen_steps
from opelab.estimators.fits import whole_fit, whole_occupancy
from opelab.estimators.problem import Problem
from opelab.inference import Margins


def unseen_in_table(problem: Problem) -> dict[str, float]:
    """The share of the target's steps that take an unseen pair, and their number an episode."""
    if not problem.function_class.is_table_for(problem.data):
        return {}
    occupancy = whole_occupancy(problem)
    steps = unseen_steps(occupancy)
    return {"unseen_mass": steps / occupancy.n_steps, "unseen_steps": steps}


def bias_of_guesses(problem: Problem) -> Margins:
    """If the behaviour policy favours good actions, the unseen ones are worse than the mean. Only
    true propensities could correct that, but the seen pairs show it: within states, Q is regressed
    on the actions' frequencies, and the line is followed down to a frequency of 0."""
    if not unseen_steps(whole_occupancy(problem)):
        return Margins()
    fit, shape = whole_fit(problem), (-1, problem.data.n_actions)
    counts = fit.sums.rewards[0].gram.reshape(shape)
    sizes = counts.sum(axis=1, keepdims=True)
    both = np.stack([counts / (sizes + counts.shape[1]), fit.q.first.reshape(shape)])
    frequencies, q = both - divide((counts * both).sum(axis=2, keepdims=True), sizes)
    if not (spread := float(np.sum(counts * frequencies**2))) > 1e-9:
        return Margins()
    slope = float(np.sum(counts * frequencies * q)) / spread
    error = norm((counts * frequencies * (q - slope * frequencies)).sum(axis=1)) / spread
    visits = whole_occupancy(problem).by_period[0].reshape(shape)
    reach = float(np.sum(visits * frequencies, where=counts == 0))
    bias, noise = reach * slope, 2 * abs(reach) * error
    return Margins(noise - bias, noise + bias).at_least(Margins())
