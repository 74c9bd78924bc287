"""Writes each library's fixtures with that library: `python make.py minari|d3rlpy|scope_rl|d4rl`.

Run each where that library is installed (Minari 0.6.0, d3rlpy 2.8.1, SCOPE-RL 0.2.1). D4RL's file
is not from D4RL itself: it is written with h5py in its layout.

The environment records what happened in `<library>.json`, independently of the library. If opelab
can be imported, the library's in-memory object is checked against its file too.
"""

import json
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import h5py
import numpy as np

HERE = Path(__file__).parent
LIMIT = 4
# The step at which each episode terminates. The second times out, and the last does both at once.
ENDS = (2, None, 3, LIMIT)


def corridor(gym, kind="box"):
    spaces = gym.spaces
    box = spaces.Box(0, 99, (2,), np.float32)
    nested = {"at": box, "pair": spaces.Tuple([spaces.Discrete(9), spaces.Discrete(9)])}
    kinds = {"box": box, "discrete": spaces.Discrete(99), "dict": spaces.Dict(nested)}

    class Corridor(gym.Env):
        action_space = spaces.Discrete(2)
        observation_space = kinds[kind]

        def __init__(self):
            self.episodes, self.time = [], 0

        def reset(self, *, seed=None, options=None):
            self.time = self.place = 0
            self.over = False
            return self.observe(), {}

        def observe(self):
            at = np.array([self.place, self.time], np.float32)
            pair = (self.time, self.place % 2)
            return {"box": at, "discrete": self.place, "dict": {"at": at, "pair": pair}}[kind]

        def step(self, action):
            if self.time == 0:
                self.episodes.append({"seen": [[0, 0]], "actions": [], "rewards": []})
            self.time += 1
            self.place += 1 + int(action)
            reward = self.place / 2
            end = ENDS[len(self.episodes) - 1]
            terminated, truncated = end is not None and self.time >= end, self.time >= LIMIT
            if not self.over:
                episode = self.episodes[-1]
                episode["seen"].append([self.place, self.time])
                episode["actions"].append(int(action))
                episode["rewards"].append(reward)
                episode["terminated"] = terminated
            self.over = terminated or truncated
            return self.observe(), reward, terminated, truncated, {}

    return Corridor()


def play(env):
    """Rows of (observation, action, reward, next observation, terminated, truncated)."""
    rng, rows = np.random.default_rng(1), []
    for _ in ENDS:
        (seen, _), over = env.reset(seed=0), False
        while not over:
            action = int(rng.random() < 0.6)
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((seen, action, reward, following, terminated, truncated))
            seen, over = following, terminated or truncated
    return rows


def check(source, path):
    try:
        from opelab.data.libraries import library_columns
    except ImportError as error:
        print(f"not checked against the object: {error}")
        return
    from_object, from_file = library_columns(source), library_columns(path)
    assert list(from_object) == list(from_file)
    np.testing.assert_equal(from_object, from_file)
    print(f"{path.name} agrees with its {type(source).__name__}")


def minari():
    import gymnasium
    import minari

    with tempfile.TemporaryDirectory() as root:
        os.environ["MINARI_DATASETS_PATH"] = root
        for kind, storage in [("dict", "hdf5"), ("discrete", "arrow"), ("dict", "parquet")]:
            env = corridor(gymnasium, kind)
            collector = minari.DataCollector(env, data_format=storage)
            play(collector)
            dataset = collector.create_dataset(f"{storage}-v0")
            path = HERE / f"minari_{storage}"
            shutil.rmtree(path, ignore_errors=True)
            shutil.copytree(Path(root, f"{storage}-v0"), path)
            check(dataset, path)
            if storage == "hdf5":  # mostly empty chunk indexes, which zip well
                shutil.make_archive(str(path), "zip", path)
                shutil.rmtree(path)
    return env.episodes


def d3rlpy():
    import d3rlpy
    import gymnasium

    env = corridor(gymnasium)
    buffer = d3rlpy.dataset.create_infinite_replay_buffer(env=env)
    rows = play(env)
    for seen, action, reward, _, terminated, truncated in rows:
        buffer.append(seen, action, reward)
        if terminated or truncated:
            buffer.clip_episode(terminated)
    seen, actions, rewards, _, terminals, timeouts = map(np.array, zip(*rows, strict=True))
    parts = d3rlpy.dataset.MDPDataset(
        [seen[:, :1], seen[:, 1:]],
        actions.astype(np.float32),
        rewards,
        terminals,
        timeouts & ~terminals,
    )
    for name, dataset in [("d3rlpy.h5", buffer), ("d3rlpy_tuple.h5", parts)]:
        with (HERE / name).open("w+b") as file:
            dataset.dump(file)
        check(dataset, HERE / name)
    return env.episodes


def scope_rl():
    import gym
    from d3rlpy.algos import DiscreteRandomPolicyConfig
    from scope_rl.dataset import SyntheticDataset
    from scope_rl.policy import EpsilonGreedyHead

    env = corridor(gym)
    base = DiscreteRandomPolicyConfig().create()
    base.build_with_env(env)
    policy = EpsilonGreedyHead(base, n_actions=2, epsilon=1.0, name="uniform", random_state=1)
    np.random.seed(0)  # noqa: NPY002 (d3rlpy draws from the global generator)
    logs = SyntheticDataset(env, max_episode_steps=LIMIT).obtain_episodes(
        policy, n_trajectories=len(ENDS), random_state=1
    )
    plain = {key: value for key, value in logs.items() if np.asarray(value).dtype != object}
    np.savez_compressed(HERE / "scope_rl.npz", **plain)
    check(logs, HERE / "scope_rl.npz")
    return env.episodes


def d4rl():
    import gymnasium

    env = corridor(gymnasium)
    keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    arrays = dict(zip(keys, map(np.array, zip(*play(env), strict=True)), strict=True))
    arrays["infos/action_log_probs"] = np.log(np.where(arrays["actions"], 0.6, 0.4))
    with h5py.File(HERE / "d4rl.hdf5", "w") as file:
        file.update(arrays)
    check(arrays, HERE / "d4rl.hdf5")
    return env.episodes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    make = {f.__name__: f for f in (minari, d3rlpy, scope_rl, d4rl)}[sys.argv[1]]
    lines = ",\n".join(map(json.dumps, make()))
    (HERE / f"{make.__name__}.json").write_text(f"[\n{lines}\n]\n")
