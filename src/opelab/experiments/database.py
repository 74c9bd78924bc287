"""Opening MLflow's store safely, even while other sweeps do the same."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

SQLITE = "sqlite:///"


def tracking_uri() -> str:
    """MLflow's own default, so that a bare `mlflow ui` finds the runs."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}{Path('mlflow.db').resolve()}"


def connect(uri: str) -> Any:
    from mlflow import MlflowClient

    if uri.startswith(SQLITE):
        _create_if_missing(Path(uri.removeprefix(SQLITE)).resolve())
    return MlflowClient(uri)


def experiment_id(client: Any, name: str) -> str:
    """Found, restored if it was deleted (which blocks its name), or created."""
    from mlflow.exceptions import MlflowException

    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        try:
            return client.create_experiment(name)
        except MlflowException:
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise
    if experiment.lifecycle_stage == "deleted":
        from mlflow.entities import ViewType

        client.restore_experiment(experiment.experiment_id)
        # Restoring brings its runs back too, and the user meant those to go.
        while runs := client.search_runs([experiment.experiment_id], "", ViewType.ACTIVE_ONLY):
            for run in runs:
                client.delete_run(run.info.run_id)
    return experiment.experiment_id


def _create_if_missing(path: Path) -> None:
    """MLflow's migrations cannot be interrupted or run twice at once, so they run on a draft."""
    if path.exists():
        return
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f"{path.name}.lock")):
        if path.exists():
            return
        for leftover in path.parent.glob(f"{path.name}.draft*"):
            leftover.unlink()
        draft = path.with_name(f"{path.name}.draft{os.getpid()}")
        SqlAlchemyStore(f"{SQLITE}{draft}", str(Path("mlruns").resolve())).engine.dispose()
        with closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
        with suppress(FileExistsError):
            os.link(draft, path)
        draft.unlink()
