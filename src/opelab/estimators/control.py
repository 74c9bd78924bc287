"""Control variates: estimates of 0, which show how much luck a log has had."""

from opelab.data.arrays import Floats
from opelab.estimators.cross_fitting import nuisances
from opelab.estimators.problem import Problem
from opelab.estimators.representation import modelled
from opelab.estimators.rollouts import rests_on_rollouts
from opelab.estimators.status import NoEstimate
from opelab.estimators.support import unsupported
from opelab.inference import Scores


def advantage_control(problem: Problem) -> Scores | None:
    """sum_t gamma^t rho_t (Q(s_t, a_t) - V(s_t)), whose expectation is 0 whatever Q is.

    A logged return holds the luck of its actions, which an estimate on Q has taken out. Left in
    their difference, that luck would not fade as the target nears the behaviour policy.
    """
    try:
        if rests_on_rollouts(problem):  # which need no Q
            return None
        if problem.data.behavior_is_estimated or unsupported(modelled(problem)).share:
            return None
        taken, expected = nuisances(modelled(problem)).values
    except NoEstimate:
        return None
    return _of_discounted(problem, problem.data.ratios * (taken - expected))


def ratio_control(problem: Problem) -> Scores:
    """sum_t gamma^t (rho_t - 1), whose expectation is 0 wherever the target has support."""
    return _of_discounted(problem, problem.data.ratios - 1)


def _of_discounted(problem: Problem, by_row: Floats) -> Scores:
    data = problem.data
    terms = data.episode_sums(problem.discounts[data.steps] * by_row)
    return Scores.of(data.terms_of_mean(terms), data.n_episodes, groups=data.clusters)
