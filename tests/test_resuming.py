"""What `resume` notices: changed files, a project that moved, and a search that was cut short."""

import json
import shutil

import pytest
import yaml
from commands import ROOT, WITH_OPTUNA, in_process, numbers, old_project, results, write

from opelab.experiments.folder.layout import SweepFolder, read_job

HEADER = "episode,step,state,action,reward,behavior_prob\n"
PROJECT = {
    "logs/part-0.csv": HEADER + "0,0,0,0,1,0.5\n1,0,0,1,0,0.5\n",
    "logs/part-1.csv": HEADER + "2,0,1,0,1,0.5\n3,0,1,1,0,0.5\n",
    "log.csv": HEADER + "0,0,0,0,2,0.5\n1,0,1,1,0,0.5\n",
    "table.csv": "state,0,1\n0,1,0\n1,1,0\n",
    "weights.txt": "0.75",
    "policy.py": """
        import pathlib
        import numpy as np
        from helpers import rest

        FIRST = float(pathlib.Path("weights.txt").read_text())

        def act(states):
            return np.tile([FIRST, rest(FIRST)], (len(states), 1))
    """,
    "helpers/__init__.py": "def rest(p):\n    return 1 - p\n",
    "late.py": "SHIFT = 0\n",
    "scale.txt": "1",
    "factor.txt": "1",
    "unheard.txt": "1",
    "calls.txt": "0",
    "unused.py": "",
    "mine.py": """
        import pathlib
        from opelab.estimators import Estimate, Estimator

        class Mean(Estimator):
            def __init__(self, scale, calls, unheard):
                self.scale, self.calls = pathlib.Path(scale), pathlib.Path(calls)

            def estimate(self, problem):
                import late

                self.calls.write_text(str(int(self.calls.read_text()) + 1))
                scale = float(self.scale.read_text()) * float(open("factor.txt").read())
                return Estimate(scale * problem.returns.mean() + late.SHIFT)
    """,
    "conf/estimator/mean.yaml": "{_target_: mine.Mean, scale: scale.txt, calls: calls.txt, "
    "unheard: unheard.txt}",
}
USED = (
    *("logs/part-1.csv", "log.csv", "table.csv", "weights.txt", "policy.py"),
    *("helpers/__init__.py", "late.py", "scale.txt", "factor.txt", "unheard.txt", "mine.py"),
)


def test_changed_files_are_refused_and_a_moved_project_is_not(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    write(old, PROJECT)
    logs = "env=logs", f"env.path=logs,'{old}/log.csv'", "env.target=table.csv,policy:act"
    sweep = "-m", *logs, "estimator=mean,wis", "intervals=false", "hydra.sweep.dir=runs/out"
    assert in_process(old, "run", *sweep).returncode == 0
    whole = [(row["env.path"], row["estimate"]) for row in results(old / "runs/out")]
    expected = [0.5, 1, 0.5, 0.75, 1, 2, 1, 1.5]
    assert [float(estimate) for _, estimate in whole] == pytest.approx(expected)

    shutil.copytree(old, new, copy_function=shutil.copy)  # every file has a new time
    for job in "037":
        (new / "runs/out" / job / "result.json").unlink()
    for name in USED:
        (new / name).write_text((before := (new / name).read_text()) + "\n")
        done = in_process(tmp_path, "resume", "new/runs/out")
        assert done.returncode == 2
        assert f"opelab: {name.removesuffix('/part-1.csv')} changed" in done.stderr
        (new / name).write_text(before)
    shutil.copy(new / "log.csv", new / "logs/part-2.csv")
    assert "logs changed" in in_process(new, "resume", "runs/out").stderr
    (new / "logs/part-2.csv").rename(new / "logs/_SUCCESS")
    assert SweepFolder(new / "runs/out").missing() == ["0", "3", "7"]

    shutil.rmtree(old)
    (new / "unused.py").write_text("changed = True")
    done = in_process(tmp_path, "resume", "new/runs/out")
    assert done.returncode == 0, done.stderr
    assert [(row["env.path"], row["estimate"]) for row in results(new / "runs/out")] == whole
    assert not old.exists()

    (new / "log.csv").unlink()  # with nothing left to run, nothing can be mixed
    assert in_process(new, "resume", "runs/out").returncode == 0


def test_a_log_that_changes_while_the_sweep_runs_stops_it(tmp_path):
    spoiler = """
        import os
        from opelab.estimators import Naive

        class Spoiler(Naive):
            def estimate(self, problem):
                os.system("echo 2,0,0,0,9,0.5 >> log.csv")
                return super().estimate(problem)
    """
    files = {"spoiler.py": spoiler, "conf/estimator/spoiler.yaml": "_target_: spoiler.Spoiler"}
    write(tmp_path, PROJECT | files)
    # Three, since a runner keeps two logs and would not read this one again.
    logs = "env=logs", "env.path=log.csv", "env.target=uniform", "env.horizon=1,2,3"
    done = in_process(tmp_path, "run", "-m", *logs, "estimator=spoiler", "hydra.sweep.dir=out")
    assert done.returncode == 2
    assert "log.csv changed" in done.stderr
    assert [row["estimate"] for row in results(tmp_path / "out")] == ["1.0"]  # of the first log


def test_format_1_resumes(tmp_path):
    out = shutil.copytree(ROOT / "tests/data/sweep_format_1", tmp_path / "multirun/day/time")
    stored = (out / "0/result.json").read_text()
    done = in_process(tmp_path, "resume", out)
    assert done.returncode == 0, done.stderr
    assert "has no fingerprints" in done.stderr
    assert (out / "0/result.json").read_text() == stored
    assert len(numbers(out)) == 4
    assert all(numbers(out).values())


def test_format_1_goes_on_with_its_own_reg(tmp_path):
    out = old_project(tmp_path)
    done = in_process(tmp_path, "resume", out)
    assert done.returncode == 0, done.stderr
    resumed = {row["estimator"]: float(row["estimate"]) for row in results(out)[8::2]}
    # What release 0.1.0 gives when it resumes this sweep itself.
    then = {"reg": 1.216607229, "wdr_fqe": 0.587747648, "wdr_reg": 0.818733012, "wis": 1.334903215}
    assert resumed == pytest.approx(then)

    assert (
        in_process(tmp_path, "run", "estimator=reg", "n_episodes=16", "n_seeds=2").returncode == 0
    )
    assert in_process(tmp_path, "report", "multirun").returncode == 0
    page = (tmp_path / "report.html").read_text().lower()
    assert "normalise_returns=false" in page
    assert "normalise_returns=true" in page


def test_an_estimator_that_changed_since_format_1_goes_on_under_another_name(tmp_path):
    out = old_project(tmp_path)
    for job in out.glob("*/job.json"):  # as if the sweep had been on features
        job.write_text(job.read_text().replace("classes.Tabular", "classes.Linear"))
    (out / "0/result.json").unlink()  # no earlier result of reg is left
    for _ in range(2):
        done = in_process(tmp_path, "resume", out)
        assert done.returncode == 0, done.stderr
        names = [cell.name for cell in SweepFolder(out).cells()]
        assert names[:4] == ["reg", "wdr_fqe", "wdr_reg", "wis"]
        assert names[4:] == ["reg", "wdr_new_fqe", "wdr_new_reg", "wis"]
        (out / "4/result.json").unlink()


@pytest.mark.parametrize(("overlap", "name"), [("mismatch", "ih"), ("unsupported_mass", "ih_new")])
def test_ih_on_a_table_changed_since_format_1_only_without_support(overlap, name, tmp_path):
    out = old_project(tmp_path)
    for path in out.glob("*/*.json"):  # as if Reg had been IH
        text = path.read_text().replace("estimators.Reg", "estimators.IH").replace('"reg"', '"ih"')
        path.write_text(text.replace('"mismatch"', f'"{overlap}"'))
    folder = SweepFolder(out)
    folder.upgrade()
    assert read_job(out / folder.missing()[0]).config["names"]["estimator"] == name


SEARCH = "run", "experiment=search", "n_seeds=2", "n_episodes=32", "hydra.sweep.dir=out"


def cut_short(out, n_jobs):
    """As if the search had stopped before the last of these jobs had its result."""
    manifest = json.loads((out / "sweep.json").read_text())
    for job in manifest["jobs"][n_jobs:]:
        shutil.rmtree(out / job)
    (out / "sweep.json").write_text(json.dumps(manifest | {"jobs": manifest["jobs"][:n_jobs]}))
    (out / str(n_jobs - 1) / "result.json").unlink()
    (out / "optimization_results.yaml").unlink()


def tried(out):
    return [(cell.settings["lambda"], cell.metrics["mse"]) for cell in SweepFolder(out).cells()]


@WITH_OPTUNA
def test_a_search_resumes_to_all_its_trials(tmp_path):
    out, best = tmp_path / "out", tmp_path / "out/optimization_results.yaml"
    own = (ROOT / "conf/estimator/q_lambda.yaml").read_text()
    write(tmp_path, {"conf/estimator/own.yaml": own})
    sampler = "hydra.sweeper.sampler.seed=null", "hydra.sweeper.sampler.n_startup_trials=3"
    done = in_process(tmp_path, *SEARCH, "estimator=own", "hydra.sweeper.n_trials=7", *sampler)
    assert done.returncode == 0, done.stderr
    unbroken, named = tried(out), best.read_text()
    assert len(unbroken) == 7
    cut_short(out, 4)
    done = in_process(tmp_path, "resume", out)
    assert done.returncode == 0, done.stderr
    assert (tried(out), best.read_text()) == (unbroken, named)

    # Format 1 stored no seed, so its sampler goes another way.
    cut_short(out, 4)
    config = yaml.safe_load((out / "multirun.yaml").read_text())
    config["hydra"]["sweeper"]["sampler"]["seed"] = None
    (out / "multirun.yaml").write_text(yaml.safe_dump(config))
    done = in_process(tmp_path, "resume", out)
    assert done.returncode == 0, done.stderr
    assert (len(tried(out)), tried(out)[:4]) == (7, unbroken[:4])
    lam, mse = min(tried(out), key=lambda trial: trial[1])
    expected = {"name": "optuna", "best_params": {"lambda": lam}, "best_value": mse}
    assert yaml.safe_load(best.read_text()) == expected

    cut_short(out, 4)
    (tmp_path / "conf/estimator/own.yaml").write_text("_target_: opelab.estimators.FQE")
    assert "conf/estimator/own.yaml changed" in in_process(tmp_path, "resume", out).stderr


@WITH_OPTUNA
def test_a_search_with_no_number_names_no_best(tmp_path):
    logs = "env=logs", f"env.path={ROOT}/examples/support.csv", "estimator=wis"
    search = "-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "gamma=interval(0,1)"
    done = in_process(tmp_path, "run", *logs, *search, "hydra.sweep.dir=out")
    assert done.returncode == 1
    assert "no trial has an MSE" in done.stderr
    assert "Best" not in done.stdout
    assert not (tmp_path / "out/optimization_results.yaml").exists()
