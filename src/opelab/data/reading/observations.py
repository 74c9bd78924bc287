"""The state column, or the feature columns, and where each episode's last step led."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opelab.data.arrays import Array, Bools, Floats, Ints
from opelab.data.reading.labels import (
    Labels,
    by_case,
    matches,
    merged,
    read_labels,
    whole_numbers,
)
from opelab.data.reading.numerals import read_numbers
from opelab.data.reading.ordering import stacked
from opelab.data.reading.source import taken
from opelab.data.reading.table import Table
from opelab.data.states import Column
from opelab.errors import DataError

MAX_FEATURE_ENTRIES = 10**9


class Observations(NamedTuple):
    rows: Array
    finals: Array | None = None  # (episodes, ...)
    has_final: Bools | None = None
    labels: Array | None = None  # if `rows` are places among these
    columns: tuple[Column, ...] = ()


def state_columns(table: Table) -> list[str]:
    if "state" in table:
        return ["state"]
    names = table.family("obs_")
    if all(name.removeprefix("obs_").isdecimal() for name in names):
        names.sort(key=lambda name: int(name.removeprefix("obs_")))  # obs_10 comes after obs_9
    return names


def read_observations(
    table: Table, order: Ints, last_rows: Ints, *, is_typed: bool
) -> Observations | None:
    """`last_rows` are the table's rows that end episodes. If it `is_typed`, as a library's
    dataset is, text is a category even where it spells a number."""
    if "state" in table:
        return _states(table, order, last_rows)
    if not (names := state_columns(table)):
        return None
    if len(names) * table.n_rows > MAX_FEATURE_ENTRIES:
        problem = f"rows times features must be at most {MAX_FEATURE_ENTRIES:,}; give fewer"
        raise DataError(problem, column="obs_*", place=table.name)
    has_next = all(f"next_{name}" in table for name in names)
    columns, ends = [], []

    def features() -> Iterator[Floats]:
        for name in names:
            categories, values, reached = _feature(
                table, name, last_rows if has_next else None, is_typed
            )
            columns.append(Column(name, categories, table.header(name)))
            ends.append(reached)
            yield values

    rows = stacked(features(), len(names), order)
    if not has_next:
        return Observations(rows, columns=tuple(columns))
    finals = np.transpose(ends)
    return Observations(rows, finals, ~np.isnan(finals).all(axis=1), columns=tuple(columns))


def _states(table: Table, order: Ints, last_rows: Ints) -> Observations:
    has_next = "next_state" in table
    codes, labels = _with_next(table, "state", last_rows if has_next else None)
    table.refuse(codes[: table.n_rows] < 0, "state", "a label is needed here; fill it in")
    groups = by_case(labels)
    if (clash := np.flatnonzero(np.bincount(groups)[groups] > 1)).size:
        rare = clash[np.bincount(codes[codes >= 0])[clash].argmin()]
        other = next(x for x in clash if groups[x] == groups[rare] and x != rare)
        problem = (
            f"this and '{labels[other]}' differ only in letter case, width or spacing; "
            "spell them alike, or rename one if they are two states"
        )
        if (row := int(np.argmax(codes == rare))) < table.n_rows:
            table.fail(row, "state", problem)
        table.fail(int(last_rows[row - table.n_rows]), "next_state", problem)
    finals = codes[table.n_rows :] if has_next else np.full(len(last_rows), -1)
    return Observations(codes[order], finals, finals >= 0, labels=labels)


def _feature(
    table: Table, name: str, last_rows: Ints | None, is_typed: bool
) -> tuple[tuple[str, ...], Floats, Floats]:
    """Numbers, or places among categories if most filled cells are not numbers. The categories
    come first, and what the last rows led to comes last."""
    cells = table.cells(name)
    numbers, is_text = read_numbers(cells), cells.type == pa.large_string()
    n_texts = n_numerals = 0
    if numbers.unreadable is not None:
        n_texts = int(numbers.unreadable.sum())
        if is_text:  # beside other words, yes and no are words too
            n_numerals = int((matches(cells, r"\d") & ~numbers.unreadable).sum())
    if not (is_typed and is_text) and (not n_texts or n_texts < n_numerals):
        values, finals = table.checked(name, numbers, optional=True), np.empty(0)
        table.refuse(np.isinf(values), name, "a feature must be finite")
        if last_rows is not None:
            finals = table.numbers(f"next_{name}", optional=True)[last_rows]
        return (), values, finals
    labels = _with_next(table, name, last_rows)
    codes, categories = merged(labels, by_case(labels.values))
    if variants := sorted(set(labels.values) - set(categories)):
        table.notes.append(
            f"In '{table.header(name)}', these count as categories that are spelt alike but for "
            f"letter case or spacing: {', '.join(variants)[:200]}."
        )
    places = np.where(codes < 0, np.nan, codes)
    return tuple(categories), places[: table.n_rows], places[table.n_rows :]


def _with_next(table: Table, name: str, last_rows: Ints | None) -> Labels:
    """The labels of a column, and then of its next_ column at the last rows."""
    own = table.cells(name)
    if last_rows is None:
        return read_labels([own], named=True)
    reached = taken(table.cells(f"next_{name}"), last_rows)
    return read_labels([own, reached], named=True, may_say_none=bool(whole_numbers(own)))
