"""`opelab run`, from the command line to MLflow."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from commands import ROOT, TWO_WORKERS, in_process, numbers, opelab, results, runs, write

from opelab.report import paper

SMALL = ("n_seeds=3", "n_episodes=64")
THREADS = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}

OWN_CLASSES = """
    import ctypes, os, resource, sys
    import gymnasium, numpy
    from hydra.core.hydra_config import HydraConfig
    from opelab.estimators import FQE, Estimate, Estimator

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    class Corridor(gymnasium.Env):
        action_space, observation_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            return 0, 1.0, False, False, {}

    class Counted(FQE):
        def fit(self, problem):
            with open("fits.log", "a") as log:
                print(problem.seed, file=log)
            return super().fit(problem)

    class Broken(Estimator):
        def estimate(self, problem):
            raise RuntimeError("out of luck")

    class Crashes(FQE):
        def fit(self, problem):
            return ctypes.string_at(0) if problem.seed == 1 else super().fit(problem)

    class Exits(FQE):
        def fit(self, problem):
            sys.exit(0)

    class Stillborn(FQE):
        def __init__(self):
            os._exit(0)

    class Odd(Estimator):
        def __init__(self, **settings):
            pass

        def estimate(self, problem):
            import lightgbm, threadpoolctl  # OpenMP is loaded only now

            pools = threadpoolctl.threadpool_info()
            assert "openmp" in {pool["user_api"] for pool in pools}
            assert HydraConfig.get().runtime.choices.estimator == "odd"
            threads = numpy.float32(max(pool["num_threads"] for pool in pools))
            return Estimate(3, diagnostics={"threads (%)": threads}, curves={"../": numpy.ones(2)})
"""


@pytest.mark.long
def test_a_table_of_the_paper(tmp_path):
    table = ("experiment=table7", "n_seeds=3", TWO_WORKERS)
    done = opelab(tmp_path, "run", *table, "hydra.sweep.dir=a")
    assert done.returncode == 0, done.stderr
    for expected in ("True value 1.164478", "M 256", "Table 7", "(5e0)", "MAGIC", "Step-wise"):
        assert expected in done.stdout

    rows, logged = results(tmp_path / "a"), runs(tmp_path)
    assert len(rows) == 41 * 3
    assert sorted(run["name"] for run in logged) == sorted(paper.figures(7))
    assert (tmp_path / "a/16/.hydra/config.yaml").exists()
    assert not (tmp_path / "a/.shared").exists()
    runtimes = {(row["estimator"], row["seed"]): float(row["runtime_s"]) for row in rows}
    assert min(runtimes.values()) > 0
    for run in logged:
        own = [row for row in rows if row["estimator"] == run["name"]]
        errors = np.array([float(row["estimate"]) - float(row["truth"]) for row in own])
        metrics = run["latest_metrics"]
        assert run["status"] == "FINISHED"
        assert metrics["mse"] == pytest.approx(np.mean(errors**2))
        assert metrics["mse"] == pytest.approx(metrics["bias"] ** 2 + metrics["variance"])
        assert {"mse_se", "runtime_s", "estimate", "mismatch", "ess"} <= set(metrics)
        assert run["params"]["env.stochastic_transitions"] == "True"
        assert run["artifacts"].is_relative_to(tmp_path / "mlruns")
        with np.load(run["artifacts"] / "seed_2.npz") as learned:
            assert ("blend" in learned) == run["name"].startswith("magic")

    # One worker, another order of jobs, and a folder that is taken.
    again = ("env.stochastic_transitions=true", "n_seeds=3", "hydra.launcher.n_jobs=1")
    done = in_process(tmp_path, "run", "-m", "estimator=glob(*)", *again, "hydra.sweep.dir=a")
    assert done.returncode == 0, done.stderr
    assert numbers(tmp_path / "a").items() <= numbers(tmp_path / "a_2").items()


def test_swept_settings_get_a_row_each(tmp_path):
    magic = ("estimator=magic", "estimator.q=fqe", "estimator.J=2,5,[-1,inf]")
    done = in_process(tmp_path, "run", "-m", *magic, *SMALL)
    assert done.returncode == 0, done.stderr
    assert all(f"FQE J={j}" in done.stdout for j in (2, 5, [-1, float("inf")]))
    done = in_process(tmp_path, "run", "-m", "estimator=ih", "estimator.batch_size=8,32", *SMALL)
    assert done.returncode == 0, done.stderr
    assert all(f"IH batch_size={size}" in done.stdout for size in (8, 32))


@pytest.mark.long
def test_own_classes_shared_fits_and_a_failure(tmp_path):
    files = {
        "mine.py": OWN_CLASSES,
        "conf/env/corridor.yaml": "{_target_: mine.Corridor, horizon: 3}",
        "conf/estimator/fqe.yaml": "_target_: mine.Counted",  # replaces the built-in
        "conf/estimator/broken.yaml": "_target_: mine.Broken",
        "conf/estimator/odd.yaml": f"{{_target_: mine.Odd, obs_*: 1, text: {'x' * 7000}}}",
        "conf/estimator/crashes.yaml": "_target_: mine.Crashes",
        "conf/estimator/exits.yaml": "_target_: mine.Exits",
        "conf/estimator/unlucky.yaml": "{_target_: opelab.estimators.DoublyRobust, "
        "q: [mdp, crashes, exits, fqe]}",
    }
    write(tmp_path, files)
    sweep = ("env=corridor", "estimator=fqe,broken,dr,wdr,unlucky,odd", "hydra.sweep.dir=out")
    done = opelab(tmp_path, "run", "-m", *sweep, *SMALL, TWO_WORKERS, env=os.environ | THREADS)
    assert done.returncode == 1
    assert "broken failed: RuntimeError: out of luck" in done.stderr
    assert sorted((tmp_path / "fits.log").read_text().split()) == ["0", "1", "2"]
    assert float(numbers(tmp_path / "out")["wdr_fqe", "0"]) == pytest.approx(3)
    logged = {run["name"]: run for run in runs(tmp_path)}
    broken = logged.pop("broken")
    assert broken["status"] == "FAILED"
    assert "mine.py" in (broken["artifacts"] / "traceback.txt").read_text()

    crashed, exited = logged.pop("unlucky_crashes"), logged.pop("unlucky_exits")
    assert crashed["status"] == exited["status"] == "FAILED"
    assert "unlucky_crashes failed: its process was killed by signal SIGSEGV" in done.stderr
    assert "unlucky_exits failed: it called sys.exit(0)" in done.stderr
    assert "mine.py" in (crashed["artifacts"] / "traceback.txt").read_text()
    kept = {key for key, x in numbers(tmp_path / "out").items() if "unlucky" in key[0] and x}
    siblings = {(f"unlucky_{q}", seed) for q in ("mdp", "fqe") for seed in "012"}
    assert kept == siblings | {("unlucky_crashes", "0")}

    odd = logged.pop("odd")
    assert odd["latest_metrics"]["threads _x0028__x0025__x0029_"] == 1
    assert odd["params"]["estimator.obs__x002A_"] == "1"
    assert [run["status"] for run in (odd, *logged.values())] == ["FINISHED"] * 18


def test_code_that_dies_as_it_is_built_fails_its_own_cell(tmp_path):
    files = {
        "mine.py": OWN_CLASSES,
        "script.py": "raise SystemExit",
        "conf/estimator/stillborn.yaml": "_target_: mine.Stillborn",
        "conf/estimator/script.yaml": "_target_: script.Estimator",
    }
    write(tmp_path, files)
    hybrid = "estimator=wdr", "q=[stillborn,script,mdp]"
    done = in_process(tmp_path, "run", *hybrid, *SMALL, "hydra.run.dir=out")
    assert done.returncode == 1
    assert {row["estimator"]: row["status"] for row in results(tmp_path / "out")} == {
        "wdr_stillborn": "failed: its process exited with status 0",
        "wdr_script": "failed: it called sys.exit()",
        "wdr_mdp": "ok",
    }


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    source, site, work = (tmp_path / name for name in ("source", "site", "work"))
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "mlruns", "multirun"))
    install = ["install", "-q", "--no-deps", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    shutil.rmtree(source)
    work.mkdir()
    subprocess.run(
        [site / "bin/opelab", "run", "estimator=wis", *SMALL, "hydra.run.dir=out"],
        cwd=work,
        # A new installation has no compiled loops yet, and so small a run is quicker without.
        env=os.environ | {"PYTHONPATH": str(site), "NUMBA_DISABLE_JIT": "1"},
        check=True,
    )
    assert str(site / "opelab/conf") in (work / "out/multirun.yaml").read_text()
    assert [run["name"] for run in runs(work)] == ["wis"]
