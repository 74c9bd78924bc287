"""Logs as people save them give the clean result, and bad ones a located error."""

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from problems import BEHAVIOR, TARGET, chain, cut_at_random

import opelab
from opelab import DataError
from opelab.envs import MountainCar, Simulator
from opelab.policies import Fixed

CLEAN = """\
episode,step,state,action,reward,terminated,behavior_prob,target_prob_stop,target_prob_go
a,0,start,stop,0.25,true,0.5,0.1,0.9
b,0,start,go,-1.5,false,0.5,0.1,0.9
b,1,mid way,go,2,false,0.75,0.5,0.5
b,2,end,go,1,true,1,0,1
c,0,start,go,0,false,0.5,0.1,0.9
c,1,mid way,stop,3,false,0.25,0.5,0.5
"""
HEADER, *ROWS = CLEAN.splitlines()


def read(tmp_path, text, name="log.csv", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return opelab.read_logs(tmp_path / name, **options)


def estimates(data):
    result = opelab.evaluate(data, 0.9, estimators=["step_wis", "fqe", "dr"], intervals=False)
    return pytest.approx({name: estimate.value for name, estimate in result.items()})


def with_steps(steps):
    rows = [row.split(",") for row in ROWS]
    return "\n".join([HEADER, *(",".join([r[0], steps[int(r[1])], *r[2:]]) for r in rows[::-1])])


SPELLINGS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "title": "Support log, March\n\n" + CLEAN,
    "padded title": "Support log,,,,,,,,\n" + CLEAN,
    "blank rows": "\n".join([HEADER, "", *ROWS[:3], ",,,,,,,,", *ROWS[3:], "", ""]),
    "header case": "\n".join([HEADER.title().replace("_", " ").replace(",", " , "), *ROWS]),
    "behaviour": CLEAN.replace("behavior", "behaviour"),
    "TRUE": CLEAN.replace("true", "TRUE").replace("false", "FALSE"),
    "yes": CLEAN.replace("true", "Yes").replace("false", "no"),
    "1 and blank": CLEAN.replace("true", "1").replace("false", ""),
    "action case": CLEAN.replace(",go,2", ", Go ,2"),
    "percentages": CLEAN.replace("0.75", "75%"),
    "any order": "\n".join([HEADER, *ROWS[::-1]]),
    "other columns": "\n".join([HEADER + ",note", *(row + ',"x, #y"' for row in ROWS)]),
    "ISO times": with_steps(["2024-01-31 23:00:00", "2024-02-01T00:30:00", "2024-02-01 08:00"]),
    "day-first dates": with_steps(["31/01/2024", "01/02/2024", "15/02/2024"]),
    "epoch seconds": with_steps(["1700000000", "1700000035", "1700000900"]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(spelling, tmp_path):
    assert (
        estimates(read(tmp_path, SPELLINGS[spelling])) == estimates(read(tmp_path, CLEAN)).expected
    )


def test_formats_and_frames(tmp_path):
    expected = estimates(read(tmp_path, CLEAN))
    frame = pd.read_csv(tmp_path / "log.csv")
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "it's [a] log*.parquet")
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for kind in ("csv", "parquet"):
        (tmp_path / kind).mkdir()
        (tmp_path / kind / "_SUCCESS").touch()
        for index, part in enumerate([frame[:2], frame[2:][frame.columns[::-1]]]):
            getattr(part, f"to_{kind}")(tmp_path / kind / f"part-{index}.{kind}", index=False)
    paths = ["log.jsonl", "it's [a] log*.parquet", "log.csv.gz", "csv", "parquet"]
    frames = [frame, frame.astype({"state": "category"}), pl.from_pandas(frame), pa.table(frame)]
    for source in [*(tmp_path / path for path in paths), *frames]:
        assert estimates(opelab.read_logs(source)).expected == expected


def test_columns_are_mapped(tmp_path):
    renamed = CLEAN.replace("reward", "Click").replace("target_prob_", "new_")
    columns = {"reward": "click", "target_prob_*": "new_*"}
    assert estimates(read(tmp_path, renamed, columns=columns)).expected == estimates(
        read(tmp_path, CLEAN)
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-1.5", "", "row 3, column 'reward': the cell is empty.*fill it in"),
        ("-1.5", "NaN", "row 3, column 'reward'.*fill it in"),
        ("-1.5", "inf", "row 3, column 'reward'.*give a number"),
        ("-1.5", '"1,250"', "row 3, column 'reward'.*decimals or thousands"),
        (CLEAN, "action;reward;behavior_prob\na;1.250;0,5", "row 2, column 'reward'.*thousands"),
        ("0.75", "0", "row 4, column 'behavior_prob'.*is 0"),
        ("0.75", "75", "row 4, column 'behavior_prob'.*above 1"),
        ("0.75", "-0.29", "row 4, column 'behavior_prob'.*log-probabilities"),
        ("1,0,1", "1,0,0.9", r"row 5, column 'target_prob_\*'.*sum to 0.9"),
        ("b,2", "b,1", "row 5, column 'step'.*twice"),
        ("b,2", "b,3", "row 5, column 'step'.*missing"),
        ("c,0", "c,2", "row 7, column 'step'.*first step is missing"),
        ("2,false", "2,true", "row 4, column 'terminated'.*more rows follow"),
        ("2,false", "2,maybe", "row 4, column 'terminated'.*true or false"),
        ("end,go", "end,-1", "row 5, column 'action'.*padding"),
        ("end,go", "end,fly", "row 5, column 'action'.*no target_prob_<action> column"),
        ("b,2,end", "b,2,", "row 5, column 'state'.*empty"),
        ("b,2,end", "\n\nb,2,", "row 7, column 'state'"),
        ("end,go,1,", "end,go,1,5,", "row 5.*more cells than the header"),
        ("reward", "pay", "column 'reward'.*--column reward=NAME"),
        ("state", "Reward", "two columns have this name"),
        (CLEAN, "", "empty"),
        (CLEAN, HEADER, "0 rows"),
        (CLEAN, "action,reward\n0.13,1\n-0.57,2\n0.9,1", "row 2, column 'action'.*continuous"),
        (CLEAN, "episode,action,reward\n1,0,1\n1,-1,0\n2,1,1", "row 3, column 'action'.*padding"),
        (CLEAN, with_steps(["01/02/2024", "02/01/2024", "03/03/2024"]), "day may come first"),
    ],
)
def test_bad_input(old, new, message, tmp_path):
    with pytest.raises(DataError, match=rf"log\.csv.*{message}"):
        read(tmp_path, CLEAN.replace(old, new))


def test_nothing_is_passed_over_in_silence(tmp_path):
    data = read(tmp_path, CLEAN.replace("episode,step", "session,t"))
    assert "not used: session, t. If one is the episode or step column" in data.notes[-1]

    frame = pd.read_csv(tmp_path / "log.csv").rename(columns={"session": "episode", "t": "step"})
    assert opelab.read_logs(frame.set_index(["episode", "step"])).n_episodes == 3
    (tmp_path / "log.csv.1").write_text(CLEAN)
    with pytest.raises(DataError, match=r"log\.csv\.1: this part cannot be read"):
        opelab.read_logs(tmp_path)
    (tmp_path / "parts").mkdir()
    frame.to_parquet(tmp_path / "parts/a.parquet")
    frame.drop(columns="terminated").to_parquet(tmp_path / "parts/b.parquet")
    with pytest.raises(DataError, match=r"b\.parquet: its columns differ"):
        opelab.read_logs(tmp_path / "parts")


def test_a_policys_frame_is_read_by_name(tmp_path):
    data = read(tmp_path, CLEAN, target=lambda s: pd.DataFrame({"Stop": 0.2, "go": 0.8}, index=s))
    assert dict(zip(data.labels, data.target_probs[0], strict=True)) == {"go": 0.8, "stop": 0.2}


def test_too_many_actions_are_refused():
    with pytest.raises(DataError, match="past the limit of 100,000"):
        opelab.read_logs({"action": np.arange(100_001), "reward": np.zeros(100_001)})


def test_a_missing_episode_or_step_column(tmp_path):
    frame = pd.DataFrame({"episode": [7, 3, 7], "action": [0, 1, 1], "reward": [1.0, 2, 3]})
    assert opelab.read_logs(frame).rewards.tolist() == [2, 1, 3]
    assert opelab.read_logs(frame.drop(columns="episode")).lengths.tolist() == [1, 1, 1]


def test_terminated_wins_over_truncated():
    frame = {"action": [0], "reward": [1], "terminated": [True], "truncated": [True]}
    assert opelab.read_logs(frame, horizon=5).terminated.all()


def test_categorical_features_reach_a_policy_by_name(tmp_path):
    text = "action,reward,obs_plan,obs_age\na,1,gold,30\nb,0,free,41.5\nb,1,gold,20\n"

    def policy(columns):
        return np.eye(2)[((columns["obs_plan"] == "gold") & (columns["obs_age"] > 25)).astype(int)]

    data = read(tmp_path, text, target=policy)
    seen = {name: x.tolist() for name, x in data.space.as_columns(data.states).items()}
    assert seen == {"obs_plan": ["gold", "free", "gold"], "obs_age": [30, 41.5, 20]}
    assert data.target_probs[:, 1].tolist() == [1, 0, 0]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
def test_missing_features_are_read_and_written(suffix, tmp_path):
    text = "action,reward,obs_plan,obs_age,obs_none\na,1,gold,NA,\nb,0,,41.5,\nb,1,free,,\n"
    data = read(tmp_path, text, target="uniform")
    opelab.write_logs(data, tmp_path / f"again{suffix}")
    for log in (data, opelab.read_logs(tmp_path / f"again{suffix}")):
        seen = log.space.as_columns(log.states)
        assert seen["obs_plan"].tolist() == ["gold", None, "free"]
        np.testing.assert_array_equal(seen["obs_age"], [np.nan, 41.5, np.nan])
        assert np.isnan(seen["obs_none"]).all()


@pytest.mark.parametrize(
    "table",
    [
        "state,stop,go,wait\nstart,0.1,0.9,0\nmid way,0.5,0.5,0\nend,0,1,0\nother,1,0,0",
        "State;Action;Prob\nstart;stop;0,1\nstart;go;0,9\n"
        "mid way;stop;0,5\nmid way;go;0,5\nend;go;1",
    ],
)
def test_a_target_table(table, tmp_path):
    (tmp_path / "policy.csv").write_text(table)
    bare = "\n".join(row.rsplit(",", 2)[0] for row in CLEAN.splitlines())
    data = read(tmp_path, bare, target=tmp_path / "policy.csv")
    assert estimates(data).expected == estimates(read(tmp_path, CLEAN))
    with pytest.raises(DataError, match=r"row 5, column 'state': state 'exit' is not in"):
        read(tmp_path, bare.replace("end", "exit"), target=tmp_path / "policy.csv")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".jsonl"])
def test_written_logs_read_back(suffix, tmp_path):
    policy = Fixed([0.2, 0.3, 0.5])
    logs = {
        "finite": cut_at_random(chain(6, 0.1).log(BEHAVIOR, TARGET, 40, 0), 0.2, 0, True),
        "car": Simulator(MountainCar, 5).log(policy, policy, 4, 0),
    }
    for name, data in logs.items():
        opelab.write_logs(data, tmp_path / f"{name}{suffix}")
        again = opelab.read_logs(tmp_path / f"{name}{suffix}", horizon=data.horizon)
        for field in (
            "offsets",
            "actions",
            "rewards",
            "terminated",
            "behavior_dist",
            "target_probs",
        ):
            assert np.array_equal(getattr(again, field), getattr(data, field))
        for field, known in (("states", slice(None)), ("final_states", ~data.terminated)):
            seen = [x.space.observations(getattr(x, field)[known]) for x in (data, again)]
            assert seen[0] == pytest.approx(seen[1])
        with pytest.raises(DataError, match="exists already"):
            opelab.write_logs(data, tmp_path / f"{name}{suffix}")
