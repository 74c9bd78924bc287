"""A sweep in MLflow: its runs' names and durations, and its page in a browser."""

import math
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from browser import open_tab
from commands import OPELAB, ROOT, in_process, old_project, runs

from opelab.experiments.configs.settings import PlannedJob, blank_cells
from opelab.experiments.folder.layout import SweepFolder, read_job, write_cells
from opelab.experiments.tracking.database import connect
from opelab.experiments.tracking.labels import Labels
from opelab.experiments.tracking.runs import Tracker
from opelab.experiments.tracking.views import NoSweep, SweepView
from opelab.report.cells import Cell, Trial

CONFIG = read_job(next(ROOT.glob("tests/data/project_format_1/multirun/*/*/2"))).config
# Best first, each with its MSE and how that reads.
SIZES = {
    "10": (0, "0"),
    "auto": (3.7e-31, "3.7e-31"),
    "2": (0.05, "5.0e-2"),
    "100": (4.5e3, "4.5e3"),
    "5": (1e20, "1.0e20"),
    "null": (None, "none"),
}


def planned(folder, jobs, typed="", sweeper="{_target_: hydra.BasicSweeper}"):
    hydra = f"hydra: {{overrides: {{task: {typed.split()}}}, sweeper: {sweeper}}}"
    plan = [PlannedJob(str(number), list(job), CONFIG) for number, job in enumerate(jobs)]
    return SweepFolder.create(folder, hydra, plan)


def names(sweep, jobs):
    labels, (cell,) = Labels(sweep), blank_cells(CONFIG)
    return [labels.name(cell, PlannedJob("0", list(job), CONFIG)) for job in jobs]


def test_a_name_says_what_was_swept(tmp_path):
    fixed = "n_seeds=2", "estimator.eta=1"
    jobs = [("estimator=magic", f"estimator.J={J}", *fixed) for J in (5, "null")]
    jobs += [("estimator=wdr", "n_seeds=2")]
    assert names(planned(tmp_path / "a", jobs), jobs) == ["wis J=5", "wis J=null", "wis"]

    paths = [f"logs/{'x' * 40}{middle}{'y' * 40}.csv" for middle in "ab"]
    jobs = [(f"+env.path={path}", f"env.target=long/{n}{path}") for n, path in enumerate(paths)]
    first, second = names(planned(tmp_path / "b", jobs), jobs)
    assert first == f"wis env.path={paths[0]} env.target=long/0logs/x…yyyyyyy.csv"
    assert second.startswith(f"wis env.path={paths[1]} env.target=long/1")


def test_a_search_names_its_first_trial_and_keeps_close_ones_apart(tmp_path):
    optuna = "{_target_: OptunaSweeper, params: {lambda: 'interval(0, 1)', gamma: 'choice(1)'}}"
    sweep = planned(tmp_path, [], "gamma=0.9 seed=range(3)", optuna)
    drawn = "0.5488135039273248", "0.5488235039273248"
    jobs = [(f"lambda={x}", "gamma=0.9", "seed=1") for x in drawn]
    assert names(sweep, jobs) == ["wis lambda=0.5488 seed=1", "wis lambda=0.5488235 seed=1"]


def log_sizes(folder, truth=0.0):
    jobs = [[f"estimator.J={J}"] for J in SIZES]
    sweep = planned(folder, jobs, f"estimator.J={','.join(SIZES)}")
    (blank,) = blank_cells(CONFIG)
    for job, (J, (mse, _)) in zip(sweep.jobs, SIZES.items(), strict=True):
        estimate = None if mse is None else math.sqrt(mse)
        trials = [Trial(seed, estimate, "ok", 30.0 + seed) for seed in range(2)]
        settings = blank.settings | {"estimator.J": int(J) if J.isdigit() else J}
        write_cells(sweep.path / job, [Cell("magic", settings, truth=truth, trials=trials)])
    for name in ("report.html", "results.csv"):
        (sweep.path / name).touch()
    return log(sweep)


def log(sweep):
    tracker = Tracker(sweep)
    for job in sweep.jobs:
        tracker.log(job)
    tracker.log_summary()
    return sweep


@pytest.fixture
def project(tmp_path, monkeypatch):
    """It begins with the runs of release 0.1.0."""
    old_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    return tmp_path


def test_durations_summaries_and_the_choice_of_a_sweep(project):
    first, of_logs = log_sizes(project / "a"), log_sizes(project / "b", truth=None)
    with closing(sqlite3.connect("mlflow.db")) as database:
        killed = "update runs set status = 'RUNNING', end_time = null where name = ?"
        with database:
            database.execute(killed, ["magic J=2"])
        log(first), log(of_logs)
        query = "select distinct end_time - start_time from runs where name like ?"
        assert database.execute(query, ["magic%"]).fetchall() == [(61_000,)]
        assert database.execute(query, ["summary%"]).fetchall() == [(6 * 61_000,)]
    assert {run["name"] for run in runs(project, summaries=True)} == {
        f"summary: estimator.J=10,auto,2,100,5,null ({one.id[:8]})" for one in (first, of_logs)
    }

    client = connect(os.environ["MLFLOW_TRACKING_URI"])

    def shown(choice):
        view = SweepView(client, "1", choice).best_first()
        order = f"{view['orderByKey']} {'ASC' if view['orderByAsc'] else 'DESC'}"
        found = client.search_runs(["1"], view["searchFilter"], order_by=[order])
        return [run.data.params.get("estimator.J") for run in found]

    assert shown("a") == shown(first.id[:8]) == list(SIZES)
    assert shown("latest") == ["5", "100", "2", "auto", "10", "null"]  # the highest estimate first
    assert len(shown("all")) == 4 + 2 * 7
    with pytest.raises(NoSweep, match="no runs of the sweep"):
        shown("0" * 32)
    done = in_process(project, "ui", "--sweep", "x' OR '")
    assert (done.returncode, "is not a sweep's folder or id" in done.stderr) == (2, True)


def column(name):
    """Its cells from the top. One that is too narrow for its text reads `cut`."""
    return f"""[...document.querySelectorAll('.ag-row [col-id$="`{name}`"]')]
        .sort((a, b) => a.getBoundingClientRect().y - b.getBoundingClientRect().y)
        .map(cell => cell.scrollWidth > cell.clientWidth ? "cut" : cell.innerText)
        .map(text => text.split("\\n").at(-1))"""  # a name follows its colour


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_the_links_in_a_browser(project):
    options = {"stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([OPELAB, "ui", "--port", "0"], **options) as server,
        open_tab(project / "profile") as tab,
    ):
        try:
            table, charts = (server.stdout.readline().split()[-1] for _ in range(2))
            assert table.startswith("http://127.0.0.1:")
            tab.load(table.partition("?")[0] + "#/experiments/1")  # bare, in a new browser
            tab.expect(column("Run Name"), ["reg", "wis", "wdr_fqe", "wdr_reg"])
            tab.expect(f"{column('mse')}.map(x => x.slice(0, 4))", ["0.44", "0.79", "1.28", "1.44"])

            log_sizes(project / "sizes")
            tab.load(table)
            check_table(tab)
            tab.load()
            check_table(tab)
            tab.evaluate("document.querySelector('.ag-row a').click()")
            tab.expect("document.body.innerText.includes('About this run')", True)
            tab.evaluate("history.back()")
            check_table(tab)

            tab.load(charts)
            plot = "document.querySelector('.js-plotly-plot')"
            placed = f"{plot}.calcdata[0].filter(p => p.x).sort((a, b) => a.x - b.x).map(p => p.x)"
            tab.expect(placed, [2, 5, 10, 100])
            in_order = "[...document.querySelectorAll('.ag-row a')].map(a => a.innerText)"
            tab.expect(f"{in_order}.slice(0, 4)", [f"magic J={J}" for J in (2, 5, 10, 100)])
        finally:
            server.send_signal(signal.SIGTERM)


def check_table(tab):
    tab.expect(column("Run Name"), [f"magic J={J}" for J in SIZES])
    tab.expect(column("opelab.mse"), [text for _, text in SIZES.values()])
    full = [pytest.approx(mse, abs=0, rel=1e-9) for mse, _ in SIZES.values() if mse is not None]
    tab.expect(f"{column('mse')}.slice(0, -1).map(Number)", full)
