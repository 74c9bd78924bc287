"""Comparisons in a terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from opelab.report.cells import Cell
from opelab.report.contents import contents
from opelab.report.tables import Comparison, Entry, Grid
from opelab.report.widths import overflows

MAX_TABLES = 8


def print_cells(console: Console, cells: Sequence[Cell]) -> None:
    """Tables for each problem or, if those would scroll away, one over them all."""
    tables = contents(cells)
    is_long = tables.n_problems > MAX_TABLES and tables.league
    shown = (tables.league if is_long else tables.by_problem) + tables.rankings[:MAX_TABLES]
    last_with_legend = {comparison.full_legend: comparison for comparison in shown}
    for comparison in shown:
        _print_comparison(
            console, comparison, last_with_legend[comparison.full_legend] is comparison
        )
    if (rest := len(tables.rankings) - MAX_TABLES) > 0:
        console.print(f"\nThe report has {rest:,} more rankings of targets.")


def _print_comparison(console: Console, comparison: Comparison, with_legend: bool) -> None:
    console.print(Text(f"\n{comparison.title}", style="bold"))
    if comparison.facts:
        console.print(Text(comparison.facts))
    for grid in comparison.grids:
        table = _table(grid, "")
        console.print(_table(grid, "\n") if overflows(console, table) else table)
    if with_legend:
        console.print(Text(comparison.full_legend, style="dim"))
    for note in comparison.notes:
        console.print(Text(f"* {note}"))


def _table(grid: Grid, before_error: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, padding=(0, 0, 0, 1))
    table.add_column(Text(grid.corner), overflow="fold")
    for column in grid.columns:
        table.add_column(Text(column), justify="right", no_wrap=True)
    for label, entries in grid.rows:
        table.add_row(Text(label), *(_text(entry, before_error) for entry in entries))
    return table


def _text(entry: Entry | None, before_error: str) -> Text:
    if entry is None:
        return Text()
    return Text.assemble(
        (entry.text + "*" * entry.flagged, "bold green" if entry.best else ""),
        (f"{before_error}±{entry.error}" if entry.error else "", "dim"),
        (f"\n({entry.aside})" if entry.aside else "", "dim"),
    )
