"""A chart's data, drawn in its frame."""

import itertools

from opelab.report.plots.canvas import INK, LINE_HEIGHT, Canvas
from opelab.report.plots.chart import Chart, Point, Series
from opelab.report.plots.frame import LANE, PAD, TO_BASELINE, Frame
from opelab.report.plots.styles import DASHED, GREY, Place

SPAN = "#fbefe6"


def draw(chart: Chart, canvas: Canvas) -> float:
    """Returns the height that it took."""
    frame = Frame(chart, canvas)
    across, values = frame.across, frame.values
    if chart.span:
        low, high = map(values.clipped, chart.span)
        canvas.box(frame.at(across.start, low), frame.at(across.end, high), SPAN)
    height = frame.draw()
    if chart.reference is not None:
        ends = [frame.at(x, values.clipped(chart.reference)) for x in (across.start, across.end)]
        canvas.line(ends, INK, 0.6, DASHED)
    if chart.has_diagonal:
        low, high = max(across.limits[0], values.limits[0]), min(across.limits[1], values.limits[1])
        if low < high:
            ends = [frame.at(across.clipped(x), values.clipped(x)) for x in (low, high)]
            canvas.line(ends, GREY, 0.6, DASHED)

    lanes = [series for series in chart.series if series.label and not series.is_level]
    marks = [_Marks(series, frame, canvas, _shift(series, lanes, frame)) for series in chart.series]
    for one in marks:
        one.draw_lines()
    # Hollow markers would hide full ones.
    for one in sorted(marks, key=lambda one: one.series.style.fill == "full"):
        canvas.markers(one.series.style, one.places())
    _draw_notes(marks, frame, canvas)
    return height


def _shift(series: Series, lanes: list[Series], frame: Frame) -> float:
    """Series stand side by side in a category, so that equal values can all be seen."""
    scale = frame.across
    if not scale.axis.categories or series not in lanes:
        return 0.0
    room = 0.7 * (scale.end - scale.start) / len(scale.axis.categories)
    return min(LANE, room / len(lanes)) * (lanes.index(series) - (len(lanes) - 1) / 2)


class _Marks:
    def __init__(self, series: Series, frame: Frame, canvas: Canvas, shift: float) -> None:
        self.series, self._frame, self._canvas, self._shift = series, frame, canvas, shift
        self._lanes = {
            band: (sharing.index(series) + 1) / (len(sharing) + 1)
            for band in frame.values.bands
            if series in (sharing := frame.in_band(band))
        }

    def places(self) -> list[Place]:
        return [self.place(x) for x in self.series.points if self._frame.values.holds(x.value)]

    def place(self, point: Point) -> Place:
        return self._frame.at(self._across(point), self._along(point))

    def draw_lines(self) -> None:
        series, frame, canvas = self.series, self._frame, self._canvas
        colour, dash = series.style.colour, series.style.dash
        # No line enters a band, where its slope would mean nothing.
        joined = series.points[: series.n_joined]
        for _, run in itertools.groupby(joined, lambda x: frame.values.bands.get(x.value)):
            if len(places := list(map(self.place, run))) > 1:
                canvas.line(places, colour, 1, dash)
        for point in series.points:
            across = self._across(point)
            if series.is_level:
                ends = [frame.at(x, self._along(point)) for x in (frame.across.start, across)]
                canvas.line(ends, colour, 0.7, dash)
            if series.column_width:
                foot = frame.across.clipped(point.across + series.column_width), frame.values.start
                canvas.box(self.place(point), frame.at(*foot), colour)
            if point.bar and point.value not in frame.values.bands:
                ends = [frame.at(across, frame.values.clipped(x)) for x in point.bar]
                canvas.line(ends, colour, series.bar_width)

    def _across(self, point: Point) -> float:
        if self.series.is_level:
            return self._frame.level_place(self.series)
        return self._frame.across.place(point.across) + self._shift

    def _along(self, point: Point) -> float:
        return self._frame.values.place(point.value, self._lanes.get(point.value, 0.5))


def _draw_notes(marks: list[_Marks], frame: Frame, canvas: Canvas) -> None:
    """Each goes in the first place around its point that covers no marker and no other note."""
    taken = [(x - PAD, x + PAD, y) for one in marks for x, y in one.places()]
    for place, note in ((m.place(p), p.note) for m in marks for p in m.series.points if p.note):
        text = canvas.fitted(note, canvas.width / 3)
        width = canvas.measure(text)
        for shift, down in ((-width - 5, 0), (5, 0), (-width / 2, -8), (-width / 2, 8)):
            left, y = place[0] + shift, place[1] + down
            is_inside = frame.left < left < frame.right - width and frame.top < y < frame.bottom - 4
            if is_inside and not any(
                left < end and start < left + width and abs(y - other) < LINE_HEIGHT - 2
                for start, end, other in taken
            ):
                canvas.text(text, (left, y + TO_BASELINE), "start")
                taken.append((left, left + width, y))
                break
