"""The state column, or the feature columns, and where each episode's last step led."""

from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Array, Bools, Floats, Ints, chunks
from opelab.data.reading.names import in_order
from opelab.data.reading.table import Labels, Table
from opelab.data.states import Column
from opelab.errors import DataError

MAX_FEATURE_ENTRIES = 10**9


class Observations(NamedTuple):
    rows: Array
    finals: Array | None = None  # (episodes, ...)
    has_final: Bools | None = None
    labels: Array | None = None  # if `rows` are places among these
    columns: tuple[Column, ...] = ()


def read_observations(table: Table, order: Ints, last_rows: Ints) -> Observations | None:
    """`last_rows` are the table's rows that end episodes."""
    if "state" in table:
        labels, codes, finals = _with_next(table, "state", last_rows)
        return Observations(codes[order], finals, finals >= 0, labels=labels)
    if not (names := table.family("obs_")):
        return None
    if len(endings := in_order(name.removeprefix("obs_") for name in names)) and all(
        map(str.isdigit, endings)
    ):
        names = [f"obs_{ending}" for ending in endings]  # obs_10 comes after obs_9
    if len(names) * table.n_rows > MAX_FEATURE_ENTRIES:
        problem = f"rows times features must be at most {MAX_FEATURE_ENTRIES:,}; give fewer"
        raise DataError(problem, column="obs_*", place=table.name)
    has_next = all(f"next_{name}" in table for name in names)
    rows, ends = (
        np.empty((len(names), table.n_rows)),
        np.empty((len(names), len(last_rows) * has_next)),
    )
    columns = []
    for name, read, row, end in zip(names, table.each_as_numbers(names), rows, ends, strict=True):
        column, values, reached = _feature(table, name, read, last_rows)
        columns.append(column)
        row[:], end[:] = values, reached[: len(end)]
    in_episodes = np.empty((table.n_rows, len(names)))
    for run in chunks(table.n_rows, 16 * len(names)):  # a whole transpose would miss the cache
        in_episodes[run] = rows[:, order[run]].T
    if not has_next:
        return Observations(in_episodes, columns=tuple(columns))
    has_final = np.count_nonzero(~np.isnan(ends), axis=0) > 0
    return Observations(in_episodes, ends.T, has_final, columns=tuple(columns))


def _feature(
    table: Table, name: str, values: Floats, last_rows: Ints
) -> tuple[Column, Array, Array]:
    """Numbers, or places among categories if most filled cells are not numbers."""
    n_texts = np.count_nonzero(table.unreadable(name, values))
    if not n_texts or n_texts < np.count_nonzero(~np.isnan(values)):
        finals = np.full(len(last_rows), np.nan)
        if f"next_{name}" in table:
            finals = table.numbers(f"next_{name}", optional=True)[last_rows]
        table.refuse(np.isinf(values), name, "a feature must be finite")
        return Column(name), table.checked_numbers(name, values, optional=True), finals
    categories, *places = _with_next(table, name, last_rows, optional=True)
    codes, finals = (np.where(x < 0, np.nan, x) for x in places)
    return Column(name, tuple(map(str, categories))), codes, finals


def _with_next(
    table: Table, name: str, last_rows: Ints, *, optional: bool = False
) -> tuple[Array, Ints, Ints]:
    """The labels of a column and of its next_ column, and both as places among them (or -1)."""
    own = table.labels(name, optional=optional)
    if f"next_{name}" not in table:
        return own.values, own.codes, np.full(len(last_rows), -1)
    following = table.labels(f"next_{name}", optional=True)
    codes = following.codes[last_rows]
    reached = Labels(codes, following.values[codes[codes >= 0]])
    parts = [own.values, reached.values]
    if parts[0].dtype != parts[1].dtype:
        parts = [part.astype(str).astype(object) for part in parts]
    labels, places = np.unique(np.concatenate(parts), return_inverse=True)
    codes[codes >= 0] = places[len(own.values) :]
    return labels, np.where(own.codes < 0, -1, places[own.codes]), codes
