"""Other libraries' datasets. data/libraries/make.py wrote the fixtures, and what is in them."""

import json
import shutil
import subprocess
import sys
import warnings
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pyarrow as pa
import pytest

import opelab
from opelab.cli import main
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


def corridor(rows=slice(None), *, without=("behavior_prob",)):
    """The steps that d4rl.hdf5, the old d3rlpy dumps and RLlib's batches all hold."""
    return {k: v[rows] for k, v in expected("d4rl.hdf5").items() if not k.startswith(without)}


def arrays_of(name):
    with h5py.File(DATA / name) as file:
        return {key: file[key][()] for key in file}


# Only 0.80 to 1.0.0 have `create_mask`.
@pytest.mark.parametrize("version", ["0.61", "0.91", "1.0.0"])
def test_old_d3rlpy_stores_rewards_a_step_late(version):
    found, wanted = library_columns(DATA / f"d3rlpy_{version}.h5"), corridor()
    assert_columns(found, wanted)
    assert np.bincount(found["episode"], found["reward"]).tolist() == [2.5, 8.5, 4.5, 8.5]


def test_d3rlpy_1_1_flags_two_rows_as_terminal():
    columns = library_columns(DATA / "d3rlpy_1.1.1.h5")
    assert lengths(columns) == [2, 3, 3, 4]  # its buffer drops the step that timed out
    assert np.bincount(columns["episode"], columns["reward"]).tolist() == [2.5, 5, 4.5, 8.5]
    assert np.flatnonzero(columns["terminated"]).tolist() == [1, 7, 11]


@pytest.mark.parametrize(("version", "fields"), [("0.91", {"next_reward": 0}), ("1.1.1", {})])
def test_old_d3rlpy_object(version, fields):
    class MDPDataset(SimpleNamespace):
        episodes = (SimpleNamespace(transitions=[SimpleNamespace(**fields)]),)
        is_action_discrete = None

    found = library_columns(MDPDataset(**arrays_of(f"d3rlpy_{version}.h5")))
    assert_columns(found, library_columns(DATA / f"d3rlpy_{version}.h5"))


def test_old_d3rlpy_episodes_of_one_step_stay_apart():
    ends = [0, 1, 0, 1, 1]
    arrays = {"observations": np.eye(5), "actions": [1, 0, 0, 0, 1], "rewards": [0, 3, 9, 4, 0]}
    arrays |= {"terminals": ends, "episode_terminals": ends, "discrete_action": True}
    with pytest.warns(UserWarning, match="1 rewards on first rows and 1 episodes of one row"):
        columns = library_columns(arrays)
    assert (columns["reward"].tolist(), lengths(columns)) == ([3, 4], [1, 1])
    ones = {"terminals": np.ones(5), "episode_terminals": np.ones(5), "version": "1.0"}
    assert lengths(library_columns(arrays | ones)) == [1] * 5


@pytest.mark.parametrize("seed", range(5))
def test_d3rlpy_pairs_of_rounds_are_told_from_episodes_of_two_steps(seed):
    rng = np.random.default_rng(seed)
    first, noise = rng.normal(size=(2, 300, 4))
    actions = rng.integers(2, size=(300, 2))

    def read(second):
        fields = {"rewards": [0, 1], "terminated": True, "transition_count": 2}
        pairs = zip(np.stack([first, second], axis=1), actions, strict=True)
        return library_columns(
            [SimpleNamespace(observations=x, actions=a, **fields) for x, a in pairs]
        )

    for second in noise + 1, noise + first, noise + 2 * actions[:, :1] - 1:
        with pytest.warns(UserWarning, match="every episode has two steps.*build an MDPDataset"):
            assert lengths(read(second)) == [2] * 300
    with pytest.raises(DataError, match="every episode has two steps"):
        read(noise)


def test_d3rlpy_episodes_of_one_step():
    assert lengths(library_columns(DATA / "d3rlpy_bandit.h5")) == [1] * 4
    with pytest.raises(DataError, match=r"every episode has two steps.*terminals at each true end"):
        library_columns(DATA / "d3rlpy_bandit_joined.h5")
    episodes = [
        SimpleNamespace(
            observations=seen, actions=seen, rewards=seen, terminated=True, transition_count=3
        )
        for seen in np.array([[0, 1, 2], [0, 0, 1]])
    ]
    with pytest.warns(UserWarning, match="second step of 1 episodes looks like a first"):
        library_columns(episodes)


def masked(array, index):
    array = np.ma.array(array, copy=True)
    array[index] = np.ma.masked
    return array


def test_masked_features_are_missing():
    seen = masked(d4rl()["observations"], (3, 1))
    for observations in (seen, list(seen)):
        data = opelab.read_logs(d4rl(observations=observations, timeouts=None), target="uniform")
        assert data.n_episodes == 4
        assert np.argwhere(np.isnan(data.space.features[data.states])).tolist() == [[3, 1]]
    episode = SimpleNamespace(
        observations=seen, actions=[0] * 13, rewards=[1] * 13, terminated=True, transition_count=13
    )
    assert np.flatnonzero(library_columns([episode] * 2)["obs_1"].mask).tolist() == [3, 16]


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
        (d4rl(actions=np.zeros((13, 2), int)), r"\(13, 2\), and are whole numbers"),
        (d4rl(actions=np.full(13, np.nan)), "'actions' is nan at index 0"),
        (d4rl(rewards=masked(np.ones(13), 4)), "'rewards' is masked at index 4"),
        (d4rl(actions=masked(np.ones(13, int), 2)), "'actions' is masked at index 2"),
        (d4rl(terminals=list(masked(np.zeros(13), 1))), "'terminals' is masked at index 1"),
        (scope_rl(pscore=masked(np.ones(16), 9)), "'pscore' is masked at index 9"),
        (scope_rl(action_dist=np.ones((16, 1, 1))), "this log has episodes"),
        (d4rl(rewards=np.zeros(12)), "'rewards' has 12 entries"),
        (d4rl(rewards=["a"] * 13), "one number for each step"),
        (d4rl(terminals=None), "'terminals' is missing"),
        (d4rl(timeouts=np.full(13, 0.5)), "make it 0 or 1"),
        (d4rl(observations=[[0]] * 12 + [[0, 1]]), "different shapes"),
        (d4rl(next_observations=np.zeros((13, 3))), "differs in shape"),
        ({key: array[:0] for key, array in d4rl().items()}, "no steps"),
        (scope_rl(action_type="discrete", action=np.full(16, 0.5)), "said to be discrete"),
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
        ("minari_hdf5.zip", "episode_1/actions", [0.5] * 4, "said to be discrete, yet one is 0.5"),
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


def rewritten(path, records):
    path.parent.mkdir(exist_ok=True)
    with pa.output_stream(path) as stream:
        stream.write("".join(f"{json.dumps(record)}\n" for record in records).encode())
    return path


def records_in(path):
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def changed(record, changes):
    return {key: value for key, value in (record | changes).items() if value is not None}


def read_with_notes(source):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return library_columns(source), " ".join(str(note.message) for note in caught)


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b'{"action": 1, "reward": 2, "type": "click", "a": [1], "_label": 0}\n{"act',
        b'[{"action": 1, "reward": 2}]',
        b'{\n "action": 1\n}',
        b'{"EventId": 1, "RewardValue": 2}',
        b"\xff\xfe{",
        b"[" * 10**5,
    ],
    ids=range(7),
)
def test_other_json_is_left_to_the_ordinary_reader(text, tmp_path):
    for name in ("log.json", "not_compressed.jsonl.gz"):
        (tmp_path / name).write_bytes(text)
        assert library_columns(tmp_path / name) is None
    assert library_columns(tmp_path) is None


# RLlib


def rllib_steps(without=()):
    steps = corridor(slice(12), without=without) | {"behavior_prob_0": [0.4] * 12}
    steps["truncated"][-1] = True
    return steps | {"behavior_prob_1": [0.6] * 12}


def batch(**changes):
    steps = {"eps_id": [5, 5, 6, 6], "t": [0, 1, 0, 1], "terminateds": [False, True] * 2}
    steps |= {"actions": [0, 1, 1, 0], "rewards": [1, 2, 3, 4], "obs": [0, 1, 0, 2]}
    return changed({"type": "SampleBatch", **steps}, changes)


@pytest.mark.parametrize("name", ["rllib", "rllib_old"])
def test_rllib_episodes_span_lines_and_files(name, copy):
    folder = copy(name)
    (folder / "params.json").write_text('{\n  "gamma": 1\n}')
    columns, notes = read_with_notes(folder)
    assert_columns(columns, rllib_steps())
    assert notes == "the batches stop in the middle of 1 episodes, which count as cut"


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".zst"])
def test_rllib_parts_are_compressed_and_in_any_order(suffix, tmp_path):
    for part, record in zip((1, 0, 2, 10), records_in(DATA / "rllib"), strict=True):
        rewritten(tmp_path / f"{part}.json{suffix}", [record])
    columns, _ = read_with_notes(tmp_path)
    assert np.bincount(columns["episode"], columns["reward"]).tolist() == [8.5, 2.5, 4.5, 5]
    assert columns["reward"][:4].tolist() == [1, 1.5, 2.5, 3.5]


def test_rllib_compressed_observations_are_not_unpickled():
    columns, notes = read_with_notes(DATA / "rllib_packed")
    assert_columns(columns, rllib_steps(without=("obs", "next_obs")))
    assert "without states" in notes
    assert "output_compress_columns=[]" in notes


@pytest.mark.parametrize(
    ("batches", "episodes", "note"),
    [
        ([batch(), batch()], [2] * 4, "2 episodes have an id that came before"),
        ([batch(t=None)] * 2, [2] * 4, ""),
        ([batch(eps_id=None)] * 2, [2] * 4, ""),
        ([batch(eps_id=[10**18 + n for n in (1, 1, 2, 2)], t=None, terminateds=None)], [2, 2], ""),
        ([batch(t=[2, 3, 0, 1])], [2], "left out 1 episodes whose first steps"),
        ([batch(eps_id=[5] * 4, agent_index=[0, 0, 1, 1], t=[0, 2, 1, 3])], [2, 2], "each agent"),
    ],
)
def test_rllib_episodes(batches, episodes, note, tmp_path):
    columns, notes = read_with_notes(rewritten(tmp_path / "batches.json", batches))
    assert lengths(columns) == episodes
    assert columns["reward"][-2:].tolist() == [3, 4]
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    ("obs", "name"),
    [
        ([0, 1, 0, 2], "state"),
        ([[9, 9, 9, 9], [0, 1, 0, 2]], "obs_1_0"),
        ({"at": [[0], [1], [0], [2]]}, "obs_at_0"),
        ([{"at": at} for at in (0, 1, 0, 2)], "obs_at_0"),
    ],
)
def test_rllib_observations(obs, name, tmp_path):
    batches = [batch(obs=obs), batch(obs=obs, eps_id=[7, 7, 8, 8])]
    columns = library_columns(rewritten(tmp_path / "batches.json", batches))
    assert columns[name].tolist() == [0, 1, 0, 2] * 2


def test_rllib_probabilities(tmp_path):
    def read(**fields):
        return read_with_notes(rewritten(tmp_path / "batches.json", [batch(**fields)]))

    # These are DQN's Q values, of which the probabilities are no softmax.
    columns, _ = read(action_prob=[0.9] * 4, action_dist_inputs=[[0.0, 2.0]] * 4)
    assert [name for name in columns if "prob" in name] == ["behavior_prob"]
    assert columns["behavior_prob"].tolist() == [0.9] * 4
    columns, notes = read(action_logp=[0.0] * 4)
    assert "behavior_prob" not in columns
    assert "estimated instead" in notes


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([batch(), {"action": 1}], "line 2: this is not a SampleBatch"),
        ([batch(), batch(action_prob=[0.5] * 4)], "line 2: only some batches have action_prob"),
        ([batch(), batch(obs=None, eps_id=[7, 7, 8, 8])], "only some batches have obs"),
        ([batch(rewards=[1, 2])], "line 1: 'rewards' has 2 entries"),
        ([batch(rewards="BCJNGGhA")], "'rewards' are a compressed pickle"),
        ([batch(actions=[[0.5]] * 4)], "continuous"),
        ([batch(t=[0, 2, 0, 1])], "episode 5 lacks the next step"),
        ([batch(t=[2, 3, 4, 5])], "most episodes lack their first steps"),
        ([batch(terminateds=[True] * 4)], "n_step"),
        ([batch(eps_id=None, t=None, terminateds=None)], "where episodes end"),
        (
            [{"type": "MultiAgentBatch", "policy_batches": {"red": batch(), "blue": batch()}}],
            r"several policies \(blue, red\)",
        ),
    ],
)
def test_bad_rllib_batches(batches, message, tmp_path):
    with pytest.raises(DataError, match=message):
        library_columns(rewritten(tmp_path / "batches.json", batches))


# Vowpal Wabbit


def decision(**changes):
    label = {"_label_cost": -1, "_label_probability": 0.5, "_label_Action": 2, "_labelIndex": 1}
    return changed(label | {"a": [2, 1], "c": {"_multi": [{}, {}]}, "p": [0.5, 0.5]}, changes)


def decisions(tmp_path, *records):
    return read_with_notes(rewritten(tmp_path / "log.json", records))


@pytest.mark.parametrize("name", ["vw.dsjson", "log.json.gz", "days/1.json"])
def test_dsjson_is_read_as_vowpal_wabbit_reads_it(name, tmp_path):
    rewritten(tmp_path / name, records_in(DATA / "vw.dsjson"))
    columns, notes = read_with_notes(tmp_path / Path(name).parts[0])
    labels = json.loads((DATA / "vw.json").read_text())
    for key in ("action", "reward", "behavior_prob", "weight"):
        assert columns[key].tolist() == [label[key] for label in labels]
    assert "1 rewards that were not joined to a decision and 1 decisions marked _skip" in notes
    wanted = [1 / 3, 0.6, 0.6, 0.6, 0.2, 0.7, 0.7]
    np.testing.assert_allclose(columns["behavior_prob_2"], wanted, atol=1e-6)
    assert columns["allowed_3"].tolist() == [True] * 5 + [False] * 2
    features = {name: c.tolist() for name, c in columns.items() if name.startswith("obs_")}
    assert features == {
        "obs_user_isnew": [1, 0, 0, 1, 0, 1, 0],
        "obs_user_plan": ["free", "paid", "free", "paid", "paid", "free", "paid"],
        "obs_user_seen_0": [0, 1, 2, 3, 5, 6, 7],
        "obs_user_seen_1": [0.5] * 7,
        "obs_action_1_id": ["x"] * 7,
        "obs_action_2_id": ["y"] * 7,
        "obs_action_3_id": ["z"] * 5 + [None] * 2,
    }


def test_dsjson_lines_count_by_their_weight_and_their_own_actions(capsys):
    assert (
        main(
            [
                "evaluate",
                str(DATA / "vw.dsjson"),
                "--target=uniform",
                "--estimator=naive,is",
                "--no-intervals",
                "--json",
            ]
        )
        == 0
    )
    found = json.loads(capsys.readouterr().out)["estimates"]
    labels = json.loads((DATA / "vw.json").read_text())
    rewards, probs, weights = (
        np.array([label[key] for label in labels]) for key in ("reward", "behavior_prob", "weight")
    )
    ratios = 1 / np.array([3] * 5 + [2] * 2) / probs
    assert found["naive"]["value"] == pytest.approx(np.average(rewards, weights=weights))
    assert found["is"]["value"] == pytest.approx(np.average(rewards * ratios, weights=weights))


def test_dsjson_features(tmp_path):
    contexts = [{"Age": 1, "age": 2, "_text": "to be to"}, {"Age": "old", "tags": [{"id": "x"}]}]
    columns, _ = decisions(tmp_path, *(decision(c=context) for context in contexts))
    assert {name: c.tolist() for name, c in columns.items() if name.startswith("obs_")} == {
        "obs_age": [1, 0],
        "obs_age_": [None, "old"],
        "obs_age__": [2, 0],
        "obs_tags_0_id": [None, "x"],
        "obs_text_be": [1, 0],
        "obs_text_to": [2, 0],
    }


def test_dsjson_keeps_the_commonest_of_too_many_features(tmp_path):
    contexts = ({f"id{n}": 1, "zone": n, "_multi": [{f"id{n}": 1}, {}]} for n in range(600))
    columns, notes = decisions(tmp_path, *(decision(c=context) for context in contexts))
    assert sum(name.startswith("obs_") for name in columns) == 500
    assert columns["obs_zone"].tolist() == list(range(600))
    assert "601 features" in notes
    assert "only by its place" in notes


@pytest.mark.parametrize(
    ("changes", "has_all_probabilities"),
    [
        ({"_label_cost": None, "_label_Cost": -1}, True),
        ({"_label_cost": None, "_label": {"Cost": -1}}, True),
        ({"_label_Action": None}, True),
        ({"p": None}, False),
        ({"p": [0.9, 0.1]}, False),
        ({"a": [2], "p": [0.5]}, False),
        ({"a": None, "p": None}, False),
    ],
)
def test_dsjson_spellings(changes, has_all_probabilities, tmp_path):
    columns, _ = decisions(tmp_path, decision(**changes))
    wanted = {"action": [2], "reward": [1], "behavior_prob": [0.5]}
    wanted |= {"allowed_1": [True], "allowed_2": [True]}
    if has_all_probabilities:
        wanted |= {"behavior_prob_1": [0.5], "behavior_prob_2": [0.5]}
    assert_columns(columns, wanted)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (decision(pdrop=1), "'pdrop' is 1"),
        (decision(pdrop="0.5"), "'pdrop' is '0.5'"),
        (decision(_label_cost=None), "'_label_cost' is missing"),
        (decision(_label_cost="NaN"), "'_label_cost' is 'NaN'"),
        (decision(_label_probability=0), "'_label_probability' is 0"),
        (decision(_label_Action=3), "the action taken, 3, is not in 'a'"),
        (decision(_labelIndex=0), "'_label_Action' is 2 and '_labelIndex' is 0"),
        (decision(a=["x", "y"]), ".* whole numbers"),
        ({"c": {"_slots": [{}]}, "_outcomes": [{"_label_cost": 0}]}, ".*CCB or slates"),
        ({"c": {}, "_label_ca": {"cost": 1, "pdf_value": 1, "action": 0.5}}, ".* continuous"),
        ([decision()], "this is not a decision"),
    ],
)
def test_bad_decisions(record, message, tmp_path):
    with pytest.raises(DataError, match=f"log.json, line 2: {message}"):
        decisions(tmp_path, decision(), record)


@pytest.mark.parametrize(("suffix", "message"), [("", "line 9: .* whole"), (".gz", "cannot be")])
def test_json_cut_short(suffix, message, tmp_path):
    path = rewritten(tmp_path / f"log.dsjson{suffix}", [decision()] * 9)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match=message):
        library_columns(path)


# Open Bandit Pipeline


def feedback(**changes):
    with np.load(DATA / "obp_positions.npz") as arrays:
        return changed(dict(arrays), changes)


@pytest.mark.parametrize("theirs", json.loads((DATA / "obp.json").read_text()))
def test_obp_agrees_with_its_own_estimators(theirs):
    data = opelab.read_logs(DATA / theirs["file"])
    ours = opelab.evaluate(data, estimators=["is", "wis"], intervals=False)
    assert (ours["is"].value, ours["wis"].value) == pytest.approx((theirs["is"], theirs["wis"]))


def test_obp_takes_action_dist_as_the_target():
    data = opelab.read_logs(feedback(action_dist=None), target=feedback()["action_dist"])
    wanted = opelab.read_logs(DATA / "obp_positions.npz").target_probs
    np.testing.assert_array_equal(data.target_probs, wanted)


def test_obp_columns():
    given = feedback()
    columns = library_columns(given)
    assert columns["obs_position"].tolist() == [0, 1, 2] * 4
    assert columns["obs_1"].tolist() == given["context"][:, 1].tolist()
    assert columns["behavior_prob_2"][4] == given["pi_b"][4, 2, 1]
    assert columns["target_prob_3"][5] == given["action_dist"][5, 3, 2]
    assert library_columns(feedback(action_dist=None, pi_b=None))["allowed_3"].all()
    assert "behavior_prob_0" in library_columns(feedback(pscore=None))
    assert "behavior_prob_0" not in library_columns(feedback(pscore=np.full(12, 0.5)))
    assert library_columns({"action": [0], "reward": [1], "pscore": [1], "n_actions": [2]}) is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"position": None}, "'action_dist' has 3 positions"),
        ({"position": np.arange(12) % 3 + 1}, "'position' reaches 3"),
        ({"position": np.full(12, -1)}, "'position' is -1"),
        ({"n_actions": 5}, "4 in 'pi_b' and 5 in 'n_actions'"),
        ({"action": np.full(12, 4)}, "from 0 to 3"),
        ({"action": np.full(12, 0.5)}, "continuous"),
        ({"action_dist": np.ones((11, 4, 3))}, r"shape \(11, 4, 3\)"),
        ({"action_dist": masked(np.ones((12, 4, 3)), (7, 1, 2))}, "masked at index 7"),
        ({"slate_id": np.arange(12)}, "slates"),
    ],
)
def test_bad_feedback(changes, message):
    with pytest.raises(DataError, match=message):
        library_columns(feedback(**changes))


def test_uniform_covers_offered_actions_that_were_never_taken(tmp_path):
    data = opelab.read_logs(feedback(action_dist=None, pi_b=None), target="uniform")
    assert data.target_probs.tolist() == [[0.25] * 4] * 12
    data = opelab.read_logs(rewritten(tmp_path / "log.json", [decision()]), target="uniform")
    assert data.target_probs.tolist() == [[0.5, 0.5]]


def test_dsjson_text_is_a_category_even_if_it_spells_a_number(tmp_path):
    codes = ("007", "7", "SW1")
    path = rewritten(tmp_path / "log.json", [decision(c={"zip": code}) for code in codes])
    assert opelab.read_logs(path).space.columns[0].categories == codes
