"""A target's probabilities go to the actions that it means."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import opelab
from opelab import DataError
from opelab.cli import main

PAYS = {"Wait": 0.0, "call": 1.0, "email": 0.25}


@pytest.fixture
def log():
    """Every action as often as every other, for each value of the features."""
    grid = [(x, z, action) for x in (0, 1) for z in (0, 1, 2) for action in PAYS] * 5
    frame = pd.DataFrame(grid, columns=["obs_x", "obs_z", "action"])
    return frame.assign(reward=frame["action"].map(PAYS), behavior_prob=1 / 3)


def value(data, **options):
    return opelab.evaluate(data, estimators="is", intervals=False, **options)["is"].value


def test_a_classifier_gives_its_own_order(log):
    """It calls if x is 1, and waits otherwise. Capitals sort first, and it never saw `email`."""
    data, choices = opelab.read_logs(log), np.where(log["obs_x"], "call", "Wait")
    by_position = DecisionTreeClassifier().fit(log[["obs_x", "obs_z"]].to_numpy(), choices)
    by_name = DecisionTreeClassifier().fit(log[["obs_z", "obs_x"]], choices)
    for model in by_position, by_name:
        for target in model, model.predict_proba, model.predict:
            assert value(data, target=target) == pytest.approx(0.5)
    renamed = log.rename(columns={"obs_x": "f_x", "obs_z": "f_z"})
    model = DecisionTreeClassifier().fit(renamed[["f_z", "f_x"]], choices)
    assert value(
        opelab.read_logs(renamed, columns={"obs_*": "f_*"}, target=model)
    ) == pytest.approx(0.5)
    with pytest.raises(DataError, match="takes the feature 'f_z'"):
        opelab.read_logs(renamed, columns={"obs_x": "f_x"}, target=model)
    with pytest.raises(DataError, match="none of the target's actions"):
        value(data, target=DecisionTreeClassifier().fit([[0, 0], [1, 1]], ["a", "b"]))


def test_a_classifier_of_numbered_actions(log):
    features = log[["obs_x", "obs_z"]].to_numpy()
    model = DecisionTreeClassifier().fit(features, log["obs_z"])  # each action a third of the time
    lower = log.assign(action=log["action"].str.lower())
    assert value(opelab.read_logs(lower, target=model)) == pytest.approx(1.25 / 3)
    with pytest.raises(DataError, match="may be actions or their places"):
        opelab.read_logs(log.assign(action=log["obs_z"] + 1), target=model)
    strange = pd.DataFrame(features, columns=["age", "bmi"])
    with pytest.raises(DataError, match="takes the feature 'age'"):
        opelab.read_logs(lower, target=DecisionTreeClassifier().fit(strange, lower["action"]))


def test_an_ambiguous_order_is_refused(log):
    data = opelab.read_logs(log)
    for target in [0, 1, 0], lambda seen: np.tile([0, 1, 0], (len(seen), 1)):
        with pytest.raises(DataError, match=r"ambiguous.*call, email, wait, or wait, call, email"):
            value(data, target=target)
    named = {"Wait": 0.4, "call": 0.6}
    for target in named, pd.Series(named), lambda seen: named:
        assert value(data, target=target) == pytest.approx(0.6)
    lower = opelab.read_logs(log.assign(action=log["action"].str.lower()))
    assert value(lower, target=[0.6, 0, 0.4]) == pytest.approx(0.6)
    doses = opelab.read_logs({"action": [0.5, 1, 10], "reward": [0, 1, 2]})
    with pytest.raises(DataError, match="ambiguous"):
        value(doses, target=[1, 0, 0])
    by_state = opelab.read_logs({"state": [0, 1, 0], "action": [0, 1, 1], "reward": [0, 1, 2]})
    with pytest.raises(DataError, match="for each row of the log"):
        value(by_state, target=np.full((3, 2), 0.5))


def test_columns_by_prefix_from_python(log):
    log = log.assign(p_wait=0.4, p_call=0.6, p_email=0.0, q_wait=0, q_call=0, q_email=1)
    assert value(opelab.read_logs(log, target="columns:p_")) == pytest.approx(0.6)
    data = opelab.read_logs(log)
    assert value(data, target="columns:q_") == pytest.approx(0.25)
    ranking = opelab.compare(data, {"q": "columns:q_", "p": "columns:p_"}, estimators="is")
    assert ranking.differences["p", "q"].value == pytest.approx(0.35)
    log.loc[0, "reward"] = 9
    with pytest.raises(DataError, match="changed since"):
        value(data, target="columns:q_")


def test_the_behaviour_policy_as_the_target(log):
    log = log.drop(columns="behavior_prob").assign(**{f"behavior_prob_{x}": 1 / 3 for x in PAYS})
    data = opelab.read_logs(log, target="columns:behavior_prob_")
    assert data.ratios.tolist() == [1] * len(log)
    for scale in 0.1, 0.7, 1e9 / 7:
        scaled = opelab.read_logs(log.assign(reward=scale * log["reward"]))
        gap = opelab.compare(scaled, {"same": "uniform"}, estimators="is").differences
        assert gap["same", "behavior"].lower < 0 < gap["same", "behavior"].upper


def test_target_action(log):
    chosen = log.assign(target_action=np.where(log["obs_x"], "Call", "wait"))
    result = opelab.evaluate(opelab.read_logs(chosen), estimators=["is", "fqe"], intervals=False)
    assert [x.value for x in result.values()] == pytest.approx([0.5, 0.5], abs=1e-3)
    whole = {"target_prob_wait": 0, "target_prob_call": 0, "target_prob_email": 1}
    assert value(opelab.read_logs(chosen.assign(**whole))) == pytest.approx(0.25)
    blank = log.assign(target_action=None)
    assert value(opelab.read_logs(blank, target="uniform")) == pytest.approx(1.25 / 3)
    with pytest.raises(DataError, match="column 'target_action': the cell is empty"):
        opelab.read_logs(blank)
    with pytest.raises(DataError, match="no action in this column was ever logged"):
        opelab.read_logs(log.assign(target_action=1))


@pytest.mark.parametrize("has_propensities", [True, False])
def test_target_prob_serves_the_weighted_estimators_alone(log, has_propensities, tmp_path, capsys):
    log["target_prob"] = log["action"].map({"Wait": 0.2, "call": 0.5, "email": 0.3})
    log = log if has_propensities else log.drop(columns="behavior_prob")
    opelab.write_logs(data := opelab.read_logs(log), path := tmp_path / "log.csv")
    assert main(["evaluate", str(path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    auto = result["estimates"]["auto"]
    assert auto["lower"] < 0.575 < auto["upper"]
    assert (auto["status"] == "ok") == has_propensities
    assert not has_propensities or auto["value"] == pytest.approx(0.575)
    assert set(result["estimates"]) == {"auto", "naive", "is", "step_is", "wis", "step_wis"}
    assert "target_prob_<action>" in result["diagnostics"]["left_out"]["fqe"]
    assert opelab.evaluate(data, estimators="fqe")["fqe"].value is None
    ranking = opelab.compare(data, {"own": data, "even": "uniform"}, estimators=["wis", "fqe"])
    assert ranking.order == ["own", "even"]
    assert ranking.evaluations["even"]["fqe"].value == pytest.approx(1.25 / 3, abs=1e-3)
    with pytest.raises(DataError, match="row 0, column 'target_prob'"):
        opelab.read_logs(log.assign(target_prob=20))


def test_allowed_actions(log):
    log = log[(log["obs_x"] == 1) | (log["action"] != "call")].drop(columns="behavior_prob")
    log = log.assign(allowed_call=log["obs_x"], allowed_amount=3).drop(columns=["obs_x", "obs_z"])
    data = opelab.read_logs(pd.concat([log] * 20), target="uniform")
    assert data.target_probs[[0, -1]].tolist() == [[0, 0.5, 0.5], [1 / 3] * 3]
    assert value(data) == pytest.approx(log["reward"].mean(), abs=0.01)
    with pytest.raises(DataError, match=r"column 'allowed_call'.*the action was taken"):
        opelab.read_logs(log.assign(allowed_call=False))
