"""Reading cells back from MLflow."""

import ast
from typing import Any

from opelab.experiments.folder import format_1
from opelab.experiments.tracking.database import (
    UNFINISHED,
    all_runs,
    explaining_mlflow,
    find_experiment,
)
from opelab.experiments.tracking.text import unescaped
from opelab.report.cells import Cell, Trial
from opelab.report.selection import rival_targets


def query_cells(experiment_name: str, query: str) -> list[Cell]:
    """`query` is an MLflow filter, such as "params.env = 'toymc'"."""
    from mlflow.entities import ViewType

    with explaining_mlflow("MLflow cannot be read"):
        client, experiment = find_experiment(experiment_name)
    with explaining_mlflow("MLflow refused the query; one looks like params.env = 'toymc'"):
        runs = list(all_runs(client, experiment, query, ViewType.ACTIVE_ONLY))
    cells = {run.info.run_id: cell_of(run) for run in runs[::-1] if is_whole_cell(run)}
    # Each seed's estimate costs a request a run, and only the ranking of targets needs them.
    ranked = {id(c) for rivals in rival_targets(cells.values()) for x in rivals for c in x.cells}
    with explaining_mlflow("MLflow cannot be read"):
        for run_id, cell in cells.items():
            if id(cell) in ranked:
                history = client.get_metric_history(run_id, "estimate")
                cell.trials.extend(Trial(x.step, x.value, cell.status, 0.0) for x in history)
    return list(cells.values())


def is_whole_cell(run: Any) -> bool:
    """The experiment may hold summaries, half-written runs, and runs of other programs."""
    return "opelab.status" in run.data.tags and run.info.status not in UNFINISHED


def cell_of(run: Any) -> Cell:
    settings = {unescaped(key): _parsed(text) for key, text in run.data.params.items()}
    name, settings["estimator"] = run.data.params["estimator"], settings.pop("estimator.config")
    metrics, tags = {unescaped(key): x for key, x in run.data.metrics.items()}, run.data.tags
    cell = Cell(
        name,
        settings,
        is_direct=tags["opelab.kind"] == "direct",
        truth=metrics.get("truth"),
        truth_error=metrics.get("truth_se", 0.0),
        verdict=tags.get("opelab.verdict", ""),
        summary=(tags["opelab.status"], metrics),
    )
    return format_1.with_unstated_settings(cell) if tags["opelab.format"] == "1" else cell


def _parsed(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, RecursionError:
        return text
