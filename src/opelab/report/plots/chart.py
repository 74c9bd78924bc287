"""What a plot shows, apart from how it is drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from opelab.report.plots.styles import Style


@dataclass(frozen=True)
class Axis:
    """On a log axis, 0 and None have a marked band each, beyond its ends."""

    label: str
    is_log: bool = False
    categories: Sequence[str] = ()  # if there are any, a value is an index into them
    ticks: Sequence[float] = ()  # to be used if their labels fit
    limits: tuple[float, float] | None = None
    is_whole: bool = False  # whether ticks are to be integers
    zero: str = "0"  # the name of the band for 0


class Point(NamedTuple):
    across: float
    value: float | None
    bar: tuple[float, float] | None = None  # around the value
    note: str = ""  # written beside it, if there is room


def usual_limits(points: Sequence[Point], *also: float) -> tuple[float, float]:
    """For an axis that shows the points with their bars, but for those far wider than most."""
    bars = [point.bar or (point.value or 0.0,) * 2 for point in points] or [(0.0, 0.0)]
    most = 5 * median(high - low for low, high in bars)
    usual = [end for bar in bars if bar[1] - bar[0] <= most < math.inf for end in bar]
    usual = [*(usual or (point.value or 0.0 for point in points)), *also]
    low, high = min(usual), max(usual)
    pad = max((high - low) / 10, 1e-9 * max(-low, high)) or 1
    return low - pad, high + pad


@dataclass(frozen=True, eq=False)
class Series:
    label: str  # for the legend, unless it is empty
    style: Style
    points: Sequence[Point]
    n_joined: int = 0  # a line joins so many of the points, from the first
    is_level: bool = False  # its one point's value holds all the way across
    column_width: float = 0.0  # if set, each point is the top of a column
    bar_width: float = 0.7


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    across: Axis
    values: Axis
    series: Sequence[Series]
    heading: str = ""  # what tells it from others of the same title
    is_sideways: bool = False  # with categories as rows; so it is too if their names need it
    span: tuple[float, float] | None = None  # of values, to be shaded
    has_diagonal: bool = False
    reference: float | None = None  # a value that is always in view, with a dashed line
    row_height: float | None = None  # if it is sideways; by default rows fill a least height
