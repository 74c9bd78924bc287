"""Logs with features, as they really come: gaps, width, categories, no propensities, no support."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from problems import cut_at_random
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from opelab import Trajectories, compare, evaluate, read_logs
from opelab.data.target import Probabilities
from opelab.estimators.status import Kind
from opelab.function_classes import Neural
from opelab.policies.behavior import with_estimated_behavior

N, HORIZON = 500, 4


def logistic(z):
    return 1 / (1 + np.exp(-z))


def is_near(estimate, truth, most_width):
    """Within twice the interval's reach, which one trial in ten thousand would miss."""
    centre, width = (estimate.lower + estimate.upper) / 2, estimate.upper - estimate.lower
    return abs(truth - centre) < width < most_width


def chance_of_one(form, level, step):
    chances = {"constant": 0.7, "callable": 0.4 + 0.4 * level, "by step": 0.9 - 0.6 * (step % 2)}
    return chances[form] + 0 * level


def two_level_log(kind, form, seed):
    """Action 1 makes the high level likelier. The reward is the level, plus half the action."""
    rng = np.random.default_rng(seed)
    levels, actions = np.zeros((2, N, HORIZON), dtype=int)
    for step in range(HORIZON):
        rises = 0.3 + 0.4 * actions[:, step - 1] if step else 0.5
        levels[:, step] = rng.random(N) < rises
        actions[:, step] = rng.random(N) < 0.6 - 0.2 * levels[:, step]
    noise = rng.normal(size=(N, HORIZON, 5))
    gappy = np.where(rng.random(noise.shape) < 0.2, np.nan, noise)
    states = {
        "labels": levels,
        "repeating": levels[..., None] * 1.0,
        "features": np.dstack([levels, noise]),
        "missing": np.dstack([levels, gappy]),
    }[kind]
    chance, behavior = chance_of_one(form, levels, np.arange(HORIZON)), 0.6 - 0.2 * levels
    return Trajectories.from_arrays(
        states=states,
        actions=actions,
        rewards=levels + actions / 2 + 0.3 * rng.normal(size=levels.shape),
        behavior_probs=np.dstack([1 - behavior, behavior]),
        target_probs=np.dstack([1 - chance, chance]),
    )


@cache
def two_level_value(form, gamma):
    high, value = 0.5, 0.0
    for step in range(HORIZON):
        ones = np.array([1 - high, high]) @ chance_of_one(form, np.arange(2), step)
        value, high = value + gamma**step * (high + ones / 2), 0.3 + 0.4 * ones
    return value


CLASSES = {name: name for name in ("auto", "tabular", "linear", "trees")} | {
    "nn": Neural(budget=100)
}
KINDS = ["labels", "repeating", "features", "missing"]
FORMS = ["constant", "callable", "by step"]
CASES = list(product([True, False], [False, True], FORMS, [0, 1], [1.0, 0.6]))


def share_of_cases(kind, function_class):
    """A twelfth of them, with their seeds. Over all kinds and classes every case occurs, and so
    does every pair of options, with the two that follow the seed."""
    row, column = KINDS.index(kind), [*CLASSES].index(function_class)
    latin_square = []
    for seed, case in enumerate(CASES):
        has_propensities, is_censored, form, history, gamma = case
        places = row, column, has_propensities, is_censored, FORMS.index(form), history, gamma == 1
        if sum(places) % len(KINDS) == 0:
            latin_square.append((seed, case))
    return latin_square[(2 * column + 1) % 3 :: 3]


@pytest.mark.parametrize("function_class", CLASSES)
@pytest.mark.parametrize("kind", KINDS)
def test_every_pair_of_options(kind, function_class):
    for seed, case in share_of_cases(kind, function_class):
        has_propensities, is_censored, form, history, gamma = case
        data = two_level_log(kind, form, seed)
        weights = 1.0 + np.arange(N) % 2 * (seed % 5 == 0)
        data, design_effect = (
            replace(data, sample_weights=weights),
            N * weights @ weights / weights.sum() ** 2,
        )
        data = cut_at_random(data, 0.1, seed, seed % 3 == 0) if is_censored else data
        if not has_propensities:
            data = replace(data, behavior_probs=None, behavior_dist=None)

        def policy(seen):
            chance = chance_of_one("callable", seen.reshape(len(seen), -1)[:, 0], 0)
            return np.column_stack([1 - chance, chance])

        result = evaluate(
            data,
            gamma,
            estimators=["auto", "fqe", "wdr"],
            target={"constant": [0.3, 0.7], "callable": policy, "by step": None}[form],
            history=history,
            function_class=CLASSES[function_class],
        )
        result.to_dict()
        is_hopeless = function_class == "tabular" and kind in ("features", "missing")
        if is_hopeless and not has_propensities:
            assert result["auto"].status.kind is Kind.UNTRUSTED, case
            continue
        for name in ["auto"] if is_hopeless else result:
            most_width = design_effect * (1.5 if name == "wdr" else 0.75)
            assert is_near(result[name], two_level_value(form, gamma), most_width), (name, case)


@pytest.mark.parametrize("kind", ["labels", "missing"])
def test_threads_change_no_result(kind, monkeypatch):
    monkeypatch.setattr("opelab.data.threads.FEWEST_ROWS", 1)
    monkeypatch.setattr("opelab.data.arrays.CHUNK_ENTRIES", 1)
    pools = []
    monkeypatch.setattr(
        "opelab.data.threads.ThreadPoolExecutor", lambda n: pools.append(n) or ThreadPoolExecutor(n)
    )

    def numbers(n_threads):
        with threadpool_limits(n_threads, "blas"):
            result = evaluate(two_level_log(kind, "by step", 0), estimators=["auto", "fqe"])
        return np.array([(x.value, x.lower, x.upper) for x in result.values()])

    alone = numbers(1)
    assert not pools
    assert numbers(3) == pytest.approx(alone, rel=1e-4)
    assert set(pools) == {3}


def bandit_frame(n, n_features, n_actions=2, seed=0):
    """The uniform policy is worth 0.5. The log favours action 0 where that pays."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, n_features))
    favoured = rng.random(n) < 0.6 * logistic(2 * x[:, -1])
    actions = np.where(favoured, 0, rng.integers(n_actions, size=n))
    frame = pd.DataFrame(x).add_prefix("obs_")
    rewards = 0.5 + x[:, -1] * (actions % 2 == 0) + 0.5 * rng.normal(size=n)
    return pd.concat([frame, pd.DataFrame({"action": actions, "reward": rewards})], axis=1)


def test_forty_features_with_gaps_and_no_propensities():
    frame = bandit_frame(4000, 40)
    frame.iloc[:, :39] = frame.iloc[:, :39].mask(np.random.default_rng(1).random((4000, 39)) < 0.2)
    result = evaluate(read_logs(frame, target="uniform"))
    assert result["naive"].lower > 0.5
    assert is_near(result["auto"], 0.5, 0.1)


def test_five_hundred_features():
    result = evaluate(read_logs(bandit_frame(3000, 500), target="uniform"), estimators=["auto"])
    assert is_near(result["auto"], 0.5, 0.14)


def test_a_thousand_actions():
    result = evaluate(
        read_logs(bandit_frame(12_000, 4, 1000), target="uniform"), estimators=["auto"]
    )
    assert is_near(result["auto"], 0.5, 0.12)


def test_a_category_with_thousands_of_levels_is_learned():
    rng = np.random.default_rng(0)
    shops, effects = rng.integers(2000, size=40_000), rng.choice([-2.0, 2.0], 2000)
    actions = rng.random(40_000) < 0.2
    frame = {
        "obs_shop": np.char.add("shop ", shops.astype(str)),
        "obs_noise": rng.normal(size=40_000),
        "action": actions * 1,
        "reward": effects[shops] + actions + 0.3 * rng.normal(size=40_000),
        "behavior_prob": np.where(actions, 0.2, 0.8),
    }
    result = evaluate(read_logs(frame, target=[0, 1.0]), estimators=["auto", "wis"])
    width = result["wis"].upper - result["wis"].lower
    assert is_near(result["auto"], 1 + effects.mean(), 0.7 * width)


def test_estimated_propensities_are_as_good_as_a_logistic_regression_that_is_true():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 1, 20))
    chance = logistic(x[..., 0] @ np.ones((1, 1)) + x[..., 1:].sum(axis=2) / 5)
    actions = rng.random((8000, 1)) < chance
    data = Trajectories.from_arrays(states=x, actions=actions, rewards=actions)
    plain = LogisticRegression().fit(x[:, 0], actions[:, 0]).predict_proba(x[:, 0])
    ours, theirs = (
        np.abs(np.log(probs[:, 1:] / chance)).mean()
        for probs in (with_estimated_behavior(data).behavior_dist, plain)
    )
    assert ours < 1.1 * theirs


def region_log(barred_above, *, propensities, n=4000):
    """Action 1 is never taken where feature 0 is above a bar, and there it would pay nothing."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(n, 2, 6))
    chance = np.where(x[..., 0] > barred_above, 0, 0.1 + 0.6 * x[..., 1])
    actions = rng.random((n, 2)) < chance
    return Trajectories.from_arrays(
        states=x,
        actions=actions,
        rewards=actions,
        behavior_probs={
            "all": np.dstack([1 - chance, chance]),
            "logged": np.where(actions, chance, 1 - chance),
            "none": None,
        }[propensities],
    )


@pytest.mark.parametrize("propensities", ["all", "logged", "none"])
def test_the_report_of_unseen_actions_is_true(propensities):
    full = evaluate(region_log(1.0, propensities=propensities), target=[0.5, 0.5])
    assert full.diagnostics["unseen_mass"] == 0
    assert is_near(full["auto"], 1.0, 0.1)

    barred = evaluate(region_log(0.6, propensities=propensities), target=[0.5, 0.5])
    assert barred.diagnostics["unseen_mass"] == pytest.approx(0.2, abs=0.025)
    assert barred["auto"].lower < 0.6 < 1.0 < barred["auto"].upper < barred["auto"].lower + 1.2
    assert "extrapolation" in barred.reason


@pytest.mark.parametrize("has_propensities", [True, False])
def test_a_deterministic_rule_is_recognised(has_propensities):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 1, 5))
    actions = x[..., 0] + x[..., 1] > 0
    data = Trajectories.from_arrays(
        states=x,
        actions=actions,
        rewards=x[..., 2] + actions + 0.3 * rng.normal(size=(4000, 1)),
        behavior_probs=np.ones((4000, 1)) if has_propensities else None,
    )
    result = evaluate(data, target=[0.1, 0.9])
    assert result["auto"].value == pytest.approx(0.9, abs=0.15)
    assert "a deterministic rule" in result.reason
    assert "extrapolation" in result.reason
    assert sum("deterministic rule" in line for line in result.warnings) == 1
    assert not any("weight" in line for line in result.warnings)
    assert result.diagnostics["unsupported_mass"] == pytest.approx(0.5, abs=0.05)


def test_a_reward_that_is_paid_only_at_the_last_step():
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(3000, 8))
    total = actions.cumsum(axis=1)
    x = np.dstack([total - actions + rng.normal(size=(3000, 1)), rng.normal(size=(3000, 8, 3))])
    data = Trajectories.from_arrays(
        states=x,
        actions=actions,
        rewards=(np.arange(8) == 7) * (x[..., 0] + actions),
        behavior_probs=np.full((3000, 8), 0.5),
    )
    result = evaluate(data, target=[0.2, 0.8], estimators=["auto", "fqe"])
    assert is_near(result["auto"], 6.4, 0.3)
    assert result["fqe"].value == pytest.approx(6.4, abs=0.2)


def test_candidates_with_opposite_schedules_are_told_apart():
    rng, shape, gamma = np.random.default_rng(0), (1000, 8), 0.6
    actions, early = rng.integers(2, size=shape), np.where(np.arange(8) < 4, 0.9, 0.1)
    data = Trajectories.from_arrays(
        actions=actions,
        rewards=actions - 0.5 + 0.1 * rng.normal(size=shape),
        states=rng.normal(size=(*shape, 2)),
        target_probs=np.broadcast_to(np.column_stack([1 - early, early]), (*shape, 2)),
        behavior_probs=np.full(shape, 0.5),
    )
    candidates = {"early": data, "late": replace(data, target=Probabilities(1 - data.target_probs))}
    options = {"estimators": ["auto", "fqe", "mdp"], "function_class": "linear"}
    found = compare(data, candidates, gamma, intervals=False, **options).evaluations["early"]
    truth = gamma ** np.arange(8) @ (early - 0.5)
    assert [x.value for x in found.values()] == pytest.approx([truth] * 3, abs=0.05)
