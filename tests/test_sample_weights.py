"""An episode that stands for several counts as several in an estimate, and as one in its error."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import BEHAVIOR, TARGET, chain, cut_at_random

import opelab
from opelab import DataError
from opelab.cli import main
from opelab.estimators import Estimate, Estimator, ImportanceSampling, Problem
from opelab.experiments.worlds import build_world

EXACT = ["naive", "is", "step_is", "wis", "step_wis", "fqe", "dr_fqe", "wdr_fqe", "sa_ratio", "mdp"]
EXACT += ["ih", "reg", "mrdr", "retrace", "q_lambda", "tree"]


def values(data, names):
    result = opelab.evaluate(data, 0.9, estimators=names, intervals=False)
    return {name: estimate.value for name, estimate in result.items()}


@pytest.mark.parametrize("cut", [1e-9, 0.1])
def test_whole_weights_are_copies(cut, tmp_path):
    data = cut_at_random(chain(6, 0.1).log(BEHAVIOR, TARGET, 200, 0), cut, 0, True)
    counts = 1 + 4 * (data.episode_sums(data.rewards) > 1) + data.actions[data.first_rows]
    opelab.write_logs(replace(data, sample_weights=1.0 * counts), tmp_path / "log.parquet")
    frame = pd.read_parquet(tmp_path / "log.parquet")
    copies = pd.concat(
        frame[counts[frame["episode"]] > n].assign(episode=lambda x, n=n: x["episode"] + 1000 * n)
        for n in range(counts.max())
    )
    weighted = values(opelab.read_logs(frame, weight="weight"), EXACT)
    assert weighted == pytest.approx(values(opelab.read_logs(copies), EXACT), rel=1e-6)
    # The column counts only if it is named.
    assert values(opelab.read_logs(frame), "naive") == pytest.approx(values(data, "naive"))
    assert weighted["naive"] > values(data, "naive")["naive"] + 0.1


def subsampled_clicks(seed, n=20_000):
    """All clicks are kept, and a tenth of the rest. The target is worth 0.06."""
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    chance = 0.2 + 0.6 * x
    action = (rng.random(n) < chance).astype(int)
    click = rng.random(n) < np.where(action, 0.12 * x, 0.01)
    columns = {"obs_x": x, "action": action, "reward": click, "n": np.where(click, 1, 10)}
    frame = pd.DataFrame(columns | {"behavior_prob": np.where(action, chance, 1 - chance)})
    return frame[click | (rng.random(n) < 0.1)].assign(target_action=1)


@pytest.mark.parametrize("dropped", [[], ["behavior_prob"]])
def test_subsampled_clicks(dropped, tmp_path, capsys):
    subsampled_clicks(0).drop(columns=dropped).to_csv(path := tmp_path / "log.csv")
    options = ["--weight", "N", "--reward-range", "0,1", "--estimator", "auto,wis,fqe,wdr_fqe"]
    assert main(["evaluate", str(path), *options, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    for name in "auto", "wis", "fqe", "wdr_fqe":
        estimate = result["estimates"][name]
        assert 0.04 < estimate["lower"] < 0.06 < estimate["upper"] < 0.08
    assert result["diagnostics"]["guaranteed_lower"] is None


@pytest.mark.parametrize("stepwise", [False, True])
def test_plain_importance_sampling_is_a_ratio_under_weights(stepwise):
    data = opelab.read_logs(subsampled_clicks(2, 2000), weight="n")
    terms, weights = data.ratios * data.rewards, data.sample_weights
    expected = weights * (terms - np.average(terms, weights=weights))
    assert ImportanceSampling(stepwise).influence(Problem(data)) == pytest.approx(expected)


def test_a_sweep_takes_weights(tmp_path):
    (path := tmp_path / "log.csv").write_text("action,reward,n,p_0\n0,0,3,1\n0,1,1,1")
    env = {"path": str(path), "weight": "n", "target": "columns:p_"}
    env["_target_"] = "opelab.experiments.worlds.Logs"
    data = build_world({"env": env, "policy_pair": {}}).episodes(1, 0)
    assert values(data, "naive") == pytest.approx({"naive": 0.25})


def test_the_scale_of_weights_does_not_matter():
    frame = subsampled_clicks(1, 4000).drop(columns="obs_x")
    one, other = (
        opelab.evaluate(opelab.read_logs(frame.assign(n=frame["n"] * unit), weight="n"))["auto"]
        for unit in (1, 1e-200)
    )
    assert (one.value, one.lower, one.upper) == pytest.approx(
        (other.value, other.lower, other.upper)
    )


def test_a_users_estimator_must_honour_them():
    class MeanReturn(Estimator):
        def estimate(self, problem):
            return Estimate(problem.data.weighted(problem.returns).mean())

    class Declared(MeanReturn):
        honours_sample_weights = True

    data = opelab.Trajectories.from_arrays(
        actions=[[0], [0]], rewards=[[0], [1]], target_probs=[[[1]], [[1]]], weights=[3, 1]
    )
    assert list(values(data, [MeanReturn(), Declared()]).values()) == [None, 0.25]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2, 1], "row 0.*another weight"),
        ([1, 1, 0], "row 2.*above 0"),
        ([None, 2, None], "row 2.*empty"),
    ],
)
def test_bad_weights(weights, message):
    log = {"episode": [0, 0, 1], "action": [0] * 3, "reward": [0] * 3, "n": weights}
    with pytest.raises(DataError, match=message):
        opelab.read_logs(log, weight="n")
