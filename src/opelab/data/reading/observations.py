"""The state column, or the feature columns, and where each episode's last step led."""

from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Array, Bools, Ints
from opelab.data.reading.names import in_order
from opelab.data.reading.table import Labels, Table
from opelab.data.states import Column
from opelab.errors import DataError

MAX_CATEGORIES, MAX_FEATURE_ENTRIES = 1000, 10**9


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
    columns, blocks, final_blocks, width = [], [], [], 0
    for name in names:
        column, values, finals = _feature(table, name, last_rows)
        width += column.width
        if width * table.n_rows > MAX_FEATURE_ENTRIES:
            problem = f"rows times features must be at most {MAX_FEATURE_ENTRIES:,}; give fewer"
            raise DataError(problem, column=table.header(name), place=table.name)
        columns.append(column)
        blocks.append(column.encode(values[order]))
        final_blocks.append(column.encode(finals))
    finals = np.hstack(final_blocks)
    has_final = np.isfinite(finals.sum(axis=1))
    return Observations(np.hstack(blocks), finals, has_final, columns=tuple(columns))


def _feature(table: Table, name: str, last_rows: Ints) -> tuple[Column, Array, Array]:
    """Numbers, or places among categories if most of the column is not numbers."""
    if (
        np.isnan(values := table.try_numbers(name)).mean() < 0.5
        or table.empty(name)[np.isnan(values)].all()
    ):
        finals = np.full(len(last_rows), np.nan)
        if f"next_{name}" in table:
            finals = table.numbers(f"next_{name}", optional=True)[last_rows]
        table.refuse(np.isinf(values), name, "a feature must be finite")
        return Column(name), table.numbers(name), finals
    categories, codes, finals = _with_next(table, name, last_rows)
    if len(categories) > MAX_CATEGORIES:
        problem = f"it has over {MAX_CATEGORIES:,} categories; group them, or leave the column out"
        raise DataError(problem, column=table.header(name), place=table.name)
    return Column(name, tuple(map(str, categories))), codes, finals


def _with_next(table: Table, name: str, last_rows: Ints) -> tuple[Array, Ints, Ints]:
    """The labels of a column and of its next_ column, and both as places among them (or -1)."""
    own = table.labels(name)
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
    return labels, places[own.codes], codes
