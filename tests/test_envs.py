from copy import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from opelab.envs import MountainCar, Simulator, ToyGraph, ToyMC, make, optimal_q
from opelab.envs.vectorised import VectorisedDynamics
from opelab.estimators import FQE, MDP, Naive, Problem
from opelab.policies import EpsilonGreedy, Fixed, QNetwork, Softmax, as_policy

TG0, TG1, TG2 = Fixed([0.2, 0.8]), Fixed([0.6, 0.4]), Fixed([0.8, 0.2])

# Environment, gamma, behaviour, target, their values, and the Cramer-Rao floor.
TABLES = {
    5: (lambda: ToyGraph(4), 0.98, TG0, TG2, -2.328955, 2.328955, 0),
    6: (lambda: ToyGraph(16), 0.98, TG0, TG2, -8.286068, 8.286068, 0),
    7: (lambda: ToyGraph(4, True), 0.98, TG0, TG2, -1.164478, 1.164478, 1.8e-2),
    8: (lambda: ToyGraph(16, True), 0.98, TG0, TG2, -4.143034, 4.143034, 4.3e-2),
    9: (lambda: ToyGraph(16, False, True), 0.98, TG0, TG2, -8.286068, 8.286068, 1.2e-1),
    10: (lambda: ToyGraph(4, True), 0.98, TG1, TG2, 0.388159, 1.164478, 4.9e-3),
    11: (lambda: ToyGraph(16, True), 0.98, TG1, TG2, 1.381011, 4.143034, 1.2e-2),
    12: (ToyMC, 0.99, Fixed([0.55, 0.45]), Fixed([0.4, 0.6]), 0.051939, 0.613620, 0),
}


@pytest.mark.parametrize("name", [name for name in gymnasium.registry if "opelab/" in name])
def test_gymnasium_accepts(name):
    check_env(gymnasium.make(name).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("table", TABLES)
def test_true_values_and_the_floor(table):
    make_env, gamma, behavior, target, behavior_value, target_value, floor = TABLES[table]
    simulator = Simulator(make_env, make_env().horizon)
    assert simulator.truth(behavior, gamma).value == pytest.approx(behavior_value, abs=5e-7)
    truth = simulator.truth(target, gamma).value
    assert truth == pytest.approx(target_value, abs=5e-7)

    seeds = range(200 if floor else 5)
    problems = [Problem(simulator.log(behavior, target, 1024, seed), gamma) for seed in seeds]
    for method in (FQE(), MDP()):
        mse = np.mean([(problem.evaluate(method).value - truth) ** 2 for problem in problems])
        assert mse < max(1.3 * floor, 1e-6)


@pytest.mark.parametrize("noisy", [False, True])
def test_sparse_rewards_come_last(noisy):
    simulator = Simulator(lambda: ToyGraph(5, False, noisy, sparse_rewards=True), 5)
    data = simulator.log(TG2, TG2, 4000, seed=0)
    rewards, states = data.rewards.reshape(-1, 5), data.space.observations(data.states)
    noise = rewards[:, -1] - np.where(states[data.last_rows] % 2, 1, -1)
    assert not rewards[:, :-1].any()
    assert noise.std() == pytest.approx(float(noisy), abs=0.05)
    assert simulator.truth(TG2, 0.5).value == pytest.approx(0.6 * 0.5**4)


def test_stepping_one_by_one_agrees_with_the_exact_value():
    simulator = Simulator(lambda: ToyMC(30), 30)
    policy = Fixed([0.3, 0.7])
    exact = simulator.truth(policy, 0.95).value
    simulator.dynamics = VectorisedDynamics(lambda: ToyMC(30))
    data = simulator.log(policy, policy, 600, seed=0)
    assert data.terminated.any()
    assert not data.censored.any()
    assert Problem(data, 0.95).evaluate(Naive()).value == pytest.approx(exact, abs=0.025)


def test_actions_of_another_kind_are_refused():
    env = gymnasium.Wrapper(gymnasium.make("CartPole-v1"))
    env.action_space = gymnasium.spaces.MultiBinary(2)
    with pytest.raises(ValueError, match="must be Discrete, or a Box of floats"):
        Simulator(lambda: env, 10)


@pytest.mark.parametrize("epsilon", [0.0, 0.6, 1.0])
def test_mountain_car_follows_gymnasium_step_for_step(epsilon):
    policy = EpsilonGreedy(QNetwork("mountaincar"), epsilon)
    data = Simulator(MountainCar, 60).log(policy, policy, 6, seed=0)
    seen, reference = (
        data.space.observations(data.states),
        gymnasium.make("MountainCar-v0").unwrapped,
    )
    for episode, (first, last) in enumerate(zip(data.first_rows, data.last_rows, strict=True)):
        reference.state = (round(float(seen[first, 0]), 1), 0.0)
        for row in range(first, last + 1):
            assert seen[row] == pytest.approx(np.float32(reference.state), abs=1e-7)
            ended = any(reference.step(int(data.actions[row]))[2] for _ in range(5))
            assert ended == (row == last and data.terminated[episode])
    assert (data.rewards == -1).all()


def test_the_shipped_policy_is_good():
    simulator, q = Simulator(MountainCar, 250), QNetwork("mountaincar")
    greedy = simulator.truth(EpsilonGreedy(q, 0.0), 0.99)
    assert -21 < greedy.value < -17
    assert greedy.standard_error == 0
    assert simulator.truth(EpsilonGreedy(q, 1.0), 0.99, 300).value == pytest.approx(-85, abs=3)
    assert greedy.value > simulator.truth(Softmax(q, 1.0), 0.99, 300).value > -80


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi-v4", "CliffWalkingSlippery-v1"])
def test_a_p_table_agrees_with_the_environments_own_steps(name):
    simulator = Simulator(lambda: make(name, 30), 30)
    policy = EpsilonGreedy(optimal_q(make(name, 30)), 0.1)
    exact = simulator.truth(policy, 0.95)
    env = make(name, 30).unwrapped  # to make one is to build its whole table
    simulator.dynamics = VectorisedDynamics(lambda: copy(env))
    rolled = simulator.truth(policy, 0.95, 300)
    assert exact.standard_error == 0 < rolled.standard_error
    assert rolled.value == pytest.approx(exact.value, abs=3 * rolled.standard_error)


def test_a_policy_is_a_table_a_callable_or_a_module():
    table = np.array([[0.2, 0.8], [0.9, 0.1]])
    module = torch.nn.Sequential(
        torch.nn.Embedding.from_pretrained(torch.tensor(table)), torch.nn.Dropout()
    )
    for source in (table.tolist(), lambda states: table[states], module):
        assert as_policy(source)(np.array([1, 1, 0])) == pytest.approx(table[[1, 1, 0]])
