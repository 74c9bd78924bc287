"""The page of a log: the verdict first, then what it rests on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opelab.evaluation.ranking import Ranking
from opelab.evaluation.result import Evaluation
from opelab.report.logs.findings import Findings, findings
from opelab.report.logs.tables import Table, decision_tables, estimates_table, ranking_tables
from opelab.report.logs.verdict import SIGNS, policy_name, summary
from opelab.report.plots.chart import Chart
from opelab.report.plots.decisions import lift_chart, risk_chart, segment_chart
from opelab.report.templating import render

MAX_IN_PICTURE = 6  # candidates


class _Section(NamedTuple):
    name: str  # of the candidate, if there are several
    tables: list[Table]
    charts: list[Chart]
    findings: Findings
    estimates: Table
    diagnostics: Sequence[Chart]


def picture(outcome: Evaluation | Ranking[Any]) -> Chart:
    """The lift with its interval: the leader's first, if there are several."""
    if not isinstance(outcome, Ranking):
        return lift_chart("The lift", [(outcome.lift.verdict, outcome.lift)], outcome.decision)
    lifts = [(name, x.lift) for name, x in outcome.from_leader.items() if name != outcome.baseline]
    rows = [(f"{name}: {lift.verdict}", lift) for name, lift in lifts[:MAX_IN_PICTURE]]
    return lift_chart("The lifts", rows, outcome.decision)


def details(result: Evaluation, name: str = "") -> list[Chart]:
    """Of the segments and the risk."""
    decision = result.decision
    charts = [segment_chart(*one, decision) for one in decision.segments.items()]
    if decision.risk:
        names = policy_name(name), policy_name(result.lift.baseline)
        charts.append(risk_chart(decision.risk, decision, names))
    return charts


def html(
    template: str,
    title: str,
    outcome: Evaluation | Ranking[Any],
    diagnostics: Mapping[str, Sequence[Chart]],
) -> str:
    """`diagnostics` are charts by the target's name."""
    results, overall = {"": outcome}, []
    if isinstance(outcome, Ranking):
        results, overall = outcome.from_leader, ranking_tables(outcome)
    sections = []
    for name, result in results.items():
        assert isinstance(result, Evaluation)
        is_baseline = isinstance(outcome, Ranking) and name == outcome.baseline
        sections.append(
            _Section(
                name,
                [] if is_baseline else list(decision_tables(result.decision, name)),
                [] if is_baseline else details(result, name),
                findings(result),
                estimates_table(result),
                diagnostics.get(result.name, ()),
            )
        )
    shown = {"said": summary(outcome), "picture": picture(outcome), "signs": SIGNS}
    return render(template, title=title, overall=overall, sections=sections, **shown)
