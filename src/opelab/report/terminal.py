"""Comparisons in a terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from opelab.report import league
from opelab.report.cells import Cell
from opelab.report.layout import Comparison, Entry, Grid, by_problem, comparisons

MAX_TABLES = 8


def print_cells(console: Console, cells: Sequence[Cell]) -> None:
    """A table for each problem or, if those would scroll away, one over them all."""
    n_problems = len(by_problem(cells))
    header, rows = league.table(cells)
    if n_problems <= MAX_TABLES or not rows:
        for comparison in comparisons(cells):
            _print_comparison(console, comparison)
        return
    console.print(Text(f"\nOver {n_problems:,} problems", style="bold"))
    table = Table(*header, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(table)
    console.print(league.LEGEND * (header[1] != "MSE"), style="dim")


def _print_comparison(console: Console, comparison: Comparison) -> None:
    console.print(Text(f"\n{comparison.title}", style="bold"))
    console.print(Text(comparison.facts))
    for grid in comparison.grids:
        console.print(_table(grid))
    console.print(Text(comparison.legend, style="dim"))
    for note in comparison.notes:
        console.print(Text(f"* {note}"))


def _table(grid: Grid) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, padding=(0, 0))
    table.add_column(Text(grid.corner), overflow="fold")
    for column in grid.columns:
        table.add_column(Text(column), justify="right", overflow="fold", min_width=12)
    for label, entries in grid.rows:
        table.add_row(Text(label), *(_text(entry) for entry in entries))
    return table


def _text(entry: Entry | None) -> Text:
    if entry is None:
        return Text()
    return Text.assemble(
        (entry.text + "*" * entry.flagged, "bold green" if entry.best else ""),
        (f"±{entry.error}" if entry.error else "", "dim"),
        (f"\n({entry.aside})" if entry.aside else "", "dim"),
    )
