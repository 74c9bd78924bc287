"""Plots of a sweep's cells."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from opelab.report.canvas import COLOURS, Plot, drawing, logarithmic, shortened
from opelab.report.cells import Cell, varying
from opelab.report.layout import IPS, is_exact, spell

MAX_PANELS, MAX_TICKS, MAX_VECTOR_POINTS = 6, 12, 500
FAMILIES = ["Direct", "Hybrid", "Weights", "Other"]


def sweep_plots(cells: Sequence[Cell]) -> list[Plot]:
    scored = [cell for cell in cells if "mse" in cell.metrics]
    inexact = [cell for cell in scored if not is_exact(cell)]
    if not inexact:
        return []
    floor = min(cell.metrics["mse"] for cell in inexact) / 10
    keys = swept_keys(scored)
    plots = [plot for key in keys[:MAX_PANELS] for plot in _against(scored, key, keys, floor)]
    note = " Exact cells are drawn at the foot." * (len(inexact) < len(scored))
    plots.append(
        _scatter(
            Plot("Error against runtime", f"Named: cells that nothing beats on both.{note}"),
            scored,
            ("Seconds for one seed", lambda cell: max(cell.metrics["runtime_s"], 1e-6)),
            ("MSE", lambda cell: max(cell.metrics["mse"], floor)),
        )
    )
    plots.append(
        _scatter(
            Plot(
                "Bias against variance",
                f"The two add up to the MSE; above the line, bias rules.{note}",
            ),
            scored,
            ("Variance", lambda cell: max(cell.metrics["variance"], floor / 10)),
            ("Squared bias", lambda cell: max(cell.metrics["bias"] ** 2, floor / 10)),
            diagonal=True,
        )
    )
    return plots


def swept_keys(cells: Sequence[Cell]) -> list[str]:
    """The settings that were varied, less those that only follow from an earlier one."""
    by_name = defaultdict(list)
    for cell in cells:
        by_name[cell.name].append(cell.settings)
    candidates = dict.fromkeys(
        key for settings in by_name.values() for key in varying(settings) if key != "n_seeds"
    )
    kept: list[str] = []
    for key in sorted(
        candidates,
        key=lambda key: (
            key != "setting",
            key.count("."),
            "." not in key and key in ("gamma", "lambda"),
        ),
    ):
        having = [cell.settings for cell in cells if key in cell.settings]
        if len({spell(s, [*kept, key]) for s in having}) > len({spell(s, kept) for s in having}):
            kept.append(key)
    return kept


def _against(cells: Sequence[Cell], key: str, keys: list[str], floor: float) -> Iterator[Plot]:
    """A panel for each value of the other swept settings, up to a few."""
    panels = defaultdict(list)
    for cell in cells:
        if key in cell.settings:
            panels[spell(cell.settings, [other for other in keys if other != key])].append(cell)
    for rest, own in list(panels.items())[: max(MAX_PANELS // len(keys), 1)]:
        lines = defaultdict(list)
        for cell in own:
            lines[cell.name].append(cell)
        ranked = sorted(
            lines, key=lambda n: fmean(math.log(c.metrics["mse"] + floor) for c in lines[n])
        )
        values = list(dict.fromkeys(str(cell.settings[key]) for cell in own))
        numeric = all(type(cell.settings[key]) in (int, float) for cell in own)
        cut = f" The best {len(COLOURS)} of {len(lines)} estimators." * (len(lines) > len(COLOURS))
        plot = Plot(f"MSE against {key}", f"Bars: one standard error.{cut} {rest}")
        with drawing(plot, right=0.78) as axes:
            handles = []
            for name in ranked[: len(COLOURS)]:
                points = sorted(
                    (
                        cell.settings[key] if numeric else values.index(str(cell.settings[key])),
                        max(cell.metrics["mse"], floor),
                        cell.metrics.get("mse_se", 0.0),
                    )
                    for cell in lines[name]
                )
                x, y, error = zip(*points, strict=True)
                bars = [[min(e, 0.9 * v) for e, v in zip(error, y, strict=True)], error]
                style = "o-" if numeric or len(values) <= MAX_TICKS else "o"
                handles.append(axes.errorbar(x, y, bars, fmt=style, ms=4, lw=1.4, elinewidth=0.8))
            axes.legend(
                handles,
                [shortened(n, 14) for n in ranked[: len(handles)]],
                loc="upper left",
                bbox_to_anchor=(1, 1),
            )
            places = (
                sorted({cell.settings[key] for cell in own})
                if numeric
                else list(range(len(values)))
            )
            logarithmic(axes, "xy" if numeric and 0 < 8 * places[0] <= places[-1] else "y")
            if len(places) <= MAX_TICKS:
                labels = (
                    [f"{x:.4g}" for x in places]
                    if numeric
                    else [shortened(v, 70 // len(values)) for v in values]
                )
                axes.set_xticks(places, labels)
            axes.set(xlabel=shortened(key, 60), ylabel="MSE")
        yield plot


def _scatter(
    plot: Plot,
    cells: Sequence[Cell],
    x: tuple[str, Callable[[Cell], float]],
    y: tuple[str, Callable[[Cell], float]],
    diagonal: bool = False,
) -> Plot:
    points = sorted((x[1](cell), y[1](cell), cell.name, _family(cell)) for cell in cells)
    many = len(points) > MAX_VECTOR_POINTS
    with drawing(plot, right=0.82) as axes:
        for family, colour in zip(FAMILIES, COLOURS, strict=False):
            if own := [point[:2] for point in points if point[3] == family]:
                xs, ys = zip(*own, strict=True)
                axes.plot(
                    xs,
                    ys,
                    "o",
                    c=colour,
                    ms=3 if many else 5,
                    mew=0,
                    alpha=0.75,
                    label=family,
                    rasterized=many,
                )
        if diagonal:
            ends = [
                f(min(points, key=lambda p: s * max(p[:2]))[:2]) for f, s in ((min, 1), (max, -1))
            ]
            axes.plot(ends, ends, c="#9aa3ad", lw=0.8, ls="--")
        else:
            lowest = math.inf
            for across, up, name, _ in points:
                if up < lowest / 1.5:
                    axes.annotate(
                        shortened(name), (across, up), (4, 3), textcoords="offset points", size=8
                    )
                    lowest = up
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0)
        axes.set(xlabel=x[0], ylabel=y[0])
        logarithmic(axes, "xy")
    return plot


def _family(cell: Cell) -> str:
    if cell.is_direct or "estimator.q" in cell.settings:
        return "Direct" if cell.is_direct else "Hybrid"
    return "Weights" if cell.name in IPS else "Other"
