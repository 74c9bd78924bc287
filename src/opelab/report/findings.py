"""An evaluation in words and rows, ready for any medium to draw."""

import math
from collections import defaultdict
from dataclasses import dataclass

from opelab.estimators.status import Kind
from opelab.evaluation.diagnostics import describe
from opelab.evaluation.ranking import Difference, Ranking
from opelab.evaluation.result import Evaluation


@dataclass(frozen=True)
class Findings:
    setting: str
    level: str  # as in "95%"
    headline: str
    reason: str
    rows: list[tuple[str, str, str, str]]  # estimator, value, interval, note
    checks: list[str]
    warnings: list[str]
    left_out: list[str]


def findings(result: Evaluation) -> Findings:
    figures = result.diagnostics
    setting = (
        f"{figures['n_episodes']:,} episodes, {figures['n_steps']:,} steps, "
        f"{figures['n_actions']:,} actions. "
        f"Gamma {figures['gamma']:g}, horizon {figures['horizon']:,}."
    )
    if figures["function_class"]:
        setting += f" States: {figures['n_states']:,}. Fits: {figures['function_class']}."
    rows, level = [], f"{100 * figures['level']:g}%"
    for name, x in result.items():
        note = "the behaviour policy's value" if name == "naive" else ""
        rows.append(
            (name, *figures_of(x.value, x.lower, x.upper), note if x.status == "ok" else x.status)
        )
    headline = "There is no estimate."
    if result.recommended:
        _, value, interval, _ = rows[list(result).index(result.recommended)]
        headline = f"Value {value}" + f", {level} interval {interval}" * bool(interval)
        headline += f" ({result.recommended})"
    checks = describe(figures)
    if figures["guaranteed_lower"] is not None:
        checks.insert(
            0,
            f"The {level} guarantee: the value is at least {figures['guaranteed_lower']:.4g}.",
        )
    by_reason = defaultdict(list)
    for name, reason in result.left_out.items():
        by_reason[reason].append(name)
    left_out = [f"{', '.join(names)}: {reason}." for reason, names in by_reason.items()]
    return Findings(
        setting, level, headline, result.reason, rows, checks, result.warnings, left_out
    )


def ranking_rows(ranking: Ranking) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]]]:
    """The candidates, best first, and the differences."""
    candidates: list[tuple[str, ...]] = []
    for name in ranking.order:
        result = ranking.evaluations[name]
        best = result[result.recommended] if result.recommended else None
        shown = (
            figures_of(best.value, best.lower, best.upper) if best else figures_of(None, None, None)
        )
        caution = (
            f", {best.status.kind}" if best and best.status.kind not in (Kind.OK, None) else ""
        )
        candidates.append((name, *shown, (result.recommended or "") + caution))
    differences: list[tuple[str, ...]] = [
        (
            f"{a} - {b}",
            *figures_of(*gap),
            _verdict(gap),
        )
        for (a, b), gap in ranking.differences.items()
    ]
    return candidates, differences


def _verdict(gap: Difference) -> str:
    if gap.lower is None or gap.upper is None:
        return ""
    return "better" if gap.lower > 0 else "worse" if gap.upper < 0 else "cannot tell"


def figures_of(value: float | None, lower: float | None, upper: float | None) -> tuple[str, str]:
    """A value and its interval, with as many digits as the interval's width calls for."""
    if value is None:
        return "no number", ""
    if lower is None or upper is None:
        return f"{value:.6g}", ""
    width = upper - lower
    if not 1e-7 < width < 1e9:
        return f"{value:.6g}", f"{lower:.6g} to {upper:.6g}"
    places = max(1 - math.floor(math.log10(width / 2)), 0)
    return f"{value:,.{places}f}", f"{lower:,.{places}f} to {upper:,.{places}f}"
