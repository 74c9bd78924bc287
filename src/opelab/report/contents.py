"""All the tables that a sweep's cells give."""

from collections.abc import Sequence
from typing import NamedTuple

from opelab.report.cells import Cell
from opelab.report.coverage import coverage_tables
from opelab.report.layout import compare
from opelab.report.league import league_tables
from opelab.report.lifts import lift_tables
from opelab.report.problems import titled_problems
from opelab.report.selection import selection_tables
from opelab.report.tables import Comparison


class Contents(NamedTuple):
    n_problems: int
    by_problem: list[Comparison]  # its errors, and then its intervals or lifts
    league: list[Comparison]
    rankings: list[Comparison]


def contents(cells: Sequence[Cell]) -> Contents:
    problems = titled_problems(cells)
    by_problem = [
        table
        for title, own in problems
        for table in (compare(title, own), *coverage_tables(title, own), *lift_tables(title, own))
    ]
    return Contents(len(problems), by_problem, league_tables(cells), selection_tables(cells))
