"""Running `opelab` as a user does, and reading what it leaves."""

import csv
import io
import lzma
import shutil
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import chdir, closing, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest
from writers import ForkedWriter

ROOT = Path(__file__).parents[1]
OPELAB = str(Path(sys.executable).with_name("opelab"))
TWO_WORKERS = "hydra.launcher.n_jobs=2"
# For a search in this process: Optuna calls SQLAlchemy by an old name as it is imported.
WITH_OPTUNA = pytest.mark.filterwarnings("ignore:The ``declarative_base")


def opelab(folder, *arguments, **options):
    return subprocess.run(
        [OPELAB, *map(str, arguments)], cwd=folder, capture_output=True, text=True, **options
    )


def in_process(folder, *arguments, with_mlflow=False, check=False):
    """The command without its start-up, and without MLflow unless the test looks at runs."""
    from opelab.cli import main
    from opelab.experiments.running import resume, start

    writer = ForkedWriter if with_mlflow else mock.MagicMock()
    with (
        chdir(folder),
        mock.patch.object(start, "Writer", writer),
        mock.patch.object(resume, "Writer", writer),
        mock.patch.object(sys, "path", list(sys.path)),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
    ):
        status = main(list(map(str, arguments)))
    assert not (check and status), errors.getvalue()
    return subprocess.CompletedProcess(arguments, status, out.getvalue(), errors.getvalue())


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def old_project(folder):
    """Unpack what opelab 0.1.0 left of a sweep that was killed, and return the sweep's folder.

    It has reg, wdr (on fqe and reg) and wis, with two seeds. The jobs with 16 episodes are done,
    and those with 32 are not. In MLflow, the run of wdr_reg is half-logged.
    """
    shutil.copytree(ROOT / "tests/data/project_format_1", folder, dirs_exist_ok=True)
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        database.executescript(lzma.decompress((folder / "mlflow.sql.xz").read_bytes()).decode())
        database.execute("PRAGMA journal_mode=WAL")
    (sweep,) = folder.glob("multirun/*/*")
    return sweep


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
        found = [
            {
                "name": name,
                "status": status,
                "artifacts": Path.from_uri(uri),
                **{table: pairs(table, run) for table in ("params", "latest_metrics", "tags")},
            }
            for run, name, status, uri in database.execute(query).fetchall()
        ]
    return [run for run in found if (run["tags"].get("opelab.kind") == "summary") == summaries]
