"""One method reduced to another."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import ALL, BEHAVIOR, SAMPLING, TARGET, chain, cut_at_random, values

from opelab.data.target import Probabilities
from opelab.envs import Simulator, ToyGraph, ToyMC
from opelab.estimators import (
    FQE,
    IH,
    MAGIC,
    DirectMethod,
    DoublyRobust,
    Problem,
    QFunction,
    QLambda,
    Retrace,
    TreeBackup,
)
from opelab.policies import Fixed

gammas = st.sampled_from([0.0, 0.5, 0.98, 1.0])


@st.composite
def logs(draw, cuts=True, target=TARGET):
    seed = draw(st.integers(0, 1000))
    simulator = chain(draw(st.integers(1, 8)), draw(st.sampled_from([0, 0.1])))
    data = simulator.log(BEHAVIOR, target, draw(st.integers(30, 60)), seed)
    return cut_at_random(data, 0.05, seed) if cuts and draw(st.booleans()) else data


@dataclass(frozen=True, eq=False)
class ByRow(DirectMethod):
    values: np.ndarray

    def fit(self, problem):
        return QFunction(self.values, by_row=True)


@given(logs(), gammas)
def test_dr_with_no_q_is_step_is(data, gamma):
    zero = ByRow(np.zeros(data.target_probs.shape))
    got = values(
        data, {"dr": DoublyRobust(zero), "wdr": DoublyRobust(zero, True), **SAMPLING}, gamma
    )
    assert got["dr"] == pytest.approx(got["step_is"])
    assert got["wdr"] == pytest.approx(got["step_wis"])


@given(logs(cuts=False), gammas)
def test_dr_is_the_sequential_recursion(data, gamma):
    q = np.random.default_rng(0).normal(size=data.target_probs.shape)
    total = 0.0
    for first, last in zip(data.first_rows, data.last_rows, strict=True):
        value = 0.0
        for row in range(last, first - 1, -1):
            surprise = data.rewards[row] + gamma * value - q[row, data.actions[row]]
            value = data.target_probs[row] @ q[row] + data.ratios[row] * surprise
        total += value
    estimate = Problem(data, gamma).evaluate(DoublyRobust(ByRow(q)))
    assert estimate.value == pytest.approx(total / data.n_episodes)


def test_hybrids_with_the_true_q_are_exact_on_a_deterministic_problem():
    simulator, target = Simulator(lambda: ToyMC(30), 30), Fixed([0.2, 0.8])
    data = simulator.log(Fixed([0.4, 0.6]), target, 20, seed=0)
    q_by_step, state_values = [], np.zeros(22)
    for _ in range(30):
        q_by_step.insert(0, simulator.dynamics.backup(state_values, 0.9))
        state_values = q_by_step[0] @ [0.2, 0.8]
    q = ByRow(np.array(q_by_step)[data.steps, data.space.observations(data.states)])
    for hybrid in (DoublyRobust(q), DoublyRobust(q, normalise=True), MAGIC(q)):
        estimate = Problem(data, 0.9).evaluate(hybrid)
        assert estimate.value == pytest.approx(simulator.truth(target, 0.9).value, abs=1e-12)


@given(logs(), gammas)
def test_magic_at_its_extremes(data, gamma):
    got = values(data, {"q": MAGIC(J=[-1]), "all": MAGIC(J=[math.inf]), **ALL}, gamma)
    assert got["q"] == pytest.approx(got["fqe"])
    assert got["all"] == pytest.approx(got["wdr_fqe"])


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_magic_holds_at_any_scale(scale):
    data = chain(8).log(BEHAVIOR, TARGET, 100, seed=3)
    scaled = replace(data, rewards=data.rewards * scale)
    for name in ("magic_fqe", "magic_reg"):
        assert values(scaled, ALL)[name] / scale == pytest.approx(values(data, ALL)[name], rel=1e-6)


@pytest.mark.parametrize("method", [Retrace, QLambda, TreeBackup])
@pytest.mark.parametrize("n_episodes", [4, 200])
def test_no_trace_is_fqe_where_the_state_fixes_the_step(method, n_episodes):
    simulator = Simulator(lambda: ToyGraph(6, True, True), 6)
    data = simulator.log(Fixed([0.2, 0.8]), Fixed([0.8, 0.2]), n_episodes, seed=0)
    got = values(data, {"none": method(0.0), "some": method(1.0), "fqe": FQE()}, 0.98)
    assert got["none"] == pytest.approx(got["fqe"], abs=1e-12)
    assert n_episodes == 4 or got["some"] != pytest.approx(got["fqe"], abs=1e-6)


@given(logs(cuts=False, target=BEHAVIOR), gammas)
def test_with_equal_policies_weights_give_the_mean_return(data, gamma):
    mean_return = (gamma**data.steps * data.rewards).sum() / data.n_episodes
    family = {**SAMPLING, "naive": ALL["naive"], "ih": IH()}
    assert values(data, family, gamma) == pytest.approx(dict.fromkeys(family, mean_return))


@given(logs(), gammas)
def test_tabular_mdp_is_fqe(data, gamma):
    got = values(data, {"mdp": ALL["mdp"], "fqe": ALL["fqe"]}, gamma)
    assert got["mdp"] == pytest.approx(got["fqe"])


def test_episodes_may_come_from_different_behaviour_policies():
    simulator = chain(5)
    one, other = (
        simulator.log(policy, TARGET, 20_000, seed)
        for seed, policy in enumerate([Fixed([0.7, 0.3]), Fixed([0.3, 0.7])])
    )
    names = "actions rewards behavior_probs behavior_dist states terminated"
    joined = {n: np.concatenate([getattr(one, n), getattr(other, n)]) for n in names.split()}
    joined["target"] = Probabilities(np.vstack([one.target_probs, other.target_probs]))
    data = replace(one, offsets=np.arange(40_001) * 5, final_states=None, **joined)
    estimates = values(data, {name: ALL[name] for name in ALL if name != "naive"})
    truth = simulator.truth(TARGET, 1.0).value
    assert estimates == pytest.approx(dict.fromkeys(estimates, truth), rel=0.04)
