"""The target's value in the simulator that was learned from the log."""

import math
from dataclasses import replace

import numpy as np

from opelab.data.arrays import Floats, Ints, chunks
from opelab.data.continuous import Normal
from opelab.data.outcomes import REWARD
from opelab.estimators.correction import extreme_influence
from opelab.estimators.problem import Problem, shared, shared_by_metrics
from opelab.estimators.representation import errors_compound, periods
from opelab.estimators.simulator import Simulator, acting, can_simulate, features_at, simulator
from opelab.inference import Margins, Scores

FEWEST_ROLLOUTS, N_COMPARED, NEGLIGIBLE = 256, 128, 1e-4
# Of the jackknife's standard error. The members differ by their rows and their features' luck,
# but share whatever their class cannot fit.
REACH = 1.0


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
    return _returns(problem)[:, _place_of_metric(problem)]


@shared
def rollout_scores(problem: Problem) -> Scores:
    """The episodes' scores are those of their starts. How far the simulator's members stray from
    it stands for its bias."""
    data, strays = problem.data, _strays(problem)[:, _place_of_metric(problem)]
    doubt = REACH * math.sqrt((len(strays) - 1) * np.mean(strays**2))
    terms, extreme = (
        data.terms_of_mean(start_values(problem)),
        extreme_influence(problem, 0, Margins()),
    )
    scores = Scores.of(terms, data.n_episodes, extreme, data.clusters)
    return replace(scores, bias=Margins(doubt, doubt))


def _place_of_metric(problem: Problem) -> int:
    return [REWARD, *(problem.main or problem).data.further_metrics].index(problem.metric)


@shared_by_metrics
def _returns(problem: Problem) -> Floats:
    """(episodes, metrics)."""
    data, rng = problem.data, problem.rng("rollouts")
    rows = data.first_rows.repeat(math.ceil(FEWEST_ROLLOUTS / data.n_episodes))
    parts = [_roll(problem, simulator(problem), rows[at], rng) for at in chunks(len(rows), 512)]
    return np.vstack(parts).reshape(data.n_episodes, -1, parts[0].shape[1]).mean(axis=1)


@shared_by_metrics
def _strays(problem: Problem) -> Floats:
    """(members, metrics) each one's value less the whole's, with the same starts and noise."""
    data, whole = problem.data, simulator(problem)
    chances = data.weighted(np.ones(data.n_episodes)) / data.n_episodes
    rows = problem.rng("starts").choice(data.first_rows, N_COMPARED, p=chances)
    own, *members = (
        _roll(problem, one, rows, problem.rng("strays")).mean(axis=0)
        for one in (whole, *whole.members)
    )
    return np.array(members) - own


def _roll(problem: Problem, model: Simulator, rows: Ints, rng: np.random.Generator) -> Floats:
    """(rows, metrics) from these. None ends: each counts by its chance of going on."""
    target, features = acting(problem), features_at(problem, rows)
    assert target is not None
    totals, weights = np.zeros((len(rows), model.rewards[0].thetas.shape[1])), np.ones(len(rows))
    for _ in range(problem.data.horizon):
        policy = target(features.copy())
        assert isinstance(policy, Normal)
        features, rewards, chances = model.step(features, policy.sample(rng), rng)
        totals += weights[:, None] * rewards
        weights = problem.gamma * weights * chances
        if weights.mean() < NEGLIGIBLE:
            break
    return totals
