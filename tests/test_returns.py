"""The returns that Reg and MRDR fit."""

from dataclasses import replace

import numpy as np
import pytest
from problems import (
    BEHAVIOR,
    TARGET,
    chain,
    constant_log,
    cut_at_random,
    naive_normalised_returns,
    values,
)

from opelab import Trajectories
from opelab.data import StateSpace
from opelab.envs import MountainCar, Simulator, ToyGraph
from opelab.estimators import FQE, MAGIC, MRDR, DoublyRobust, Problem, Reg
from opelab.estimators.reg import reg_terms
from opelab.function_classes import Linear, Tabular
from opelab.policies import Fixed

BOTH = [Reg(), MRDR()]
PRINTED = [Reg(normalise_returns=False), MRDR(normalise_returns=False)]


@pytest.mark.parametrize("gamma", [1.0, 0.8])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_recursion_is_the_formula_with_both_kinds_of_ending(gamma, is_weighted):
    data = cut_at_random(chain(6, 0.1).log(BEHAVIOR, TARGET, 90, seed=0), 0.1)
    data = replace(data, sample_weights=1.0 + is_weighted * (np.arange(90) % 3))
    assert data.censored.any()
    assert data.terminated.any()
    expected = naive_normalised_returns(data, gamma)[np.arange(6) < data.lengths[:, None]]
    assert reg_terms(Problem(data, gamma), True).returns == pytest.approx(expected)


def test_far_policies_leave_q_and_the_hybrids_in_range():
    """Table 8. The limits are twice the paper's MSE for Reg, and three times for a hybrid."""
    simulator, target = Simulator(lambda: ToyGraph(16, True), 16), Fixed([0.8, 0.2])
    estimators = {"reg": Reg(), "wdr": DoublyRobust(Reg(), normalise=True), "magic": MAGIC(Reg())}
    logs = (simulator.log(Fixed([0.2, 0.8]), target, 1024, seed) for seed in range(20))
    found = np.array([list(values(data, estimators, 0.98).values()) for data in logs])
    assert (np.mean((found - simulator.truth(target, 0.98).value) ** 2, 0) < [14, 21, 27]).all()


@pytest.mark.parametrize("as_features", [False, True])
def test_hybrids_stay_in_range_when_one_episode_has_all_the_weight(as_features):
    simulator = chain(300)
    data = simulator.log(BEHAVIOR, TARGET, 40, seed=0)
    if as_features:
        data = replace(data, space=StateSpace(3, features=np.eye(3)), target_policy=None)
    problem = Problem(data, 1.0, Linear() if as_features else Tabular())
    truth = simulator.truth(TARGET, 1.0).value
    for q in BOTH:
        for hybrid in (DoublyRobust(q, normalise=True), MAGIC(q)):
            assert problem.evaluate(hybrid).value == pytest.approx(truth, rel=0.2)


@pytest.mark.parametrize("method", BOTH)
def test_fqe_stands_for_the_steps_without_weight(method):
    actions = [[0, 0, 1, 0], [0, 1, 0, 0], [1, 0, 0, 1]]
    data = constant_log(3, 4, [0.5, 0.5], [1.0, 0.0], actions=actions, rewards=[5.0, 3, 1, 1])
    problem = Problem(data, 0.9)
    fqe = problem.q_function(FQE()).values
    estimate = problem.evaluate(method)
    assert estimate.value == pytest.approx(5 + 0.9 * 3 + 0.81 * fqe[2, 0])
    assert estimate.status == "rests on FQE: all importance weights are zero from step 2"
    assert problem.q_function(method).values[2:] == pytest.approx(fqe[2:])


@pytest.mark.parametrize("method", BOTH)
def test_episodes_that_ended_do_not_speak_for_those_that_lose_their_weight(method):
    def log(actions):
        ends = {"lengths": [1, 3], "terminated": [True, False]}
        return Problem(constant_log(2, 3, [0.5, 0.5], [1.0, 0.0], actions=actions, **ends))

    problem = log([[0, 0, 0], [0, 1, 0]])
    estimate = problem.evaluate(method)
    assert estimate.value == pytest.approx(1 + problem.q_function(FQE()).values[1, 0] / 2)
    assert estimate.status == "rests on FQE: no running episode has any weight from step 1"
    estimate = log([[0, 0, 0], [1, 0, 0]]).evaluate(method)
    assert (estimate.value, estimate.status) == (pytest.approx(1), "ok")


@pytest.mark.parametrize("method", BOTH)
def test_a_log_that_stops_short_of_the_horizon(method):
    data = constant_log(4, 3, [0.5, 0.5], [0.5, 0.5], truncated=[True] * 4, horizon=8)
    estimate = Problem(data).evaluate(method)
    assert estimate.value == pytest.approx(8)
    assert estimate.status.startswith("rests on FQE: no episode with any weight runs past step 2")


def test_on_features_too_no_reward_is_lost():
    data = Simulator(MountainCar, 12).log(Fixed([0.3, 0.3, 0.4]), Fixed([0, 0, 1]), 20, seed=0)
    problem = Problem(data, 1.0, Linear("raw"))
    for method in (*BOTH, DoublyRobust(Reg(), normalise=True)):
        estimate = problem.evaluate(method)
        assert estimate.value == pytest.approx(-12, abs=1e-3)
        assert "all importance weights are zero" in estimate.status


def test_a_weight_that_underflows_and_comes_back():
    actions = np.array([[0] * 300 + [1] * 600, [1] * 300 + [0] * 600])
    data = Trajectories.from_arrays(
        actions=actions,
        rewards=actions,
        states=np.indices(actions.shape)[0],
        behavior_probs=np.broadcast_to([0.9, 0.1], (2, 900, 2)),
        target_probs=np.broadcast_to([0.1, 0.9], (2, 900, 2)),
    )
    for method in BOTH:
        assert 0 <= Problem(data).evaluate(method).value <= 900


@pytest.mark.parametrize("method", PRINTED)
def test_printed_returns_say_what_they_lack(method):
    def status(*arguments, **options):
        return Problem(constant_log(*arguments, **options)).evaluate(method).status

    assert status(5, 4, [0.5, 0.5], [1.0, 0.0], actions=[0, 0, 1, 0]).startswith("misses later")
    assert status(3, 600, [0.2, 0.8], [0.8, 0.2], actions=0).endswith("overflow a float")
    assert status(4, 3, [1.0], [1.0], truncated=[True] * 4, horizon=8).startswith("undefined")


@pytest.mark.parametrize("method", PRINTED)
def test_printed_returns_are_consistent_with_both_kinds_of_ending(method):
    simulator = chain(10, 0.05)
    data = cut_at_random(simulator.log(BEHAVIOR, TARGET, 60_000, seed=1), 0.08)
    truth = simulator.truth(TARGET, 1.0).value
    assert Problem(data).evaluate(method).value == pytest.approx(truth, rel=0.015)


@pytest.mark.parametrize("method", [Reg(), MRDR()])
def test_a_hybrid_says_so_where_its_q_rests_on_fqe(method):
    # The episode that terminates keeps its weight, so the hybrids' own weights never give out.
    endings = {"lengths": [1, 3], "terminated": [True, False]}
    data = constant_log(2, 3, [0.5, 0.5], [1.0, 0.0], actions=[[0, 0, 0], [0, 1, 0]], **endings)
    for hybrid in (DoublyRobust(method), DoublyRobust(method, True), MAGIC(method)):
        assert Problem(data).evaluate(hybrid).status.startswith("rests on FQE")
    assert Problem(data).evaluate(DoublyRobust()).status == "ok"
