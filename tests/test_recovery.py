"""Sweeps that are killed, starved or cut off, and then resumed."""

import os
import resource
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import psutil
import pytest
from commands import OPELAB, TWO_WORKERS, numbers, opelab, runs

ESTIMATORS = "estimator=fqe,wis,gate,wdr,ih"
SWEEP = (
    "run",
    "-m",
    ESTIMATORS,
    "q=[fqe,reg]",
    "n_seeds=2",
    "n_episodes=64",
    "hydra.sweep.dir=out",
)
CELLS = ["fqe", "gate", "ih", "wdr_fqe", "wdr_reg", "wis"]

GATE = """
import os, pathlib, time
from opelab.estimators import Naive

class Gate(Naive):
    def estimate(self, problem):
        pathlib.Path("worker.pid").write_text(str(os.getpid()))
        while pathlib.Path("closed").exists():
            time.sleep(0.05)
        return super().estimate(problem)
"""


def prepare(folder):
    (folder / "conf/estimator").mkdir(parents=True)
    (folder / "conf/estimator/gate.yaml").write_text("_target_: gate.Gate")
    (folder / "gate.py").write_text(GATE)
    return folder


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = prepare(tmp_path_factory.mktemp("unbroken"))
    opelab(folder, *SWEEP, check=True)
    return numbers(folder / "out")


@pytest.fixture
def folder(tmp_path):
    return prepare(tmp_path)


@pytest.fixture
def held(folder):
    """A sweep that cannot finish until the file `closed` is removed."""
    (folder / "closed").touch()
    with subprocess.Popen(
        [OPELAB, *SWEEP, TWO_WORKERS],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        yield process
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def resume_and_check(folder, unbroken):
    (folder / "closed").unlink(missing_ok=True)
    finished = {path: path.stat().st_mtime_ns for path in folder.glob("out/*/result.json")}
    done = opelab(folder.parent, "resume", folder / "out")
    assert done.returncode == 0, done.stderr
    assert numbers(folder / "out") == unbroken
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    logged = runs(folder)
    assert sorted(run["name"] for run in logged) == CELLS
    assert all(run["status"] == "FINISHED" and "mse" in run["latest_metrics"] for run in logged)
    (summary,) = runs(folder, summaries=True)
    assert "mse" not in summary["latest_metrics"]
    assert "Estimators compared" in (summary["artifacts"] / "report.html").read_text()


@pytest.mark.parametrize("blow", ["ctrl-c", "parent", "worker"])
def test_a_blow_in_the_middle(blow, held, folder, unbroken):
    wait_until(lambda: len(list(folder.glob("out/*/result.json"))) == 4)
    wait_until(lambda: (folder / "worker.pid").exists() and (folder / "worker.pid").read_text())
    family = psutil.Process(held.pid).children(recursive=True)
    if blow == "ctrl-c":
        assert "still running" in opelab(folder, "resume", "out").stderr
        os.killpg(held.pid, signal.SIGINT)
    else:
        victim = held.pid if blow == "parent" else int((folder / "worker.pid").read_text())
        os.kill(victim, signal.SIGKILL)
    assert held.wait(120) == {"ctrl-c": 130, "parent": -signal.SIGKILL, "worker": 1}[blow]
    wait_until(lambda: all(map(is_gone, family)))
    assert all(run["status"] == "FINISHED" for run in runs(folder))
    resume_and_check(folder, unbroken)


def test_everything_killed_while_the_database_is_created(held, folder, unbroken):
    wait_until(lambda: list(folder.glob("mlflow.db.draft*")))
    family = [psutil.Process(held.pid), *psutil.Process(held.pid).children(recursive=True)]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_until(lambda: all(map(is_gone, family)))
    assert not (folder / "mlflow.db").exists()
    resume_and_check(folder, unbroken)
    assert not list(folder.glob("mlflow.db.draft*"))


def test_a_half_written_run_is_completed(folder, unbroken):
    opelab(folder, *SWEEP, check=True)
    with closing(sqlite3.connect(folder / "mlflow.db")) as database, database:
        n_points = database.execute("select count(*) from metrics").fetchone()
        database.execute("update runs set status = 'RUNNING' where name in ('wis', 'summary')")
    resume_and_check(folder, unbroken)
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        assert database.execute("select count(*) from metrics").fetchone() == n_points


def test_a_disk_that_takes_only_small_files(folder, unbroken):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5_500, 5_500))

    done = opelab(folder, *SWEEP, TWO_WORKERS, preexec_fn=limit)
    assert done.returncode == 1
    assert "opelab resume" in done.stderr
    assert "Traceback" not in done.stderr
    resume_and_check(folder, unbroken)


def test_an_unreachable_tracking_server(folder, unbroken):
    with socket.socket() as ours:  # bound and not listening, so it refuses
        ours.bind(("127.0.0.1", 0))
        settings = {
            "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{ours.getsockname()[1]}",
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        }
        done = opelab(folder, *SWEEP, env=os.environ | settings)
    assert done.returncode == 1
    assert "Logging to MLflow failed" in done.stderr
    assert numbers(folder / "out") == unbroken
    resume_and_check(folder, unbroken)


def test_two_sweeps_at_once(folder, unbroken):
    both = [subprocess.Popen([OPELAB, *SWEEP], cwd=folder, stdout=subprocess.DEVNULL) for _ in "ab"]
    assert [process.wait(240) for process in both] == [0, 0]
    assert numbers(folder / "out") == numbers(folder / "out_2") == unbroken
    assert sorted(run["name"] for run in runs(folder)) == sorted(CELLS * 2)


def test_submitit_gives_the_same_numbers(folder, unbroken):
    opelab(folder, *SWEEP, "hydra/launcher=submitit_local", check=True)
    assert list(folder.glob("out/.submitit/*"))
    assert numbers(folder / "out") == unbroken
    assert sorted(run["name"] for run in runs(folder)) == CELLS


def test_a_search_minimises_mse(tmp_path):
    small = ("n_seeds=3", "n_episodes=200", "hydra.sweeper.n_trials=4", "hydra.sweep.dir=out")
    hybrid = "estimator=wdr", "q=[q_lambda]"
    opelab(tmp_path, "run", "experiment=search", *hybrid, *small, check=True)
    tried = {run["params"]["lambda"]: run["latest_metrics"]["mse"] for run in runs(tmp_path)}
    assert len(tried) == 4
    assert min(tried, key=tried.get) in (tmp_path / "out/optimization_results.yaml").read_text()
