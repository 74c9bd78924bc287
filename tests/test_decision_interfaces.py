"""A decision through the command, a sweep, a notebook and a browser."""

import json
import pickle
import re
import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
from browser import open_tab
from commands import ROOT, in_process
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from test_decisions import bandit

from opelab import DataError, compare, evaluate, read_logs, write_logs

HOSTILE = "<img src=x onerror=alert(1)>" + "W" * 80
ASKED = ("--metric", "cost:lower", "--by", "group", "--cluster", "user", "--risk", "0.1")


@pytest.fixture
def log():
    return bandit(600).assign(user=np.arange(600) // 3)


def test_the_command_a_sweep_and_python_agree(log, tmp_path):
    log.assign(old_0=0.8, old_1=0.2).to_csv(tmp_path / "log.csv", index=False)
    targets = "--target", "new=columns:target_prob_", "--target", "old=columns:old_"
    options = "--features", "state,group", "--estimator", "auto", "--baseline", "old", "--json"
    done = in_process(tmp_path, "evaluate", "log.csv", *ASKED, *targets, *options)
    printed = json.loads(done.stdout)
    assert (printed["best"], printed["lift"]["baseline"]) == ("new", "old")
    assert printed["lift"] == printed["candidates"]["new"]["lift"]
    assert not printed["candidates"]["new"]["warnings"]  # every column was used

    keys = "features=[state,group] metric=cost:lower by=[group] cluster=user risk=0.1"
    keys = [f"env.{key}" for key in f"path=log.csv baseline=columns:old_ {keys}".split()]
    done = in_process(tmp_path, "run", "env=logs", "estimator=auto", *keys, "hydra.run.dir=out")
    assert "By auto: The new policy is better than" in done.stdout
    swept = json.loads((tmp_path / "out/0/auto/seed_0.json").read_text())
    data = read_logs(tmp_path / "log.csv", features="state,group", cluster="user")
    asked = {"metric": "cost:lower", "by": "group", "risk": 0.1, "baseline": "columns:old_"}
    assert evaluate(data, estimators="auto", **asked).to_dict()["segments"] == swept["segments"]
    for part in "lift", "metrics", "segments", "risk":
        assert json.dumps(printed[part]) == json.dumps(swept[part]).replace("columns:old_", "old")
    assert "Guardrails" in (tmp_path / "out/0/auto/seed_0.html").read_text()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--metric cots", "column 'cots': there is no such column"),
        ("--by Gruop", "Did you mean group?"),
        ("--by action", "this is the action, and a segment must be known"),
        ("--features state,cost --metric cost", "this is a metric, and a feature must be known"),
        ("--cluster nobody", "column 'nobody'"),
        ("--features state,agee", "column 'agee'"),
        ("--features state,reward", "column 'reward': this is the reward"),
        ("--features state --column obs_x=cost", "--features and --column"),
        ("--metric group", "row 2, column 'group': found"),
        ("--metric cost --metric cost:lower", "both with and without"),
        ("--by cost --column episode=row", "past the limit of 1,000 segments"),
        ("--baseline old", "'old' is not among the targets"),
        ("--baseline old --target old=uniform", "'old' is the only target"),
        ("--weight cost --column episode=row", "column 'cost': found '-"),
        ("--cluster row", "row 3, column 'row': found '1': the cluster changes"),
        ("--cluster gaps --column episode=row", "row 3, column 'gaps': the cell is empty"),
        ("--risk 10", "between 0 and 1"),
        ("--column allowed_1=took", "'allowed_1': the target takes '1' with probability 0.9"),
    ],
)
def test_a_mistake_is_named(tmp_path, options, named):
    log = bandit(1200).assign(row=np.arange(1200), episode=np.arange(1200) // 2)
    log = log.assign(gaps=["x", None] * 600, took=log["action"])
    log.to_csv(tmp_path / "log.csv", index=False)
    done = in_process(tmp_path, "evaluate", "log.csv", *options.split())
    assert done.returncode == 2
    assert named in done.stderr


def test_named_columns_follow_their_rows(log, tmp_path):
    log = log.assign(episode=np.arange(600) // 3, step=np.arange(600) % 3, user=np.arange(600) // 6)
    log["before"] = log["cost"]
    named = {"metric": "cost", "by": "group", "cluster": "user", "horizon": 2}
    data = read_logs(log.sample(frac=1, random_state=0), features=["step", "before"], **named)
    order = np.argsort(data.rewards)
    expected = log.query("step < 2").sort_values("reward")
    assert data.metrics["cost"].values[order].tolist() == expected["cost"].tolist()
    codes, labels = data.segments["group"]
    firsts = log.query("step == 0").set_index("reward")["group"]
    assert np.array(labels)[codes].tolist() == firsts[data.rewards[data.first_rows]].tolist()
    chosen = evaluate(data, target=lambda frame: (frame["before"] > 0) * 1, estimators="is")
    assert chosen.problem.data.target_probs[order, 1].tolist() == (expected["cost"] > 0).tolist()
    write_logs(data, tmp_path / "again.csv")
    again = read_logs(tmp_path / "again.csv", **named | {"cluster": "cluster"})
    assert evaluate(again, estimators="wis").segments == evaluate(data, estimators="wis").segments


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet"])
def test_models_get_the_columns_that_they_know(kind, tmp_path):
    rng = np.random.default_rng(0)
    features = {"Is Member": ["yes", "no"], "zip": ["02134", "10001"], "new": [True, False]}
    log = pd.DataFrame({name: rng.choice(x, 400) for name, x in features.items()})
    log["visits"], log["state"] = rng.integers(3, size=400), rng.choice(["NY", "MA"], 400)
    log = log.assign(action=rng.choice(["Call", "wait"], 400), reward=0.0, behavior_prob=0.5)
    source = log = log.astype({"state": "category"}) if kind == "frame" else log
    if kind != "frame":
        getattr(log, f"to_{kind}")(source := tmp_path / f"log.{kind}", index=False)
        log = getattr(pd, f"read_{kind}")(source)
    names = [*features, "visits", "state"]

    def rule(frame):
        assert frame.dtypes.to_dict() == log[names].dtypes.to_dict()
        is_called = (frame["Is Member"] == "yes") & frame["new"] | (frame["zip"] == log["zip"][0])
        return np.where(is_called, "Call", "wait")

    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), names[::-1]))
    model = make_pipeline(encode, DecisionTreeClassifier()).fit(log[names], rule(log[names]))
    for target in rule, model, model.predict:
        data = read_logs(source, features=names, target=target)
        assert (data.target_probs[:, 0] == (rule(log[names]) == "Call")).all()
    for wrong, cause in (0.5, "gave '0.5'"), (None, "gave 'none'"), ("email", "none of the"):
        with pytest.raises(DataError, match=cause):
            read_logs(source, features=names, target=lambda frame, x=wrong: [x] * len(frame))


def test_results_in_a_notebook(log):
    class Unpicklable:
        def __call__(self, states):
            return np.ones(len(states), dtype=int)

    data, asked = read_logs(log, metric="cost:lower", by="group"), {"risk": 0.1}
    asked["estimators"] = ["auto", "wis"]
    result = evaluate(data, target=Unpicklable(), **asked)
    ranking = compare(data, {"own": data, "always": Unpicklable()}, **asked)
    for one in result, ranking:
        copy = pickle.loads(pickle.dumps(one))
        assert copy.to_dict() == one.to_dict()
        assert copy.to_html() == one.to_html()
        assert one.verdict in copy._repr_html_()
        pd.testing.assert_frame_equal(copy.to_frame("segments"), one.to_frame("segments"))
    assert result.to_frame().loc["wis", "upper"] == result["wis"].upper
    assert result.to_frame("metrics").loc["cost", "verdict"] == "worse"
    assert ranking.to_frame().loc["always", "lift"] == pytest.approx(result.lift.value)
    assert ranking.to_frame("segments").loc[("own", "group", "c"), "harmed"]
    figure = copy.plot()
    assert len(figure.axes) == 3  # the lifts, the segments and the risk
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(log, tmp_path):
    log = log.rename(columns={"cost": HOSTILE, "group": f"{HOSTILE}s"}).replace("c", HOSTILE)
    data = read_logs(log, metric=f"{HOSTILE}:lower", by=f"{HOSTILE}s")
    targets = {HOSTILE: data, "b": [0.2, 0.8], "c": [0.6, 0.4], "d": [0.4, 0.6]}
    example = read_logs(
        ROOT / "examples/messages.csv",
        columns={"reward": "revenue"},
        features="plan",
        metric=["clicked", "unsubscribed:lower"],
        by="plan",
    )
    results = evaluate(example, risk=0.1), compare(data, targets, estimators="auto")
    overflowing = """[...document.querySelectorAll('main *')].filter(x =>
        x.getBoundingClientRect().right > innerWidth || x.scrollWidth > x.clientWidth + 1 &&
        x.clientWidth).map(x => x.tagName)"""
    with open_tab(tmp_path / "profile") as tab:
        for (result, height), width in product(zip(results, (640, 800), strict=True), (360, 1280)):
            (page := tmp_path / "page.html").write_text(result.to_html("log.csv"))
            size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
            tab.call("Emulation.setDeviceMetricsOverride", **size)
            tab.load(page.as_uri())
            tab.expect("document.readyState", "complete")
            first = "document.querySelector('.verdict')"
            assert tab.evaluate(f"{first}.getBoundingClientRect().bottom") <= height
            text = tab.evaluate(f"{first}.innerText")
            assert all(x in text for x in (result.verdict, "Guardrails", "What could make it"))
            assert not re.search(r"\b(auto|fqe|wdr|wis|debiased)\b", text, re.IGNORECASE)
            tab.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
            assert tab.evaluate(overflowing) == []
            assert tab.evaluate("document.querySelectorAll('[onerror]').length") == 0
        assert HOSTILE in tab.evaluate("document.body.innerText")
