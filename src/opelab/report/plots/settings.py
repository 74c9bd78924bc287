"""Charts of MSE and runtime against a swept setting."""

import itertools
import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from opelab.report.cells import Cell, is_estimator_key
from opelab.report.plots.chart import Axis, Chart, Point, Series
from opelab.report.plots.measures import (
    MSE,
    RUNTIME,
    error_point,
    explanation,
    runtime_point,
    starred,
)
from opelab.report.plots.styles import Style
from opelab.report.problems import grouped
from opelab.report.wording import natural_order, spell, typed

MAX_LINES, MAX_CATEGORIES, MAX_TICKS = 8, 16, 12  # on one chart
MAX_CHARTS = 24  # for one setting
LOG_RATIO = 8  # values that span less than this factor never get a log axis

Lines = dict[str, list[Cell]]


def setting_charts(
    cells: Sequence[Cell], key: str, swept: list[str], styles: dict[str, Style]
) -> list[Chart]:
    """One for each value of the other swept settings, or more if it would be crowded."""
    found = list(itertools.islice(_charts(cells, key, swept, styles), MAX_CHARTS + 1))
    if len(found) <= MAX_CHARTS:
        return found
    cut = f" Only the first {MAX_CHARTS} such plots are drawn; the tables have every cell."
    return [replace(chart, caption=chart.caption + cut) for chart in found[:MAX_CHARTS]]


def _charts(
    cells: Sequence[Cell], key: str, swept: list[str], styles: dict[str, Style]
) -> Iterator[Chart]:
    others, drawn = [other for other in swept if other != key], set()
    for members in _panels(cells, key, others):
        own = [cell for cell in members if key in cell.settings]
        values = {typed(cell.settings[key]): cell.settings[key] for cell in own}
        if len(values) < 2:
            continue
        ordered = [values[text] for text in sorted(values, key=natural_order)]
        is_numeric = all(map(_is_number, ordered))
        pages = [ordered] if is_numeric else _even_parts(ordered, MAX_CATEGORIES)
        for family, lines in _uncrowded(members, key):
            # Lines that all lack one of the other settings are the same for each of its values.
            settings = dict(ChainMap(*(x.settings for line in lines.values() for x in line)))
            heading = ", ".join(filter(None, (spell(settings, others), family)))
            if (heading, *lines) not in drawn:
                drawn.add((heading, *lines))
                for page in pages:
                    yield from _page(key, page, lines, styles, heading)


def _panels(cells: Sequence[Cell], key: str, others: list[str]) -> Iterator[list[Cell]]:
    """The cells for each value of the other swept settings. An estimator that lacks some of them
    is in every panel that agrees with those it has."""
    of_problems = [other for other in others if not is_estimator_key(other)]
    cells = [cell for cell in cells if key in cell.settings or is_estimator_key(key)]
    problems = grouped(cells, lambda cell: spell(cell.settings, of_problems))
    for problem in sorted(problems, key=natural_order):
        groups = grouped(
            problems[problem],
            lambda cell: frozenset(spell(cell.settings, [x]) for x in others if x in cell.settings),
        )
        panels = {
            marks: spell(own[0].settings, others)
            for marks, own in groups.items()
            if any(key in cell.settings for cell in own)
        }
        for marks in sorted(panels, key=lambda marks: natural_order(panels[marks])):
            if not any(marks < fuller for fuller in panels):
                yield [cell for x in groups if x <= marks for cell in groups[x]]


def _uncrowded(cells: list[Cell], key: str) -> Iterator[tuple[str, Lines]]:
    """The estimators that have the key, in groups that one chart can hold. Beside each group go
    those that lack it, as far as there is room: its own Q's first, and then the most accurate."""
    lines = grouped(cells, lambda cell: cell.name)
    names = sorted(lines, key=natural_order)
    swept = [name for name in names if key in lines[name][0].settings]
    levels = [name for name in names if name not in swept]
    q_of = {name: lines[name][0].settings.get("estimator.q", name) for name in names}
    families = {"": swept}
    if levels and len(names) > MAX_LINES and all(q_of[name] != name for name in swept):
        # A hybrid is best seen beside its direct method and that method's other hybrids.
        families = grouped(swept, lambda name: f"q={q_of[name]}")
    elif len(swept) > MAX_LINES:
        families = grouped(swept, lambda name: _family(lines[name][0]))
    by_error = sorted(levels, key=lambda name: lines[name][0].metrics.get("mse", math.inf))
    for family, members in families.items():
        for part in _even_parts(members, MAX_LINES):
            own_qs = {q_of[name] for name in part}
            elsewhere = {q_of[name] for name in swept} - own_qs
            wanted = [name for name in by_error if q_of[name] not in elsewhere]
            wanted.sort(key=lambda name: q_of[name] not in own_qs)
            beside = wanted[: max(MAX_LINES - len(part), MAX_LINES // 2)]
            yield family, {name: lines[name] for name in part + sorted(beside, key=natural_order)}


def _family(cell: Cell) -> str:
    if "estimator.q" in cell.settings:
        return str(cell.settings["estimator"])
    return "direct methods" if cell.is_direct else "others"


def _even_parts[Item](items: list[Item], most: int) -> list[list[Item]]:
    n_parts = math.ceil(len(items) / most)
    return [
        items[i * len(items) // n_parts : (i + 1) * len(items) // n_parts] for i in range(n_parts)
    ]


def _page(
    key: str, values: list[Any], lines: Lines, styles: dict[str, Style], heading: str
) -> Iterator[Chart]:
    """The chart of MSE and, as an estimator's own setting may buy it with time, that of runtime."""
    axis = _axis(key, values)
    places = {typed(x): i if axis.categories else x for i, x in enumerate(values)}
    shown = {name: own for name in lines if (own := _in_order(lines[name], key, list(places)))}

    def series(name: str, point: Callable[[float, Cell], Point]) -> Series:
        own, label = shown[name], starred(name, shown[name])
        if key not in own[0].settings:
            return Series(label, styles[name], [point(0, own[0])], is_level=True)
        points = [point(places[typed(cell.settings[key])], cell) for cell in own]
        n_numbers = sum(_is_number(cell.settings[key]) for cell in own)  # they come first
        return Series(label, styles[name], points, n_joined=n_numbers)

    errors = [series(name, error_point) for name in shown]
    if all(one.is_level for one in errors):
        return
    level = " Level lines: estimators without this setting." * any(x.is_level for x in errors)
    caption = explanation([cell for own in shown.values() for cell in own]) + level
    yield Chart(f"MSE against {key}", caption, axis, MSE, errors, heading)
    if is_estimator_key(key):
        times = [series(name, runtime_point) for name in shown]
        yield Chart(f"Runtime against {key}", level, axis, RUNTIME, times, heading)


def _in_order(cells: list[Cell], key: str, values: list[str]) -> list[Cell]:
    """One estimator's cell for each of the values, or its one cell if it has no such setting.

    Of two runs of a cell, that with more seeds is taken, or else the later.
    """
    cells = sorted(cells, key=lambda cell: cell.settings["n_seeds"])
    by_value = {typed(cell.settings[key]): cell for cell in cells if key in cell.settings}
    return [by_value[text] for text in values if text in by_value] if by_value else cells[-1:]


def _axis(key: str, values: list[Any]) -> Axis:
    """Values keep their distances if they are all numbers that one scale can tell apart."""
    if all(map(_is_number, values)):
        is_few = len(values) <= MAX_TICKS
        # Such as 0, 1, 10, 100: a log scale has no 0, and a linear one would heap the rest on it.
        is_heaped = values[0] == 0 and values[-1] > LOG_RATIO**2 * values[1]
        if not (is_few and is_heaped):
            return Axis(
                key,
                is_log=_grows_by_factors(values),
                ticks=values if is_few else (),
                is_whole=all(type(value) is int for value in values),
            )
    return Axis(key, categories=list(map(typed, values)))


def _grows_by_factors(values: list[float]) -> bool:
    """Whether the middle value is nearer the middle of a log axis than of a linear one."""
    low, middle, high = values[0], median(values), values[-1]
    if not 0 < LOG_RATIO * low <= high:
        return False
    return math.log(middle / low) / math.log(high / low) - 0.5 < 0.5 - (middle - low) / (high - low)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)
