"""Charts as PDF and PNG, one column of a paper wide."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import matplotlib.style
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from opelab.report.plots.canvas import EDGE_WIDTH, FONT_SIZE, INK, Anchor, Canvas
from opelab.report.plots.chart import Chart
from opelab.report.plots.marks import draw
from opelab.report.plots.styles import Dash, Place
from opelab.report.wording import code_point, shortened

POINTS_PER_INCH = 72
COLUMN_INCHES = 3.3
DOTS_PER_INCH, SCREEN_DOTS_PER_INCH = 300, 170
MAX_NAME = 100
SETTINGS = {
    "pdf.fonttype": 42,  # TrueType: publishers refuse Type 3, which is matplotlib's default
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
    "lines.scale_dashes": False,
    "lines.solid_capstyle": "butt",
    "path.snap": False,
}


def figure_files(charts: Iterable[Chart]) -> Iterator[tuple[str, bytes]]:
    """Each file's name and contents. The same charts give the same bytes."""
    taken: set[str] = set()
    for chart in charts:
        taken.add(name := _name(chart, taken))
        with _plain_style():
            figure = _figure([chart])
            pdf, png = io.BytesIO(), io.BytesIO()
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            figure.savefig(png, format="png", dpi=DOTS_PER_INCH)
        yield f"{name}.pdf", pdf.getvalue()
        yield f"{name}.png", png.getvalue()


def _name(chart: Chart, taken: set[str]) -> str:
    """One that any file system takes, and LaTeX's \\includegraphics too."""
    words = re.findall("[a-z0-9]+", f"{chart.title} {chart.heading}".lower())
    name = shortened("-".join(words), MAX_NAME).replace("…", "-")
    numbered = (f"{name}--{number}" for number in itertools.count(2))
    return next(one for one in itertools.chain([name], numbered) if one not in taken)


def stacked(charts: Iterable[Chart]) -> Figure:
    """One below another, each under its title."""
    with _plain_style():
        return _figure([replace(chart, heading=chart.title) for chart in charts])


def _plain_style() -> AbstractContextManager[None]:
    """Whatever a matplotlibrc says."""
    return matplotlib.style.context(["default", SETTINGS])


def _figure(charts: Sequence[Chart]) -> Figure:
    figure = _ShownFigure(dpi=SCREEN_DOTS_PER_INCH)
    canvases = [_FigureCanvas(figure, COLUMN_INCHES * POINTS_PER_INCH) for _ in charts]
    heights = list(map(draw, charts, canvases, strict=True))
    total = sum(heights)
    for canvas, height, foot in zip(canvases, heights, itertools.accumulate(heights), strict=True):
        canvas.axes.set(xlim=(0, canvas.width), ylim=(height, 0))
        canvas.axes.set_position((0, 1 - foot / total, 1, height / total))
    figure.set_size_inches(COLUMN_INCHES, total / POINTS_PER_INCH)
    return figure


class _ShownFigure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook can show a plain figure only once pyplot has made one."""
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


class _FigureCanvas(Canvas):
    def __init__(self, figure: Figure, width: float) -> None:
        super().__init__(width)
        self.axes = figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()
        self._font = FontProperties(family="DejaVu Sans", size=FONT_SIZE)  # matplotlib has it
        self._glyphs = get_font(findfont(self._font))

    def line(self, places: Sequence[Place], colour: str, width: float, dash: Dash = ()) -> None:
        xs, ys = zip(*places, strict=True)
        line = Line2D(xs, ys, linewidth=width, color=colour, dashes=dash, zorder=0)
        self.axes.add_artist(line)

    def polygons(
        self, corners: Sequence[Place], places: Sequence[Place], fill: str, edge: str = "none"
    ) -> None:
        moved = [[(x + right, y + down) for right, down in corners] for x, y in places]
        self.axes.add_artist(
            PolyCollection(moved, facecolor=fill, edgecolor=edge, linewidth=EDGE_WIDTH, zorder=0)
        )

    def text(self, text: str, baseline: Place, anchor: Anchor, *, upward: bool = False) -> None:
        self.axes.text(
            *baseline,
            self._printable(text),
            font=self._font,
            color=INK,
            ha={"start": "left", "middle": "center", "end": "right"}[anchor],
            rotation=90 * upward,
            rotation_mode="anchor",
        )

    def measure(self, text: str) -> float:
        text = self._printable(text)
        return text_to_path.get_text_width_height_descent(text, self._font, ismath=False)[0]

    def _printable(self, text: str) -> str:
        return "".join(x if self._glyphs.get_char_index(ord(x)) else code_point(x) for x in text)
