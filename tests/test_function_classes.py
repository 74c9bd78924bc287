"""Every estimator on the linear and neural classes."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from problems import ALL, BEHAVIOR, DIRECT, HYBRIDS, SAMPLING, TARGET, chain, values

from opelab import Trajectories, evaluate
from opelab.data import StateSpace
from opelab.envs import MountainCar, Simulator, make
from opelab.estimators import FQE, IH, MDP, Problem
from opelab.estimators.status import Kind
from opelab.estimators.traces import _fixed_point
from opelab.function_classes import (
    Convolutional,
    Linear,
    Neural,
    Tabular,
    Trees,
    load_function,
    neural,
)
from opelab.function_classes.basis import Solver
from opelab.function_classes.network import NUMPY, Backend, Layers, channels_last
from opelab.function_classes.tanh import tanh_in_place
from opelab.policies import EpsilonGreedy, LinearScores, QNetwork

CLASSES = {
    "local": Linear("local"),
    "fourier": Linear("fourier", max_features=24),
    "raw": Linear("raw"),
    "trees": Trees(),
    "nn": Neural(width=24, budget=600),
}
PENDULUM = LinearScores([[0, 0, 0, 0], [0.02, 0.1, 1, 0.5]])
SWING = LinearScores([[0, 0, 0, 0, 0.5, -1], [0] * 6, [0, 0, 0, 0, -0.5, 1]])


def chain_run(kind, as_features, gamma):
    simulator = chain(10)
    data = simulator.log(BEHAVIOR, TARGET, 30_000, seed=2)
    if as_features:
        data = replace(data, space=StateSpace(3, features=np.eye(3)), target_policy=None)
    truth = simulator.truth(TARGET, gamma).value
    gap = abs(truth - simulator.truth(BEHAVIOR, gamma).value)
    # IH is the same under every class, as test_ih.py checks.
    chosen = {name: ALL[name] for name in ALL if name != "ih" or kind == "raw"}
    return values(data, chosen, gamma, function_class=CLASSES[kind]), truth, gap


@pytest.mark.parametrize("as_features", [False, True])
@pytest.mark.parametrize("kind", CLASSES)
def test_consistent(kind, as_features):
    # Each discount meets every class, and both forms of the states.
    gamma = [1.0, 0.9][([*CLASSES].index(kind) + as_features) % 2]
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
    assert all(
        x.status.startswith("rests on Q") for name, x in estimates.items() if name in HYBRIDS
    )
    assert all(np.isfinite(x.value) for name, x in estimates.items() if name not in SAMPLING)
    for name in ("fqe", "mdp", "retrace", "tree"):
        assert estimates[name].value == pytest.approx(truth, abs=2.2), name
    # Its traces ignore that the log is random, so this far off-policy it is only roughly right.
    assert estimates["q_lambda"].value == pytest.approx(truth, abs=12)

    starts = data.space.observations(data.states[data.first_rows])
    for name in DIRECT:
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
    assert plain == pytest.approx(truth, rel=0.1)
    # Each scale meets both worlds and both classes.
    if (name == "pole") == isinstance(function_class, Neural):
        assert estimate(1e4) == pytest.approx(truth, rel=0.1)
    else:
        assert estimate(2**13) == plain  # a power of two changes no rounding


def test_a_model_learns_the_target_where_only_its_columns_are_known():
    data, truth = world("car", 64)
    problem = Problem(replace(data, target_policy=None), 0.99, Linear())
    assert problem.evaluate(MDP()).value == pytest.approx(truth, abs=3)


def test_a_models_noise_follows_the_state():
    """Action 1 makes the step after next noisy, and the reward is that noise squared."""
    rng, shape = np.random.default_rng(0), (1500, 5)
    actions = rng.integers(2, size=shape)
    rough = np.pad(actions, [(0, 0), (1, 0)])[:, :-1]
    noise = np.pad(rough, [(0, 0), (1, 0)])[:, :-1] * rng.uniform(-3, 3, shape)
    data = Trajectories.from_arrays(
        states=np.dstack([rough, noise]),
        actions=actions,
        rewards=noise**2,
        target_probs=np.broadcast_to([0.8, 0.2], (*shape, 2)),
    )
    value = Problem(data, 1, Linear()).evaluate(MDP()).value
    assert value == pytest.approx(3 * 0.2 * 3, rel=0.1)


def test_a_model_does_not_end_episodes_where_none_ends():
    data, truth = world("pole", 96)
    assert Problem(data, 0.99, Linear()).evaluate(MDP()).value == pytest.approx(truth, abs=3)


@pytest.mark.parametrize("settings", [{"batch_size": 16}, {"stationary": True}])
@pytest.mark.parametrize("kind", ["local", "nn"])
def test_kernel_ih_is_the_mean_return_on_policy(kind, settings):
    simulator, policy = Simulator(lambda: make("CartPole-v1", 30), 30), EpsilonGreedy(PENDULUM, 0.9)
    problem = Problem(simulator.log(policy, policy, 50, seed=0), 0.99, CLASSES[kind])
    naive = problem.evaluate(ALL["naive"]).value
    assert problem.evaluate(IH(**settings)).value == pytest.approx(naive, rel=1e-4)


def test_a_fit_that_diverges_says_so(monkeypatch):
    monkeypatch.setattr(Solver, "bounded", lambda self, sums: 1.2 * self(sums))
    estimate = Problem(world("pole", 96)[0], 0.99, Linear("raw")).evaluate(FQE())
    assert estimate.value is None
    assert estimate.status.kind is Kind.DIVERGED


@pytest.mark.parametrize(("gain", "pull"), [(0.9, 0.5), (1.2, 2), (1.7, 8)])
def test_trace_equations_take_the_least_pull_that_makes_them_well_posed(gain, pull):
    first = np.array([1.0, -2.0])
    solution, _ = _fixed_point(lambda x: first + gain * x, first, np.linalg.norm)
    assert solution == pytest.approx(first / (1 + pull - gain))


@pytest.mark.parametrize("name", ["raw", "fourier", "local", "nn", "nn_labels", "cnn"])
def test_fits_stored_in_format_1_still_load(name):
    folder = Path(__file__).parent / "data/fits_format_1"
    with np.load(folder / "expected.npz") as expected:
        q = load_function(folder / f"{name}.npz")(expected[f"{name}_observations"])
        assert q == pytest.approx(expected[f"{name}_q"], rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("shape", [(), (2, 5, 6)])
def test_the_networks_gradient_is_autograds(shape):
    rng = np.random.default_rng(0)
    image = channels_last(shape) if shape else np.empty((0, 0, 1), dtype=np.int64)
    sizes = [(19, 3), (28, 3), (13, 5), (6, 4)] if shape else [(61, 5), (6, 4)]
    matrices, x, slope = (
        [rng.normal(size=s) / 3 for s in sizes],
        *(rng.normal(size=(7, n)) for n in (60, 4)),
    )

    tensors = [torch.tensor(matrix, requires_grad=True) for matrix in matrices]
    values = torch.tensor(x).reshape(7, *shape or [60])
    for matrix in tensors[:-2]:
        bank = matrix[:-1].reshape(3, 3, -1, matrix.shape[1]).permute(3, 2, 0, 1)
        values = torch.conv2d(values, bank, matrix[-1], stride=2, padding=1).tanh()
    values = values.movedim(1, -1).reshape(7, -1)
    for matrix in tensors[-2:]:
        values = (values @ matrix[:-1] + matrix[-1]).tanh()
    expected = torch.autograd.grad(values, tensors, torch.tensor(slope))

    for backend in (NUMPY, Backend(torch, "cpu")):
        layers = Layers(list(map(backend.put, matrices)), image, backend)
        gradients = [0 * matrix for matrix in layers.matrices]
        assert backend.fetch(layers.forward(backend.put(x))) == pytest.approx(
            values.detach().numpy()
        )
        layers.backward(backend.put(slope.copy()), gradients)
        for ours, theirs in zip(gradients, expected, strict=True):
            assert backend.fetch(ours) == pytest.approx(theirs.numpy())


def test_the_quick_tanh():
    x = np.append(np.linspace(-12, 12, 10_000), [1e30, -1e30]).astype(np.float32).reshape(-1, 2)
    bias = np.float32([0, 0.5])
    assert tanh_in_place(x.copy(), bias) == pytest.approx(np.tanh(x + bias), abs=3e-6)


@contextmanager
def in_doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "mode",
    [nullcontext, torch.no_grad, torch.inference_mode, in_doubles, lambda: torch.autocast("cpu")],
)
def test_training_on_torch_tensors_gives_numpys_fit(monkeypatch, mode):
    data, small = world("pole", 96)[0], Neural(budget=50, device="cpu")
    expected = Problem(data, 0.9, small).evaluate(FQE()).value
    monkeypatch.setattr(neural, "choose_backend", lambda device: Backend(torch, "cpu"))
    with mode():
        value = Problem(data, 0.9, small).evaluate(FQE()).value
    assert value == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("best", "reward"),
    [
        ("trees", lambda x: (x[..., 0] > 0.3) * (x[..., 1] > -0.5) * np.sign(x[..., 2])),
        ("neural", lambda x: np.sin(x.sum(axis=-1) / 2)),
    ],
)
def test_the_default_class_is_the_best_on_held_out_rows(best, reward):
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(6000, 1, 12)), rng.integers(2, size=(6000, 1))
    rewards = reward(x) + 0.2 * rng.normal(size=actions.shape)
    data = Trajectories.from_arrays(states=x, actions=actions, rewards=rewards)
    assert evaluate(data, target=[0.5, 0.5]).diagnostics["function_class"] == best


def test_a_table_refuses_features():
    with pytest.raises(ValueError, match="needs discrete states"):
        Problem(world("pole", 96)[0], 0.99, Tabular()).evaluate(FQE())


@pytest.mark.parametrize(
    ("network", "device"),
    [(Neural(), None), (Neural(width=256), "auto"), (Convolutional(), "auto")],
)
def test_only_large_networks_look_for_a_gpu(monkeypatch, network, device):
    asked = [None]
    monkeypatch.setattr(neural, "choose_backend", asked.append)
    network.prepare()
    assert asked[-1] == device


def test_cuda_is_used_or_refused():
    cuda = Neural(device="cuda", budget=600)
    if not torch.cuda.is_available():
        with pytest.raises(ValueError, match="no CUDA device"):
            cuda.check((4,))
        return
    data, truth = world("pole", 96)
    assert Problem(data, 0.99, cuda).evaluate(FQE()).value == pytest.approx(truth, rel=0.15)
