"""Reading cells back from MLflow."""

import ast
from typing import Any

from opelab.experiments.database import all_runs, find_experiment
from opelab.experiments.settings import SettingsError
from opelab.report.cells import Cell


def query_cells(experiment_name: str, query: str) -> list[Cell]:
    """`query` is an MLflow filter, such as "params.env = 'toymc'"."""
    from mlflow.entities import ViewType
    from mlflow.exceptions import MlflowException

    try:
        client, experiment = find_experiment(experiment_name)
        runs = list(all_runs(client, experiment, query, ViewType.ACTIVE_ONLY))
    except MlflowException as error:
        raise SettingsError(
            f"MLflow refused the query; one looks like params.env = 'toymc'. {error.message}"
        ) from None
    return [_cell(run) for run in runs[::-1] if "estimator.config" in run.data.params]


def _cell(run: Any) -> Cell:
    settings = {key: _parsed(text) for key, text in run.data.params.items()}
    name, settings["estimator"] = str(settings["estimator"]), settings.pop("estimator.config")
    metrics, tags = run.data.metrics, run.data.tags
    return Cell(
        name,
        settings,
        is_direct=tags["opelab.kind"] == "direct",
        truth=metrics.get("truth"),
        summary=(tags["opelab.status"], metrics),
    )


def _parsed(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text
