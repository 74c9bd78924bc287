"""Cells arranged as in the paper, ready for any medium to draw."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from opelab.report import paper
from opelab.report.cells import Cell, Settings, varying

LABELS = {
    "mdp": "MDP",
    "reg": "Reg",
    "mrdr": "MRDR",
    "fqe": "FQE",
    "retrace": "R(λ)",
    "q_lambda": "Q(λ)",
    "tree": "Tree",
    "direct": "Direct",
    "sdr": "SDR",
    "dr": "DR",
    "wdr": "WDR",
    "magic": "MAGIC",
    "ih": "IH",
    "is": "IS",
    "wis": "WIS",
    "naive": "NAIVE",
    "standard": "Standard",
    "stepwise": "Step-wise",
}
IPS = ("naive", "is", "step_is", "wis", "step_wis", "ih")
NAMED = ("setting", "env", "policy_pair", "function_class")
# Errors below this share of the true value are rounding, and are shown as exact.
ROUNDING = 1e-10


@dataclass(frozen=True)
class Entry:
    """`text` is the MSE, the estimate if there is no true value, or why there is neither."""

    text: str
    error: str = ""
    aside: str = ""  # the paper's figure, or an interval
    best: bool = False
    flagged: bool = False  # some seed's status is not "ok"
    numbers: tuple[float | None, float | None] = (None, None)  # the text and error, unrounded


@dataclass(frozen=True)
class Grid:
    corner: str
    columns: list[str]
    rows: list[tuple[str, list[Entry | None]]]


@dataclass(frozen=True)
class Comparison:
    """All the estimators on one problem."""

    title: str
    facts: str
    legend: str
    grids: list[Grid]
    notes: list[str]


def by_problem(cells: Iterable[Cell]) -> list[list[Cell]]:
    groups: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[str(sorted(cell.problem.items()))].append(cell)
    return list(groups.values())


def comparisons(cells: Sequence[Cell]) -> list[Comparison]:
    groups, kin = by_problem(cells), defaultdict(list)
    for first, *_ in groups:
        kin[spell(first.settings, NAMED)].append(first.problem)
    swept = {names: varying(problems) for names, problems in kin.items()}
    return [_compare(group, swept[spell(group[0].settings, NAMED)]) for group in groups]


def scientific(value: float, digits: int = 1) -> str:
    mantissa, exponent = f"{value:.{digits}e}".split("e")
    return f"{mantissa}e{int(exponent)}" if value else "0"


def spell(settings: Settings, keys: Iterable[str]) -> str:
    """Settings as they would be typed."""
    return " ".join(f"{key}={settings[key]}" for key in keys if key in settings)


def variants(cells: Sequence[Cell]) -> list[str]:
    """For each cell, the settings that tell it from others of the same name."""
    by_name = defaultdict(list)
    for cell in cells:
        by_name[cell.name].append(cell.settings)
    swept = {name: varying(settings) for name, settings in by_name.items()}
    return [spell(cell.settings, swept[cell.name]).replace("estimator.", "") for cell in cells]


def _compare(cells: list[Cell], swept: list[str]) -> Comparison:
    problem, truth = cells[0].problem, next((c.truth for c in cells if c.truth is not None), None)
    table = paper.table_for(problem)
    complete = [cell for cell in cells if cell.is_complete]
    lowest = min((c.metrics["mse"] for c in complete if "mse" in c.metrics), default=0.0)

    places: dict[str, dict[tuple[str, str], dict[str, Entry]]] = {"Q": {}, "IPS": {}, "Other": {}}
    for cell, variant in zip(cells, variants(cells), strict=True):
        grid, row, column = _place(cell)
        entry = _entry(cell, 2 * lowest, paper.figures(table).get(cell.name))
        places[grid].setdefault((row, variant), {})[column] = entry

    switches = [key for key, value in problem.items() if value is True]
    switches += [key for key, usual in paper.PLAIN.items() if problem.get(key, usual) != usual]
    keys = [
        "setting",
        "env",
        "env.horizon",
        *switches,
        "policy_pair",
        "function_class",
        "gamma",
        "n_episodes",
    ]
    keys = ["env", "env.path", "function_class", "gamma"] if "env.path" in problem else keys
    legend = "Estimates, and in brackets any intervals: means over the seeds."
    if truth is not None:
        legend = f"MSE ± standard error, seeds: {problem['n_seeds']}. Bold: within twice the best."
        legend += f" In brackets: the paper's Table {table}." if table else ""
    return Comparison(
        title=spell(problem, dict.fromkeys(keys + swept)),
        facts=_facts(cells),
        legend=legend,
        grids=[_grid(corner, rows) for corner, rows in places.items() if rows],
        notes=[*_notes(cells), *dict.fromkeys(text for cell in cells for text in cell.warnings)],
    )


def _place(cell: Cell) -> tuple[str, str, str]:
    """The grid, row and column."""
    config = cell.settings["estimator"]
    if "estimator.q" in cell.settings:
        return "Q", cell.settings["estimator.q"], config
    if cell.is_direct:
        return "Q", config, "direct"
    if config in ("step_is", "step_wis"):
        return "IPS", config.removeprefix("step_"), "stepwise"
    return ("IPS", config, "standard") if config in IPS else ("Other", config, "standard")


def _grid(corner: str, rows: dict[tuple[str, str], dict[str, Entry]]) -> Grid:
    def rank(name: str) -> int:
        return list(LABELS).index(name) if name in LABELS else len(LABELS)

    columns = sorted(dict.fromkeys(column for row in rows.values() for column in row), key=rank)
    return Grid(
        corner,
        [LABELS.get(column, column) for column in columns],
        [
            (f"{LABELS.get(name, name)} {variant}".strip(), [row.get(c) for c in columns])
            for (name, variant), row in sorted(rows.items(), key=lambda item: rank(item[0][0]))
        ],
    )


def is_exact(cell: Cell) -> bool:
    return cell.metrics.get("mse", math.inf) <= (ROUNDING * (cell.truth or 1)) ** 2


def _entry(cell: Cell, threshold: float, published: float | None) -> Entry:
    metrics, exact = cell.metrics, is_exact(cell)
    if "mse" in metrics:
        text = "exact" if exact else scientific(metrics["mse"])
    elif "mean_estimate" in metrics:
        text = f"{metrics['mean_estimate']:.6g}" if cell.truth is None else "overflow"
    else:
        text = "failed" if cell.status.startswith("failed") else "no number"
    aside = "" if published is None else scientific(published, 0)
    if "lower" in metrics and cell.truth is None:
        aside = f"{metrics['lower']:.3g}, {metrics['upper']:.3g}"
    elif "coverage" in metrics and not aside:
        aside = f"{metrics['coverage']:.0%} cover"
    return Entry(
        text,
        error=scientific(metrics["mse_se"], 0) if "mse_se" in metrics and not exact else "",
        aside=aside,
        best=cell.is_complete and (exact or metrics.get("mse", math.inf) <= threshold),
        flagged=cell.status != "ok",
        numbers=(
            metrics.get("mean_estimate" if cell.truth is None else "mse"),
            metrics.get("mse_se"),
        ),
    )


def _facts(cells: list[Cell]) -> str:
    metrics = {name: value for cell in cells for name, value in cell.metrics.items()}
    facts = []
    if "truth" in metrics:
        error = f" ± {metrics['truth_se']:.2g}" if metrics["truth_se"] else ""
        facts.append(f"True value {metrics['truth']:.6f}{error}")
    if "log10_mismatch" in metrics:
        size = f"{metrics['mismatch']:.3g}" if "mismatch" in metrics else "beyond a float"
        facts.append(f"Mismatch M {size} (log10 {metrics['log10_mismatch']:.2f})")
    if "unsupported_mass" in metrics:
        facts.append(
            f"Mismatch M infinite: the behaviour never takes {metrics['unsupported_mass']:.0%} of "
            "the target's actions, so no estimator is consistent"
        )
    if metrics.get("unseen_mass", 0) >= 0.005:
        facts.append(f"Target mass on unseen actions {metrics['unseen_mass']:.0%}")
    if "ess" in metrics:
        facts.append(f"Effective sample size {metrics['ess']:.1f}")
    return ".  ".join(facts)


def _notes(cells: list[Cell]) -> list[str]:
    """Statuses other than "ok", each kind once with the cells that it befell."""
    examples: dict[str, str] = {}
    befallen: dict[str, list[str]] = defaultdict(list)
    for cell in cells:
        kinds: Counter[str] = Counter()
        statuses = [trial.status for trial in cell.trials] or [cell.status]
        for status in (status for status in statuses if status != "ok"):
            kind = "".join(character for character in status if not character.isdigit())
            examples.setdefault(kind, status)
            kinds[kind] += 1
        for kind, count in kinds.items():
            share = "" if count == len(statuses) else f" ({count} of {len(statuses)} seeds)"
            befallen[kind].append(cell.name + share)
    return [f"{examples[kind]}: {_abridge(names)}" for kind, names in befallen.items()]


def _abridge(names: list[str]) -> str:
    rest = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return ", ".join(names[:6]) + rest
