"""An evaluation's tables, ready for any medium to draw."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from opelab.estimators.status import Kind
from opelab.evaluation.decision import Decision, Interval, Lift, Risk
from opelab.evaluation.ranking import Ranking
from opelab.evaluation.result import Evaluation
from opelab.report.logs.numbers import Figure, figure, percent
from opelab.report.logs.verdict import SIGNS, policy_name
from opelab.report.wording import counted

LIFT = ["Lift", "In percent", "Verdict"]


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Figure]]  # each starts with its name
    note: str = ""


def decision_tables(decision: Decision, candidate: str = "") -> Iterator[Table]:
    outcomes = decision.outcomes
    rows = [
        [Figure(name, "less is better" * x.lower_is_better), figure(x.interval), *_lift(x.lift)]
        for name, x in outcomes
    ]
    theirs = "; ".join(f"{name} {figure(x.baseline)}" for name, x in outcomes)
    note = f"Under {policy_name(decision.main.lift.baseline)}: {theirs}."
    yield Table("Per episode", ["Metric", "Value", *LIFT], rows, note)
    n_segments = sum(map(len, decision.segments.values()))
    for column, segments in decision.segments.items():
        rows = [
            [
                Figure(name, counted(x.episodes, "episode")),
                figure(x.interval),
                *_lift(x.lift, "harmed"),
            ]
            for name, x in segments.items()
        ]
        note = f"Verdicts allow for having looked at {counted(n_segments, 'segment')}."
        yield Table(f"By {column}", ["Segment", "Value", *LIFT], rows, note)
    if decision.risk:
        yield _risk(decision, decision.risk, candidate)


def _lift(lift: Lift, worse: str = "worse") -> list[Figure]:
    verdict = f"{SIGNS[lift.verdict]} {lift.verdict.replace('worse', worse)}"
    return [figure(lift.interval, signed=True), percent(lift.relative), Figure(verdict)]


def _risk(decision: Decision, risk: Risk, candidate: str) -> Table:
    policies = (
        (policy_name(candidate), risk),
        (policy_name(decision.main.lift.baseline), risk.baseline),
    )
    rows = [
        [Figure(name[0].upper() + name[1:]), figure(x.quantile), figure(x.cvar)]
        for name, x in policies
    ]
    title = f"The worst {100 * risk.level:g}% of episodes, by {decision.reward_name}"
    note = "No number: the log has no whole episode that the policy could have played."
    has_all = None not in (risk.cvar.value, risk.baseline.cvar.value)
    return Table(title, ["Policy", "Begin at", "Their mean (CVaR)"], rows, "" if has_all else note)


def ranking_tables(ranking: Ranking[Any]) -> list[Table]:
    """The candidates, best first, and their differences."""
    rows = []
    for name in ranking.order:
        result: Evaluation = ranking.evaluations[name]
        kind = result[result.recommended].status.kind if result.recommended else None
        lift = [Figure(""), Figure(""), Figure("baseline")] if name == ranking.baseline else None
        caution = "" if kind in (Kind.OK, None) else str(kind)
        value = figure(result.decision.main.interval)
        rows.append([Figure(name, caution), value, *(lift or _lift(result.lift))])
    gaps = [
        [Figure(f"{a} - {b}"), figure(gap, signed=True)]
        for (a, b), gap in ranking.differences.items()
    ]
    note = "In the order of the paired differences. Verdicts allow for the number of candidates."
    return [
        Table("Candidates", ["Candidate", "Value", *LIFT], rows, note),
        Table("Paired differences", ["Pair", "Difference"], gaps),
    ]


def estimates_table(result: Evaluation) -> Table:
    rows = []
    for name, x in result.items():
        note = "the behaviour policy's value" if name == "naive" else ""
        note = "recommended" if name == result.recommended else note
        value = figure(Interval(x.value, x.lower, x.upper))
        rows.append([Figure(name), value, Figure(note if x.status == "ok" else x.status)])
    return Table("Estimates", ["Estimator", "Value", "Note"], rows)
