"""How an estimate was made, and the checks on it, in words."""

from collections import defaultdict
from dataclasses import dataclass

from opelab.evaluation.diagnostics import describe
from opelab.evaluation.result import Evaluation
from opelab.report.logs.numbers import figure
from opelab.report.wording import counted


@dataclass(frozen=True)
class Findings:
    setting: str
    headline: str
    reason: str
    checks: list[str]
    warnings: list[str]
    left_out: list[str]


def findings(result: Evaluation) -> Findings:
    figures, level = result.diagnostics, f"{100 * result.diagnostics['level']:g}%"
    episodes, steps = (counted(figures[f"n_{x}s"], x) for x in ("episode", "step"))
    if (n_dimensions := figures["action_dimensions"]) is None:
        actions = counted(figures["n_actions"], "action")
    else:
        actions = f"a continuous action of {counted(n_dimensions, 'dimension')}"
    episodes += f" in {counted(figures['n_clusters'], 'cluster')}" if figures["n_clusters"] else ""
    setting = (
        f"{episodes}, {steps}, {actions}. "
        f"Gamma {figures['gamma']:g}, horizon {figures['horizon']:,}."
    )
    if figures["function_class"]:
        setting += f" States: {figures['n_states']:,}. Fits: {figures['function_class']}."
    headline = "There is no estimate."
    if result.recommended:
        value, interval = figure(result.decision.main.interval)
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
    return Findings(setting, headline, result.reason, checks, result.warnings, left_out)
