"""The page of a sweep."""

from collections.abc import Sequence

from opelab.report import exports, latex, markdown
from opelab.report.cells import Cell
from opelab.report.contents import contents
from opelab.report.plots.sweeps import sweep_charts
from opelab.report.templating import render


def sweep_page(cells: Sequence[Cell], gaps: Sequence[str] = ()) -> str:
    return render(
        "sweep.html",
        n_cells=len(cells),
        n_estimators=len({cell.name for cell in cells}),
        gaps=gaps,
        tables=contents(cells),
        formats={"Markdown": markdown.render, "LaTeX": latex.render, "CSV": exports.as_csv},
        charts=sweep_charts(cells),
    )
