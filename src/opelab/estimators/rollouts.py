"""The target's value in the simulator that was learned from the log."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, Ints, chunks
from opelab.data.continuous import Normal
from opelab.data.outcomes import REWARD
from opelab.estimators.correction import extreme_influence
from opelab.estimators.problem import Problem, shared, shared_by_metrics
from opelab.estimators.representation import errors_compound, periods
from opelab.estimators.simulator import (
    N_GROUPS,
    Simulator,
    acting,
    can_simulate,
    features_at,
    simulators,
    step,
)
from opelab.inference import Margins, Scores

FEWEST_ROLLOUTS, N_COMPARED, NEGLIGIBLE = 256, 128, 1e-4
# Times the standard deviation of the members' values: they share most of what they miss.
BIAS_OF_STRAYS = 2.5
STUDENT = 1.15  # how much further a spread of ten refits must reach than a known one
# Spreads by which a rollout may overshoot the logged states in all. A fit's small errors do that
# wherever a feature has an end of its own, as a cosine does.
OVERSHOOT = 0.5


class Rolled(NamedTuple):
    returns: Floats  # (starts, metrics)
    leaving: Floats  # (starts,) the discounted chance of leaving the range of the logged states


@shared_by_metrics
def has_rollouts(problem: Problem) -> bool:
    """An imagined state has no step, so nothing may depend on that."""
    if not can_simulate(problem) or len(periods(problem).starts) > 1:
        return False
    return acting(problem) is not None


def rests_on_rollouts(problem: Problem) -> bool:
    """Whether they are the best estimate."""
    data = problem.data
    return (
        data.is_continuous
        and data.space is not None
        and errors_compound(problem)
        and has_rollouts(problem)
    )


def start_values(problem: Problem) -> Floats:
    """(episodes,) the mean return from each one's first state."""
    return _from_each_start(problem).returns[:, _place_of_metric(problem)]


def chance_of_straying(problem: Problem) -> float:
    """That the target gets to a state past the logged range, discounted by when."""
    return float(problem.data.weighted(_from_each_start(problem).leaving).mean())


@shared
def rollout_scores(problem: Problem) -> Scores:
    """The starts' scores, widened by the jackknife's error in the fits. How far the members stray
    stands for the bias."""
    data = problem.data
    members, refits = (x[:, _place_of_metric(problem)] for x in _others(problem))
    terms = data.terms_of_mean(start_values(problem))
    extreme = extreme_influence(problem, 0, Margins())
    scores = Scores.of(terms, data.n_episodes, extreme, data.clusters)
    # Each unit takes its group's pseudo-value, scaled so that they add up to the same variance.
    pseudo_values = np.zeros(N_GROUPS)
    pseudo_values[: len(refits)] = (refits.mean() - refits) * math.sqrt(
        (N_GROUPS - 1) * data.n_units
    )
    of_fits = STUDENT * pseudo_values[problem.folds(N_GROUPS)]
    doubt = BIAS_OF_STRAYS * float(members.std(ddof=1))
    widened = scores.widened(scores.influence + of_fits - of_fits.mean())
    return replace(widened, bias=Margins(doubt, doubt))


def _place_of_metric(problem: Problem) -> int:
    return [REWARD, *(problem.main or problem).data.further_metrics].index(problem.metric)


@shared_by_metrics
def _from_each_start(problem: Problem) -> Rolled:
    data, rng, whole = problem.data, problem.rng("rollouts"), simulators(problem).whole
    n_repeats = math.ceil(FEWEST_ROLLOUTS / data.n_episodes)
    rows = data.first_rows.repeat(n_repeats)
    parts = [_roll(problem, [whole], rows[at], rng)[0] for at in chunks(len(rows), 512)]
    joined = map(np.concatenate, zip(*parts, strict=True))
    return Rolled(*(x.reshape(-1, n_repeats, *x.shape[1:]).mean(axis=1) for x in joined))


@shared_by_metrics
def _others(problem: Problem) -> tuple[Floats, Floats]:
    """(simulators, metrics) the members' values and the refits'. All have the same starts and
    the same luck."""
    data, learned = problem.data, simulators(problem)
    chances = data.weighted(np.ones(data.n_episodes)) / data.n_episodes
    rows = problem.rng("starts").choice(data.first_rows, N_COMPARED, p=chances)
    members = learned.members
    rolled = _roll(problem, [*members, *learned.refits], rows, problem.rng("luck"))
    values = np.array([x.returns.mean(axis=0) for x in rolled])
    return values[: len(members)], values[len(members) :]


def _roll(
    problem: Problem, models: list[Simulator], rows: Ints, rng: np.random.Generator
) -> list[Rolled]:
    """Each from the states of these rows. None ends: each counts by its chance of going on."""
    target, features = acting(problem), np.tile(features_at(problem, rows), (len(models), 1, 1))
    assert target is not None
    shape, extent = features.shape[:2], simulators(problem).extent
    totals = np.zeros((*shape, models[0].rewards.thetas.shape[1]))
    weights, leaving, overshot = np.ones(shape), np.zeros(shape), np.zeros(features.shape)
    for _ in range(problem.data.horizon):
        policy = target(np.concatenate(features))
        assert isinstance(policy, Normal)
        noise = np.tile(rng.standard_normal((len(rows), policy.mean.shape[1])), (len(models), 1))
        actions = policy.with_noise(noise).reshape(*shape, -1)
        reached, rewards, chances = step(models, features, actions, rng)
        features, overshoot = extent.confine(reached)
        totals += weights[..., None] * rewards
        weights = problem.gamma * weights * chances
        overshot += overshoot
        leaving = np.maximum(leaving, weights * (overshot > OVERSHOOT).any(axis=2))
        if weights.mean(axis=1).max() < NEGLIGIBLE:
            break
    return list(map(Rolled, totals, leaving, strict=True))
