"""Logging a sweep's result files to MLflow: a run for each cell, and one for the summary.

Logging twice changes nothing: a finished run is left alone, and a half-written one is completed.
A killed cell that has since come to another end gets a new run in place of its old one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.uri import add_databricks_profile_info_to_artifact_uri

from opelab.experiments.configs.settings import PlannedJob
from opelab.experiments.folder.layout import (
    FORMAT,
    REPORT_FILE,
    TABLE_FILE,
    SweepFolder,
    read_cells,
    read_job,
)
from opelab.experiments.tracking.database import (
    UNFINISHED,
    all_runs,
    checkpoint,
    connect,
    experiment_id,
    tracking_uri,
)
from opelab.experiments.tracking.labels import Labels
from opelab.experiments.tracking.text import MAX_NAME, escaped, fitted
from opelab.report.cells import Cell
from opelab.report.plots.styles import styles
from opelab.report.wording import scientific

KILLED, NAME = "opelab.killed", "mlflow.runName"


class Tracker:
    def __init__(self, sweep: SweepFolder) -> None:
        self._sweep, self._client = sweep, connect(tracking_uri())
        self._labels = Labels(sweep)
        self._experiments: dict[str, str] = {}
        self._earlier: dict[str, Any] = {}  # runs, by their opelab.cell tag

    def log(self, job: str) -> None:
        folder = self._sweep.path / job
        planned = read_job(folder)
        experiment = self._experiment_of(planned)
        for cell in read_cells(folder):
            tags = {
                "opelab.job": job,
                "opelab.kind": "direct" if cell.is_direct else "estimator",
                "opelab.status": cell.status,
                "opelab.mse": _readable_mse(cell),
                "mlflow.runColor": styles([cell.name])[cell.name].colour,  # else one for each run
            }
            if cell.verdict:
                tags["opelab.verdict"] = cell.verdict
            if cell.was_killed:
                tags[KILLED] = "true"
            name = self._labels.name(cell, planned)
            if run := self._open(experiment, f"{job}/{cell.name}", name, tags):
                status = "FINISHED" if cell.traceback is None else "FAILED"
                with self._closing(run, status, _runtime(cell)):
                    self._fill(run, cell, folder / cell.name)

    def log_summary(self) -> None:
        sweep = SweepFolder(self._sweep.path)  # a search has added jobs since
        experiment = self._experiment_of(read_job(sweep.path / sweep.jobs[0]))
        title = f"summary: {self._labels.title}"
        if run := self._open(experiment, "summary", title, {"opelab.kind": "summary"}):
            with self._closing(run, "FINISHED", sum(map(_runtime, sweep.cells()))):
                for name in (REPORT_FILE, TABLE_FILE):
                    self._artifacts(run).log_artifact(str(sweep.path / name))

    def finish(self) -> None:
        checkpoint(tracking_uri())

    def _open(self, experiment: str, key: str, name: str, tags: dict[str, str]) -> Any:
        """A run to fill, unless it is done, or the user has deleted it."""
        tags = tags | {
            "opelab.format": str(FORMAT),
            "opelab.sweep": self._sweep.id,
            "opelab.title": self._labels.title,
            "opelab.cell": key,
            "opelab.folder": str(self._sweep.path),
            "opelab.version": self._sweep.versions["opelab"],
        }
        tags = {tag: fitted(text) for tag, text in tags.items()}
        tags[NAME] = fitted(name, MAX_NAME)
        earlier = self._earlier.get(key)
        if earlier and earlier.info.lifecycle_stage != "active":
            return None
        if earlier and (KILLED not in earlier.data.tags or KILLED in tags):
            if earlier.info.status in UNFINISHED:
                self._client.log_batch(earlier.info.run_id, tags=[*starmap(RunTag, tags.items())])
            elif key != "summary":  # which is filled each time, since cells may have changed
                return None
            return earlier
        run = self._client.create_run(experiment, tags=tags)
        if earlier:
            self._client.delete_run(earlier.info.run_id)
        return run

    @contextmanager
    def _closing(self, run: Any, status: str, seconds: float) -> Iterator[None]:
        """MLflow's Duration is a run's end less its start, so the end is set to give `seconds`."""
        try:
            yield
        except Exception:
            self._client.set_terminated(run.info.run_id, "KILLED")
            raise
        end = run.info.start_time + round(1000 * seconds)
        self._client.set_terminated(run.info.run_id, status, end)

    def _fill(self, run: Any, cell: Cell, learned: Path) -> None:
        run_id, timestamp = run.info.run_id, run.info.start_time
        if logged := next(iter(run.data.metrics), None):
            # Their own time, so that metrics logged again are the very same rows.
            timestamp = self._client.get_metric_history(run_id, logged)[0].timestamp
        points = [(name, 0, value) for name, value in cell.metrics.items()]
        points += [("estimate", t.seed, t.estimate) for t in cell.trials if t.estimate is not None]
        # MLflow sorts parameters as text, with 10 before 2.
        points += [(f"swept/{key}", 0, x) for key, x in self._labels.swept_numbers(cell).items()]
        for name, curve in cell.curves.items():
            points += [(f"curve/{name}", step, value) for step, value in curve]
        parameters = cell.settings | {
            "estimator": cell.name,
            "estimator.config": cell.settings["estimator"],
        }
        texts = {escaped(key): fitted(str(value)) for key, value in parameters.items()}
        self._client.log_batch(
            run_id,
            metrics=[Metric(escaped(name), value, timestamp, step) for name, step, value in points],
            # MLflow refuses to change one, and an older version may have cut it shorter.
            params=[Param(key, text) for key, text in texts.items() if key not in run.data.params],
        )
        if learned.is_dir():
            self._artifacts(run).log_artifacts(str(learned))
        if cell.warnings:
            self._client.log_text(run_id, "\n".join(cell.warnings), "warnings.txt")
        if cell.traceback is not None:
            self._client.log_text(run_id, fitted(cell.traceback, 10**6), "traceback.txt")

    def _artifacts(self, run: Any) -> Any:
        """The client would first read the whole run back, to learn where they go."""
        store = self._client.tracking_uri
        place = add_databricks_profile_info_to_artifact_uri(run.info.artifact_uri, store)
        return get_artifact_repository(place, tracking_uri=store)

    def _experiment_of(self, job: PlannedJob) -> str:
        name = str(job.config["mlflow"]["experiment"])
        if name not in self._experiments:
            self._experiments[name] = experiment = experiment_id(self._client, name)
            own = f"tags.`opelab.sweep` = '{self._sweep.id}'"
            for run in all_runs(self._client, experiment, own, ViewType.ALL):
                self._earlier.setdefault(run.data.tags["opelab.cell"], run)  # the newest is first
        return self._experiments[name]


def _runtime(cell: Cell) -> float:
    return sum(trial.runtime_s for trial in cell.trials)


def _readable_mse(cell: Cell) -> str:
    """Short enough for any column. MLflow prints a metric in full, with its exponent last."""
    if "mse" not in cell.metrics:
        return "none"
    text, error = scientific(cell.metrics["mse"]), cell.metrics.get("mse_se")
    return f"{text} ± {scientific(error, 0)}" if error else text
