"""What each estimator makes of the decision on a user's log."""

from opelab.report.cells import Cell
from opelab.report.problems import grouped, labels
from opelab.report.tables import Comparison, Entry, Grid
from opelab.report.wording import abridge, natural_order

COLUMNS = {"Lift": "lift", "From": "lift_lower", "To": "lift_upper"}


def lift_tables(title: str, cells: list[Cell]) -> list[Comparison]:
    """One for a problem whose cells have verdicts, and else none."""
    judged = {x: cell for x, cell in zip(labels(cells), cells, strict=True) if cell.verdict}
    if not judged:
        return []
    order = sorted(judged, key=natural_order)
    rows = [(x, [_entry(judged[x].metrics.get(key)) for key in COLUMNS.values()]) for x in order]
    verdicts = grouped(order, lambda label: judged[label].verdict)
    facts = " ".join(f"By {abridge(names)}: {verdict}" for verdict, names in verdicts.items())
    legend = "The target's value less the baseline's, with its paired interval; means over seeds."
    return [Comparison(f"Lift: {title}", facts, legend, [Grid("Estimator", [*COLUMNS], rows)])]


def _entry(number: float | None) -> Entry | None:
    return None if number is None else Entry(f"{number:+z.3g}", numbers=(number, None))
