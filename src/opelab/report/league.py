"""Estimators ranked over many problems."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, geometric_mean
from typing import NamedTuple

from opelab.report.cells import Cell, varying
from opelab.report.layout import ROUNDING, by_problem, scientific, spell, variants

# An MSE below this share of the squared gap between the two policies' values counts as that.
FLOOR = 1e-6


class Standing(NamedTuple):
    """Ratios are of an estimator's MSE to the best on the same problem."""

    name: str
    mean_ratio: float  # geometric
    worst_ratio: float
    n_problems: int  # where it had a number for every seed
    coverage: float | None
    worst_coverage: float | None


LEGEND = "MSE / best is over the lowest MSE on each problem, as a geometric mean."
HEADER = ["Estimator", "MSE / best", "Worst", "Problems", "Coverage", "Lowest"]


def _labels(cells: Sequence[Cell]) -> list[str]:
    return [
        f"{cell.name} {variant}".strip()
        for cell, variant in zip(cells, variants(cells), strict=True)
    ]


def ratios_to_best(cells: Sequence[Cell]) -> dict[str, float]:
    """Of one problem's cells. Unless `naive` ran, the true value stands in for the gap."""
    errors = {
        label: cell.metrics["mse"]
        for cell, label in zip(cells, _labels(cells), strict=True)
        if "mse" in cell.metrics and cell.is_complete
    }
    gap = next((c.metrics.get("bias", 0) for c in cells if c.name == "naive"), cells[0].truth or 0)
    floor = max(FLOOR * gap**2, (ROUNDING * (cells[0].truth or 1)) ** 2)
    best = max(min(errors.values(), default=math.inf), floor)
    return {name: max(error, floor) / best for name, error in errors.items()}


def standings(cells: Sequence[Cell]) -> list[Standing]:
    """Those with a number on every problem first, and then by mean ratio."""
    ratios, coverages = defaultdict(list), defaultdict(list)
    for group in (group for group in by_problem(cells) if len(group) > 1):
        for name, ratio in ratios_to_best(group).items():
            ratios[name].append(ratio)
        for cell, label in zip(group, _labels(group), strict=True):
            if "coverage" in cell.metrics:
                coverages[label].append(cell.metrics["coverage"])
    found = []
    for name, own in ratios.items():
        held = coverages[name]
        coverage = (fmean(held), min(held)) if held else (None, None)
        found.append(Standing(name, geometric_mean(own), max(own), len(own), *coverage))
    return sorted(found, key=lambda standing: (-standing.n_problems, standing.mean_ratio))


def table(cells: Sequence[Cell]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, with coverage only if some estimator has intervals."""
    if not (found := standings(cells)):
        return _lowest(cells)
    width = len(HEADER) if any(one.coverage is not None for one in found) else 4
    rows = [
        [
            *(one.name, f"{one.mean_ratio:.3g}", f"{one.worst_ratio:.3g}", str(one.n_problems)),
            *("" if x is None else f"{x:.0%}" for x in (one.coverage, one.worst_coverage)),
        ][:width]
        for one in found
    ]
    return HEADER[:width], rows


def _lowest(cells: Sequence[Cell]) -> tuple[list[str], list[list[str]]]:
    """For a sweep with no rivals on any problem, such as a search: its ten best cells."""
    swept = varying([cell.settings for cell in cells])
    scored = sorted((c for c in cells if "mse" in c.metrics), key=lambda cell: cell.metrics["mse"])
    rows = [[c.name, scientific(c.metrics["mse"]), spell(c.settings, swept)] for c in scored[:10]]
    return ["Estimator", "MSE", "Settings"], rows
