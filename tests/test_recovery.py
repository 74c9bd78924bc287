"""Sweeps that are killed, starved or cut off, and then resumed."""

import os
import resource
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from unittest import mock

import psutil
import pytest
from commands import OPELAB, TWO_WORKERS, WITH_OPTUNA, in_process, numbers, opelab, runs, write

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
    assert in_process(folder, *SWEEP).returncode == 0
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


def resume_and_check(folder, unbroken, killed=None):
    (folder / "closed").unlink(missing_ok=True)
    results = set(folder.glob("out/*/result.json")) - {killed}
    finished = {path: path.stat().st_mtime_ns for path in results}
    done = in_process(folder.parent, "resume", folder / "out", with_mlflow=True)
    assert done.returncode == 0, done.stderr
    assert numbers(folder / "out") == unbroken
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    logged = runs(folder)
    assert sorted(run["name"] for run in logged) == CELLS
    assert all(run["status"] == "FINISHED" and "mse" in run["latest_metrics"] for run in logged)
    (summary,) = runs(folder, summaries=True)
    assert "mse" not in summary["latest_metrics"]
    assert "Estimators compared" in (summary["artifacts"] / "report.html").read_text()
    assert "failed" not in (summary["artifacts"] / "results.csv").read_text()


@pytest.mark.parametrize("blow", ["ctrl-c", "parent", "worker"])
def test_a_blow_in_the_middle(blow, held, folder, unbroken):
    wait_until(lambda: len(list(folder.glob("out/*/result.json"))) == 4)
    wait_until(lambda: (folder / "worker.pid").exists() and (folder / "worker.pid").read_text())
    family = psutil.Process(held.pid).children(recursive=True)
    if blow == "ctrl-c":
        assert "still running" in in_process(folder, "resume", "out").stderr
        os.killpg(held.pid, signal.SIGINT)
    else:
        victim = held.pid if blow == "parent" else int((folder / "worker.pid").read_text())
        os.kill(victim, signal.SIGKILL)
    assert held.wait(120) == {"ctrl-c": 130, "parent": -signal.SIGKILL, "worker": 1}[blow]
    wait_until(lambda: all(map(is_gone, family)))
    unfinished = [run for run in runs(folder) if run["status"] != "FINISHED"]
    assert [(run["name"], run["status"], run["tags"]["opelab.status"]) for run in unfinished] == [
        ("gate", "FAILED", "failed: its process was killed by signal SIGKILL (out of memory?)")
    ] * (blow == "worker")
    resume_and_check(folder, unbroken, folder / "out/2/result.json" if blow == "worker" else None)


@pytest.fixture
def draft_held(folder, monkeypatch):
    """A database is made in a moment, so its draft is kept from its place as the gate is."""
    hook = """
        import os, sys, time

        def hold(event, arguments):
            while event == "os.link" and "draft" in str(arguments[0]) and os.path.exists("closed"):
                time.sleep(0.01)

        sys.addaudithook(hold)
    """
    write(folder, {"hooks/sitecustomize.py": hook})
    monkeypatch.setenv("PYTHONPATH", str(folder / "hooks"), prepend=os.pathsep)


def test_everything_killed_while_the_database_is_created(draft_held, held, folder, unbroken):
    wait_until(lambda: list(folder.glob("mlflow.db.draft*")))
    family = [psutil.Process(held.pid), *psutil.Process(held.pid).children(recursive=True)]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_until(lambda: all(map(is_gone, family)))
    assert not (folder / "mlflow.db").exists()
    resume_and_check(folder, unbroken)
    assert not list(folder.glob("mlflow.db.draft*"))


def test_a_half_written_run_is_completed_in_a_renamed_project(tmp_path, unbroken):
    old, folder = prepare(tmp_path / "old"), tmp_path / "new 50%"
    assert in_process(old, *SWEEP, with_mlflow=True).returncode == 0
    old.rename(folder)
    (folder / "out/2/result.json").unlink()
    with closing(sqlite3.connect(folder / "mlflow.db")) as database, database:
        n_points = database.execute("select count(*) from metrics").fetchone()
        named = "name = 'wis' or name like 'summary%'"
        database.execute(f"update runs set status = 'RUNNING' where {named}")
    resume_and_check(folder, unbroken)
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        assert database.execute("select count(*) from metrics").fetchone() == n_points
    assert not old.exists()
    by_name = {run["name"]: run["artifacts"] for run in runs(folder)}
    assert all((by_name[name] / "seed_0.npz").exists() for name in ("fqe", "wis"))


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
        with mock.patch.dict(os.environ, settings):
            done = in_process(folder, *SWEEP, with_mlflow=True)
    assert done.returncode == 1
    assert "Logging to MLflow failed" in done.stderr
    assert numbers(folder / "out") == unbroken
    resume_and_check(folder, unbroken)


def test_two_sweeps_at_once(folder, unbroken):
    both = [subprocess.Popen([OPELAB, *SWEEP], cwd=folder, stdout=subprocess.DEVNULL) for _ in "ab"]
    assert [process.wait(240) for process in both] == [0, 0]
    assert numbers(folder / "out") == numbers(folder / "out_2") == unbroken
    assert sorted(run["name"] for run in runs(folder)) == sorted(CELLS * 2)


# Slurm, as far as submitit needs it. An array's tasks run in the background, one after another.
SBATCH = """\
    #!/bin/bash
    last=$(sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p' "$1")
    echo $((last + 1)) >> arrays.txt
    export SLURM_ARRAY_JOB_ID=$$ SLURM_JOB_ID=$$ SLURM_NTASKS=1 SLURM_PROCID=0
    script=$(cat "$1")
    for task in $(seq 0 "$last"); do
        SLURM_ARRAY_TASK_ID=$task bash -c "$script"
    done > /dev/null 2>&1 &
    echo "Submitted batch job $$"
"""
SRUN = """\
    #!/bin/bash
    shift 5  # --unbuffered --output FILE --error FILE
    exec "$@"
"""


@pytest.mark.long
def test_submitit_gives_the_same_numbers_in_arrays_of_a_size(folder, unbroken):
    write(folder / "bin", {"sbatch": SBATCH, "srun": SRUN, "sacct": "#!/bin/sh"})
    for program in (folder / "bin").iterdir():
        program.chmod(0o755)
    slurm = "hydra/launcher=submitit_slurm", "hydra.sweeper.max_batch_size=3"
    path = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
    opelab(folder, *SWEEP, *slurm, env=os.environ | path, check=True, timeout=240)
    assert (folder / "arrays.txt").read_text().split() == ["3", "2"]
    assert list(folder.glob("out/.submitit/*"))
    assert numbers(folder / "out") == unbroken
    assert sorted(run["name"] for run in runs(folder)) == CELLS


@WITH_OPTUNA
def test_a_search_minimises_mse(tmp_path):
    small = ("n_seeds=3", "n_episodes=200", "hydra.sweeper.n_trials=4", "hydra.sweep.dir=out")
    hybrid = "estimator=wdr", "q=[q_lambda]"
    done = in_process(tmp_path, "run", "experiment=search", *hybrid, *small, with_mlflow=True)
    assert done.returncode == 0, done.stderr
    tried = {run["params"]["lambda"]: run["latest_metrics"]["mse"] for run in runs(tmp_path)}
    assert len(tried) == 4
    assert min(tried, key=tried.get) in (tmp_path / "out/optimization_results.yaml").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_the_template_has_no_thread_for_a_fork_to_lose():
    program = "import opelab.experiments.running.template, os; print(os.listdir('/proc/self/task'))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert len(done.stdout.split()) == 1
