"""Targets that hold no table, fits that share strength across actions, and shrunk weights."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import BEHAVIOR, TARGET, chain, cut_at_random

import opelab
from opelab import Trajectories
from opelab.data.target import Choices, Everywhere, Probabilities, Spliced
from opelab.estimators import FQE, DoublyRobust, DoublyRobustShrinkage, Problem, Switch
from opelab.evaluation.given_q import GivenQ
from opelab.function_classes import Linear, load_function
from opelab.policies import behavior

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "target", [Choices(RNG.integers(4, size=30), 4), Everywhere(np.array([0.1, 0, 0.6, 0.3]), 30)]
)
def test_a_target_answers_as_its_table_does(target):
    table, rng = Probabilities(np.array(target.table)), np.random.default_rng(1)
    actions, groups, weights = rng.integers(4, size=30), rng.integers(3, size=30), rng.random(30)
    q, keys = rng.normal(size=(3, 4)), np.arange(30)
    for ask in [
        lambda x: x.ratios(actions, weights),
        lambda x: x.at(actions),
        lambda x: x.expectation(q, groups),
        lambda x: x.sums_by(groups, 3, weights),
        lambda x: x.concentration(),
        lambda x: x.varies_within(groups, 1e-6),
        lambda x: x[groups].among(np.array([0, 2, 3, 5]), 6).table,
        lambda x: x.draws(keys).mean(axis=1),
        lambda x: Spliced(x, groups == 1, table[keys[groups == 1][::-1]]).draws(keys),
    ]:
        np.testing.assert_allclose(ask(target), ask(table))


def test_draws_have_the_targets_frequencies():
    probs = np.array([0.05, 0.0, 0.6, 0.35])
    draws = Everywhere(probs, 500).draws(np.arange(500))
    np.testing.assert_allclose(np.bincount(draws.ravel()) / draws.size, probs, atol=0.002)


def shop(n_rows, n_items, seed=0):
    """An item's worth is its quality plus its own slope times the visitor's feature."""
    rng = np.random.default_rng(seed)
    quality, slope = rng.normal(size=(2, n_items))
    x, items = rng.normal(size=n_rows), rng.integers(n_items, size=n_rows)
    best, worst = np.argsort(slope)[-n_items // 10 :], np.argsort(slope)[: n_items // 10]
    chosen = np.where(
        x > 0, *(group[(1e4 * x).astype(int) % len(group)] for group in (best, worst))
    )
    log = {"obs_x": x, "action": items, "target_action": chosen, "behavior_prob": 1 / n_items}
    log["reward"] = quality[items] + slope[items] * x + 0.3 * rng.normal(size=n_rows)
    return pd.DataFrame(log), np.mean(quality[chosen] + slope[chosen] * x)


def test_the_fit_shares_strength_and_builds_no_table(monkeypatch, tmp_path):
    log, truth = shop(40_000, 2000)
    monkeypatch.setattr(Choices, "table", property(lambda _: pytest.fail("it built the table")))
    result = opelab.evaluate(opelab.read_logs(log), function_class="linear")
    assert result["fqe"].value == pytest.approx(truth, abs=0.1)
    assert result["auto"].lower < truth < result["auto"].upper
    assert result["auto"].scores.standard_error < result["wis"].scores.standard_error / 2
    np.savez(tmp_path / "fit.npz", **result["fqe"].learned)
    q = load_function(tmp_path / "fit.npz")(log[["obs_x"]].to_numpy()[:50])
    assert np.corrcoef(q[np.arange(50), log["action"][:50]], log["reward"][:50])[0, 1] > 0.9


def test_several_steps_and_several_targets():
    log, truth = shop(12_000, 300)
    log = log.assign(episode=np.arange(len(log)) // 2, new_action=log["target_action"])
    targets = {"new": "columns:new_", "even": "uniform", "first": lambda x: np.zeros(len(x), int)}
    ranking = opelab.compare(
        opelab.read_logs(log), targets, function_class="linear", estimators="fqe"
    )
    assert ranking.evaluations["new"]["fqe"].value == pytest.approx(2 * truth, abs=0.15)
    assert ranking.evaluations["even"]["fqe"].value == pytest.approx(
        2 * log["reward"].mean(), abs=0.1
    )


@pytest.mark.parametrize("has_states", [True, False])
def test_propensities_are_estimated_by_groups_of_actions(has_states, monkeypatch):
    monkeypatch.setattr(behavior, "MAX_KEPT_PROBABILITIES", 0)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 1, 1))
    chance = 1 / (1 + np.exp(-2 * x[..., 0] * has_states))  # of the upper half of the actions
    is_upper = rng.random(chance.shape) < chance
    data = Trajectories.from_arrays(
        actions=rng.integers(100, size=chance.shape) + 100 * is_upper,
        rewards=chance,
        states=x if has_states else None,
    )
    exact = np.where(is_upper, chance, 1 - chance)[:, 0] / 100
    assert (
        np.abs(np.log(behavior.with_estimated_behavior(data).behavior_probs / exact)).mean() < 0.15
    )


@pytest.mark.parametrize("kind", [Switch, DoublyRobustShrinkage])
def test_shrinkage_runs_from_the_direct_method_to_dr(kind):
    data = cut_at_random(chain(5, 0.05).log(BEHAVIOR, TARGET, 300, 0), 0.1)
    problem = Problem(replace(data, sample_weights=1.0 + np.arange(300) % 3), 0.9)
    for threshold, same in ((0.0, FQE()), (math.inf, DoublyRobust())):
        found = problem.evaluate(kind(threshold=threshold)).value
        assert found == pytest.approx(problem.evaluate(same).value, abs=1e-12)


def test_shrinkage_is_its_formula():
    rng = np.random.default_rng(0)
    propensities, rewards = rng.uniform(0.05, 1, (2, 50, 1))
    data = Trajectories.from_arrays(
        actions=np.zeros((50, 1), int),
        rewards=rewards,
        behavior_probs=propensities,
        target_actions=np.zeros((50, 1), int),
    )
    estimators = [Switch(threshold=4.0), DoublyRobustShrinkage(threshold=4.0)]
    given = GivenQ(np.full((50, 1), 0.2))
    w, problem = 1 / propensities, Problem(data)
    for estimator, shrunk in zip(estimators, [w * (w <= 4), 16 * w / (w**2 + 16)], strict=True):
        found = problem.evaluate(replace(estimator, q=given)).value
        assert found == pytest.approx(0.2 + np.mean(shrunk * (rewards - 0.2)))


def test_auto_shrinks_a_few_heavy_weights_where_the_model_is_right():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(20_000, 1))
    chance = 1 / (1 + np.exp(2 - 2.2 * x))
    taken = 1 * (rng.random(x.shape) < chance)
    data = Trajectories.from_arrays(
        states=x[..., None],
        actions=taken,
        rewards=taken + rng.normal(size=x.shape),
        behavior_probs=np.where(taken, chance, 1 - chance),
        target_actions=np.ones_like(taken),
    )
    result = opelab.evaluate(data, estimators=["auto", "dr", "dros"], function_class=Linear("raw"))
    assert "shrinking" in result["auto"].reason
    assert abs(result["auto"].value - 1) < abs(result["dr"].value - 1)
    assert result["auto"].lower < 1 < result["auto"].upper
    assert result["dros"].learned["threshold"] < data.ratios.max()


def test_the_targets_own_confidence_steadies_the_estimate():
    """The target favours the action that pays, which the state does not show."""
    rng = np.random.default_rng(0)
    right, taken = rng.integers(5, size=(2, 2000, 1))
    target = 0.05 + 0.75 * np.eye(5)[right]
    data = Trajectories.from_arrays(
        states=rng.normal(size=(2000, 1, 1)),
        actions=taken,
        rewards=taken == right,
        behavior_probs=np.full(taken.shape, 0.2),
        target_probs=target,
    )
    result = opelab.evaluate(data, estimators=["auto", "wdr"], function_class="linear")
    assert result["auto"].value == pytest.approx(0.8, abs=1e-3)
    assert result["auto"].scores.standard_error < result["wdr"].scores.standard_error / 5


def test_items_that_were_never_logged_are_structural_doubt():
    log, _ = shop(6000, 150)
    log.loc[::20, "target_action"] = 150
    result = opelab.evaluate(opelab.read_logs(log), estimators="auto", function_class="linear")
    assert result.diagnostics["unsupported_mass"] == pytest.approx(0.05, abs=0.005)
