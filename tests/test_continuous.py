"""Continuous actions: densities and clipping, the kernel, and the estimators."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from problems import ALL, cut_at_random
from scipy import integrate, stats

import opelab
from opelab import Trajectories
from opelab.data.continuous import Normal, clipping_bounds
from opelab.envs import LQR, Simulator
from opelab.envs.applied import Applied, dosing
from opelab.envs.lqr import feedback
from opelab.estimators import FQE, MDP, Problem
from opelab.estimators.bandwidth import jumps_near
from opelab.estimators.representation import encoded, reward_examples
from opelab.estimators.simulator import simulators
from opelab.function_classes import Linear, Neural, Trees, load_function
from opelab.function_classes.multivariate import Fit
from opelab.policies import Controller, Gaussian, LinearScores, Replay
from opelab.policies.behavior import with_estimated_behavior

A, B = [[0.8, 0.2], [0.0, 0.7]], [[0.1], [0.5]]
BOUNDS, FREE = np.array([[-1.0], [1.0]]), np.array([[-np.inf], [np.inf]])


def regulator(horizon, noise=0.3):
    return Simulator(lambda: LQR(A, B, noise, horizon=horizon), horizon)


def linear(share, std=0.0):
    return Gaussian(feedback(A, B, 0.5, share), std)


def clipped_log(n=4000, *, density="mass", unit=1.0, seed=0, **target):
    """The behaviour is normal about x / 2, clipped to -1 and 1. An action a pays a + x."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 1))
    drawn = x / 2 + 0.8 * rng.normal(size=x.shape)
    taken, policy = drawn.clip(-1, 1), stats.norm(x / 2, 0.8)
    inner = policy.pdf(taken) / unit
    densities = {
        "mass": np.select([taken == -1, taken == 1], [policy.cdf(-1), policy.sf(1)], inner),
        "at the bound": inner,
        "as drawn": policy.pdf(drawn) / unit,
        None: None,
    }
    return Trajectories.from_arrays(
        states=x[..., None],
        actions=unit * taken[..., None],
        rewards=taken + x + 0.1 * rng.normal(size=x.shape),
        behavior_density=densities[density],
        **{name: unit * np.full(x.shape, value) for name, value in target.items()},
    )


@pytest.mark.parametrize(
    ("policy", "bounds"),
    [
        (Normal.of([[0.7]], 0.6), BOUNDS),
        (Normal.of([[0.3]], 0.5, BOUNDS), FREE),
        (Normal.of([[0.9]]), BOUNDS),
        (Normal.of([[0.9]]), FREE),
        (Normal.of([[1.0]]), BOUNDS),
    ],
)
def test_densities_and_masses_add_up_to_one(policy, bounds):
    actions = np.append([-1, 1], np.linspace(-1 + 1e-9, 1 - 1e-9, 4001))[:, None]
    found = policy[np.zeros(len(actions), int)].smoothed_density(actions, bounds, np.array([0.2]))
    masses = found[:2].sum() if bounds is BOUNDS else 0
    assert masses + integrate.trapezoid(found[2:], actions[2:, 0]) == pytest.approx(1, abs=1e-4)


def test_draws_have_the_policys_moments():
    policy = Normal.of(np.tile([1.0, -2.0], (4093, 1)), [0.5, 2.0])
    draws = policy.draws(np.arange(4093))
    np.testing.assert_allclose(draws.mean(axis=1), policy.mean)
    np.testing.assert_allclose(
        np.cov(draws.reshape(-1, 2).T, ddof=0), np.diag([0.25, 4]), atol=1e-9
    )


def test_a_pile_is_a_bound_and_rounding_is_not():
    drawn = np.random.default_rng(0).normal(size=5000)
    columns = drawn.clip(max=2), drawn.round(1), stats.norm.cdf(drawn).round(2)
    assert clipping_bounds(np.column_stack(columns)).tolist() == [
        [-np.inf] * 3,
        [2, np.inf, np.inf],
    ]


def test_importance_sampling_is_its_formula():
    data = clipped_log(200, target_actions=0.6, target_std=0.5)
    taken, policy = data.actions[:, 0], stats.norm(0.6, 0.5)
    wanted = np.select([taken == -1, taken == 1], [policy.cdf(-1), policy.sf(1)], policy.pdf(taken))
    expected = np.mean(wanted / data.behavior_probs * data.rewards)
    assert opelab.evaluate(data, estimators="is")["is"].value == pytest.approx(expected)


@pytest.mark.parametrize("density", ["mass", "at the bound", "as drawn", None])
def test_a_bound_has_its_mass_however_it_was_logged(density):
    data = clipped_log(density=density, target_actions=0.9, target_std=0.5)
    result = opelab.evaluate(data, estimators=["is"], intervals=False)
    exact = clipped_log(target_actions=0.9, target_std=0.5)
    gaps = np.abs(np.log(result.problem.data.behavior_probs / exact.behavior_probs))
    assert np.median(gaps[np.abs(data.actions[:, 0]) == 1]) <= (0 if density == "mass" else 0.06)
    assert any("estimated" in line for line in result.warnings) == (density != "mass")


@pytest.mark.parametrize("density", ["mass", None])
def test_units_do_not_matter(density):
    one, other = (
        opelab.evaluate(
            clipped_log(1500, density=density, unit=unit, target_actions=0.4),
            estimators=["auto", "is", "wdr", "sa_ratio"],
            function_class="linear",
        )
        for unit in (1.0, 1e4)
    )
    for name, estimate in one.items():
        found = other[name].value, other[name].lower, other[name].upper
        assert found == pytest.approx((estimate.value, estimate.lower, estimate.upper), abs=1e-3)
    assert other.diagnostics["bandwidth"] == pytest.approx([1e4 * one.diagnostics["bandwidth"][0]])
    assert one["auto"].lower < 0.4 < one["auto"].upper < one["auto"].lower + 0.15


@pytest.mark.parametrize("density", ["mass", None])
def test_a_target_outside_the_log_is_structural_doubt(density):
    data = clipped_log(1000, density=density, target_actions=2.5)
    result = opelab.evaluate(data, estimators=["auto"], function_class="linear")
    assert result.diagnostics["unsupported_mass"] == pytest.approx(1)
    assert result["auto"].lower < 2.5 < result["auto"].upper
    assert "extrapolation" in result["auto"].status
    assert "clip them" in result["auto"].reason


def test_a_hole_in_the_logged_actions_is_too():
    rng = np.random.default_rng(0)
    taken = rng.uniform(1, 2, (2000, 1)) * rng.choice([-1, 1], (2000, 1))
    data = Trajectories.from_arrays(
        actions=taken,
        rewards=-np.abs(taken),
        behavior_density=np.full(taken.shape, 0.5),
        target_actions=0 * taken,
    )
    assert opelab.evaluate(data, estimators="auto").diagnostics["unsupported_mass"] > 0.9


def test_the_interval_allows_for_a_kernels_bias():
    data = clipped_log(20_000, target_actions=0.0)
    data = replace(data, rewards=data.actions[:, 0] ** 2, bandwidth=np.array([0.2]))
    found = Problem(data).report(ALL["wis"], with_interval=True)
    assert found.value == pytest.approx(0.04, abs=0.003)
    assert found.lower < 0 < found.upper < 0.05


def priced(price, drop, n=4000, seed=0):
    """Demand falls with the price, and by `drop` more from 10 on."""
    rng = np.random.default_rng(seed)
    prices, x = rng.uniform(5, 15, (n, 1)), rng.normal(size=(n, 1, 1))
    data = Trajectories.from_arrays(
        states=x,
        actions=prices,
        rewards=prices * (rng.random(prices.shape) < 1 - prices / 25 - drop * (prices >= 10)),
        behavior_density=np.full(prices.shape, 0.1),
        target_actions=np.full(prices.shape, price),
    )
    return data, price * (1 - price / 25 - drop * (price >= 10))


@pytest.mark.parametrize("price", [9.99, 10.0])
def test_the_interval_reaches_across_a_jump(price):
    data, truth = priced(price, 0.3)
    names = ["auto", "wis", "wdr", "fqe"]
    for name, found in opelab.evaluate(data, estimators=names, function_class="linear").items():
        assert found.lower < truth < found.upper < found.lower + 5, name


def test_a_jump_is_located_and_a_bend_is_not_one():
    data, _ = priced(9.7, 0.3, 40_000)
    (jump,) = jumps_near(data, data.rewards, 1.0)
    assert jump.size == pytest.approx(-3, abs=0.3)
    assert 0.25 < jump.unit * jump.places.min() < 0.3 < jump.unit * jump.places.max() < 0.37
    assert jump.bias(np.array([0.3])) == pytest.approx((0, 3 * stats.norm.sf(1)), abs=0.12)
    for seed in range(5):
        data, _ = priced(10.0, 0.0, seed=seed)
        assert not jumps_near(data, data.rewards + 3 * np.tanh(data.actions[:, 0] / 2 - 5), 1.0)


def test_an_estimated_density_follows_a_mixture_whose_spread_varies():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 1))
    policy = stats.norm(x, 0.3 * np.exp(0.3 * x))
    taken = np.where(
        rng.random(x.shape) < 0.2, rng.uniform(-6, 6, x.shape), policy.rvs(random_state=rng)
    )
    data = Trajectories.from_arrays(states=x[..., None], actions=taken[..., None], rewards=x)
    exact = 0.8 * policy.pdf(taken) + 0.2 / 12
    gaps = np.log(with_estimated_behavior(data).behavior_probs / exact[:, 0])
    assert np.abs(gaps).mean() < 0.06


@pytest.mark.parametrize(
    ("kind", "std", "gamma"),
    [(Linear(), 0.0, 1.0), (Neural(budget=200), 0.5, 0.9), (Trees(max_features=24), 0.0, 0.9)],
    ids=["linear", "nn", "trees"],
)
def test_estimators_are_consistent(kind, std, gamma):
    simulator, target = regulator(3), linear(0.8, std)
    data = cut_at_random(simulator.log(linear(0.3, 0.8), target, 5000, 0), 0.1)
    problem, truth = Problem(data, gamma, kind), simulator.truth(target, gamma).value
    found = {name: problem.evaluate(ALL[name]) for name in ALL if "magic" not in name}
    lacking = {name for name, x in found.items() if "needs discrete actions" in x.status}
    assert lacking == {x + y for x in ("", "dr_", "wdr_") for y in ("tree", "mrdr")}
    # The unnormalised weights of a kernel on every step are too noisy at this size.
    for name in found.keys() - lacking - {"naive", "is", "step_is"}:
        assert found[name].value == pytest.approx(truth, rel=0.07), name
    assert abs(found["naive"].value / truth - 1) > 0.15


def test_a_dose_is_valued_within_a_narrow_interval():
    simulator = Simulator(lambda: Applied(dosing.Dosing(), 1), 1)
    target = Gaussian(dosing.needed)
    data = simulator.log(Gaussian(dosing.by_weight, 18.0), target, 4000, 0)
    auto, truth = opelab.evaluate(data, estimators="auto")["auto"], -(90**3 - 20**3) / 210 / 8100
    assert auto.lower < truth < auto.upper < auto.lower + 0.2


@pytest.mark.parametrize("by_columns", [False, True])
def test_rollouts_value_a_pendulum(by_columns):
    simulator = Simulator(lambda: gymnasium.make("Pendulum-v1"), 60)
    target, behavior = Gaussian(Controller("pendulum", 7)), Controller("pendulum", 5)
    data = simulator.log(Replay([Gaussian(behavior, 1.0), Gaussian(behavior, 2.0)]), target, 100, 0)
    data = replace(data, target_policy=None) if by_columns else data
    auto = opelab.evaluate(data, estimators="auto", function_class="linear")["auto"]
    cos, sin, speed = data.space.observations(data.states[data.first_rows]).T
    states, expected = np.column_stack([np.arctan2(sin, cos), speed]), 0.0
    for _ in range(60):
        actions = simulator.policy(target)(simulator.dynamics.observe(states)).mean
        states, rewards, *_ = simulator.dynamics.advance(states, actions, None)
        expected += rewards.mean()
    assert "rollouts" in auto.reason
    assert auto.diagnostics["unsupported_mass"] < 0.01  # though a fit's cosines pass 1
    assert auto.value == pytest.approx(expected, rel=0.02)
    assert abs(Problem(data).returns.mean() / expected - 1) > 0.1


def test_rollouts_end_where_episodes_do():
    """A walker moves by its action until it passes 1. Each step pays 1."""
    moves = np.random.default_rng(0).uniform(0, 0.2, (200, 25, 1))
    places = moves.cumsum(axis=1) - moves + np.linspace(0, 0.1, 200)[:, None, None]
    lengths = (places[..., 0] <= 1).sum(axis=1)
    data = Trajectories.from_arrays(
        states=places, actions=moves, rewards=np.ones((200, 25)), lengths=lengths, horizon=30
    )
    found = opelab.evaluate(data, target=0.05, estimators="mdp", function_class="linear")
    assert found["mdp"].value == pytest.approx(19.5, abs=0.3)


def test_a_stored_fit_takes_actions(tmp_path):
    data = regulator(3).log(linear(0.3, 0.8), linear(0.8), 200, 0)
    estimate = Problem(data, 0.9, Linear()).evaluate(FQE())
    np.savez(tmp_path / "fit.npz", **estimate.learned)
    first, q = data.first_rows, load_function(tmp_path / "fit.npz")
    values = q(data.space.observations(data.states[first]), data.target.mean[first])
    assert values.mean() == pytest.approx(estimate.value, rel=1e-4)


def test_a_fit_that_leaves_the_rewards_range_says_so():
    """Rewards rise with the state, and the target takes the state further than the log ever did."""
    moves = np.random.default_rng(0).uniform(-1, 1, (300, 6, 1))
    places = moves.cumsum(axis=1) - moves
    rewards = np.tanh(3 * places[..., 0])
    data = Trajectories.from_arrays(states=places, actions=moves, rewards=rewards, horizon=40)
    data = replace(data, terminated=np.zeros(300, bool), target=Normal.of(np.ones((1800, 1))))
    found = Problem(data, 1.0, Linear("raw")).evaluate(FQE())
    assert (abs(found.value) > 40.8) == ("did not settle" in found.status)
    assert abs(found.value) < 80


def test_the_regulators_value_is_that_of_its_rollouts():
    simulator, target = regulator(8), Gaussian(LinearScores([[-0.2, -0.6]]), 0.4)
    exact = simulator.truth(target, 0.9)
    rolled = simulator.truth(lambda seen: target(seen), 0.9, 100_000)
    assert exact.standard_error == 0 < rolled.standard_error
    assert exact.value == pytest.approx(rolled.value, abs=4 * rolled.standard_error)


def test_the_pendulum_follows_gymnasium_step_for_step():
    simulator = Simulator(lambda: gymnasium.make("Pendulum-v1", g=9.0), 50)
    policy, env = Gaussian(Controller("pendulum", 5), 1.5), gymnasium.make("Pendulum-v1", g=9.0)
    data = simulator.log(policy, policy, 1, 0)
    seen = data.space.observations(np.append(data.states, data.final_states))
    env.reset()
    for before, action, reward, after in zip(
        seen, data.actions, data.rewards, seen[1:], strict=False
    ):
        env.unwrapped.state = np.array([np.arctan2(before[1], before[0]), before[2]])
        reached, paid, *_ = env.step(action)
        np.testing.assert_allclose([*reached, paid], [*after, reward], atol=1e-4)
    assert np.abs(data.actions).max() == 2


@pytest.mark.parametrize(("name", "size"), [("MountainCarContinuous-v0", 1), ("Hopper-v5", 3)])
def test_any_box_is_logged_with_its_densities(name, size):
    policy = Gaussian(lambda seen: np.full((len(seen), size), 0.8), 0.5)
    data = Simulator(lambda: gymnasium.make(name), 5).log(policy, policy, 4, 0)
    assert data.actions.shape == (20, size)
    assert data.actions.max() == 1
    np.testing.assert_allclose(data.ratios, 1)


def test_the_hoppers_ladder_rises():
    simulator = Simulator(lambda: gymnasium.make("Hopper-v5"), 300)
    values = [simulator.truth(Controller("hopper", x), 0.99, 2).value for x in (0, 4, 9)]
    assert values[0] + 50 < values[1] < values[2] - 50


def test_mdp_falls_back_where_a_feature_is_missing():
    data = regulator(3).log(linear(0.3, 0.8), linear(0.8), 200, 0)
    features = data.space.features.copy()
    features[::7, 0] = np.nan
    data = replace(data, space=replace(data.space, features=features), target_policy=None)
    problem = Problem(data, 1.0, Linear("raw"))
    assert problem.evaluate(MDP()).value == problem.evaluate(FQE()).value


def drift(n_episodes):
    """The state adds up the actions, and is the reward."""
    moves = np.random.default_rng(0).normal(size=(n_episodes, 25, 1))
    places = moves.cumsum(axis=1) - moves
    return Trajectories.from_arrays(states=places, actions=moves, rewards=places[..., 0])


def test_rollouts_past_the_logged_states_are_structural_doubt():
    near, far = (
        opelab.evaluate(drift(60), target=x, estimators="auto", function_class=Linear("raw"))
        for x in (0.1, 1.2)
    )
    assert near["auto"].value == pytest.approx(30, abs=0.5)
    assert near.diagnostics["unsupported_mass"] == 0
    assert "extrapolation" in far["auto"].status


def test_rollouts_draw_on_every_policy_in_the_log():
    """Episodes move at one of three speeds, each with a little noise and its own density."""
    noise = np.random.default_rng(0).normal(0, 0.1, (60, 25, 1))
    moves = noise + np.resize([-1.0, 0.0, 1.0], 60)[:, None, None]
    places = moves.cumsum(axis=1) - moves + np.linspace(-30, 30, 60)[:, None, None]
    data = Trajectories.from_arrays(
        states=places,
        actions=moves,
        rewards=moves[..., 0] + 1,
        behavior_density=stats.norm(0, 0.1).pdf(noise[..., 0]),
    )
    found = opelab.evaluate(data, target=0.0, estimators="auto", function_class=Linear("raw"))
    assert "rollouts" in found["auto"].reason
    assert 24 < found["auto"].lower <= found["auto"].upper < 26


def test_a_ridge_on_noisy_moves_leaves_their_trend():
    simulator, target = regulator(30), linear(0.8)
    data = simulator.log(linear(0.3, 0.8), target, 40, 0)
    moves = simulators(Problem(data, 1.0, Linear())).whole.moves
    states = np.eye(2)
    reached = states + np.mean([fit(states, np.zeros((2, 1))) for fit in moves], axis=0)
    np.testing.assert_allclose(reached, np.transpose(A), atol=0.07)


def test_a_few_large_errors_do_not_rule_a_robust_network():
    rng = np.random.default_rng(0)
    states, pushes = rng.uniform(-2, 2, (20_000, 1, 4)), rng.uniform(-1, 1, (20_000, 1, 1))
    bends = np.sin(2 * states[..., 0] + pushes[..., 0]) * np.cos(states[..., 1])
    impacts = rng.choice([-10, 0, 10], bends.shape, p=[0.01, 0.98, 0.01])
    data = Trajectories.from_arrays(
        states=states, actions=pushes, rewards=bends + impacts, target_actions=pushes
    )
    problem = Problem(data, 1.0, Linear("raw"))

    def error(robust):
        network = Neural(width=24, budget=400, batch_size=64, robust=robust)
        fit = Fit.learned(network, encoded(problem), reward_examples(problem), rng)
        return np.std(fit(states[:, 0], pushes[:, 0]) - bends)

    assert error(robust=True) < 0.7 * error(robust=False)


def test_rollouts_allow_for_the_error_of_their_fits():
    """All episodes start alike, so noise in the rewards is the only doubt."""
    data = drift(100)
    data = replace(data, rewards=data.rewards + np.random.default_rng(1).normal(size=2500))
    found = opelab.evaluate(data, target=0.0, estimators="auto", function_class=Linear("raw"))
    assert 0.3 < found["auto"].scores.standard_error < 1.5  # 25 / 50 for the rewards' mean


def test_right_densities_are_kept():
    """Few rows of many dimensions, and a dose that is often withheld whatever its mean."""
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(100, 1, 17)), rng.normal(size=(100, 1, 6))
    wide = {"actions": x[..., :6] + noise, "behavior_density": stats.norm.pdf(noise).prod(axis=2)}
    y, dose = rng.normal(size=(3000, 1, 1)), rng.normal(5, 1, (3000, 1))
    chance = np.where(y[..., 0] > 0, 0.2, 0.05)
    is_withheld = rng.random(dose.shape) < chance
    density = np.where(is_withheld, chance, (1 - chance) * stats.norm(5, 1).pdf(dose))
    withheld = {"actions": dose * ~is_withheld, "behavior_density": density}
    for states, log in ((x, wide), (y, withheld)):
        wanted = np.zeros_like(log["actions"])
        data = Trajectories.from_arrays(
            states=states, rewards=states[..., 0], target_actions=wanted, **log
        )
        checked = opelab.evaluate(data, estimators="naive").problem.data
        np.testing.assert_array_equal(checked.behavior_probs, data.behavior_probs)


def test_a_squashed_target_has_no_density_past_its_ends():
    assert Normal.of([[2.0]], 1.5, BOUNDS).density(np.array([[1.5]]), FREE) == 0
