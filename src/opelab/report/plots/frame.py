"""A chart's heading, axes and legend, and the room that they leave for its data."""

import itertools
import math
import textwrap
from collections.abc import Callable
from functools import partial

from opelab.report.plots.canvas import FONT_SIZE, LINE_HEIGHT, Canvas
from opelab.report.plots.chart import Chart, Series
from opelab.report.plots.scales import Scale, Tick
from opelab.report.plots.styles import GREY, Place
from opelab.report.wording import shortened

HEIGHT = 140  # of the data's area, unless it has rows
LANE = 5.5  # what a series gets in a band, or beside others in a category
MAX_LANES = 12
LEVEL_ROOM = 7  # for each level line's marker, past the last value
PAD = 3
FLAT_GAP = 12  # between a band and the flat axis, whose first label overhangs it
TO_BASELINE = 0.35 * FONT_SIZE  # from the middle of a line of text
GRID, SHADE = "#e4e7eb", "#eceef1"


class Frame:
    def __init__(self, chart: Chart, canvas: Canvas) -> None:
        self._chart, self._canvas = chart, canvas
        self.n_lanes = len(lanes := [x for x in chart.series if x.label and not x.is_level])
        self._levels = [series for series in chart.series if series.is_level]
        names, room = chart.across.categories, canvas.width - 45 - LEVEL_ROOM * len(self._levels)
        self.is_sideways = chart.is_sideways or any(
            max((a + b) / 2 + PAD, 2 * len(lanes)) * len(names) > room
            for a, b in itertools.pairwise(map(canvas.measure, names))
        )
        self._heading = textwrap.wrap(shortened(chart.heading, 150), int(canvas.width / 4.6))
        self.top = PAD + 2 + LINE_HEIGHT * len(self._heading)
        self.right = canvas.width - PAD - 2
        self._lay_out()

    def at(self, across: float, value: float) -> Place:
        return (value, across) if self.is_sideways else (across, value)

    def in_band(self, value: float | None) -> list[Series]:
        """The series that share a band, if they are few enough to have a lane each."""
        labelled = [series for series in self._chart.series if series.label]
        found = [one for one in labelled if any(point.value == value for point in one.points)]
        return found if len(labelled) <= MAX_LANES else []

    def level_place(self, series: Series) -> float:
        return self.across.end + LEVEL_ROOM * (self._levels.index(series) + 0.5)

    def _lay_out(self) -> None:
        """The upright axis first, since its labels decide where the other starts."""
        chart, canvas = self._chart, self._canvas
        points = [(series, point) for series in chart.series for point in series.points]
        places = [point.across for series, point in points if not series.is_level]
        values = [point.value for _, point in points]
        values += [] if chart.reference is None else [chart.reference]
        for _, point in points:
            if point.bar and point.value is not None and (point.value or not chart.values.is_log):
                # A bar that nears 0 runs off the foot of a log axis, and does not stretch it.
                low = max(point.bar[0], point.value / 4) if chart.values.is_log else point.bar[0]
                values += [low, point.bar[1]]
        across, along = partial(Scale, chart.across, places), partial(Scale, chart.values, values)
        level_room = LEVEL_ROOM * len(self._levels)

        def band_size(value: float | None, label: str, *, is_flat: bool = False) -> float:
            lanes = LANE * len(self.in_band(value)) + PAD
            return max(lanes, canvas.measure(label) + 2 * PAD if is_flat else LINE_HEIGHT + PAD)

        flat_band = partial(band_size, is_flat=True)
        if self.is_sideways:
            row = LINE_HEIGHT + LANE / 2 * max(self.n_lanes - 1, 0)
            n_rows = len(chart.across.categories)
            row = chart.row_height or max(row, HEIGHT / 2 / n_rows)
            self.bottom = self.top + row * n_rows + level_room
            self._y = self.across = across((self.top, self.bottom - level_room), band_size, PAD)
        else:
            self.bottom = self.top + HEIGHT
            self._y = self.values = along((self.bottom, self.top), band_size, PAD)
        self._y_ticks = [
            Tick(place, canvas.fitted(label, 0.48 * canvas.width))
            for place, label in _with_bands(self._y, lambda _: 1.5 * LINE_HEIGHT)
        ]
        widest = max(canvas.measure(tick.label) for tick in self._y_ticks)
        self.left = widest + 2 * PAD + (LINE_HEIGHT + PAD) * bool(self._y.axis.label)
        if self.is_sideways:
            self._x = self.values = along((self.left, self.right), flat_band, FLAT_GAP)
        else:
            self._x = self.across = across(
                (self.left, self.right - level_room), flat_band, FLAT_GAP
            )

    def draw(self) -> float:
        """Returns the height of the whole chart."""
        canvas = self._canvas
        for number, line in enumerate(self._heading):
            line = canvas.fitted(line, canvas.width - 2 * PAD)
            canvas.text(line, (canvas.width / 2, LINE_HEIGHT * (number + 1) - 1), "middle")
        self._draw_bands()
        self._draw_y_axis()
        self._draw_x_axis()
        return draw_legend(self._chart, canvas, self.bottom + 2 * LINE_HEIGHT + 3 * PAD)

    def _draw_bands(self) -> None:
        for band in self._y.bands.values():
            self._canvas.box((self.left, band.start), (self.right, band.end), SHADE)
        for band in self._x.bands.values():
            self._canvas.box((band.start, self.top), (band.end, self.bottom), SHADE)

    def _draw_y_axis(self) -> None:
        canvas, scale = self._canvas, self._y
        for place, label in self._y_ticks:
            canvas.line([(self.left, place), (self.right, place)], GRID, 0.5)
            canvas.text(label, (self.left - PAD, place + TO_BASELINE), "end")
        canvas.line([(self.left, scale.start), (self.left, scale.end)], GREY, 0.6)
        if label := canvas.fitted(scale.axis.label, self.bottom - self.top):
            canvas.text(
                label, (LINE_HEIGHT - 1, (self.top + self.bottom) / 2), "middle", upward=True
            )

    def _draw_x_axis(self) -> None:
        canvas, scale = self._canvas, self._x
        for place, label in _with_bands(scale, lambda text: canvas.measure(text) + 2 * PAD):
            canvas.line([(place, self.top), (place, self.bottom)], GRID, 0.5)
            self._centre(label, place, self.bottom + LINE_HEIGHT)
        canvas.line([(scale.start, self.bottom), (scale.end, self.bottom)], GREY, 0.6)
        label = canvas.fitted(scale.axis.label, canvas.width - 2 * PAD)
        self._centre(label, (self.left + self.right) / 2, self.bottom + 2 * LINE_HEIGHT + PAD)

    def _centre(self, text: str, x: float, y: float) -> None:
        """As near as the chart's edges let it be."""
        half = self._canvas.measure(text) / 2 + 1
        self._canvas.text(text, (min(max(x, half), self._canvas.width - half), y), "middle")


def _with_bands(scale: Scale, size: Callable[[str], float]) -> list[Tick]:
    bands = [Tick((band.start + band.end) / 2, band.label) for band in scale.bands.values()]
    return [*bands, *scale.ticks(size)]


def draw_legend(chart: Chart, canvas: Canvas, top: float) -> float:
    """In as few rows as the width allows. Returns where it ends."""
    shown = [series for series in chart.series if series.label]
    if not shown:
        return top
    key = 20 if any(series.n_joined > 1 or series.is_level for series in shown) else 7
    labels = [canvas.fitted(series.label, canvas.width - key - 4 * PAD) for series in shown]
    sizes = [key + canvas.measure(label) + 3 * PAD for label in labels]
    for n_rows in range(math.ceil(sum(sizes) / canvas.width), len(shown) + 1):
        widths = [max(sizes[i : i + n_rows]) for i in range(0, len(shown), n_rows)]
        if sum(widths) <= canvas.width:
            break
    left = (canvas.width - sum(widths)) / 2 + PAD
    for number, (series, label) in enumerate(zip(shown, labels, strict=True)):
        column, row = divmod(number, n_rows)
        x, y, style = left + sum(widths[:column]), top + LINE_HEIGHT * (row + 0.5), series.style
        if series.column_width:
            canvas.box((x, y - PAD), (x + key, y + PAD), style.colour)
        elif series.n_joined > 1 or series.is_level:
            canvas.line([(x, y), (x + key, y)], style.colour, 1, style.dash)
        canvas.markers(style, [(x + key / 2, y)])
        canvas.text(label, (x + key + PAD, y + TO_BASELINE), "start")
    return top + LINE_HEIGHT * n_rows + PAD
