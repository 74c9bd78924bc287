"""Structural doubt: the target's mass where the behaviour policy never goes."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Floats, Ints, chunks, divide, sum_by
from opelab.data.continuous import Normal, reach
from opelab.estimators.bandwidth import correcting_ratios
from opelab.estimators.cross_fitting import nuisances, unseen_steps
from opelab.estimators.fits import whole_occupancy
from opelab.estimators.problem import Problem, shared, shared_by_metrics
from opelab.estimators.representation import modelled, representation
from opelab.estimators.rollouts import chance_of_straying, rests_on_rollouts
from opelab.estimators.status import NoEstimate
from opelab.inference import Margins
from opelab.inference.scores import effective_size
from opelab.policies.behavior import folds_of_rows
from opelab.policies.density import Density

SIGNIFICANT = 3.0  # standard errors by which the mean ratio must fall short of 1
ROUNDING = 0.0101  # probabilities may be written with two decimals
MAX_PAIRS = 2 * 10**6  # of rows and actions that an estimated behaviour policy is examined on


class Unsupported(NamedTuple):
    share: float = 0.0  # of the target's steps
    steps: float = 0.0  # discounted, in an episode
    chance: float = 0.0  # at most, that an episode has such a step
    advantage: float = 0.0  # what the model supposes that such episodes gain over the others

    def margins(self, problem: Problem, value: float) -> Margins:
        """Those episodes may have any return."""
        low, high = problem.bounds.likely
        supposed = min(max(value + self.advantage, low), high)
        margins = Margins(supposed - low, high - supposed).times(self.chance)
        return margins.at_least(problem.bounds.likely_room(value).times(self.chance**2))


@shared
def unsupported(problem: Problem) -> Unsupported:
    if rests_on_rollouts(problem):
        return _of_rollouts(problem)
    data, found = problem.data, nuisances(problem)
    visits, n_steps = found.state_ratios.clip(0), found.n_steps
    visits = divide(visits, visits.sum(), 1 / data.n_rows)
    if data.behavior_probs is None:
        is_table = problem.function_class.is_table_for(data)
        steps = unseen_steps(whole_occupancy(problem)) if is_table else 0.0
        return Unsupported(steps / n_steps, steps, min(steps, 1.0))
    share, error = unsupported_share(data, visits)
    if not share:
        return Unsupported()
    # Logged actions, weighed by the ratio, stand for the supported part of V. This is the rest.
    taken, expected = found.values
    weights = sum_by(data.steps, visits, data.longest)
    usual = divide(sum_by(data.steps, visits * expected, data.longest), weights)[data.steps]
    advantage = visits @ (expected - usual - data.ratios * (taken - usual)) / share
    if data.behavior_dist is None and (masses := unsupported_masses(data)) is not None:
        advantage = divide(visits @ (masses * (expected - usual)), visits @ masses)
    chance = min((share + 2 * error) * n_steps, 1.0)
    return Unsupported(share, share * n_steps, chance, float(advantage))


def _of_rollouts(problem: Problem) -> Unsupported:
    """By the target's actions in the logged states, and by the states that it gets to."""
    data = problem.data
    visits = data.weighted_rows(problem.discounts[data.steps])
    n_steps, visits = data.discounted_length(problem.gamma), visits / visits.sum()
    share, error = unsupported_share(data, visits)
    if share and data.behavior_reach is None:
        # Each logged density may be of one policy among several, and a simulator learns from all.
        share, error = _share_of_masses(
            replace(data, behavior_reach=_reach_of_log(problem)), visits
        )
    straying = chance_of_straying(problem)
    chance = min((share + 2 * error) * n_steps + straying, 1.0)
    return Unsupported(max(share, straying), max(share * n_steps, straying), chance)


@shared_by_metrics
def _reach_of_log(problem: Problem) -> Floats:
    """(2, rows, dimensions) the ends of what was done in states like each row's."""
    if problem.sibling is not None:
        return _reach_of_log(problem.sibling)
    rng = problem.rng("reach")
    return Density(problem.data, folds_of_rows(problem.data, rng), rng).reach


@shared
def chance_of_leaving(problem: Problem) -> float:
    """At most, that an episode has an unsupported step: in the logged states or, if a model has
    been fitted, in the target's own."""
    (chance,) = chances_of_leaving(problem, [np.arange(problem.data.n_episodes)])
    if problem.data.space is not None and modelled(problem).has_done(representation):
        with suppress(NoEstimate):
            return max(float(chance), unsupported(modelled(problem)).chance)
    return float(chance)


def chances_of_leaving(problem: Problem, segments: list[Ints]) -> Floats:
    """At most, that an episode of each segment has an unsupported step in the logged states."""
    data = problem.data
    masses = unsupported_masses(data)
    if masses is None and data.behavior_is_estimated:
        return np.zeros(len(segments))
    discounts, weights = problem.discounts[data.steps], data.weighted(np.ones(data.n_episodes))
    lacks = data.episode_sums(
        discounts * (1 - correcting_ratios(data) if masses is None else masses)
    )
    means = np.array([np.average(lacks[own], weights=weights[own]) for own in segments])
    errors = lacks.std() / np.sqrt([effective_size(weights[own]) for own in segments])
    is_shown = means > 0
    if masses is None:  # what the whole log is seen to lack may be in any segment
        rounding = ROUNDING * discounts.sum() / data.n_episodes
        is_shown = means > np.maximum(SIGNIFICANT * errors, rounding)
        is_shown |= shortfall(data, data.row_sample_weights / data.reaching.sum())[0] > 0
    return np.where(is_shown, means + 2 * errors, 0.0).clip(0, 1)


def unsupported_share(data: Trajectories, visits: Floats) -> tuple[float, float]:
    """Of the target's steps, with its standard error. `visits` (rows,) sums to 1."""
    found = _share_of_masses(data, visits)
    # Logged densities may end within the range of all rows, which only their ratios can show.
    is_told = data.behavior_dist is not None or data.behavior_reach is not None
    if is_told and (found[0] or data.behavior_is_estimated):
        return found
    return max(found, shortfall(data, visits))


def _share_of_masses(data: Trajectories, visits: Floats) -> tuple[float, float]:
    if (masses := unsupported_masses(data)) is None:
        return 0.0, 0.0
    share = float(visits @ masses)
    return share, float(np.linalg.norm(visits * (masses - share)))


def unsupported_masses(data: Trajectories) -> Floats | None:
    """(rows,) the target's on actions that the behaviour is known never to take, if it has any."""
    if isinstance(data.target, Normal):
        assert data.clipped_at is not None
        low, high = reach(data.actions) if data.behavior_reach is None else data.behavior_reach
        masses = data.target.mass_outside(low, high, data.clipped_at)
        return masses if masses.sum() >= 1 else None
    if data.behavior_dist is not None:
        return target_mass_below(data, never_taken(data))
    return None if data.is_continuous or not data.has_whole_target else _never_logged(data)


def _never_logged(data: Trajectories) -> Floats | None:
    """Chance leaves out about as much of the target's mass as it logs just once (Good, 1953)."""
    if (counts := np.bincount(data.actions, minlength=data.n_actions)).all():
        return None
    rows = np.zeros(data.n_rows, np.int64)
    absent, lone = (data.target.expectation(1.0 * (counts == x)[None], rows) for x in (0, 1))
    return absent if absent.sum() > 2 * lone.sum() + SIGNIFICANT else None


def shortfall(data: Trajectories, visits: Floats) -> tuple[float, float]:
    """The mean ratio falls short of 1 by just the mass that the log lacks."""
    ratios = correcting_ratios(data)  # a wide kernel would spill where the target never goes
    lack = float(1 - visits @ ratios)
    error = float(np.linalg.norm(visits * (ratios - 1 + lack)))
    return (lack, error) if lack > max(SIGNIFICANT * error, ROUNDING) else (0.0, 0.0)


def target_mass_below(data: Trajectories, never: float) -> Floats | None:
    """(rows,) on the actions that the behaviour gives at most `never`, if there are any."""
    behavior = data.behavior_dist
    assert behavior is not None
    if behavior.min() > never:
        return None
    return np.concatenate(
        [
            (data.target[rows].table * (behavior[rows] <= never)).sum(axis=1)
            for rows in chunks(data.n_rows, data.n_actions)
        ]
    )


def never_taken(data: Trajectories) -> float:
    """The probability at and below which actions are all but never logged: 0, unless estimated.

    In the order of their probabilities, pairs of a row and an action count as rare for as long as
    the target's mass is over sqrt(rows) times the number taken: weights past that point do more
    harm than good (Ionides, 2008). They count as never taken if it is five times that.
    """
    assert data.behavior_dist is not None
    if not data.behavior_is_estimated:
        return 0.0
    rows = slice(None, None, data.n_rows * data.n_actions // MAX_PAIRS + 1)
    probs, actions = data.behavior_dist[rows], data.actions[rows]
    is_low = probs < 0.5 / data.n_actions
    levels, places = np.unique(probs[is_low], return_inverse=True)
    masses = sum_by(places, data.target[rows].table[is_low], len(levels)).cumsum()
    is_taken = actions[:, None] == np.arange(data.n_actions)
    counts, ratio = sum_by(places, is_taken[is_low], len(levels)).cumsum(), math.sqrt(len(actions))
    excess = masses - ratio * (counts + 2)
    if not len(excess) or excess[best := int(excess.argmax())] <= 0:
        return 0.0
    return float(levels[best]) if masses[best] > 5 * ratio * counts[best] else 0.0
