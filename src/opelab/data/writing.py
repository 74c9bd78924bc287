"""Trajectories as a table in the log layout."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from opelab.data.arrays import Array
from opelab.data.continuous import Normal
from opelab.data.reading.streams import connect, literal
from opelab.data.states import UNKNOWN
from opelab.data.target import N_DRAWS, Choices
from opelab.data.trajectories import Trajectories
from opelab.data.validation import check_size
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
    actions, policies = (_continuous if data.is_continuous else _discrete)(data)
    columns |= {**actions, "reward": data.rewards}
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
    columns |= {name: values for name, values in policies.items() if values is not None}
    if data.sample_weights is not None:
        columns["weight"] = data.row_sample_weights
    if data.clusters is not None:
        columns["cluster"] = data.clusters.repeat(data.lengths)
    groups = {name: np.array(x.labels)[x.codes] for name, x in data.segments.items()}
    named = {name: x.repeat(data.lengths) for name, x in groups.items()} | data.further_metrics
    return columns | {name: values for name, values in named.items() if name not in columns}


def _discrete(data: Trajectories) -> tuple[dict[str, Array], dict[str, Array | None]]:
    """The columns of the logged actions, and those of the policies."""

    def spelt(actions: Array) -> Array:
        return np.array(data.labels)[actions] if data.action_labels else actions

    columns = {"behavior_prob": data.behavior_probs, "target_prob": data.logged_target_probs}
    columns |= _family("behavior_prob", data.behavior_dist, data.labels)
    if isinstance(data.target, Choices):
        columns["target_action"] = spelt(data.target.chosen)
    elif data.has_whole_target:
        check_size(data.n_rows, data.n_actions)
        columns |= _family("target_prob", data.target_probs, data.labels)
    return {"action": spelt(data.actions)}, columns | _family("allowed", data.allowed, data.labels)


def _continuous(data: Trajectories) -> tuple[dict[str, Array], dict[str, Array | None]]:
    target, dimensions = data.target, range(data.actions.shape[1])
    columns = {"behavior_density": data.behavior_probs, "target_density": data.logged_target_probs}
    if isinstance(target, Normal) and target.squashed_to is not None and target.has_density:
        # No mean and spread describe it. One draw and the density do.
        assert data.clipped_at is not None
        rows = np.arange(data.n_rows)
        columns["target_density"] = target.density(data.actions, data.clipped_at)
        columns |= _family("target_action", target.draws(rows)[rows, rows % N_DRAWS], dimensions)
    elif isinstance(target, Normal):
        columns |= _family("target_action", target.centre, dimensions)
        columns |= _family("target_std", target.std if target.std.any() else None, dimensions)
    return _family("action", data.actions, dimensions), columns


def _family(prefix: str, table: Array | None, labels: Iterable[object]) -> dict[str, Array]:
    if table is None:
        return {}
    return {f"{prefix}_{label}": x.copy() for label, x in zip(labels, table.T, strict=True)}
