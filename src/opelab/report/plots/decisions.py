"""Charts of lifts and of risk. A verdict has a shape and a word, as well as a colour."""

from collections.abc import Mapping, Sequence

from opelab.evaluation.decision import Decision, Lift, Risk, Segment, Verdict
from opelab.report.plots.chart import Axis, Chart, Point, Series, usual_limits
from opelab.report.plots.styles import DASHED, GREY, Style

LOOKS = {
    Verdict.BETTER: Style("#0072b2", "circle"),
    Verdict.WORSE: Style("#c24a00", "cross"),
    Verdict.UNCLEAR: Style("#5b6673", "circle", "hollow"),
}
MAX_ROWS = 24


def lift_chart(title: str, lifts: Sequence[tuple[str, Lift]], decision: Decision) -> Chart:
    """In percent, if every one of them can be. Each has a row, under its label."""
    lifts = [(name, lift) for name, lift in lifts if lift.value is not None]
    is_relative = all(lift.relative.lower is not None for _, lift in lifts)
    scale, series = 100 if is_relative else 1, []
    for row, (_, lift) in enumerate(lifts):
        value, lower, upper = lift.relative if is_relative else lift.interval
        bar = None if lower is None or upper is None else (scale * lower, scale * upper)
        point = Point(row, scale * (value or 0), bar)
        series.append(Series("", LOOKS[lift.verdict], [point], bar_width=1.5))
    good = "less" if decision.main.lower_is_better else "more"
    points = [one.points[0] for one in series]
    clear = [x for x, (_, lift) in zip(points, lifts, strict=True) if lift.verdict != "unclear"]
    limits = usual_limits(points, 0.0, *(end for x in points[:1] + clear for end in x.bar or ()))
    return Chart(
        title,
        "Each line is an interval, the widest cut off. The dashed line is no change.",
        Axis("", categories=[name for name, _ in lifts] or [""]),
        Axis(f"Lift{' in %' * is_relative} ({good} is better)", limits=limits),
        series,
        is_sideways=True,
        reference=0.0,
        row_height=max(24 / max(len(lifts), 1), 10.5),
    )


def segment_chart(column: str, segments: Mapping[str, Segment], decision: Decision) -> Chart:
    """Of many, the harmed and then the largest."""
    notable = sorted(segments, key=lambda x: (not segments[x].harmed, -segments[x].episodes))
    shown = [
        (name + " (harmed)" * x.harmed, x.lift)
        for name, x in segments.items()
        if name in notable[:MAX_ROWS]
    ]
    some = f": {len(shown)} of {len(segments):,}" * (len(shown) < len(segments))
    return lift_chart(f"Lift by {column}{some}", shown, decision)


def risk_chart(risk: Risk, decision: Decision, names: tuple[str, str]) -> Chart:
    """`names` are the target's and the baseline's."""
    looks = Style("#0072b2"), Style(GREY, dash=DASHED)
    series = []
    for name, tail, look in zip(names, (risk, risk.baseline), looks, strict=True):
        points = [Point(value, 100 * chance) for value, chance in tail.distribution]
        series += [Series(name, look, points, n_joined=len(points))] * bool(points)
    is_lower = decision.main.lower_is_better
    return Chart(
        "The spread of returns",
        f"The worst {100 * risk.level:g}% of episodes lie {'above' if is_lower else 'below'} the "
        f"level line. A curve further {'left' if is_lower else 'right'} is better.",
        Axis(f"An episode's total {decision.reward_name}"),
        Axis("Episodes with no more (%)", limits=(0, 102)),
        series,
        reference=100 * (1 - risk.level if is_lower else risk.level),
    )
