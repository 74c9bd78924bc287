"""Charts of an evaluation's estimates and weights."""

from collections.abc import Iterable

import numpy as np

from opelab.evaluation.result import Evaluation
from opelab.report.plots.chart import Axis, Chart, Point, Series, usual_limits
from opelab.report.plots.styles import DASHED, GREY, Style

BLUE, RED = "#0072b2", "#d55e00"
LINE, REFERENCE = Style(BLUE), Style(GREY, dash=DASHED)


def diagnostic_charts(result: Evaluation) -> list[Chart]:
    charts = [_estimates(result)] if result.recommended else []
    if result.diagnostics["ess"] > 0:
        charts.append(_weights(result))
    if result.problem.data.longest > 1:
        charts.append(_effective_sizes(result))
    return [*charts, _overlap(result)]


def _estimates(result: Evaluation) -> Chart:
    shown = {name: x for name, x in result.items() if x.value is not None}
    series, span = [], None
    for row, (name, x) in enumerate(shown.items()):
        bar = None if x.lower is None or x.upper is None else (x.lower, x.upper)
        colour = GREY if name == "naive" else BLUE
        if name == result.recommended:
            colour, span = RED, bar
        series.append(Series("", Style(colour, "circle"), [Point(row, x.value, bar)]))
    return Chart(
        "Estimates",
        "With their intervals, the widest cut off. Naive is the behaviour policy's value.",
        Axis("", categories=list(shown)),
        Axis("Value", limits=usual_limits([one.points[0] for one in series])),
        series,
        is_sideways=True,
        span=span,
    )


def _line(style: Style, xs: Iterable[float], ys: Iterable[float]) -> Series:
    points = [Point(float(x), float(y)) for x, y in zip(xs, ys, strict=True)]
    return Series("", style, points, n_joined=len(points))


def _weights(result: Evaluation) -> Chart:
    shares = np.sort(result.problem.step_weights.final_shares())[::-1]
    counts = np.unique(np.geomspace(1, len(shares), 200).round().astype(int))
    return Chart(
        "Where the weight lies",
        "Dashed: equal weights. An early rise means that a few episodes decide.",
        Axis("The heaviest episodes", is_log=True),
        Axis("Share of the weight (%)", limits=(0, 102)),
        [
            _line(LINE, counts, 100 * shares.cumsum()[counts - 1]),
            _line(REFERENCE, counts, 100 * counts / len(shares)),
        ],
    )


def _effective_sizes(result: Evaluation) -> Chart:
    figures = result.diagnostics
    steps = figures["steps"]
    return Chart(
        "Effective sample size by step",
        "How many equally weighted episodes would be as good. Dashed: all of them.",
        Axis("Step", is_whole=True),
        Axis("Episodes", is_log=True),
        [
            _line(LINE, steps, figures["ess_by_step"]),
            _line(REFERENCE, (steps[0], steps[-1]), [figures["n_episodes"]] * 2),
        ],
    )


def _overlap(result: Evaluation) -> Chart:
    data = result.problem.data
    assert data.behavior_probs is not None
    edges = np.linspace(0, min(1.0, 1.05 * data.behavior_probs.max()), 21)
    series, tallest = [], 0.0
    for label, colour, weights, shift in (
        ("Behaviour", BLUE, 1.0, 0.05),
        ("Target", RED, data.ratios, 0.5),
    ):
        shares = weights * data.row_sample_weights / data.reaching.sum()
        mass = 100 * np.histogram(data.behavior_probs, edges, weights=shares)[0]
        points = list(map(Point, edges[:-1] + shift * edges[1], mass, strict=True))
        series.append(Series(label, Style(colour), points, column_width=0.45 * edges[1]))
        tallest = max(tallest, mass.max())
    return Chart(
        "Overlap",
        "Target mass on actions that the behaviour rarely takes is what makes weights heavy.",
        Axis("The behaviour's probability of the action", limits=(0, edges[-1])),
        Axis("Share of steps (%)", limits=(0, 1.05 * tallest)),
        series,
    )
