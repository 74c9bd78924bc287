"""Trajectories as a table in the log layout."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from opelab.data.arrays import Array
from opelab.data.reading.streams import connect, literal
from opelab.data.states import UNKNOWN
from opelab.data.trajectories import Trajectories
from opelab.errors import DataError

FORMATS = {".csv": "csv", ".tsv": "csv, delimiter '\t'", ".parquet": "parquet", ".jsonl": "json"}


def write_logs(data: Trajectories, path: str | os.PathLike[str]) -> None:
    """Write a new .csv, .tsv, .parquet or .jsonl file that `read_logs` reads back."""
    import duckdb

    path = Path(path)
    if path.suffix not in FORMATS:
        raise DataError(f"its name must end in {', '.join(FORMATS)}", place=str(path))
    if path.exists():
        raise DataError("it exists already; remove it, or choose another name", place=str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    with connect() as connection:
        connection.register("log", pyarrow.table(_columns(data)))
        try:
            connection.execute(
                f"copy log to {literal(str(path.absolute()))} (format {FORMATS[path.suffix]})"
            )
        except BaseException as error:
            path.unlink(missing_ok=True)  # a part of a log would read as a whole one
            if isinstance(error, duckdb.IOException):
                raise DataError(f"it cannot be written: {error}", place=str(path)) from None
            raise


def _columns(data: Trajectories) -> dict[str, Any]:
    def on_last_rows(by_episode: Array) -> Array:
        return np.bincount(data.last_rows, by_episode, data.n_rows).astype(bool)

    columns: dict[str, Any] = {
        "episode": np.repeat(np.arange(data.n_episodes), data.lengths),
        "step": data.steps,
    }
    if data.space is not None and data.states is not None:
        columns |= data.space.as_columns(data.states)
    labels = np.array(data.labels)
    actions = labels[data.actions] if data.action_labels else data.actions
    columns |= {"action": actions, "reward": data.rewards}
    if data.space is not None and data.final_states is not None:
        following = np.full(data.n_rows, UNKNOWN)
        following[data.last_rows] = data.final_states
        if (following != UNKNOWN).any():
            for name, values in data.space.as_columns(following).items():
                columns[f"next_{name}"] = pyarrow.array(values, mask=following == UNKNOWN)
    columns |= {
        "terminated": on_last_rows(data.terminated),
        "truncated": on_last_rows(~data.terminated),
    }
    if data.behavior_probs is not None:
        columns["behavior_prob"] = data.behavior_probs
    if data.logged_target_probs is not None:
        columns["target_prob"] = data.logged_target_probs
    if data.sample_weights is not None:
        columns["weight"] = data.row_sample_weights
    if data.clusters is not None:
        columns["cluster"] = data.clusters.repeat(data.lengths)
    groups = {name: np.array(x.labels)[x.codes] for name, x in data.segments.items()}
    named = {name: x.repeat(data.lengths) for name, x in groups.items()} | data.further_metrics
    columns |= {name: values for name, values in named.items() if name not in columns}
    has_whole_target = data.has_target and data.logged_target_probs is None
    families = {
        "behavior_prob": data.behavior_dist,
        "target_prob": data.target_probs if has_whole_target else None,
        "allowed": data.allowed,
    }
    for prefix, probs in families.items():
        if probs is not None:
            columns |= {f"{prefix}_{label}": probs[:, i].copy() for i, label in enumerate(labels)}
    return columns
