"""Evaluations and rankings in a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from opelab.evaluation.ranking import Ranking
from opelab.evaluation.result import Evaluation
from opelab.report.findings import findings, ranking_rows


def print_evaluation(console: Console, result: Evaluation) -> None:
    found = findings(result)
    console.print(Text(found.headline, style="bold green"))
    console.print(Text(f"{found.reason}\n\n{found.setting}"))
    console.print(
        _table(
            ["Estimator", "Value", f"{found.level} interval", ""], found.rows, result.recommended
        )
    )
    _print_list(console, "Checks", found.checks)
    _print_list(console, "Left out (name one in --estimator to run it)", found.left_out)
    _print_list(console, "Warnings", found.warnings, "yellow")


def print_ranking(console: Console, ranking: Ranking) -> None:
    candidates, differences = ranking_rows(ranking)
    best = findings(ranking.evaluations[ranking.order[0]])
    console.print(Text(best.setting))
    console.print(
        _table(["Candidate", "Value", f"{best.level} interval", "By"], candidates, ranking.order[0])
    )
    console.print(
        _table(["Difference", "Value", f"Paired {best.level} interval", ""], differences, None)
    )
    for name in ranking.order:
        found = findings(ranking.evaluations[name])
        _print_list(console, name, [found.reason, *found.warnings])


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], best: str | None) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index in (1, 2) else "left", no_wrap=index < 3)
    for row in rows:
        table.add_row(*map(Text, row), style="bold" if row[0] == best else None)
    return table


def _print_list(console: Console, title: str, lines: list[str], style: str = "") -> None:
    if lines:
        console.print(Text(title, style=f"bold {style}"))
        bullets = Table.grid(padding=(0, 1))
        for line in lines:
            bullets.add_row(" -", Text(line, style=style))
        console.print(bullets)
