"""One look for all plots, drawn as images that a page can hold."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from opelab.report.layout import scientific

# Told apart with the common kinds of colour blindness.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#555555"]
STYLE: Any = {
    "axes.edgecolor": "#9aa3ad",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
}


@dataclass
class Plot:
    title: str
    caption: str = ""
    source: str = ""  # a data URI; as an image, nothing in it can run


@contextmanager
def drawing(
    plot: Plot, *, height: float = 3.4, left: float = 0.12, right: float = 0.97
) -> Iterator[Axes]:
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        figure = Figure(figsize=(5.6, height))
        yield figure.add_axes((left, 0.5 / height, right - left, 1 - 0.62 / height))
        image = io.BytesIO()
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    plot.source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def logarithmic(axes: Axes, which: str) -> None:
    """Call it after drawing, since it looks at the data's range."""
    for name in which:
        getattr(axes, f"set_{name}scale")("log")
        low, high = getattr(axes, f"get_{name}lim")()
        if high < 30 * low:  # too few powers of ten to label
            getattr(axes, f"set_{name}lim")(low / 3, high * 3)
        axis = getattr(axes, f"{name}axis")
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(
            FuncFormatter(lambda x, _: f"{x:g}" if 1e-3 <= x <= 1e4 else scientific(x, 0))
        )


def shortened(label: object, length: int = 22) -> str:
    text = "".join(character if character.isprintable() else " " for character in str(label))
    return text if len(text) <= length else text[: length - 1] + "…"
