"""No row, value or label changes on its way in, and steps come in their true order."""

import json
from compression import bz2, gzip, lzma, zstd
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import opelab
from opelab import DataError, Trajectories

HEADER = "episode,action,reward,note"
ROWS = [f"{i // 2},{i % 2},{i},x" for i in range(8)]


def saved(tmp_path, text, name="log.csv"):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def with_notes(**notes):
    rows = [row[:-1] + notes.get(f"row{i}", "x") for i, row in enumerate(ROWS)]
    return "\n".join([HEADER, *rows])


def in_each_format(tmp_path, columns):
    """The same text as a CSV file, JSON Lines, Parquet and a frame."""
    frame = pd.DataFrame(columns)
    frame.to_csv(tmp_path / "log.csv", index=False)
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "log.parquet")
    return [*(tmp_path / f"log.{kind}" for kind in ("csv", "jsonl", "parquet")), frame]


def rewards_of(values):
    return opelab.read_logs({"action": [0] * len(values), "reward": values}).rewards.tolist()


WHOLE_FILES = {
    "mixed line ends": f"{HEADER}\r\n{ROWS[0]}\r{ROWS[1]}\r\n" + "\n".join(ROWS[2:]),
    "joined exports": "\n".join([HEADER, *ROWS[:3], "\ufeff" + HEADER, *ROWS[3:]]),
    "unnamed first column": "\n".join(["," + HEADER, *(f"9,{row}" for row in ROWS)]),
    "commas in a TSV": with_notes().replace(",", "\t").replace("x", "[1,2,3,4,5,6,7]"),
    "a cell of several lines": with_notes(row2='"one, two\n\nthree"'),
    "a cell that ends its line": with_notes(row2='"Thanks\n"', row3='"Hi\nred, green, blue, 4"'),
    "a quote within a cell": with_notes(row1='5" disk', row5='3" disk'),
    "a title with a quote": '"March, reward\n' + with_notes(),
    "a separator line": "sep=;\n" + with_notes().replace(",", ";"),
    "short and long rows": with_notes(row3="x,,").replace("0,0,0,x", "0,0,0"),
    "a comment sign": "\n".join([HEADER, *(f"#{row}" for row in ROWS)]),
}


@pytest.mark.parametrize("kind", WHOLE_FILES)
def test_every_row_arrives(kind, tmp_path):
    assert opelab.read_logs(saved(tmp_path, WHOLE_FILES[kind])).rewards.tolist() == [*range(8)]


@pytest.mark.parametrize(
    ("notes", "row"),
    [
        ({"row2": '"x'}, 4),
        ({"row7": '"x'}, 9),
        ({"row2": '"x', "row5": '"y'}, 4),
        ({"row2": '"', "row5": '"'}, 4),
        ({"row2": '"hi, there', "row6": '5"'}, 4),
        ({"row0": '"a\nb"', "row2": '"x'}, 5),
    ],
)
def test_an_open_quote_is_located(notes, row, tmp_path):
    with pytest.raises(DataError, match=f"row {row}: a quote is not closed"):
        opelab.read_logs(saved(tmp_path, with_notes(**notes)))


@pytest.mark.parametrize(
    ("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)]
)
def test_compressed_files(suffix, codec, tmp_path):
    records = "".join(f'{{"action": 0, "reward": {i}}}\n' for i in range(8))
    for name, text in ("csv", with_notes()), ("jsonl", records):
        packed = codec.compress(text.encode())
        path = saved(tmp_path, packed, f"log.{name}.{suffix}")
        assert opelab.read_logs(path).rewards.tolist() == [*range(8)]
        with pytest.raises(DataError, match="cannot be read"):
            opelab.read_logs(saved(tmp_path, packed[:-9], path.name))


def test_other_faults_of_text_are_named(tmp_path):
    with pytest.raises(DataError, match=r"not UTF-8, near .*caf"):
        opelab.read_logs(saved(tmp_path, with_notes(row3="café").encode("latin-1")))
    with pytest.raises(DataError, match="among item, click, pscore;"):
        opelab.read_logs(saved(tmp_path, ",item,click,pscore\n0,0,0,0.5\n1,0,1,0.5"))
    with pytest.raises(DataError, match=r"log\.jsonl, line 2: it is not JSON"):
        opelab.read_logs(saved(tmp_path, '{"action": 0, "reward": 1}\n{"action": 0,', "log.jsonl"))
    with pytest.raises(DataError, match="column 'obs': its cells mix"):
        opelab.read_logs(saved(tmp_path, '{"obs": [1]}\n{"obs": 1}', "log.jsonl"))
    with pytest.raises(DataError, match="each row must be a record"):
        opelab.read_logs(saved(tmp_path, '{"action": 0, "reward": 1}\n[0, 1]', "log.jsonl"))


@pytest.mark.parametrize(
    "rare", [0.5, np.float32(0.5), np.float16(0.5), Decimal("0.5"), "0.5", np.array(0.5)]
)
@pytest.mark.parametrize("usual", [0, False, np.int8(0)])
def test_a_rare_fraction_among_objects(usual, rare):
    values = [usual] * 3000
    values[1234] = rare
    frame = pd.DataFrame({"action": 0, "reward": pd.Series(values, dtype=object)})
    frame["obs"] = [[value, usual] for value in values]
    data = opelab.read_logs(frame)
    assert data.rewards.sum() == data.space.observations(data.states).sum() == 0.5


def test_json_with_many_rare_or_nested_keys(tmp_path):
    records = [{"action": 0, "reward": 0, "obs": [[i, 1], [2, 3]], f"k{i}": 1} for i in range(400)]
    records[-1] |= {"reward": 0.4, "terminated": True, "a/b~": {"c": 0.25}, "K1": None}
    lines = "\n".join(map(json.dumps, records))
    for path in saved(tmp_path, lines, "a.jsonl"), saved(tmp_path, json.dumps(records), "a.json"):
        data = opelab.read_logs(path, horizon=2)
        assert data.rewards.sum() == 0.4
        assert data.terminated.tolist() == [False] * 399 + [True]
        assert data.space.observations(data.states)[7].tolist() == [7, 1, 2, 3]
    path = saved(tmp_path, json.dumps(records[-1]), "b.jsonl")
    assert opelab.read_logs(path, columns={"reward": "a/b~_c"}).rewards.tolist() == [0.25]


def test_parts_with_differing_columns_and_types(tmp_path):
    saved(tmp_path, '{"action": 0, "reward": 1, "obs": [1]}', "json/1.jsonl")
    saved(tmp_path, '{"Reward": 0.5, "action": "b", "obs": [2, 3], "x": 1}', "json/2.jsonl")
    data = opelab.read_logs(tmp_path / "json")
    assert (data.rewards.tolist(), data.labels) == ([1, 0.5], ("0", "b"))
    np.testing.assert_array_equal(data.space.features, [[1, np.nan], [2, 3]])
    (tmp_path / "parquet").mkdir()
    for index, (action, reward) in enumerate([(1, 2), (1.0, 0.4), ("go", True)]):
        table = pa.table({"action": [action], "reward": [reward]})
        pq.write_table(table, tmp_path / f"parquet/{index}.parquet")
    data = opelab.read_logs(tmp_path / "parquet")
    assert (data.rewards.tolist(), data.labels) == ([2, 0.4, 1], ("1", "go"))


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_only_folders_inside_the_log_are_columns(kind, tmp_path):
    above = tmp_path / "reward=5"
    for episode, reward in ("007", 1), ("7", 2):
        folder = above / "log" / f"episode={episode}" / "state=a%20b"
        folder.mkdir(parents=True)
        path = in_each_format(tmp_path, {"action": [0, 1], "reward": [reward, 0]})[0]
        path.with_suffix(f".{kind}").rename(part := folder / f"part.{kind}")
    data = opelab.read_logs(above / "log")
    assert (data.rewards.tolist(), data.lengths.tolist()) == ([1, 0, 2, 0], [2, 2])
    assert data.space.labels.tolist() == ["a b"]
    alone = opelab.read_logs(part)
    assert (alone.rewards.tolist(), alone.n_episodes, alone.space) == ([2, 0], 2, None)


def test_masks():
    masked = np.ma.array([[1.0, 9], [2, 3]], mask=[[0, 1], [0, 0]])
    with pytest.raises(DataError, match="row 1, column 'reward': the cell is empty"):
        rewards_of(masked[0])
    data = opelab.read_logs({"action": [0, 1], "reward": [0, 1], "obs": masked})
    np.testing.assert_array_equal(data.space.features, [[1, np.nan], [2, 3]])

    data = opelab.read_logs({"action": [0, 1], "reward": [0, 1], "obs": list(masked)})
    np.testing.assert_array_equal(data.space.features, [[1, np.nan], [2, 3]])

    actions = np.zeros((2, 2), dtype=int)
    data = Trajectories.from_arrays(actions=actions, rewards=masked)
    assert (data.rewards.tolist(), data.lengths.tolist()) == ([1, 2, 3], [1, 2])
    with pytest.raises(DataError, match="episode 0, step 0, column 'rewards': it is masked"):
        Trajectories.from_arrays(actions=actions, rewards=masked[:, ::-1])
    with pytest.raises(DataError, match="episode 0, step 1, column 'behavior_probs'"):
        Trajectories.from_arrays(actions=actions, rewards=actions, behavior_probs=masked / 10)
    data = Trajectories.from_arrays(actions=actions, rewards=actions, states=masked[..., None])
    np.testing.assert_array_equal(data.space.observations(data.states)[:, 0], [1, np.nan, 2, 3])


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1,250", "1,000,000", "2.5"], [1250, 10**6, 2.5]),
        (["1.250", "1.000,5", "2,5"], [1250, 1000.5, 2.5]),
        (["1,250", "0,5"], [1.25, 0.5]),
        (["1 250", "1'000.5", "\u22122", " 50 %", "Yes", "+1E3"], [1250, 1000.5, -2, 0.5, 1, 1000]),
    ],
)
def test_numerals(texts, values):
    assert rewards_of(texts) == values


def test_a_dict_is_no_column():
    with pytest.raises(DataError, match="column 'reward': this dict is no column"):
        rewards_of({0: 0.5, 1: 0.25})


def test_a_comma_in_a_note_does_not_make_decimals():
    with pytest.raises(DataError, match="decimals or thousands"):
        opelab.read_logs({"action": ["1,2", "3"], "reward": ["1,500", "2"], "note": ["1,2", ""]})


ORDERED = [
    [
        "2026-03-02 12:30:00 AM",
        "2026-03-02 11:15:00 am",
        "2026-03-02 12:05 PM",
        "2026-03-02 1 p.m.",
    ],
    ["2026-11-01 01:55:00 EDT", "2026-11-01 01:10:00 EST", "2026-11-01T06:20:00Z"],
    ["2026-10-25 02:50 CEST", "2026-10-25 02:10 CET", "2026-10-25 01:20 UTC"],
    ["2026-10-25 02:50:00+0200", "2026-10-25 02:10:00+0100", "2026-10-25 02:20:00 +0100"],
    ["2026-10-25 02:50+02", "2026-10-25T02:10:00+01:00[Europe/Berlin]", "2026-10-24 22:00-0330"],
    ["2026-03-02 09:00 IST", "2026-03-02 10:00 IST"],
    ["Sun, 25 Oct 2026 02:50:00 GMT+2", "October 25, 2026 at 1:10 AM GMT", "1st Nov 2026 0:00 UTC"],
    ["Mon Mar 2 09:30:00 2026", "Tue Mar 10 08:00:00 2026", "Fri Jan 1 00:00:00 2027"],
    ["31-01-2026", "01-02-2026", "02-01-2027"],
    ["1/31/26 9:00", "2/1/26 8:00", "1/2/27 7:00"],
    ["02.01.2026", "09.01.2026", "01.02.2026"],
    ["30/01/26", "31/01/26", "01/02/26"],
    ["31-Jan-26", "1-Feb-26"],
    ["2026/1/9", "2026/1/10", "20260111T09:00"],
    ["2026-01-01 00:00:00.000000001", "2026-01-01 00:00:00.000000003", "2026-01-01 00:00:00,5"],
    ["1999-01-01", "9999-12-31"],
    ["9:30 AM", "10:00 AM", "1:05 PM"],
    ["0 days 09:00:00", "0 days 23:00:00.5", "1 days 02:00:00", "2 days, 0:00:00"],
    ["9:00:00", "23:00:00", "26:00:00"],
    ["800", "1,600", "1,000,000"],
    ["1700000000000000001", "1700000000000000005", "1700000000000000090"],
]


def order_of(steps):
    """Of an episode whose rows are listed backward."""
    places = list(range(len(steps)))[::-1]
    log = {"episode": [0] * len(steps), "step": steps[::-1], "action": places, "reward": places}
    return opelab.read_logs(log).rewards.tolist()


@pytest.mark.parametrize("steps", ORDERED, ids=lambda steps: steps[0])
def test_steps_as_text(steps):
    assert order_of(steps) == [*range(len(steps))]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["01-03-2026", "02-01-2026"], "day may come first"),
        (["2026-03-02 09:00 IST", "2026-03-02 10:00 UTC"], "zone names"),
        (["2026-03-02 09:00", "2026-03-02 10:00Z"], "zone names"),
        (["25/12/31", "26/01/01"], "day may come first"),
        (["01.12.2026", "02.01.2026"], "day may come first"),
        (["59:30", "1:00:10"], "minutes or hours"),
        (["800", "1,600"], "comma may mark"),
        (["800", "1.600"], "point may mark"),
        (["00:10", "23:50"], "past midnight"),
        (["2026-02-30", "2026-03-01"], "'2026-02-30': give a number, or a time"),
        (["2026-03-02 13:00 PM", "2026-03-03"], "13:00 PM': give a number, or a time"),
    ],
)
def test_one_rule_for_steps_in_every_format(steps, message, tmp_path):
    columns = {"episode": 0, "step": steps[::-1], "action": 0, "reward": [1, 0]}
    for source in in_each_format(tmp_path, columns):
        with pytest.raises(DataError, match=f"column 'step'.*{message}"):
            opelab.read_logs(source)


def test_steps_of_typed_times():
    ticks = np.array([1, 3, 90])
    start = datetime(2026, 1, 1, tzinfo=UTC)
    for steps in [
        (ticks + 17 * 10**17).astype("datetime64[ns]"),
        ticks + 17 * 10**17,
        ticks.astype("timedelta64[ns]"),
        ticks.astype("datetime64[D]"),
        pd.to_datetime(ticks).tz_localize("Europe/Berlin"),
        [start + timedelta(hours=int(x)) for x in ticks],
        [(start + timedelta(minutes=int(x))).time() for x in ticks],
        [timedelta(seconds=int(x)) for x in ticks],
    ]:
        assert order_of(steps) == [0, 1, 2]


@pytest.mark.parametrize("pair", [("007", "7"), ("1.1", "1.10"), ("1e3", "1000"), ("1,000", "1")])
def test_numerals_that_are_spelt_apart_stay_apart(pair, tmp_path):
    columns = {"episode": pair * 2, "state": pair * 2, "action": pair * 2, "reward": [1, 2, 1, 2]}
    columns |= {f"target_prob_{pair[0]}": 0.25, f"target_prob_{pair[1]}": 0.75}
    for source in in_each_format(tmp_path, columns):
        data = opelab.read_logs(source)
        assert (data.n_episodes, data.space.size, data.n_actions) == (2, 2, 2)
        logged = data.target_probs[np.arange(4), data.actions]
        assert logged.tolist() == [{1: 0.25, 2: 0.75}[reward] for reward in data.rewards]


def test_a_numeral_finds_its_column_if_nothing_else_could():
    log = {"action": ["01", "0.50"], "reward": [0, 0], "target_prob_1": [1, 1]}
    data = opelab.read_logs(log | {"target_prob_0.5": [0, 0]})
    assert data.target_probs[[0, 1], data.actions].tolist() == [1, 0]


def test_episode_ids(tmp_path):
    long = [10**25, 10**25 + 1]
    lines = "\n".join(json.dumps({"episode": x, "action": 0, "reward": 0}) for x in long)
    assert opelab.read_logs(saved(tmp_path, lines, "log.jsonl")).n_episodes == 2
    for ids, n_episodes in [
        (long, 2),
        (np.array([2**63, 2**63 + 1], dtype=np.uint64), 2),
        ([Decimal(x) for x in long], 2),
        ([UUID(int=x) for x in long], 2),
        ([b"\xfe", b"\xff"], 2),
        ([UUID(int=x) for x in (32, 32 * 256)], 2),
        (["aB", "Ab"], 2),
        (["caf\u00e9 ", "cafe\u0301"], 1),
        (["1", "1.0"], 1),
    ]:
        log = {"episode": ids, "action": [0, 0], "reward": [0, 0]}
        assert opelab.read_logs(log).n_episodes == n_episodes
    for ids, message in ([1e25, 1.0], "lost its last digits"), (["NULL", "1"], "label is needed"):
        with pytest.raises(DataError, match=message):
            opelab.read_logs(log | {"episode": ids})


def test_states_that_are_spelt_nearly_alike():
    log = {"action": [0] * 4, "reward": [0] * 4}
    spelt = ["un caf\u00e9", "\u00a0un\u00a0cafe\u0301 ", "un caf\u00e9", "tea"]
    data = opelab.read_logs(log | {"state": spelt})
    assert data.space.observations(data.states).tolist() == ["un café"] * 3 + ["tea"]
    with pytest.raises(
        DataError, match="row 2, column 'state': found 'Tea': this and 'tea' differ"
    ):
        opelab.read_logs(log | {"state": ["tea", "tea", "Tea", "x"]})
    with pytest.raises(DataError, match="column 'next_state': found 'TEA'"):
        opelab.read_logs(
            log | {"state": ["tea"] * 4, "next_state": ["x", "TEA", "", ""], "truncated": [1] * 4}
        )
    data = opelab.read_logs(log | {"obs_drink": ["tea", "tea", "Tea ", "x"]})
    assert data.space.as_columns(data.states)["obs_drink"].tolist() == ["tea", "tea", "tea", "x"]
    data = opelab.read_logs(log | {"state": [1, 2, 1, 2], "next_state": ["2.0", "NA", "1", ""]})
    assert (data.space.labels.tolist(), data.final_states.tolist()) == ([1, 2], [1, -1, 0, -1])


@pytest.mark.parametrize("second", ["reward,action\n1,0,5,0", "action,reward,state\n1,0,0,5,0"])
def test_a_second_header_that_differs_is_not_passed_over(second, tmp_path):
    text = f"episode,step,action,reward\n0,0,0,1\nepisode,step,{second}"
    with pytest.raises(DataError, match="row 3"):
        opelab.read_logs(saved(tmp_path, text))


def test_what_records_and_parts_may_hold(tmp_path):
    records = [{"obs": {}, "Weight": 1}, {"obs": {"x": 1}, "weight": 2, "allowed": [0, 1]}]
    lines = "\n".join(json.dumps(x | {"action": 0, "reward": 0}) for x in records)
    data = opelab.read_logs(saved(tmp_path, lines, "log.jsonl"))
    np.testing.assert_array_equal(data.space.features, [[np.nan], [1]])
    assert data.allowed is None
    (tmp_path / "parts").mkdir()
    for width in 1, 2:
        frame = pd.DataFrame({"episode": width, "action": 0, "reward": [1, 0]})
        frame.index = pd.RangeIndex(1, -1, -1, name="step")
        frame.assign(obs=[[7] * width] * 2).to_parquet(tmp_path / f"parts/{width}.parquet")
    data = opelab.read_logs(tmp_path / "parts")
    assert data.rewards.tolist() == [0, 1, 0, 1]
    np.testing.assert_array_equal(data.space.features, [[7, np.nan], [7, 7]])
    log = {"action": [0] * 3, "reward": [0] * 3}
    data = opelab.read_logs(log | {"obs_ok": ["yes", "no", "unknown"]})
    assert data.space.columns[0].categories == ("no", "unknown", "yes")
    assert opelab.read_logs(log | {"state": [Decimal("1.00")] * 3}).space.labels.tolist() == [1]


def test_ordinary_types_of_frames(tmp_path):
    frame = pd.DataFrame({"action": pd.cut([1, 9, 2], [0, 5, 10]), "reward": np.float16([1, 2, 3])})
    frame["obs_bin"] = pd.cut([1, np.nan, 7], [0, 5, 10])
    frame["obs_wait"] = pd.to_timedelta(["1.5s", "2s", None])
    frame["obs_count"] = pd.array([1, None, 3], dtype="Int8")
    frame["obs_grid"] = [np.full((2, 1), x, dtype=np.float16) for x in range(3)]
    frame["obs_rare"] = pd.arrays.SparseArray([0, 0, 0.5], fill_value=0)
    frame["unused"] = [object(), 1j, {1}]
    data = opelab.read_logs(frame)
    assert (data.rewards.tolist(), data.actions.tolist()) == ([1, 2, 3], [0, 1, 0])
    seen = data.space.as_columns(data.states)
    assert seen.pop("obs_bin").tolist() == ["(0, 5]", None, "(5, 10]"]
    expected = [[1.5, 2, np.nan], [1, np.nan, 3], [0, 1, 2], [0, 1, 2], [0, 0, 0.5]]
    np.testing.assert_array_equal(list(seen.values()), expected)

    table = pa.table({"action": ["a", "b"], "reward": np.float16([0.5, 2])})
    probs = [[("a", 0.25), ("b", 0.75)], [("b", 1.0), ("a", 0.0)]]
    mapped = table.append_column("target_prob", pa.array(probs, pa.map_(pa.string(), pa.float64())))
    pq.write_table(mapped, tmp_path / "log.parquet")
    assert opelab.read_logs(tmp_path / "log.parquet").target_probs[:, 1].tolist() == [0.75, 1]
    lazy = pl.LazyFrame(
        {"action": ["a", "b"], "reward": [0.5, 2]}, {"action": pl.Categorical, "reward": float}
    )
    queried = duckdb.from_arrow(lazy.collect().to_arrow())
    for source in tmp_path / "log.parquet", table.to_reader(), lazy, queried:
        assert opelab.read_logs(source).rewards.tolist() == [0.5, 2]
