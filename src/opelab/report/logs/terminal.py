"""Evaluations and rankings in a terminal."""

from collections.abc import Iterable
from typing import Any

from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from opelab.evaluation.decision import Verdict
from opelab.evaluation.ranking import Ranking
from opelab.evaluation.result import Evaluation
from opelab.report.logs.findings import findings
from opelab.report.logs.tables import Table, decision_tables, estimates_table, ranking_tables
from opelab.report.logs.verdict import policy_name, summary
from opelab.report.widths import overflows
from opelab.report.wording import shortened

COLOURS = {Verdict.BETTER: "green", Verdict.WORSE: "red", Verdict.UNCLEAR: "yellow"}
MAX_CELL = 200


def print_evaluation(console: Console, result: Evaluation) -> None:
    _print_verdict(console, result)
    _print_tables(console, decision_tables(result.decision))
    found = findings(result)
    console.print(Text(f"\n{found.headline}", style="bold"))
    console.print(Text(f"{found.reason}\n{found.setting}"))
    _print_tables(console, [estimates_table(result)])
    _print_list(console, "Checks", found.checks)
    _print_list(console, "Left out (name one in --estimator to run it)", found.left_out)
    _print_list(console, "Warnings", found.warnings, "yellow")


def print_ranking(console: Console, ranking: Ranking[Any]) -> None:
    _print_verdict(console, ranking)
    leader = ranking.evaluations[ranking.leader]
    of_leader = (
        x._replace(title=f"{x.title}, for {policy_name(ranking.leader)}")
        for x in decision_tables(leader.decision, ranking.leader)
    )
    _print_tables(console, [*ranking_tables(ranking), *of_leader])
    console.print(Text(f"\n{findings(leader).setting}"))
    for name in ranking.order:
        found = findings(ranking.evaluations[name])
        _print_list(console, name, [found.reason, *found.warnings])


def _print_verdict(console: Console, outcome: Evaluation | Ranking[Any]) -> None:
    said = summary(outcome)
    is_mixed = said.has_catch and said.verdict is Verdict.BETTER
    console.print(
        Text(said.sentence, style=f"bold {'yellow' if is_mixed else COLOURS[said.verdict]}")
    )
    console.print(Text(" ".join(said.details)))
    _print_list(console, "What could make it wrong", said.caveats)


def _print_tables(console: Console, tables: Iterable[Table]) -> None:
    for table in tables:
        console.print(Text(f"\n{shortened(table.title, MAX_CELL)}", style="bold"))
        drawn = _drawn(table, " ({})")
        is_stacked = len(table.header) > 3 and overflows(console, drawn)
        console.print(_drawn(table, "\n{}") if is_stacked else drawn)
        if table.note:
            console.print(Text(shortened(table.note, 10 * MAX_CELL), style="dim"))


def _drawn(table: Table, aside: str) -> rich_table.Table:
    drawn = rich_table.Table(
        box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True
    )
    for title in table.header:
        drawn.add_column(title, overflow="fold")
    for row in table.rows:
        drawn.add_row(
            *(
                Text.assemble(
                    shortened(x.text, MAX_CELL), (aside.format(x.aside) * bool(x.aside), "dim")
                )
                for x in row
            )
        )
    return drawn


def _print_list(console: Console, title: str, lines: list[str], style: str = "") -> None:
    if lines:
        console.print(Text(f"\n{title}", style=f"bold {style}"))
        bullets = rich_table.Table.grid(padding=(0, 1))
        for line in lines:
            bullets.add_row(" -", Text(line, style=style))
        console.print(bullets)
