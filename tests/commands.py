"""Running `opelab` as a user does, and reading what it leaves."""

import csv
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).parents[1]
OPELAB = str(Path(sys.executable).with_name("opelab"))
TWO_WORKERS = "hydra.launcher.n_jobs=2"


def opelab(folder, *arguments, **options):
    return subprocess.run(
        [OPELAB, *map(str, arguments)], cwd=folder, capture_output=True, text=True, **options
    )


def results(sweep):
    with (sweep / "results.csv").open() as file:
        return list(csv.DictReader(file))


def numbers(sweep):
    return {(row["estimator"], row["seed"]): row["estimate"] for row in results(sweep)}


def runs(folder, summaries=False):
    """MLflow's live runs, read from its tables: importing it takes seconds."""
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:

        def pairs(table, run):
            return dict(database.execute(f"select key, value from {table} where run_uuid=?", [run]))

        query = (
            "select run_uuid, name, status, artifact_uri from runs where lifecycle_stage='active'"
        )
        return [
            {
                "name": name,
                "status": status,
                "artifacts": Path(uri.removeprefix("file://")),
                **{table: pairs(table, run) for table in ("params", "latest_metrics", "tags")},
            }
            for run, name, status, uri in database.execute(query).fetchall()
            if (name == "summary") == summaries
        ]
