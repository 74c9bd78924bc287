"""Logging a sweep's result files to MLflow: a run for each cell, and one for the summary.

Logging twice changes nothing: a finished run is left alone, and a half-written one is completed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mlflow.store.tracking.sqlalchemy_store  # noqa: F401 (slow, so load it ahead of need)
from mlflow.entities import Metric, Param, ViewType

from opelab.experiments.database import all_runs, checkpoint, connect, experiment_id, tracking_uri
from opelab.experiments.folder import (
    FORMAT,
    REPORT_FILE,
    RESULT_FILE,
    TABLE_FILE,
    SweepFolder,
    read_cells,
    read_job,
)
from opelab.report.cells import Cell

MAX_TEXT = 1000  # below every MLflow store's limit for parameters and tags


class Tracker:
    def __init__(self, sweep: SweepFolder) -> None:
        self._sweep, self._client = sweep, connect(tracking_uri())
        self._experiments: dict[str, str] = {}
        self._earlier: dict[str, Any] = {}  # run infos, by their opelab.cell tag

    def log(self, job: str) -> None:
        folder = self._sweep.path / job
        experiment = self._experiment_of(job)
        # The file's own time, so that metrics logged again are the very same rows.
        finished = int((folder / RESULT_FILE).stat().st_mtime * 1000)
        for cell in read_cells(folder):
            tags = {
                "opelab.job": job,
                "opelab.kind": "direct" if cell.is_direct else "estimator",
                "opelab.status": cell.status[:MAX_TEXT],
            }
            if run_id := self._open(experiment, f"{job}/{cell.name}", cell.name, tags):
                with self._closing(run_id, "FINISHED" if cell.traceback is None else "FAILED"):
                    self._fill(run_id, cell, folder / cell.name, finished)

    def log_summary(self) -> None:
        sweep = SweepFolder(self._sweep.path)  # a search has added jobs since
        experiment = self._experiment_of(sweep.jobs[0])
        if run_id := self._open(experiment, "summary", "summary", {"opelab.kind": "summary"}):
            with self._closing(run_id, "FINISHED"):
                for name in (REPORT_FILE, TABLE_FILE):
                    self._client.log_artifact(run_id, str(sweep.path / name))

    def finish(self) -> None:
        checkpoint(tracking_uri())

    def _open(self, experiment: str, key: str, name: str, tags: dict[str, str]) -> str | None:
        """A run to fill, unless it is done, or the user has deleted it."""
        if earlier := self._earlier.get(key):
            unfinished = (
                earlier.status in ("RUNNING", "KILLED") and earlier.lifecycle_stage == "active"
            )
            return earlier.run_id if unfinished else None
        tags = tags | {
            "opelab.format": str(FORMAT),
            "opelab.sweep": self._sweep.id,
            "opelab.cell": key,
            "opelab.folder": str(self._sweep.path),
            "opelab.version": self._sweep.versions["opelab"],
        }
        return self._client.create_run(experiment, tags=tags, run_name=name).info.run_id

    @contextmanager
    def _closing(self, run_id: str, status: str) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._client.set_terminated(run_id, "KILLED")
            raise
        self._client.set_terminated(run_id, status)

    def _fill(self, run_id: str, cell: Cell, learned: Path, timestamp: int) -> None:
        points = [(name, 0, value) for name, value in cell.metrics.items()]
        points += [("estimate", t.seed, t.estimate) for t in cell.trials if t.estimate is not None]
        for name, curve in cell.curves.items():
            points += [(f"curve/{name}", step, value) for step, value in curve]
        parameters = cell.settings | {
            "estimator": cell.name,
            "estimator.config": cell.settings["estimator"],
        }
        self._client.log_batch(
            run_id,
            metrics=[Metric(name, value, timestamp, step) for name, step, value in points],
            params=[Param(key, str(value)[:MAX_TEXT]) for key, value in parameters.items()],
        )
        if learned.is_dir():
            self._client.log_artifacts(run_id, str(learned))
        if cell.warnings:
            self._client.log_text(run_id, "\n".join(cell.warnings), "warnings.txt")
        if cell.traceback is not None:
            self._client.log_text(run_id, cell.traceback, "traceback.txt")

    def _experiment_of(self, job: str) -> str:
        name = str(read_job(self._sweep.path / job).config["mlflow"]["experiment"])
        if name not in self._experiments:
            self._experiments[name] = experiment = experiment_id(self._client, name)
            own = f"tags.`opelab.sweep` = '{self._sweep.id}'"
            for run in all_runs(self._client, experiment, own, ViewType.ALL):
                self._earlier[run.data.tags["opelab.cell"]] = run.info
        return self._experiments[name]
