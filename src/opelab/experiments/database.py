"""Opening MLflow's store safely, even while other sweeps do the same."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from filelock import FileLock

from opelab.experiments.settings import SettingsError

SQLITE = "sqlite:///"


def tracking_uri() -> str:
    """MLflow's own default, so that a bare `mlflow ui` finds the runs."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"


def connect(uri: str) -> Any:
    from mlflow import MlflowClient

    if uri.startswith(SQLITE):
        _create_if_missing(sqlite_path(uri))
    return MlflowClient(uri)


def checkpoint(uri: str) -> None:
    """Move SQLite's log into the database, so that a copy of mlflow.db alone is whole."""
    if uri.startswith(SQLITE):
        with closing(sqlite3.connect(sqlite_path(uri))) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def sqlite_path(uri: str) -> Path:
    return Path(unquote(uri.removeprefix(SQLITE).partition("?")[0]))


def find_experiment(name: str) -> tuple[Any, str]:
    """A client and the experiment's id, creating nothing."""
    uri = tracking_uri()
    if not uri.startswith(SQLITE) or sqlite_path(uri).exists():
        client = connect(uri)
        if experiment := client.get_experiment_by_name(name):
            return client, experiment.experiment_id
    raise SettingsError(f"MLflow has no experiment '{name}' here; `opelab run` makes it")


def all_runs(client: Any, experiment: str, query: str, view: int) -> Iterator[Any]:
    page = client.search_runs([experiment], query, view)
    yield from page
    while page.token:
        page = client.search_runs([experiment], query, view, page_token=page.token)
        yield from page


def experiment_id(client: Any, name: str) -> str:
    """Found, restored if it was deleted (which blocks its name), or created."""
    from mlflow.exceptions import MlflowException

    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        try:
            return client.create_experiment(name, _artifact_location(client))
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


def _artifact_root() -> str:
    """As a URI, which escapes whatever the folder's name holds."""
    return Path("mlruns").resolve().as_uri()


def _artifact_location(client: Any) -> str | None:
    return None if client.tracking_uri.startswith("http") else _artifact_root()


def _create_if_missing(path: Path) -> None:
    """MLflow's migrations cannot be interrupted or run twice at once, so they run on a draft."""
    if path.exists():
        return
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(f"{path.name}.lock")
    with FileLock(lock):
        if path.exists():
            return
        for leftover in path.parent.glob(f"{path.name}.draft*"):
            leftover.unlink()
        draft = path.with_name(f"{path.name}.draft{os.getpid()}")
        SqlAlchemyStore(SQLITE + quote(str(draft)), _artifact_root()).engine.dispose()
        with closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
        with suppress(FileExistsError):
            os.link(draft, path)
        draft.unlink()
    lock.unlink(missing_ok=True)
