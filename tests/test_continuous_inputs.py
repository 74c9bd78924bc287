"""Continuous actions from files, datasets and users' policies."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from commands import in_process, results
from scipy import stats

import opelab
from opelab import DataError

N = 240


@pytest.fixture
def log():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(N, 2)), rng.normal(size=(N, 2))
    taken = x + 0.1 * noise
    return pd.DataFrame(
        {
            "episode": np.arange(N) // 2,
            **{f"obs_{i}": x[:, i] for i in range(2)},
            **{f"action_{i}": taken[:, i] for i in range(2)},
            "reward": noise[:, 0] - x[:, 1],
            "behavior_density": stats.norm(0, 0.1).pdf(0.1 * noise).prod(axis=1),
            **{f"target_action_{i}": x[:, i] + 0.02 for i in range(2)},
            "target_std": 0.08,
        }
    )


def wanted_ratios(log):
    gaps = log[["action_0", "action_1"]].to_numpy() - log[["obs_0", "obs_1"]].to_numpy()
    return stats.norm(0.02, 0.08).pdf(gaps).prod(axis=1) / log["behavior_density"]


def test_every_layout_gives_one_log(log, tmp_path):
    log.rename(columns=str.title).to_csv(tmp_path / "log.csv", sep=";", decimal=",", index=False)
    listed = log.drop(columns=["action_0", "action_1"])
    listed["action"] = log[["action_0", "action_1"]].to_numpy().tolist()
    listed.to_parquet(tmp_path / "log.parquet")
    opelab.write_logs(opelab.read_logs(log), tmp_path / "again.csv")
    other_names = log.rename(
        columns=lambda x: x.replace("target_", "new_").replace("action", "dose", x[0] == "a")
    )
    by_density = log.drop(columns="target_std").assign(
        target_density=wanted_ratios(log) * log["behavior_density"]
    )
    for data in [
        *(opelab.read_logs(tmp_path / x) for x in ("log.csv", "log.parquet", "again.csv")),
        opelab.read_logs(other_names, columns={"action_*": "dose_*"}, target="columns:new_"),
        opelab.read_logs(by_density),
        opelab.read_logs(log, target=lambda seen: (seen + 0.02, 0.08)),
    ]:
        np.testing.assert_allclose(data.ratios, wanted_ratios(log))


@pytest.mark.parametrize("spread", [0.0, 0.08])
def test_a_model_needs_draws_beside_a_density(spread, log):
    log = log.drop(columns="target_std")
    log["target_density"] = wanted_ratios(log) * log["behavior_density"]
    log[["target_action_0", "target_action_1"]] += np.random.default_rng(1).normal(
        0, spread, (N, 2)
    )
    data, names = opelab.read_logs(log), ["fqe", "wis"]
    found = opelab.evaluate(data, estimators=names, function_class="linear", intervals=False)
    assert found["wis"].value is not None
    assert (found["fqe"].value is None) == any("means" in x for x in found.warnings) == (not spread)


def test_an_action_column_keeps_its_meaning(log):
    data = opelab.read_logs(log.assign(action=np.arange(N) % 2), target="uniform")
    assert (data.is_continuous, data.n_actions) == (False, 2)


def with_cell(column, value):
    return lambda log: log.assign(**{column: log[column].where(log.index != 3, value)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_cell("behavior_density", 0), "row 5, column 'behavior_density'.* is 0"),
        (with_cell("behavior_density", -1.2), "log-densities"),
        (lambda x: x.assign(behavior_density=np.log(x["behavior_density"]).clip(0.1)), "log-dens"),
        (with_cell("action_1", np.nan), "row 5, column 'action_1'"),
        (with_cell("action_1", np.inf), "row 5, column 'action_1'"),
        (with_cell("target_std", -1), "cannot be negative"),
        (
            lambda x: x.drop(columns="target_action_1"),
            "has target_action_0, and the logged action action_0, action_1",
        ),
        (lambda x: x.rename(columns={"action_1": "action_2"}), "none missing"),
        (lambda x: x.rename(columns={"action_0": "action"}), "--column action_0=action"),
        (lambda x: x.assign(action=np.arange(N)), "--column action_0=action"),
        (lambda x: x.rename(columns={"behavior_density": "behavior_prob"}), "a density, not"),
        (lambda x: x.filter(regex="^(?!target)"), "no target policy"),
    ],
)
def test_bad_input_exits_with_its_cause(change, message, log, tmp_path):
    change(log).to_csv(tmp_path / "log.csv", index=False)
    done = in_process(tmp_path, "evaluate", "log.csv")
    assert done.returncode == 2
    assert re.search(message, done.stderr), done.stderr


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (0.5, "have 1 dimension, and the log's have 2"),
        (lambda seen: seen[:, 0], "have 1 dimension"),
        (lambda seen: np.nan * seen, "finite number"),
        (lambda seen: seen[:3], "gave shape"),
        ("table.csv", "no policy for continuous actions"),
    ],
)
def test_a_bad_target_is_named(target, message, log):
    with pytest.raises(DataError, match=message):
        opelab.read_logs(log, target=target)


def test_a_decision_takes_every_option(log, tmp_path):
    log = log.assign(cost=log["action_0"], user=log["episode"] // 2, kind=log["episode"] % 2)
    log.assign(n=1 + log["kind"]).to_csv(tmp_path / "log.csv", index=False)
    options = "--metric cost:lower --by kind --cluster user --weight n --risk 0.2 --history 1"
    targets = "--target near=columns:target_ --target -0.5,1 --target uniform"
    arguments = f"evaluate log.csv {options} {targets} --function-class linear --json --report"
    found = json.loads(in_process(tmp_path, *arguments.split(), check=True).stdout)
    near, fixed = (found["candidates"][x] for x in ("near", "-0.5,1"))
    assert near["lift"]["lower"] < 0.4 < near["lift"]["upper"]
    assert near["diagnostics"]["unsupported_mass"] == 0 < fixed["diagnostics"]["unsupported_mass"]
    assert "continuous action of 2 dimensions" in (tmp_path / "evaluation.html").read_text()


def test_torch_policies(log):
    import torch
    from torch import distributions as d

    class Actor(torch.nn.Module):
        def __init__(self, output):
            super().__init__()
            self.output, self.dropout = output, torch.nn.Dropout(0.9)

        def forward(self, seen):
            return self.output(self.dropout(seen) + 0.02)

    def read(output):
        return opelab.read_logs(log, target=Actor(output))

    for output in (
        lambda x: (x, torch.tensor(0.08)),
        lambda x: d.Independent(d.Normal(x, 0.08), 1),
    ):
        np.testing.assert_allclose(read(output).ratios, wanted_ratios(log), rtol=1e-3)
    diagonal = read(lambda x: d.MultivariateNormal(x, 0.08**2 * torch.eye(2)))
    np.testing.assert_allclose(diagonal.ratios, wanted_ratios(log), rtol=1e-3)
    assert read(lambda x: x).needs_kernel
    assert read(lambda x: d.Laplace(x, 1.0)).needs_kernel

    def squashed(x):
        return d.TransformedDistribution(
            d.Normal(x, 0.7), [d.TanhTransform(), d.AffineTransform(0.1, 2)]
        )

    log[["action_0", "action_1"]] = 0.9 * np.tanh(log[["action_0", "action_1"]])
    seen, taken = (torch.tensor(log.filter(regex=x).to_numpy()) for x in ("^obs", "^action"))
    expected = squashed(seen + 0.02).log_prob(taken).sum(1).exp().numpy() / log["behavior_density"]
    np.testing.assert_allclose(read(squashed).ratios, expected, rtol=1e-3)


def test_fitted_models_and_algorithms(log):
    from sklearn.linear_model import LinearRegression

    wanted = log[["target_action_0", "target_action_1"]]
    model = LinearRegression().fit(log[["obs_1", "obs_0"]], wanted)
    algorithm = SimpleNamespace(predict=lambda x: x + np.float32(0.02), sample_action=None)
    for target in (model, model.predict, algorithm, lambda x: (x + 0.02, None)):
        data = opelab.read_logs(log, target=target)
        np.testing.assert_allclose(data.target.mean, wanted, atol=1e-6)
        assert data.needs_kernel


def test_libraries_datasets(log):
    seen, taken = (log.filter(regex=x).to_numpy() for x in ("^obs", "^action"))
    rewards, last = log["reward"].to_numpy(), np.arange(N) % 3 == 2
    each = stats.norm(seen, 0.1).pdf(taken)
    d4rl = {"observations": seen, "actions": taken, "rewards": rewards, "terminals": last}
    scope = {"state": seen, "action": taken, "reward": rewards, "done": last, "terminal": last}
    scope |= {"pscore": each, "step_per_trajectory": 3, "action_type": "continuous"}
    for source in (d4rl | {"infos/action_log_probs": np.log(each).sum(axis=1)}, scope):
        data = opelab.read_logs(source, target=lambda x: (x + 0.02, 0.08))
        np.testing.assert_allclose(data.ratios, wanted_ratios(log))

    class Box:
        """Its whole numbers are amounts too."""

    class Minari:
        action_space = Box()

        def iterate_episodes(self):
            flags = {"terminations": [False, True], "truncations": [False, False]}
            yield SimpleNamespace(
                id=0, observations=seen[:3], actions=[[1], [2]], rewards=[0, 1], **flags
            )

    assert opelab.read_logs(Minari()).actions.tolist() == [[1.0], [2.0]]
    steps = {"observations": seen[:3], "actions": taken[:3], "rewards": rewards[:3]}
    d3rlpy = [SimpleNamespace(**steps, terminated=True, transition_count=3)]
    np.testing.assert_array_equal(opelab.read_logs(d3rlpy).actions, taken[:3])


def test_a_sweep_and_its_export_agree(tmp_path):
    setting = ["env=lqr", "env.horizon=3", "n_episodes=200", "function_class=linear"]
    in_process(tmp_path, "run", *setting, "estimator=wis", "n_seeds=1", check=True)
    in_process(tmp_path, "export", "log.parquet", *setting, check=True)
    (row,) = results(next(tmp_path.glob("multirun/*/*")))
    found = opelab.evaluate(opelab.read_logs(tmp_path / "log.parquet"), 0.95, estimators="wis")
    assert found["wis"].value == pytest.approx(float(row["estimate"]), rel=1e-3)
