"""Logging a sweep's result files to MLflow: one run for each cell."""

import time
from pathlib import Path
from typing import Any

import mlflow.store.tracking.sqlalchemy_store  # noqa: F401 (slow, so load it ahead of need)
from mlflow.entities import Metric, Param

from opelab.experiments.database import checkpoint, connect, experiment_id, tracking_uri
from opelab.experiments.folder import FORMAT, SweepFolder, read_cells, read_job
from opelab.report.cells import Cell

MAX_TEXT = 1000  # below every MLflow store's limit for parameters and tags


class Tracker:
    def __init__(self, sweep: SweepFolder) -> None:
        self._sweep, self._client = sweep, connect(tracking_uri())
        self._experiments: dict[str, str] = {}

    def log(self, job: str) -> None:
        folder = self._sweep.path / job
        experiment = self._experiment(str(read_job(folder).config["mlflow"]["experiment"]))
        for cell in read_cells(folder):
            tags = {
                "opelab.format": str(FORMAT),
                "opelab.sweep": self._sweep.id,
                "opelab.job": job,
                "opelab.folder": str(self._sweep.path),
                "opelab.version": self._sweep.versions["opelab"],
                "opelab.status": cell.status[:MAX_TEXT],
            }
            run = self._client.create_run(experiment, tags=tags, run_name=cell.name)
            self._fill(run.info.run_id, cell, folder / cell.name)

    def finish(self) -> None:
        checkpoint(tracking_uri())

    def _fill(self, run_id: str, cell: Cell, learned: Path) -> None:
        now = int(time.time() * 1000)
        points = [(name, 0, value) for name, value in cell.metrics.items()]
        points += [("estimate", t.seed, t.estimate) for t in cell.trials if t.estimate is not None]
        for name, curve in cell.curves.items():
            points += [(f"curve/{name}", step, value) for step, value in curve]
        self._client.log_batch(
            run_id,
            metrics=[Metric(name, value, now, step) for name, step, value in points],
            params=[Param(key, str(value)[:MAX_TEXT]) for key, value in _parameters(cell).items()],
        )
        if learned.is_dir():
            self._client.log_artifacts(run_id, str(learned))
        if cell.warnings:
            self._client.log_text(run_id, "\n".join(cell.warnings), "warnings.txt")
        if cell.traceback is not None:
            self._client.log_text(run_id, cell.traceback, "traceback.txt")
        self._client.set_terminated(run_id, "FINISHED" if cell.traceback is None else "FAILED")

    def _experiment(self, name: str) -> str:
        if name not in self._experiments:
            self._experiments[name] = experiment_id(self._client, name)
        return self._experiments[name]


def _parameters(cell: Cell) -> dict[str, Any]:
    return cell.settings | {"estimator": cell.name, "estimator.config": cell.settings["estimator"]}
