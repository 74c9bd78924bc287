"""`opelab.evaluate`: the values, the intervals, and what is said about them."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from commands import ROOT, in_process, opelab, results, runs
from problems import BEHAVIOR, SAMPLING, TARGET, chain, constant_log

from opelab import DataError, Trajectories, compare, evaluate, read_logs
from opelab.estimators import FQE, DoublyRobust, Reg, Retrace
from opelab.inference import betting
from opelab.policies import Fixed
from opelab.policies.behavior import with_estimated_behavior

SUPPORT = ROOT / "examples/support.csv"


def holds(estimate, truth):
    return estimate.lower <= truth <= estimate.upper


@pytest.mark.parametrize(
    ("n_actions", "n_steps", "dtype"), [(25, 250, float), (2, 1100, float), (3, 400, np.float32)]
)
def test_long_on_policy_episodes_give_the_mean_return(n_actions, n_steps, dtype):
    policy = np.full(n_actions, 1 / n_actions, dtype=dtype)
    rng = np.random.default_rng(0)
    actions, rewards = rng.integers(n_actions, size=(8, n_steps)), rng.random((8, n_steps), dtype)
    data = constant_log(8, n_steps, policy, policy, actions=actions, rewards=rewards)
    for estimate in evaluate(data, estimators=list(SAMPLING)).values():
        assert estimate.value == pytest.approx(rewards.sum(dtype=float) / 8, rel=1e-9)
        assert estimate.lower < estimate.value < estimate.upper


def test_a_constant_reward_with_no_overlap():
    data = constant_log(50, 100, [0.2, 0.8], [0.8, 0.2])
    result = evaluate(data)
    for name in ("wis", "step_wis"):
        assert result[name].value == pytest.approx(100)
        assert result[name].lower < 90 < 110 < result[name].upper
    assert all(holds(estimate, 100) for estimate in result.values())
    assert any("Overlap is poor" in warning for warning in result.warnings)
    # The range caps the value, but what the target does instead may end the episode.
    capped = evaluate(data, estimators=["wis"], reward_range=(1, 1))["wis"]
    assert capped.lower < 90
    assert capped.upper == pytest.approx(100)


def test_only_a_stated_range_collapses_an_interval():
    lengths = np.arange(40) % 10 + 1
    cut = constant_log(40, 10, [0.5, 0.5], [0.5, 0.5], lengths=lengths, truncated=lengths > 0)
    assert all(x.lower < 9.9 and x.upper > 10.1 for x in evaluate(cut).values())
    forced = evaluate(constant_log(9, 1, [0.5, 0.5], [0.1, 0.9]), reward_range=(1, 1))
    for name in set(forced) - {"is", "step_is"}:  # these stray from 1, and hold their own value
        assert (forced[name].lower, forced[name].upper) == pytest.approx((1, 1))


@pytest.mark.parametrize("function_class", ["linear", "nn"])
@pytest.mark.parametrize("target", [[0.3, 0.7], [0.0, 1.0]])
def test_nearly_equal_features_and_vanished_weights(function_class, target):
    data = Trajectories.from_arrays(
        states=np.reshape([0.1 + 0.2, 0.3, 5, 9] * 3, (3, 4, 1)),
        actions=[[0, 1, 0, 1]] * 3,
        rewards=[[0, 1, 0, 1]] * 3,
        behavior_probs=np.full((3, 4, 2), 0.5),
    )
    names = ["auto", "fqe", "mdp", "mrdr", "tree", "drl", "sa_ratio"]
    result = evaluate(data, target=target, estimators=names, function_class=function_class)
    truth = 4 * target[1]  # action 1 pays 1
    assert all(holds(x, truth) and 0.5 < x.upper - x.lower < 12 for x in result.values())


def test_a_region_where_an_action_was_never_logged():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 1, 2))
    actions = (x[..., 0] < 0) & (rng.random((1000, 1)) < 0.5)
    logged = np.where(x[..., 0] < 0, 0.5, 1.0)
    data = Trajectories.from_arrays(
        states=x, actions=actions, rewards=actions, behavior_probs=logged
    )
    result = evaluate(data, target=[0.1, 0.9], estimators=["fqe"])
    assert result.diagnostics["unseen_mass"] > 0.3
    assert holds(result["fqe"], 0.45)


@pytest.mark.parametrize("reward_range", [None, (0, 1)])
def test_no_clicks_do_not_prove_a_rate_of_zero(reward_range):
    data = constant_log(1000, 1, [0.5, 0.5], [0.5, 0.5], rewards=0.0)
    for estimate in evaluate(data, reward_range=reward_range).values():
        assert estimate.value == 0
        assert 3 / 1000 < estimate.upper < 0.02
        assert (estimate.lower == 0) == (reward_range is not None)


def test_each_long_episode_has_one_start():
    states = np.minimum(np.arange(2000), 1) + np.zeros((3, 1), dtype=int)
    data = Trajectories.from_arrays(
        states=states,
        actions=0 * states,
        rewards=states == 0,
        behavior_probs=np.ones((3, 2000)),
        target_probs=np.ones((3, 2000, 1)),
    )
    assert [x.value for x in evaluate(data, 0.99).values()] == pytest.approx(
        [1] * len(evaluate(data, 0.99))
    )


@pytest.mark.parametrize("gamma", [0, 0.9])
def test_negative_rewards_and_gamma_zero(gamma):
    simulator = chain(5)
    data = simulator.log(BEHAVIOR, TARGET, 500, seed=0)
    result = evaluate(replace(data, rewards=-data.rewards), gamma)
    assert {"ih", "mrdr", "tree", "magic_fqe"} < set(result)
    for name in set(result) - {"naive"}:
        assert result[name].lower < result[name].upper
        assert holds(result[name], -simulator.truth(TARGET, gamma).value), name


@pytest.mark.parametrize("n_episodes", [1, 2, 7])
def test_a_tiny_log_gets_wide_intervals(n_episodes):
    data = chain(4, 0.1).log(BEHAVIOR, TARGET, n_episodes, seed=3)
    result = evaluate(data)
    json.dumps(result.to_dict(), allow_nan=False)
    assert all(
        x.upper - x.lower > 1 for name, x in result.items() if name != "drl" or n_episodes > 2
    )


def test_states_seen_once_give_no_narrow_wrong_interval():
    actions = np.random.default_rng(0).random((2000, 1)) < 0.2
    data = Trajectories.from_arrays(
        states=np.arange(2000)[:, None],
        actions=actions,
        rewards=actions,
        behavior_probs=np.where(actions, 0.2, 0.8),
        target_probs=np.broadcast_to([0.1, 0.9], (2000, 1, 2)),
    )
    result = evaluate(data)
    assert result["fqe"].value < 0.3
    assert all(holds(result[name], 0.9) for name in set(result) - {"naive"})
    assert result[result.recommended].value == pytest.approx(0.9, abs=0.03)
    assert result.diagnostics["unseen_mass"] == pytest.approx(0.74, abs=0.02)


def test_the_guaranteed_bound():
    rng = np.random.default_rng(0)
    bounds = [betting.lower_bound(rng.lognormal(0, 1, 200), 0.95) for _ in range(200)]
    assert np.mean(np.array(bounds) > np.exp(0.5)) <= 0.05
    assert np.median(bounds) > 0.7 * np.exp(0.5)

    simulator = chain(4, 0.1)
    data = simulator.log(BEHAVIOR, TARGET, 5000, seed=0)
    truth = simulator.truth(TARGET, 0.9).value
    for floor in (0, -3):
        result = evaluate(data, 0.9, estimators=["wis"], reward_range=(floor, 3))
        assert truth - 0.6 < result.diagnostics["guaranteed_lower"] < truth
    with pytest.raises(DataError, match=r"episode 0, step \d, column 'reward'.*outside"):
        evaluate(data, reward_range=(0, 0.1))


@pytest.mark.parametrize("features", [False, True])
def test_estimated_propensities(features):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 1, 2))
    chance = np.where(x[..., 0] > 0, 0.8, 0.3)
    actions = rng.random((6000, 1)) < chance
    data = Trajectories.from_arrays(
        states=x if features else x[..., 0] > 0, actions=actions, rewards=actions * (x[..., 0] < 0)
    )
    assert np.abs(with_estimated_behavior(data).behavior_dist[:, 1:] - chance).mean() < 0.03
    result = evaluate(data, target=[0.0, 1.0], reward_range=(0, 1))
    assert all(holds(result[name], 0.5) for name in ("wis", "wdr_fqe", result.recommended))
    assert result.diagnostics["propensities"] == "estimated"
    assert result.diagnostics["guaranteed_lower"] is None
    assert any("estimated from" in warning for warning in result.warnings)


def test_your_own_q():
    actions = np.random.default_rng(0).integers(2, size=(50, 2))
    q = np.broadcast_to([[0.9, 1.9], [0, 1]], (50, 2, 2))
    data = Trajectories.from_arrays(
        actions=actions,
        rewards=actions,
        behavior_probs=np.full((50, 2), 0.5),
        target_probs=np.broadcast_to([0.1, 0.9], (50, 2, 2)),
    )
    result = evaluate(data, q=q)
    assert [result[name].value for name in ("direct", "dr", "wdr", "magic")] == pytest.approx(
        [1.8] * 4
    )
    assert "state" in result.left_out["fqe"]
    assert evaluate(data, estimators=["fqe"])["fqe"].status.startswith(
        "unavailable: it needs states"
    )


def test_a_cost_limit_drops_only_side_estimators():
    data = constant_log(3, 4, [0.5, 0.5], [0.5, 0.5], horizon=10**6, truncated=[True] * 3)
    result = evaluate(data)
    assert "more fits" in result.left_out["tree"]
    assert [result[name].value for name in ("auto", "fqe")] == pytest.approx([10**6] * 2)


def test_estimators_may_be_instances():
    data = chain(4).log(BEHAVIOR, TARGET, 200, seed=0)
    mixed = [FQE(), "wis", DoublyRobust(Reg(), normalise=True), Retrace(0.1), Retrace(0.2)]
    result = evaluate(data, estimators=mixed)
    assert list(result) == ["fqe", "wis", "wdr_reg", "retrace", "retrace_2"]
    by_name = evaluate(data, estimators=["fqe", "wdr_reg"])
    assert all(result[name].upper == by_name[name].upper for name in by_name)
    with pytest.raises(DataError, match="a name or an Estimator instance"):
        evaluate(data, estimators=[FQE])


def test_without_intervals_nothing_is_refitted():
    sizes = []

    class Counted(Reg):
        def fit(self, problem):
            sizes.append(problem.data.n_episodes)
            return super().fit(problem)

    data, options = chain(4).log(BEHAVIOR, TARGET, 200, seed=0), {"intervals": False}
    evaluate(data, estimators=[Counted(), "tree"], **options).to_dict()
    compare(data, {"a": [0.5, 0.5], "b": [0.2, 0.8]}, estimators=[Counted()], **options).to_dict()
    assert sizes == [200] * 3


def test_a_config_of_your_own_serves_the_command_too(tmp_path):
    (tmp_path / "conf/estimator").mkdir(parents=True)
    (tmp_path / "conf/estimator/short.yaml").write_text(
        "_target_: opelab.estimators.Retrace\nlam: 0"
    )
    done = in_process(tmp_path, "evaluate", SUPPORT, "--estimator=short,wdr_short", "--json")
    expected = evaluate(read_logs(SUPPORT), estimators=[Retrace(0)])["retrace"].value
    assert json.loads(done.stdout)["estimates"]["short"]["value"] == pytest.approx(expected)


def test_paired_differences():
    simulator = chain(5)
    data = simulator.log(BEHAVIOR, TARGET, 4000, seed=0)
    targets = {"low": [0.6, 0.4], "high": [0.38, 0.62], "near": [0.4, 0.6]}
    truths = {name: simulator.truth(Fixed(p), 1).value for name, p in targets.items()}
    truths["behavior"] = simulator.truth(BEHAVIOR, 1).value
    ranking = compare(data, targets)
    assert ranking.order == ["high", "near", "low"]
    assert len(ranking.differences) == 6
    assert all(holds(gap, truths[a] - truths[b]) for (a, b), gap in ranking.differences.items())
    high, gap = ranking.evaluations["high"]["fqe"], ranking.differences["high", "near"]
    assert gap.lower > 0
    assert gap.upper - gap.lower < (high.upper - high.lower) / 2


def test_the_command(tmp_path):
    command = tmp_path, "evaluate", SUPPORT
    shown = in_process(*command, "--reward-range", "-2.5,10", check=True).stdout
    assert all(text in shown for text in ("Gamma 1, horizon 6", "95% guarantee", "Left out"))
    stated = ("--level", "0.8", "--return-range", "-15,10")
    shown = in_process(*command, *stated, check=True).stdout
    assert "80% interval" in shown
    assert "95%" not in shown

    (tmp_path / "mine.py").write_text(
        "import numpy as np\nprint('loading')\n"
        "def policy(states):\n    return np.eye(3)[(states == 'calm').astype(int)]\n"
    )
    table = SUPPORT.with_name("support_policy.csv")
    printed = [
        json.loads(run(*command, "--target", target, "--json").stdout)
        for run, target in [(opelab, "mine:policy"), (in_process, table)]
    ]
    assert list(printed[0]) == [
        *("estimates", "recommended", "diagnostics", "warnings"),
        *("lift", "metrics", "segments", "risk", "verdict"),
    ]
    assert list(printed[0]["estimates"]["fqe"]) == ["value", "lower", "upper", "status"]
    assert printed[0]["estimates"] == printed[1]["estimates"]

    candidates = ("--target", "new=columns:target_prob_", "--target", "uniform")
    shown = in_process(*command, *candidates, check=True).stdout
    assert all(text in shown for text in ("new - uniform", "new - behavior", "better"))

    refused = opelab(*command, "--column", "reward=state")
    assert refused.returncode == 2
    assert "support.csv, row 2, column 'state': found '" in refused.stderr


def test_an_exported_log_in_a_sweep(tmp_path):
    in_process(tmp_path, "export", "log.parquet", "env=toygraph", "n_episodes=200", check=True)
    done = in_process(tmp_path, "evaluate", "log.parquet", "--json")
    printed = json.loads(done.stdout)["estimates"]
    sweep = ("env=logs", "env.path=log.parquet", "estimator=fqe,wis,ih", "hydra.sweep.dir=out")
    in_process(tmp_path, "run", "-m", *sweep, with_mlflow=True, check=True)
    for row in results(tmp_path / "out"):
        assert row["truth"] == ""
        expected = [printed[row["estimator"]][key] for key in ("value", "lower", "upper")]
        assert [float(row[key]) for key in ("estimate", "lower", "upper")] == pytest.approx(
            expected
        )
    assert all({"estimate", "lower"} < set(run["latest_metrics"]) for run in runs(tmp_path))
    assert not any("mse" in run["latest_metrics"] for run in runs(tmp_path))


def test_importing_is_light():
    heavy = "{'torch', 'mlflow', 'cvxpy', 'matplotlib'}"
    script = f"import sys; from opelab import *; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
