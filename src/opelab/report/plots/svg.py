"""Charts as SVG. Every sweep draws some, and to import matplotlib takes longer than most jobs."""

import base64
import unicodedata
from collections.abc import Sequence
from html import escape

from opelab.report.plots.canvas import EDGE_WIDTH, FONT_SIZE, INK, Anchor, Canvas
from opelab.report.plots.chart import Chart
from opelab.report.plots.marks import draw
from opelab.report.plots.styles import Dash, Place

WIDTH = 330

# The browser chooses the font, so these widths, in ems, are those of a wide one.
_WIDTHS = dict.fromkeys(" !'(),-./:;I[]fijlrt|", 0.38) | dict.fromkeys("#%&+<=>@MWmw…", 0.95)


def data_uri(chart: Chart, width: float = WIDTH) -> str:
    """For a page. As an image, nothing in it can run. A narrower one shows larger type."""
    return f"data:image/svg+xml;base64,{base64.b64encode(render(chart, width).encode()).decode()}"


def render(chart: Chart, width: float = WIDTH) -> str:
    canvas = _SvgCanvas(width)
    height = draw(chart, canvas)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height:.0f}" '
        f'font-family="sans-serif" font-size="{FONT_SIZE}" fill="{INK}" stroke-linejoin="round">\n'
        + "\n".join(canvas.elements)
        + "\n</svg>"
    )


class _SvgCanvas(Canvas):
    def __init__(self, width: float) -> None:
        super().__init__(width)
        self.elements: list[str] = []

    def line(self, places: Sequence[Place], colour: str, width: float, dash: Dash = ()) -> None:
        dashes = f' stroke-dasharray="{" ".join(map(str, dash))}"' * bool(dash)
        self.elements.append(
            f'<polyline points="{_points(places)}" fill="none" stroke="{colour}" '
            f'stroke-width="{width}"{dashes}/>'
        )

    def polygons(
        self, corners: Sequence[Place], places: Sequence[Place], fill: str, edge: str = "none"
    ) -> None:
        name = f"p{len(self.elements)}"
        self.elements.append(
            f'<defs><polygon id="{name}" points="{_points(corners)}" fill="{fill}" '
            f'stroke="{edge}" stroke-width="{EDGE_WIDTH}"/></defs>'
        )
        uses = (f'<use href="#{name}" x="{x:.1f}" y="{y:.1f}"/>' for x, y in places)
        self.elements += dict.fromkeys(uses)

    def text(self, text: str, baseline: Place, anchor: Anchor, *, upward: bool = False) -> None:
        x, y = baseline
        turn = f' transform="rotate(-90 {x:.1f} {y:.1f})"' * upward
        self.elements.append(
            f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{turn}>{escape(text)}</text>'
        )

    def measure(self, text: str) -> float:
        return FONT_SIZE * sum(
            _WIDTHS.get(x)
            or (1 if unicodedata.east_asian_width(x) in "WF" else 0.64 + 0.1 * x.isupper())
            for x in text
        )


def _points(places: Sequence[Place]) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in places)
