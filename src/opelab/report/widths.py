"""Whether a table fits a terminal."""

from rich.console import Console
from rich.table import Table


def overflows(console: Console, table: Table) -> bool:
    """If so, its numbers would be cut in two."""
    unlimited = console.options.update_width(10 * console.width)
    return console.measure(table, options=unlimited).maximum > console.width
