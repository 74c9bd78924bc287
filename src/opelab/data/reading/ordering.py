"""Putting rows in order: episode by episode, and step by step."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import batched

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opelab.data.arrays import Array, Bools, Floats, Ints, chunks, factorize
from opelab.data.reading.labels import EXACT_FLOATS, matches
from opelab.data.reading.numerals import either_way, read_numbers
from opelab.data.reading.source import as_numpy
from opelab.data.reading.table import Table
from opelab.data.reading.times import read_times

COLUMNS_AT_ONCE = 8


def episode_order(table: Table) -> tuple[Ints, Ints]:
    """The table's row for each step, and the episodes' lengths."""
    if "episode" not in table:
        return np.arange(table.n_rows), np.ones(table.n_rows, dtype=np.int64)
    episodes = _Episodes(table)
    if "step" not in table:
        return np.argsort(episodes.codes, kind="stable"), episodes.lengths
    cells = table.cells("step")
    is_counted = not (pa.types.is_temporal(cells.type) or np.isnan(read_numbers(cells[:1]).values))
    return (_by_number if is_counted else _by_time)(episodes), episodes.lengths


class _Episodes:
    def __init__(self, table: Table) -> None:
        self.table, self.codes = table, table.labels("episode", named=False).codes
        self.lengths = np.bincount(self.codes)
        self.firsts = np.cumsum(self.lengths) - self.lengths
        self.follows = np.ones(table.n_rows, dtype=bool)  # in the episodes' order
        self.follows[self.firsts] = False
        if pa.types.is_floating((cells := table.cells("episode")).type):
            exact = EXACT_FLOATS if cells.type == pa.float64() else 2**24
            problem = "as a float it has lost its last digits; store it as text or as an integer"
            table.refuse(np.abs(as_numpy(cells)) > exact, "episode", problem)

    def refuse(self, bad: Bools, rows: Ints, problem: str) -> None:
        self.table.refuse(bad, "step", problem, rows)

    def order(self, readings: list[Array], ambiguity: str) -> Ints:
        """The order on which all ways to read the steps agree."""
        order, *others = map(self._sorted, readings)
        for other in others:
            self.refuse(order != other, order, ambiguity)
        return order

    def _sorted(self, steps: Array) -> Ints:
        if steps.dtype.kind == "f":
            ranks = np.unique(steps, return_inverse=True)[1]
        else:
            ranks = factorize(steps)[1]
        return np.argsort(self.codes * (ranks.max() + 1) + ranks, kind="stable")

    def gaps(self, steps: Array, order: Ints) -> Array:
        """From the step before, in the episodes' order."""
        gaps = np.diff(steps[order], prepend=steps[order[0]])
        problem = "its episode has this step twice; remove the repeat, or label each episode apart"
        self.refuse(self.follows & (gaps == 0), order, problem)
        return gaps


def _by_number(episodes: _Episodes) -> Ints:
    table, follows = episodes.table, episodes.follows
    steps, cells = table.numbers("step"), table.cells("step")
    table.refuse(~np.isfinite(steps), "step", "a number is needed here; fill it in")
    readings = [steps]
    if np.abs(steps).max() > EXACT_FLOATS:  # such as nanoseconds since 1970
        with suppress(pa.ArrowInvalid):
            readings = [as_numpy(pc.utf8_trim_whitespace(cells.cast(pa.string())).cast(pa.int64()))]
    elif (steps == np.rint(steps)).all():
        readings = [steps.astype(np.int64)]
    elif cells.type == pa.large_string() and not table.decimal_marks:
        readings.append(np.where(matches(cells, either_way(".")), 1000 * steps, steps))
    order = episodes.order(readings, "the point may mark decimals or thousands; write 1.25 or 1250")
    steps = readings[0]
    gaps = episodes.gaps(steps, order)

    # Steps that mostly count up by one are a counter, and others are times.
    counts_up = 2 * np.count_nonzero(follows & (gaps == 1)) >= max(follows.sum(), 1)
    if counts_up and steps.dtype.kind == "i":
        problem = "the step before it is missing; add it, or cut the episode there"
        episodes.refuse(follows & (gaps != 1), order, problem)
        starts = order[episodes.firsts]
        late = steps[starts] != steps.min()
        if steps.min() in (0, 1) and 0 < late.mean() <= 0.5 and len(np.unique(steps)) < len(steps):
            problem = "its episode's first step is missing; add it, or leave the episode out"
            episodes.refuse(late, starts, problem)
    return order


def _by_time(episodes: _Episodes) -> Ints:
    times = read_times(episodes.table.cells("step"))
    if not times.readings:
        problem = "give a number, or a time such as 2024-03-01 14:30:00"
        episodes.table.fail(int(times.unreadable.argmax()), "step", problem)
    ambiguity = (
        "the date or time is ambiguous, as the day may come first or the month or the year, and "
        "minutes or hours; write it in full, as in 2024-03-01 14:30:00"
    )
    order = episodes.order(times.readings, ambiguity)
    if times.zones is not None:
        changes = episodes.follows & (np.diff(times.zones[order], prepend=0) != 0)
        problem = (
            "its episode has another time zone too, and the zone names do not say how far apart "
            "they are; give each time an offset, as in 14:30+01:00"
        )
        episodes.refuse(changes, order, problem)
    gaps = episodes.gaps(times.readings[0], order) * episodes.follows
    if times.ticks_a_day:
        # The way round through midnight is shorter, and the file does not list the rows this way.
        around = times.ticks_a_day - np.add.reduceat(gaps, episodes.firsts)
        may_wrap = gaps > around.repeat(episodes.lengths)
        is_listed = ~np.logical_or.reduceat(
            episodes.follows & (np.diff(order, prepend=0) < 0), episodes.firsts
        )
        problem = "its episode may run past midnight; add the date"
        episodes.refuse(may_wrap & ~is_listed.repeat(episodes.lengths), order, problem)
    return order


def stacked(columns: Iterable[Floats], width: int, order: Ints) -> Floats:
    """(rows, width) the columns side by side, with their rows in this order."""
    result = np.empty((len(order), width))
    # One column at a time would touch each of a wide table's cache lines once for every entry.
    for index, batch in enumerate(batched(columns, COLUMNS_AT_ONCE, strict=False)):
        block = result[:, index * COLUMNS_AT_ONCE :][:, : len(batch)]
        for run in chunks(len(order), 16 * COLUMNS_AT_ONCE):
            block[run] = np.transpose([column[order[run]] for column in batch])
    return result
