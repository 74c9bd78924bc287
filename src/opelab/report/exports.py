"""Comparisons as LaTeX and CSV. Labels stay text in both."""

import csv
import io
from typing import Any

from opelab.report.layout import Comparison, Entry

_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"},
        **{"λ": r"$\lambda$", "±": r"$\pm$", "\n": " ", "\r": " "},
    }
)


def latex(comparison: Comparison) -> str:
    """It needs the booktabs package."""
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{comparison.title.translate(_LATEX)}}}"]
    for grid in comparison.grids:
        header = " & ".join(text.translate(_LATEX) for text in [grid.corner, *grid.columns])
        lines += [rf"\begin{{tabular}}{{l{'r' * len(grid.columns)}}}", r"\toprule"]
        lines += [rf"{header} \\", r"\midrule"]
        for label, entries in grid.rows:
            lines.append(
                " & ".join([label.translate(_LATEX), *map(_latex_entry, entries)]) + r" \\"
            )
        lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join([*lines, r"\end{table}"])


def _latex_entry(entry: Entry | None) -> str:
    if entry is None:
        return ""
    text = rf"\textbf{{{entry.text}}}" if entry.best else entry.text
    return text + "$^*$" * entry.flagged + rf" $\pm$ {entry.error}" * bool(entry.error)


def as_csv(comparison: Comparison) -> str:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["row", "column", "value", "standard_error"])
    for grid in comparison.grids:
        for label, entries in grid.rows:
            for column, entry in zip(grid.columns, entries, strict=True):
                if entry is not None:
                    table.writerow([as_text(label), as_text(column), *entry.numbers])
    return text.getvalue()


def as_text(value: Any) -> Any:
    """Text that a spreadsheet will not run as a formula."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value
