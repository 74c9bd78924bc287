"""A control variate for the logged returns, against which a target's lift is measured."""

from opelab.estimators.cross_fitting import nuisances
from opelab.estimators.problem import Problem
from opelab.estimators.representation import modelled
from opelab.estimators.status import NoEstimate
from opelab.estimators.support import unsupported
from opelab.inference import Scores


def advantage_control(problem: Problem) -> Scores | None:
    """sum_t gamma^t rho_t (Q(s_t, a_t) - V(s_t)), whose expectation is 0 whatever Q is.

    A logged return holds the luck of its actions, which an estimate on Q has taken out. Left in
    their difference, that luck would not fade as the target nears the behaviour policy.
    """
    data = problem.data
    try:
        if data.behavior_is_estimated or unsupported(modelled(problem)).share:
            return None
        taken, expected = nuisances(modelled(problem)).values
    except NoEstimate:
        return None
    terms = data.episode_sums(problem.discounts[data.steps] * data.ratios * (taken - expected))
    return Scores.of(data.terms_of_mean(terms), data.n_episodes, groups=data.clusters)
