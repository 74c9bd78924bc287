"""IH on features."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from problems import BEHAVIOR, TARGET, chain, cut_at_random

from opelab import Trajectories, evaluate
from opelab.data import StateSpace
from opelab.envs import MountainCar, Simulator
from opelab.estimators import FQE, IH, Naive, Problem
from opelab.estimators.kernels import _nearest
from opelab.estimators.representation import representation
from opelab.function_classes import Linear, Neural, Trees
from opelab.policies import EpsilonGreedy, QNetwork, Softmax, Table
from opelab.policies.behavior import with_estimated_behavior

DRIVER = QNetwork("mountaincar")
CAR = Simulator(MountainCar, 250)


def value(data, gamma=1.0, **settings):
    return Problem(data, gamma, Linear()).evaluate(IH(**settings)).value


def with_features(data, features):
    return replace(data, space=StateSpace(len(features), features=features), target_policy=None)


def walk(n_episodes, horizon, chance_of_right, pay=lambda x, step: x, seed=0, n_noises=1):
    """The first feature decays and moves by the action. The behaviour policy is uniform."""
    rng, shape = np.random.default_rng(seed), (n_episodes, horizon)
    actions, x = rng.integers(2, size=shape), rng.normal(size=(*shape, 1 + n_noises))
    for step in range(1, horizon):
        x[:, step, 0] = 0.5 * x[:, step - 1, 0] + 2 * actions[:, step - 1] - 1 + 0.3 * x[:, step, 0]
    right = np.broadcast_to(chance_of_right, shape)
    means = [0.0]
    for chance in right[0, :-1]:
        means.append(0.5 * means[-1] + 2 * chance - 1)
    data = Trajectories.from_arrays(
        states=x,
        actions=actions,
        rewards=pay(x[..., 0], np.arange(horizon)),
        behavior_probs=np.full(shape, 0.5),
        target_probs=np.dstack([1 - right, right]),
    )
    return data, pay(np.array(means), np.arange(horizon)).sum()


@cache
def car(seed):
    target = EpsilonGreedy(DRIVER, 0.0)
    data = CAR.log(EpsilonGreedy(DRIVER, 1.0), target, 128, seed)
    return Problem(data, 0.99, Neural(), seed), CAR.truth(target, 0.99, 30).value


@pytest.mark.parametrize("seed", [0, 1])
def test_mountain_car_without_training_a_network(seed):
    problem, truth = car(seed)
    assert problem.evaluate(IH()).value == pytest.approx(truth, abs=2)
    assert not problem.has_done(representation)


def test_a_larger_batch_narrows_the_kernel_and_the_error():
    problem, truth = car(1)
    small, large, automatic = (problem.evaluate(IH(size)) for size in (64, 4096, "auto"))
    assert [x.diagnostics["landmarks"] for x in (small, large)] == [64, 4096]
    assert large.diagnostics["bandwidth"] < small.diagnostics["bandwidth"] / 4
    assert abs(large.value - truth) < abs(small.value - truth) / 4
    assert automatic.value == large.value


def test_auto_stops_before_landmarks_only_retrace_the_log():
    data = CAR.log(Softmax(DRIVER, 3.0), Softmax(DRIVER, 1.0), 36, seed=0)
    problem = Problem(data, 0.99, Linear())
    automatic, largest = (problem.evaluate(IH(size)).diagnostics for size in ("auto", 4096))
    assert automatic["landmarks"] == 512
    assert 1024 < largest["landmarks"] <= data.n_rows / 2


@pytest.mark.parametrize("gamma", [1.0, 0.9])
def test_distinct_states_with_sure_moves_are_solved_exactly(gamma):
    """Every state is a landmark, so nothing is blurred, although steps lack rows of the target."""
    actions = np.random.default_rng(0).integers(2, size=(30, 12))
    states = np.pad(actions.cumsum(axis=1), [(0, 0), (1, 0)])[:, :-1] % 7
    data = Trajectories.from_arrays(
        states=np.eye(7)[states],
        actions=actions,
        rewards=states**2,
        behavior_probs=np.full(actions.shape, 0.5),
        target_probs=np.broadcast_to([0.0, 1.0], (*actions.shape, 2)),
    )
    estimate, steps = Problem(data, gamma, Linear()).evaluate(IH()), np.arange(12)
    assert estimate.diagnostics == {"landmarks": 7, "bandwidth": 0}
    assert estimate.value == pytest.approx(gamma**steps @ (steps % 7) ** 2)


def test_a_horizon_beyond_the_log_is_reached_by_the_pooled_moves():
    target = Table([[0.0, 1.0]] * 3)
    data = replace(chain(3, 0.05).log(BEHAVIOR, target, 5000, seed=0), horizon=10)
    in_table = Problem(data).evaluate(FQE()).value
    assert value(with_features(data, np.eye(3))) == pytest.approx(in_table, rel=0.01)


@pytest.mark.parametrize("keep_final_states", [False, True])
def test_consistent_with_both_kinds_of_ending(keep_final_states):
    simulator = chain(10, 0.05)
    data = cut_at_random(simulator.log(BEHAVIOR, TARGET, 20_000, 1), 0.08, 0, keep_final_states)
    truth = simulator.truth(TARGET, 1.0).value
    assert value(with_features(data, np.eye(3))) == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize(
    ("chance_of_right", "pay"),
    [
        (0.9, lambda x, step: x),
        (np.arange(20) % 2 * 0.8 + 0.1, lambda x, step: x * (step % 2)),
        (np.where(np.arange(20) < 10, 0.9, 0.1), lambda x, step: x * (10 - step) / 5),
        (0.9, lambda x, step: 10 * x * (step == 19)),
    ],
    ids=["timeless", "alternating", "turning", "paid at the end"],
)
def test_targets_and_rewards_that_follow_the_step(chance_of_right, pay):
    data, truth = walk(1000, 20, chance_of_right, pay)
    assert value(data, batch_size=128) == pytest.approx(truth, rel=0.06)


def test_many_features_with_missing_values():
    data, truth = walk(400, 10, 0.9, n_noises=59)
    features = data.space.features.copy()
    features[::7, 1::2] = np.nan
    assert value(with_features(data, features)) == pytest.approx(truth, rel=0.15)


@pytest.mark.parametrize("stationary", [False, True])
def test_sample_weights_stand_for_episodes(stationary):
    data, _ = walk(300, 6, 0.5)
    weighted = replace(data, sample_weights=np.exp(data.episode_sums(data.rewards) / 4))
    mean_return = Problem(weighted, 0.9).evaluate(Naive()).value
    assert mean_return > 1
    assert value(weighted, 0.9, stationary=stationary) == pytest.approx(mean_return, rel=1e-4)


@pytest.mark.parametrize("stationary", [False, True])
def test_a_constant_added_to_rewards_shifts_the_estimate(stationary):
    data, _ = walk(40, 6, 0.8)
    logs = data, replace(data, rewards=data.rewards + 100)
    plain, shifted = (value(log, 0.9, stationary=stationary) for log in logs)
    assert shifted - plain == pytest.approx(100 * sum(0.9**t for t in range(6)))


def test_the_stored_ratio_gives_the_estimate():
    data, _ = walk(40, 6, 0.8)
    problem = Problem(data, 0.9, Linear())
    estimate = problem.evaluate(IH())
    weights = estimate.learned["ratio"][problem.cells.of_row] * data.ratios
    assert weights @ data.rewards / 40 == pytest.approx(estimate.value)


def test_a_log_without_the_targets_actions_is_explained():
    data, _ = walk(5, 4, 1.0)
    estimate = Problem(replace(data, actions=0 * data.actions), 1, Linear()).evaluate(IH())
    assert estimate.status == "undefined: no row with any weight says what came next"


@pytest.mark.parametrize("n_dimensions", [2, 12])
def test_nearest_landmarks(n_dimensions):
    points = np.random.default_rng(0).normal(size=(300, n_dimensions)).astype(np.float32)
    landmarks = points[:50].astype(np.float64)
    squares = ((points[:, None] - landmarks) ** 2).sum(axis=2)
    found, nearest = _nearest(landmarks, points)
    assert np.array_equal(nearest, squares.argsort(axis=1)[:, :4])
    assert found == pytest.approx(np.sort(squares, axis=1)[:, :4], abs=1e-4)


def half_unsupported(is_table, knows_all_actions=True):
    """High states pay 1, and the behaviour never takes the target's action there. No action changes
    a state or a reward, so the logged return is the target's too."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 6, 1))
    is_high = x[..., 0] > 0
    chance = np.where(is_high, 0.0, 0.5)
    actions, probs = 1 * (rng.random(chance.shape) < chance), np.dstack([1 - chance, chance])
    return Trajectories.from_arrays(
        states=1 * is_high if is_table else x,
        actions=actions,
        rewards=1.0 * is_high,
        behavior_probs=probs if knows_all_actions else 1 - chance,
        target_probs=np.broadcast_to([0.0, 1.0], probs.shape),
    )


def assert_backs_off(data, **settings):
    estimate = Problem(data, 1.0, Linear()).evaluate(IH(**settings))
    mean_reward = np.average(data.rewards, weights=data.row_sample_weights)
    assert estimate.value == pytest.approx(6 * mean_reward, abs=0.2)
    assert re.match(r"untrusted: (4[5-9]|5[0-5])% of the target's steps", estimate.status)


@pytest.mark.parametrize("settings", [{}, {"stationary": True}, {"batch_size": 64}], ids=str)
@pytest.mark.parametrize("knows_all_actions", [True, False])
@pytest.mark.parametrize("is_table", [True, False])
def test_states_count_where_the_behaviour_never_acts_as_the_target_does(
    is_table, knows_all_actions, settings
):
    assert_backs_off(half_unsupported(is_table, knows_all_actions), **settings)


@pytest.mark.parametrize("is_table", [True, False])
def test_they_count_with_sample_weights_cuts_or_estimated_propensities(is_table):
    data = half_unsupported(is_table)
    assert_backs_off(replace(data, sample_weights=np.resize([0.5, 1.5], data.n_episodes)))
    assert_backs_off(cut_at_random(data, 0.1))
    unlogged = replace(data, behavior_probs=None, behavior_dist=None)
    assert_backs_off(with_estimated_behavior(unlogged))


@pytest.mark.parametrize("name", ["fqe", "step_wis", "ih"])
def test_a_lack_of_support_is_told_without_intervals_too(name):
    result = evaluate(half_unsupported(False), estimators=name, intervals=False)
    assert result.diagnostics["unsupported_mass"] == pytest.approx(0.5, abs=0.03)
    assert any("extrapolation" in warning for warning in result.warnings)


def test_an_unsupported_action_that_the_target_never_meets_changes_nothing():
    """The behaviour has one action in state 1, to which only its own other action leads."""
    data = Trajectories.from_arrays(
        states=[[0, 0], [0, 0], [0, 1], [0, 1]],
        actions=[[1, 1], [1, 0], [0, 0], [0, 0]],
        rewards=[[1, 2], [1, 9], [9, 9], [9, 9]],
        behavior_probs=[[[0.5, 0.5]] * 2] * 2 + [[[0.5, 0.5], [1, 0]]] * 2,
        target_probs=np.broadcast_to([0.0, 1.0], (4, 2, 2)),
    )
    estimate = Problem(data).evaluate(IH())
    assert (estimate.value, estimate.status) == (pytest.approx(3), "ok")


@pytest.mark.parametrize("function_class", [Linear("raw"), Linear("local"), Trees(), Neural()])
def test_the_function_class_makes_no_difference(function_class):
    data, _ = walk(100, 5, 0.8)
    assert Problem(data, 1.0, function_class).evaluate(IH()).value == value(data)
