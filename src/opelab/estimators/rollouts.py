"""The target's value in simulators that were learned from the log."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opelab.data.arrays import Floats, chunks
from opelab.data.continuous import Normal
from opelab.data.target import Target
from opelab.estimators.correction import extreme_influence
from opelab.estimators.problem import Problem, shared, shared_by_metrics
from opelab.estimators.representation import errors_compound, periods
from opelab.estimators.simulator import Model, acting, can_simulate, features_at, models
from opelab.inference import Margins, Scores

FEWEST_ROLLOUTS, NEGLIGIBLE = 256, 1e-4
# Of the jackknife's standard error. The simulators differ by their rows and their features' luck,
# but share whatever their class cannot fit.
REACH = 2.0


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
    """(simulators, episodes) the mean return from each episode's first state."""
    metrics = [one.metric for one in (problem.main or problem).for_each_metric()]
    return _returns(problem)[..., metrics.index(problem.metric)]


@shared
def rollout_scores(problem: Problem) -> Scores:
    """The episodes' scores are those of their starts. The simulators' spread is its bias."""
    data, values = problem.data, start_values(problem)
    means = np.average(values, axis=1, weights=data.sample_weights)
    doubt = REACH * math.sqrt(len(means) - 1) * float(means.std())
    terms, extreme = (
        data.terms_of_mean(values.mean(axis=0)),
        extreme_influence(problem, 0, Margins()),
    )
    scores = Scores.of(terms, data.n_episodes, extreme, data.clusters)
    return replace(scores, bias=Margins(doubt, doubt))


@shared_by_metrics
def _returns(problem: Problem) -> Floats:
    """(simulators, episodes, metrics). All draw the same noise, so only their fits differ."""
    data, target = problem.data, acting(problem)
    assert target is not None
    n_repeats = math.ceil(FEWEST_ROLLOUTS / data.n_episodes)
    starts = features_at(problem, data.first_rows.repeat(n_repeats))

    def in_one(model: Model) -> Floats:
        rng = problem.rng("rollouts")
        parts = [_roll(problem, model, target, starts[at], rng) for at in chunks(len(starts), 512)]
        return np.vstack(parts).reshape(data.n_episodes, n_repeats, -1).mean(axis=1)

    return np.array(list(map(in_one, models(problem))))  # a user's policy may not be thread-safe


def _roll(
    problem: Problem,
    model: Model,
    target: Callable[[Floats], Target],
    features: Floats,
    rng: np.random.Generator,
) -> Floats:
    """An episode is never ended. It counts by its chance of having gone on."""
    totals, weights = (
        np.zeros((len(features), model.rewards.thetas.shape[1])),
        np.ones(len(features)),
    )
    for _ in range(problem.data.horizon):
        policy = target(features.copy())
        assert isinstance(policy, Normal)
        features, rewards, chances = model.step(features, policy.sample(rng), rng)
        totals += weights[:, None] * rewards
        weights = problem.gamma * weights * chances
        if weights.mean() < NEGLIGIBLE:
            break
    return totals
