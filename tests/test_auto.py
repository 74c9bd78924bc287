"""Choosing from the data: `auto`, its baselines, Lepski's principle, memory and pixels."""

from dataclasses import replace

import numpy as np
import pytest
from problems import BEHAVIOR, TARGET, chain, constant_log, cut_at_random, values

from opelab import Trajectories, evaluate
from opelab.data.history import with_history
from opelab.envs import GridWorld, RandomMDP, Simulator, ToyGraph, optimal_q
from opelab.envs.sepsis import Sepsis, clinicians
from opelab.estimators import FQE, IH, MAGIC, MDP, DoubleRL, Problem, StateActionRatio
from opelab.evaluation.auto import Auto
from opelab.evaluation.baselines import OPERA, SLOPE
from opelab.function_classes import Convolutional, load_function
from opelab.function_classes.tabular import Means
from opelab.inference.lepski import lepski
from opelab.policies import EpsilonGreedy, Fixed

FAR, AIM = Fixed([0.2, 0.8]), Fixed([0.8, 0.2])


def graph(horizon, n_episodes, seed=0, behavior=FAR, **options):
    simulator = Simulator(lambda: ToyGraph(horizon, **options), horizon)
    data = simulator.log(behavior, AIM, n_episodes, seed)
    return Problem(data, 0.98, seed=seed), simulator.truth(AIM, 0.98).value


@pytest.mark.parametrize("n_episodes", [4, 100])
def test_in_a_table_the_state_action_ratio_is_fqe(n_episodes):
    data = cut_at_random(chain(8, 0.1).log(BEHAVIOR, TARGET, n_episodes, seed=1), 0.1)
    data = replace(data, behavior_probs=None, behavior_dist=None)
    got = values(data, {"fqe": FQE(), "ratio": StateActionRatio(), "drl": DoubleRL()}, 0.9)
    assert got["ratio"] == pytest.approx(got["fqe"], abs=1e-10)
    assert got["drl"] != pytest.approx(got["fqe"], abs=1e-10)


def test_drl_mends_a_wrong_q(monkeypatch):
    simulator = chain(6)
    data, truth = simulator.log(BEHAVIOR, TARGET, 20_000, seed=0), simulator.truth(TARGET, 1).value
    monkeypatch.setattr(Means, "bounded", lambda self, sums: 0.7 * self(sums))
    got = values(data, {"fqe": FQE(), "drl": DoubleRL()})
    assert got["fqe"] < 0.7 * truth
    assert got["drl"] == pytest.approx(truth, rel=0.01)


def test_lepski():
    deviations = np.array([0.01, 0.1, 1.0])
    assert lepski(np.array([0.0, 0.1, 1.5]), deviations) == 0
    assert lepski(np.array([0.0, 1.0, 1.5]), deviations) == 1
    assert lepski(np.array([0.0, 0.1, 9.0]), deviations) == 2


def test_j_auto_trusts_q_until_the_data_objects():
    sound, _ = graph(8, 1000, stochastic_transitions=True)
    assert sound.evaluate(MAGIC(J="auto")).value == pytest.approx(sound.evaluate(FQE()).value)
    hidden, truth = graph(3, 4000, sparse_rewards=True, aliased=True)
    assert abs(hidden.evaluate(FQE()).value - truth) > 1
    for estimator in (MAGIC(J="auto"), SLOPE()):
        assert hidden.evaluate(estimator).value == pytest.approx(truth, abs=0.15)


def test_batch_size_auto_solves_a_table_exactly():
    problem = Problem(chain(6).log(BEHAVIOR, TARGET, 4000, seed=0))
    assert problem.evaluate(IH("auto")).value == problem.evaluate(IH()).value


def test_auto_is_exact_where_fqe_is():
    problem, truth = graph(16, 1024)
    assert problem.evaluate(Auto()).value == pytest.approx(truth, abs=1e-6)


def test_auto_stays_near_the_floor():
    runs = [graph(16, 1024, seed, stochastic_transitions=True) for seed in range(100)]
    assert np.mean([(p.evaluate(Auto()).value - truth) ** 2 for p, truth in runs]) < 1.5 * 4.3e-2


def test_auto_notices_a_hidden_state_that_fools_opera():
    problem, truth = graph(8, 2000, stochastic_transitions=True, sparse_rewards=True, aliased=True)
    estimate = problem.evaluate(Auto())
    assert estimate.lower < truth < estimate.upper
    assert estimate.value == pytest.approx(truth, abs=0.15)
    assert "history" in estimate.reason
    assert "hides something" in estimate.reason
    assert abs(problem.evaluate(OPERA()).value - truth) > 3 * abs(estimate.value - truth)


def test_auto_notices_rewards_that_follow_the_step():
    actions = np.random.default_rng(0).random((2000, 6)) < 0.5
    target = np.broadcast_to([[0.1, 0.9]] * 3 + [[0.9, 0.1]] * 3, (2000, 6, 2))
    data = Trajectories.from_arrays(
        states=np.zeros((2000, 6), dtype=int),
        actions=actions,
        rewards=actions * (np.arange(6) < 3),
        behavior_probs=np.full((2000, 6), 0.5),
        target_probs=target,
    )
    result = evaluate(data, estimators=["auto", "fqe"])
    assert result["fqe"].value == pytest.approx(1.5, abs=0.1)
    assert result["auto"].value == pytest.approx(2.7, abs=0.03)


@pytest.mark.parametrize("who", ["target", "behavior"])
@pytest.mark.parametrize("horizon", [1, 10])
def test_auto_notices_a_policy_that_knows_more_than_the_state(who, horizon):
    rng, shape = np.random.default_rng(0), (4000, horizon)
    secret = rng.integers(2, size=shape)
    chance = np.where(secret, 0.9, 0.1) if who == "behavior" else np.full(shape, 0.5)
    actions = rng.random(shape) < chance
    data = Trajectories.from_arrays(
        states=0 * secret,
        actions=actions,
        rewards=actions == secret if who == "target" else secret,
        behavior_probs=np.where(actions, chance, 1 - chance),
        target_probs=np.eye(2)[secret if who == "target" else 1 + 0 * secret],
    )
    truth, result = horizon * (1 if who == "target" else 0.5), evaluate(data)
    assert abs(result["fqe"].value - truth) > 0.3 * horizon
    assert result["auto"].lower <= truth <= result["auto"].upper
    assert result["auto"].upper - result["auto"].lower < 0.3 * horizon
    assert "hides something" in result.reason


def test_auto_names_what_it_cannot_check():
    actions = np.arange(200)[:, None] % 2
    result = evaluate(Trajectories.from_arrays(actions=actions, rewards=actions), target=[0, 1.0])
    assert "confounding" in result["auto"].status


def test_auto_says_when_nothing_can_be_trusted():
    data = constant_log(
        30, 5, [0.5, 0.5], [1.0, 0.0], actions=1, rewards=np.arange(30)[:, None] % 2
    )
    for log in (data, replace(data, space=None, states=None, final_states=None)):
        result = evaluate(log)
        assert result.recommended == "auto"
        assert result["auto"].status.startswith("untrusted")
        assert result["auto"].lower <= 0.01 < 4.99 <= result["auto"].upper
        assert result.reason.startswith("Nothing")


def test_history():
    data = Trajectories.from_arrays(
        states=[[5, 5, 5], [5, 5, 5]], actions=[[0, 1, 0], [1, 1, 0]], rewards=np.zeros((2, 3))
    )
    first, second = with_history(data, 1).states.reshape(2, 3)
    assert first[0] == second[0] != first[1] != second[1] == second[2] == first[2]
    assert with_history(data, 0, with_step=True).space.size == 3

    features = np.arange(6.0).reshape(2, 3, 1)
    data = Trajectories.from_arrays(
        states=features, actions=[[0, 1, 0]] * 2, rewards=np.zeros((2, 3))
    )
    wider = with_history(data, 1)
    seen = wider.space.observations(wider.states).tolist()
    np.testing.assert_array_equal(seen[2:5], [[2, 1, 1], [3, 3, np.nan], [4, 3, 0]])


@pytest.mark.long
def test_pixels_show_the_same_world_as_states(tmp_path):
    truths = []
    for pixels in (False, True):
        simulator = Simulator(lambda pixels=pixels: GridWorld(pixels=pixels), 40)
        q = optimal_q(GridWorld(pixels=pixels))
        truths.append(simulator.truth(EpsilonGreedy(q, 0.1), 0.99).value)
    assert truths[0] == pytest.approx(truths[1])

    data = simulator.log(EpsilonGreedy(q, 0.5), EpsilonGreedy(q, 0.1), 300, seed=0)
    problem = Problem(data, 0.99, Convolutional())
    for estimator in (MDP(), StateActionRatio(), DoubleRL(2), FQE()):
        estimate = problem.evaluate(estimator)
        assert estimate.value == pytest.approx(truths[0], abs=0.15)
    np.savez(tmp_path / "fit.npz", **estimate.learned)
    start = load_function(tmp_path / "fit.npz")(data.space.observations(data.states[:1]))
    assert start[0] @ data.target_probs[0] == pytest.approx(estimate.value, abs=1e-4)
    few = simulator.log(EpsilonGreedy(q, 0.5), EpsilonGreedy(q, 0.1), 100, seed=0)
    stacked = Problem(with_history(few, 1), 0.99, Convolutional(budget=200))
    assert stacked.evaluate(FQE()).value == pytest.approx(truths[0], abs=0.3)


def test_a_random_mdp_follows_its_layout():
    policy = Fixed([0.2, 0.3, 0.5])
    one, same, other = (
        Simulator(lambda n=n: RandomMDP(layout=n, n_hidden=2), 20) for n in (0, 0, 1)
    )
    assert one.truth(policy, 1) == same.truth(policy, 1) != other.truth(policy, 1)
    data = one.log(policy, policy, 5000, seed=0)
    assert data.space.size == 20
    assert data.rewards.sum() / 5000 == pytest.approx(one.truth(policy, 1).value, rel=0.02)


def test_sepsis_needs_no_invented_zeros():
    simulator, behavior, target = Simulator(Sepsis, 100), clinicians(), clinicians(30)
    assert simulator.truth(behavior, 1).value == pytest.approx(0.78, abs=0.005)  # as published
    estimate = Problem(simulator.log(behavior, target, 5000, seed=0)).evaluate(FQE())
    assert estimate.diagnostics["unseen_steps"] > 0.1
    assert estimate.value == pytest.approx(simulator.truth(target, 1).value, abs=0.03)
