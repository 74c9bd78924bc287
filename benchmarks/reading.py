"""`read_logs` alone, on the formats and shapes that cost most to read."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import opelab
from benchmarks.measure import publish_table, scratch, seconds

N_ROWS, N_DECISIONS = 10**6, 10**5


def steps() -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), np.arange(N_ROWS)
    columns = {
        "episode": rows // 50,
        "step": rows % 50,
        "state": rng.integers(300, size=N_ROWS),
        "action": rng.integers(4, size=N_ROWS),
        "reward": rng.normal(size=N_ROWS).round(3),
        "behavior_prob": 0.25,
    }
    return pd.DataFrame(columns | {f"target_prob_{action}": 0.25 for action in range(4)})


def write_clock_times(path: Path) -> None:
    times = pd.date_range("2026-01-01", periods=N_ROWS, freq="7s")
    steps().assign(step=times.strftime("%m/%d/%Y %I:%M:%S %p")).to_csv(path, index=False)


def write_wide(width: int, path: Path) -> None:
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(500, width)))
    features.add_prefix("obs_").assign(action=0, reward=0.0).to_parquet(path)


def write_decisions(path: Path) -> None:
    offer = {"_label_probability": 0.5, "_label_Action": 1, "a": [1, 2], "p": [0.5, 0.5]}
    with path.open("w") as file:
        for row in range(N_DECISIONS):
            context = {"User": {"age": row % 90, "plan": "ab"[row % 2]}, "_multi": [{"x": 1}, {}]}
            print(json.dumps({"_label_cost": -(row % 2), **offer, "c": context}), file=file)


FILES: dict[str, tuple[str, Callable[[Path], object]]] = {
    "A million rows of ten columns, Parquet": ("parquet", lambda path: steps().to_parquet(path)),
    "... CSV": ("csv", lambda path: steps().to_csv(path, index=False)),
    "... CSV, with a twelve-hour time as each step": ("csv", write_clock_times),
    "... JSON Lines": ("jsonl", lambda path: steps().to_json(path, orient="records", lines=True)),
    "500 rows of 1,000 features, Parquet": ("parquet", partial(write_wide, 1000)),
    "... of 10,000 features": ("parquet", partial(write_wide, 10_000)),
    "100,000 decisions of Vowpal Wabbit": ("dsjson", write_decisions),
}


def rows() -> Iterator[list[str]]:
    for title, (suffix, write) in FILES.items():
        with scratch() as folder:
            write(path := folder / f"log.{suffix}")
            yield [title, f"{seconds(partial(opelab.read_logs, path), repeats=3):.2f} s"]


if __name__ == "__main__":
    publish_table("speed.md", "reading", ["File", "`read_logs`"], rows())
