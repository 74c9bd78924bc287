"""Every estimator on the linear and neural classes."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from problems import ALL, BEHAVIOR, DIRECT, HYBRIDS, SAMPLING, TARGET, chain, values
from scipy import sparse

from opelab.data import StateSpace
from opelab.envs import MountainCar, Simulator, make
from opelab.estimators import FQE, IH, MDP, Problem
from opelab.function_classes import Linear, Neural, Tabular, load_function
from opelab.policies import EpsilonGreedy, LinearScores, QNetwork

CLASSES = {
    "local": Linear(),
    "fourier": Linear("fourier"),
    "raw": Linear("raw"),
    "nn": Neural(budget=600),
}
PENDULUM = LinearScores([[0, 0, 0, 0], [0.02, 0.1, 1, 0.5]])
SWING = LinearScores([[0, 0, 0, 0, 0.5, -1], [0] * 6, [0, 0, 0, 0, -0.5, 1]])


@cache
def chain_run(kind, as_features, gamma):
    simulator = chain(10)
    data = simulator.log(BEHAVIOR, TARGET, 30_000, seed=2)
    if as_features:
        data = replace(data, space=StateSpace(3, features=np.eye(3)), target_policy=None)
    truth = simulator.truth(TARGET, gamma).value
    gap = abs(truth - simulator.truth(BEHAVIOR, gamma).value)
    return values(data, ALL, gamma, function_class=CLASSES[kind]), truth, gap


@pytest.mark.parametrize("gamma", [1.0, 0.9])
@pytest.mark.parametrize("as_features", [False, True])
@pytest.mark.parametrize("kind", CLASSES)
def test_consistent(kind, as_features, gamma):
    estimates, truth, gap = chain_run(kind, as_features, gamma)
    del estimates["naive"]
    assert estimates == pytest.approx(dict.fromkeys(estimates, truth), abs=0.08 * gap)


@cache
def world(name, n_episodes):
    make_env, horizon, scores, noise = {
        "car": (MountainCar, 250, QNetwork("mountaincar"), (1.0, 0.0)),
        "pole": (lambda: make("CartPole-v1", 100), 100, PENDULUM, (0.7, 0.4)),
        "acrobot": (lambda: make("Acrobot-v1", 120), 120, SWING, (0.5, 0.1)),
    }[name]
    simulator = Simulator(make_env, horizon)
    behavior, target = (EpsilonGreedy(scores, epsilon) for epsilon in noise)
    truth = simulator.truth(target, 0.99, 100 if name == "acrobot" else 5000).value
    return simulator.log(behavior, target, n_episodes, seed=11), truth


@pytest.mark.parametrize("function_class", [Linear(), Neural(budget=1500)], ids=["linear", "nn"])
def test_mountain_car(function_class, tmp_path):
    data, truth = world("car", 64)
    problem = Problem(data, 0.99, function_class)
    estimates = {name: problem.evaluate(estimator) for name, estimator in ALL.items()}
    assert all(estimates[name].value is None for name in SAMPLING)
    if estimates["q_lambda"].status.startswith("diverged"):  # theory allows it, this far off-policy
        estimates = {name: x for name, x in estimates.items() if not name.endswith("q_lambda")}
    assert all(
        x.status.startswith("rests on Q") for name, x in estimates.items() if name in HYBRIDS
    )
    assert all(np.isfinite(x.value) for name, x in estimates.items() if name not in SAMPLING)
    for name in ("fqe", "mdp", "retrace", "tree"):
        assert estimates[name].value == pytest.approx(truth, abs=2.2), name

    starts = data.space.observations(data.states[data.first_rows])
    for name in set(DIRECT) & set(estimates):
        np.savez(tmp_path / "fit.npz", **estimates[name].learned)
        q = load_function(tmp_path / "fit.npz")(starts)
        reloaded = (q * data.target_probs[data.first_rows]).sum(axis=1).mean()
        assert reloaded == pytest.approx(estimates[name].value, rel=1e-4), name


@pytest.mark.parametrize("function_class", [Linear(), Neural()], ids=["linear", "nn"])
@pytest.mark.parametrize("name", ["pole", "acrobot"])
def test_defaults_hold_elsewhere_and_at_any_scale(name, function_class):
    data, truth = world(name, 96)

    def estimate(scale):
        space = StateSpace(data.space.size, data.space.features * scale)
        scaled = replace(data, rewards=data.rewards * scale, space=space, target_policy=None)
        return Problem(scaled, 0.99, function_class).evaluate(FQE()).value / scale

    plain = estimate(1)
    assert [plain, estimate(1e4)] == pytest.approx([truth, truth], rel=0.1)
    assert estimate(2**13) == plain  # a power of two changes no rounding


def test_a_model_learns_the_target_where_only_its_columns_are_known():
    data, truth = world("car", 64)
    problem = Problem(replace(data, target_policy=None), 0.99, Linear())
    assert problem.evaluate(MDP()).value == pytest.approx(truth, abs=3)


@pytest.mark.parametrize("settings", [{"batch_size": 16}, {"stationary": True}])
@pytest.mark.parametrize("kind", ["local", "nn"])
def test_kernel_ih_is_the_mean_return_on_policy(kind, settings):
    simulator, policy = Simulator(lambda: make("CartPole-v1", 30), 30), EpsilonGreedy(PENDULUM, 0.9)
    problem = Problem(simulator.log(policy, policy, 50, seed=0), 0.99, CLASSES[kind])
    naive = problem.evaluate(ALL["naive"]).value
    assert problem.evaluate(IH(**settings)).value == pytest.approx(naive, rel=1e-4)


def test_a_fit_that_diverges_says_so(monkeypatch):
    monkeypatch.setattr(linear_model, "_times", lambda design, columns: 1.2 * design @ columns)
    estimate = Problem(world("pole", 96)[0], 0.99, Linear("raw")).evaluate(FQE())
    assert estimate.value is None
    assert estimate.status.startswith("diverged")


@pytest.mark.parametrize("kind", ["local", "fourier", "nn"])
def test_each_loss_is_minimised(kind):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (3000, 1))
    wanted, states = np.hstack([np.sin(x), np.cos(x)]), np.arange(3000)
    function = CLASSES[kind].on(StateSpace(3000, features=x), seed=0)

    def close(outputs, expected, tolerance=0.06):
        return np.abs(outputs - expected).mean() < tolerance

    assert close(function.fresh().fit(Squares(np.ones((3000, 2)), wanted)), wanted)

    hessian = np.broadcast_to([[2.0, 0.5], [0.5, 1.0]], (3000, 2, 2))
    coupling = sparse.eye_array(3000, format="csr") + sparse.eye_array(3000, k=1) / 4
    for loss, expected in [
        (Quadratic(hessian, wanted @ hessian[0]), wanted),
        (Moments(coupling, coupling @ wanted[:, 0], -0.5), np.maximum(wanted[:, :1], -0.5)),
    ]:
        fitted = function.fresh()
        fitted.learn(loss, states)
        assert close(fitted.minimise(loss, states), expected)

    chance = 1 / (1 + np.exp(-3 * wanted.ravel()))
    counts = sparse.csr_array(np.column_stack([chance, 1 - chance]) * 5)
    assert close(function.fresh().classify(CrossEntropy(counts)).toarray()[:, 0], chance)


def test_a_table_refuses_features():
    with pytest.raises(ValueError, match="needs discrete states"):
        Problem(world("pole", 96)[0], 0.99, Tabular()).evaluate(FQE())


def test_cuda_is_used_or_refused():
    cuda = Neural(device="cuda", budget=600)
    if not torch.cuda.is_available():
        with pytest.raises(ValueError, match="no CUDA device"):
            cuda.check((4,))
        return
    data, truth = world("pole", 96)
    assert Problem(data, 0.99, cuda).evaluate(FQE()).value == pytest.approx(truth, rel=0.15)
