"""Other libraries' datasets. data/libraries/make.py wrote the fixtures, and what is in them."""

import json
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import opelab
from opelab.data import DataError
from opelab.data.libraries import library_columns

DATA = Path(__file__).parent / "data" / "libraries"
BOX = {"obs_0": lambda place, time: place, "obs_1": lambda place, time: time}
NESTED = {
    "obs_at_0": BOX["obs_0"],
    "obs_at_1": BOX["obs_1"],
    "obs_pair_0_0": BOX["obs_1"],
    "obs_pair_1_0": lambda place, time: place % 2,
}
# A fixture's library, and its observation columns.
FIXTURES = {
    "minari_hdf5.zip": ("minari", NESTED),
    "minari_parquet": ("minari", NESTED),
    "minari_arrow": ("minari", {"state": BOX["obs_0"]}),
    "d3rlpy.h5": ("d3rlpy", BOX),
    "d3rlpy_tuple.h5": ("d3rlpy", {"obs_0_0": BOX["obs_0"], "obs_1_0": BOX["obs_1"]}),
    "d4rl.hdf5": ("d4rl", BOX),
    "scope_rl.npz": ("scope_rl", BOX),
}


@pytest.fixture
def copy(tmp_path):
    def copied(name):
        if name.endswith(".zip"):
            shutil.unpack_archive(DATA / name, tmp_path / "minari")
            return tmp_path / "minari"
        return (shutil.copytree if (DATA / name).is_dir() else shutil.copy)(
            DATA / name, tmp_path / name
        )

    return copied


def episodes_of(library):
    episodes = json.loads((DATA / f"{library}.json").read_text())
    if library == "scope_rl":  # it overwrites `done` at the step limit
        episodes[-1]["terminated"] = False
    return episodes


def expected(name):
    library, features = FIXTURES[name]
    rows = []
    for number, episode in enumerate(episodes_of(library)):
        for step, action in enumerate(episode["actions"]):
            last = step == len(episode["actions"]) - 1
            row = {"episode": number, "step": step, "action": action}
            row["reward"] = episode["rewards"][step]
            row["terminated"] = last and episode["terminated"]
            row["truncated"] = last and not episode["terminated"]
            for column, feature in features.items():
                row[column] = feature(*episode["seen"][step])
                if library in ("minari", "d4rl"):
                    row[f"next_{column}"] = feature(*episode["seen"][step + 1])
            if library in ("d4rl", "scope_rl"):
                row["behavior_prob"] = (0.4, 0.6)[action] if library == "d4rl" else 0.5
            rows.append(row)
    return {column: [row[column] for row in rows] for column in rows[0]}


def assert_columns(found, wanted):
    assert found.keys() == wanted.keys()
    for name, column in wanted.items():
        assert found[name].shape == (len(column),)
        np.testing.assert_allclose(found[name].astype(float), column, err_msg=name)


def padding_warning(name):
    if name == "scope_rl.npz":
        return pytest.warns(UserWarning, match=r"left out 3 of 16 rows \(3 with a reward\)")
    return nullcontext()


def d4rl(**changes):
    with h5py.File(DATA / "d4rl.hdf5") as file:
        keys = [*(key for key in file if key != "infos"), "infos/action_log_probs"]
        arrays = {key: file[key][()] for key in keys} | changes
    return {key: value for key, value in arrays.items() if value is not None}


def scope_rl(**changes):
    with np.load(DATA / "scope_rl.npz") as arrays:
        return dict(arrays) | changes


def lengths(columns):
    return np.bincount(columns["episode"]).tolist()


@pytest.mark.parametrize("name", FIXTURES)
def test_files_hold_what_the_environment_did(name, copy):
    with padding_warning(name):
        assert_columns(library_columns(copy(name)), expected(name))


@pytest.mark.parametrize("inside", ["data", "data/main_data.hdf5"])
def test_minari_paths_inside_the_dataset(inside, copy):
    assert_columns(library_columns(copy("minari_hdf5.zip") / inside), expected("minari_hdf5.zip"))


def test_minari_object_keeps_ids_and_text():
    class MinariDataset:
        def iterate_episodes(self):
            for number in (7, 2):
                yield SimpleNamespace(
                    id=number,
                    observations={"mission": ["go", "go", "stop"], "at": np.arange(3) + number},
                    actions=np.array([1, 0]),
                    rewards=np.ones(2),
                    terminations=np.array([False, number == 7]),
                    truncations=np.array([False, True]),
                )

    columns = library_columns(MinariDataset())
    assert columns["episode"].tolist() == [7, 7, 2, 2]
    assert columns["next_obs_at_0"].tolist() == [8, 9, 3, 4]
    assert columns["next_obs_mission_0"].tolist() == ["go", "stop"] * 2
    assert columns["truncated"].tolist() == [False, False, False, True]


def test_d3rlpy_object():
    class ReplayBuffer:
        transition_count = 12
        episodes = tuple(
            SimpleNamespace(
                observations=np.array(episode["seen"][:-1]),
                actions=np.array(episode["actions"])[:, None],
                rewards=np.array(episode["rewards"])[:, None],
                terminated=episode["terminated"],
            )
            for episode in episodes_of("d3rlpy")
        )

    assert_columns(library_columns(ReplayBuffer()), expected("d3rlpy.h5"))


def test_d4rl_dict():
    assert_columns(library_columns(d4rl()), expected("d4rl.hdf5"))


def test_d4rl_rows_after_the_last_flag_are_a_cut_episode():
    columns = library_columns({key: array[:-1] for key, array in d4rl().items()})
    assert lengths(columns) == [2, 4, 3, 3]
    assert columns["truncated"][-1]


def test_d4rl_without_timeouts_is_cut_where_observations_jump():
    with pytest.warns(UserWarning, match="1 episodes were cut"):
        assert_columns(library_columns(d4rl(timeouts=None)), expected("d4rl.hdf5"))


def test_d3rlpy_1_names_its_ends_episode_terminals():
    ends = d4rl()["terminals"] | d4rl()["timeouts"]
    columns = library_columns(d4rl(timeouts=None, episode_terminals=ends))
    assert_columns(columns, expected("d4rl.hdf5"))


def test_scope_rl_steps_restart_after_done():
    index = np.arange(16)
    columns = library_columns(scope_rl(done=index == 1, terminal=index == 5))
    assert lengths(columns) == [2, 2, 2, 2, 4, 4]
    assert np.flatnonzero(columns["terminated"]).tolist() == [1]


def test_other_sources_cost_no_imports(tmp_path):
    (tmp_path / "logs.csv").write_text("action,reward\n0,1\n")
    (tmp_path / "metadata.json").write_text("not json")
    np.savez(tmp_path / "logs.npz", action=[0], reward=[1])
    script = """
import sys
from pathlib import Path
from opelab.data.libraries import library_columns
table = {"state": [0], "action": [0], "reward": [1], "done": [1]}
for source in [*map(Path, [".", "logs.csv", "logs.npz", "absent.h5"]), table, [], None]:
    assert library_columns(source) is None, source
assert not {"h5py", "minari", "d3rlpy", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (d4rl(actions=np.linspace(0, 1, 13)), "continuous"),
        (d4rl(actions=np.zeros((13, 2), int)), r"continuous.*\(13, 2\)"),
        (d4rl(actions=np.full(13, np.nan)), "'actions' is nan at index 0"),
        (d4rl(rewards=np.zeros(12)), "'rewards' has 12 entries"),
        (d4rl(rewards=["a"] * 13), "one number for each step"),
        (d4rl(terminals=None), "'terminals' is missing"),
        (d4rl(timeouts=np.full(13, 0.5)), "make it 0 or 1"),
        (d4rl(observations=[[0]] * 12 + [[0, 1]]), "different shapes"),
        (d4rl(next_observations=np.zeros((13, 3))), "differs in shape"),
        ({key: array[:0] for key, array in d4rl().items()}, "no steps"),
        (scope_rl(action_type="continuous"), "continuous"),
        (scope_rl(step_per_trajectory=5), "trajectories of 5 steps"),
        (scope_rl(step_per_trajectory=0), "positive whole number"),
    ],
)
def test_bad_arrays(source, message):
    with pytest.raises(DataError, match=message):
        library_columns(source)


def assert_refused(path, message):
    with pytest.raises(DataError, match=message) as caught:
        library_columns(path)
    assert str(caught.value).startswith(f"{path}: ")


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("d3rlpy.h5", "rewards_2", None, "'rewards_2' is missing"),
        ("d3rlpy.h5", "num_episodes", 3, "more episodes"),
        ("d3rlpy.h5", "observations_1", np.zeros((4, 3)), "episode 1' differs"),
        ("d3rlpy.h5", "num_episodes", None, "not in the layout"),
        ("minari_hdf5.zip", "episode_3", None, "has 3 episodes"),
        ("minari_hdf5.zip", "episode_1/actions", [0.5] * 4, "episode 1, the actions are contin"),
        ("minari_hdf5.zip", "episode_1/terminations", [0, 1, 0, 0], "ends at step 1"),
        ("minari_hdf5.zip", "episode_0/observations/at", [[255, 216, 255, 224]] * 3, "JPEG"),
    ],
)
def test_bad_files(name, key, value, message, copy):
    path = copy(name)
    with h5py.File(path / "data/main_data.hdf5" if path.is_dir() else path, "a") as file:
        del file[key]
        if value is not None:
            file[key] = value
    assert_refused(path, message)


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("d4rl.hdf5", ""),
        ("scope_rl.npz", ""),
        ("minari_hdf5.zip", "data/main_data.hdf5"),
        ("minari_arrow", "data/1/part-0.arrow"),
        ("minari_parquet", "data/1/part-0.parquet"),
        ("minari_parquet", "data/metadata.json"),
    ],
)
def test_files_cut_short(name, part, copy):
    path = copy(name)
    (path / part).write_bytes((path / part).read_bytes()[:300])
    assert_refused(path, "again")


@pytest.mark.parametrize("how", ["link", "soft link", "group link", "storage", "virtual"])
def test_other_files_are_never_read(how, copy, tmp_path):
    other = str(shutil.copy(DATA / "d4rl.hdf5", tmp_path / "other.hdf5"))
    path = copy("d4rl.hdf5")
    with h5py.File(path, "a") as file:
        del file["infos" if how == "group link" else "rewards"]
        if how == "link":
            file["rewards"] = h5py.ExternalLink(other, "rewards")
        elif how == "group link":
            file["infos"] = h5py.ExternalLink(other, "infos")
        elif how == "soft link":
            file["other"] = h5py.ExternalLink(other, "/")
            file["rewards"] = h5py.SoftLink("/other/rewards")
        elif how == "storage":
            file.create_dataset("rewards", (13,), "u1", external=[(other, 0, 13)])
        else:
            virtual = h5py.VirtualLayout((13,), "f8")
            virtual[:] = h5py.VirtualSource(other, "rewards", (13,))
            file.create_virtual_dataset("rewards", virtual)
    assert_refused(path, "does not follow")


def test_nothing_is_unpickled(tmp_path):
    path = tmp_path / "logs.npz"
    np.savez(path, **scope_rl(info={}, state_keys=None))
    with padding_warning("scope_rl.npz"):
        assert_columns(library_columns(path), expected("scope_rl.npz"))
    np.savez(path, **scope_rl(reward=np.ones(16, object)))
    assert_refused(path, "pickle")


@pytest.mark.parametrize("name", FIXTURES)
def test_read_and_evaluate(name, copy):
    data = opelab.read_logs(copy(name), target="uniform")
    assert any("left out 3 of 16 rows" in note for note in data.notes) == (name == "scope_rl.npz")
    episodes = episodes_of(FIXTURES[name][0])
    assert np.diff(data.offsets).tolist() == [len(episode["actions"]) for episode in episodes]
    assert data.terminated.tolist() == [episode["terminated"] for episode in episodes]
    assert data.rewards.tolist() == expected(name)["reward"]
    assert np.isfinite(opelab.evaluate(data, gamma=0.99)["fqe"].value)


def test_a_callable_target_sees_the_features_in_order():
    observations = np.arange(13 * 12.0).reshape(13, 12)
    seen = []

    def target(batch):
        seen.extend(batch.tolist())
        return np.tile([0.25, 0.75], (len(batch), 1))

    data = opelab.read_logs(d4rl(observations=observations, next_observations=None), target=target)
    assert set(map(tuple, seen)) == set(map(tuple, observations.tolist()))
    np.testing.assert_array_equal(data.target_probs, [[0.25, 0.75]] * 13)
