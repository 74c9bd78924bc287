"""Columns that count only if the user names them: metrics, segments, clusters and weights."""

from decimal import Decimal

import numpy as np

from opelab.data.arrays import Floats, Ints
from opelab.data.outcomes import REWARD, Metric, Segments, parse_metric
from opelab.data.reading.action_labels import value_of
from opelab.data.reading.labels import Labels, by_case, merged, read_labels
from opelab.data.reading.names import own_name
from opelab.data.reading.source import taken
from opelab.data.reading.table import Table
from opelab.errors import DataError

BLANK = "(blank)"  # the segment of episodes that have no label


def read_metrics(table: Table, wanted: tuple[str, ...], order: Ints) -> dict[str, Metric]:
    metrics: dict[str, Metric] = {}
    for text, lower_is_better in map(parse_metric, wanted):
        name = own_name(text)
        is_reward = name == own_name(REWARD) or table.are_one_column(name, REWARD)
        values = table.numbers(REWARD if is_reward else name)[order]
        table.refuse(np.isinf(values), REWARD if is_reward else name, "it must be finite", order)
        key = REWARD if is_reward else table.header(name)
        if metrics.setdefault(key, Metric(values, lower_is_better))[1] != lower_is_better:
            problem = "this metric is given both with and without ':lower'; give it once"
            raise DataError(problem, column=text, place=table.name)
    return metrics


def read_segments(table: Table, wanted: tuple[str, ...], first_rows: Ints) -> dict[str, Segments]:
    found = {}
    for name in map(own_name, wanted):
        labels = read_labels([taken(table.cells(name), first_rows)], named=True)
        codes, values = labels
        if values.dtype == object:
            codes, values = merged(Labels(codes, values), by_case(values))
        spelt = [*map(str, values), BLANK]  # a spreadsheet may have written that word too
        names = sorted({spelt[code] for code in np.unique(codes)}, key=_numbers_first)
        places = {label: place for place, label in enumerate(names)}
        codes = np.array([places.get(label, 0) for label in spelt])[codes]
        found[table.header(name)] = Segments(codes, tuple(names))
    return found


def _numbers_first(label: str) -> tuple[bool, bool, Decimal | int, str]:
    value = value_of(label)
    return label == BLANK, value is None, value or 0, label


def read_clusters(table: Table, column: str, order: Ints, lengths: Ints) -> Ints:
    """(episodes,) from any of each one's rows; the others may be empty."""
    name = own_name(column)
    by_row = read_labels([table.cells(name)], named=False, may_say_none=True).codes[order]
    starts = np.cumsum(lengths) - lengths
    labelled = np.where(by_row < 0, len(by_row), np.arange(len(by_row)))
    clusters = np.append(by_row, -1)[np.minimum.reduceat(labelled, starts)]
    repeated = clusters.repeat(lengths)
    table.refuse(repeated < 0, name, "every episode needs a cluster; fill it in", order)
    problem = "the cluster changes within this episode; give each episode one"
    table.refuse((by_row >= 0) & (by_row != repeated), name, problem, order)
    return clusters


def read_weights(table: Table, order: Ints, lengths: Ints) -> Floats:
    """(episodes,) from any of each one's rows; the others may be empty."""
    by_row = table.numbers("weight", optional=True)[order]
    weights = np.fmax.reduceat(by_row, np.cumsum(lengths) - lengths)
    repeated = weights.repeat(lengths)
    for bad, problem in [
        (np.isnan(repeated), "say how many episodes this one stands for, 1 if just itself"),
        (
            (by_row <= 0) | np.isinf(by_row),
            "a weight is above 0 and finite; else leave its episode out",
        ),
        (by_row < repeated * (1 - 1e-6), "its episode has another weight too; give it one"),
    ]:
        table.refuse(bad, "weight", problem, order)
    return weights
