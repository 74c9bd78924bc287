"""Every shipped config builds, and a bad one is refused before any job starts."""

import gc
import math
import re
from functools import cache
from unittest import mock

import pytest
from commands import ROOT, in_process, write
from hydra.types import RunMode

from opelab.experiments.configs.jobs import Planner
from opelab.experiments.configs.loader import BUILT_IN, Loader, search_path
from opelab.experiments.configs.settings import SettingsError, blank_cells
from opelab.experiments.running import garbage, seed_loop
from opelab.experiments.running.components import build_estimator, check
from opelab.experiments.running.launcher import batch_size
from opelab.experiments.running.shared_work import SharedProblem, Store
from opelab.report import paper


@cache
def loader_of(config_dir):
    """It remembers the files that it has read."""
    return Loader(search_path(config_dir))


def configs(*overrides, config_dir=None):
    loader = loader_of(config_dir)
    sweep = loader.sweep_config("config", list(overrides), RunMode.MULTIRUN)
    planned = [job.config for job in Planner(loader, sweep).grid()]
    for config in planned:
        check(config)
    return planned


def cells(*overrides):
    return [cell for config in configs(*overrides) for cell in blank_cells(config)]


def options(group):
    return sorted(path.stem for path in (BUILT_IN / group).glob("*.yaml"))


@pytest.mark.parametrize("table", paper.TABLES)
def test_an_experiment_is_its_table(table):
    planned = cells(f"experiment=table{table}")
    assert len(planned) == 41
    assert {cell.name for cell in planned} >= set(paper.figures(table))
    assert {paper.table_for(cell.settings) for cell in planned} == {table}


@pytest.mark.parametrize("env", options("env"))
def test_an_environment_builds_with_its_defaults(env):
    path = [f"env.path={ROOT}/examples/support.csv"] if env == "logs" else []
    assert [cell.settings["env"] for cell in cells(f"env={env}", *path)] == [env]


@pytest.mark.parametrize(
    "name",
    [name for name in options("experiment") if not name.startswith(("table", "suite", "search"))],
)
def test_a_ready_experiment_sweeps_something(name):
    planned = cells(f"experiment={name}")
    assert (
        len({str(cell.settings) for cell in planned})
        == len(planned)
        > len({c.name for c in planned})
    )


def test_the_suite_builds_and_holds_a_third_out():
    names = [cell.settings["setting"] for cell in cells("experiment=suite", "estimator=auto")]
    assert len(names) == 3 * sum(name.startswith("test_") for name in names) >= 30


def test_experiments_can_be_swept_and_narrowed():
    assert len(cells("experiment=table5,table7")) == 82
    assert [cell.name for cell in cells("experiment=table5", "estimator=ih")] == ["ih"]


def test_lambda_reaches_a_hybrids_direct_method():
    (config,) = configs("estimator=dr", "estimator.q=tree", "lambda=0.3")
    (cell,) = blank_cells(config)
    assert build_estimator(config, cell).q.lam == 0.3


def test_a_key_may_hold_a_star(tmp_path):
    write(tmp_path, {"log.csv": "f_0,g_0,action,click,behavior_prob\n1,2,0,1,.5\n3,4,1,0,.5"})
    logs = "env=logs", f"env.path={tmp_path}/log.csv", "env.target=uniform", "estimator=wis"
    planned = configs(*logs, "+env.columns.obs_*=f_*,g_*", "+env.columns.reward=click")
    assert [config["env"]["columns"] for config in planned] == [
        {"obs_*": theirs, "reward": "click"} for theirs in ("f_*", "g_*")
    ]


def test_a_setting_keeps_its_environment(tmp_path):
    own = {
        "setting/small.yaml": "# @package _global_\nn_episodes: 8",
        "setting/inherited.yaml": "# @package _global_\ndefaults: [dev_grid]",
    }
    write(tmp_path, own)
    for setting, env in (("small", "toymc"), ("dev_grid", "gridworld")):
        (config,) = configs(f"setting={setting}", f"env={env}", config_dir=tmp_path)
        assert config["names"]["env"] == env
    with pytest.raises(SettingsError, match="in env=gridworld, but env=toymc"):
        configs("setting=inherited", "env=toymc", config_dir=tmp_path)


@pytest.mark.parametrize(
    ("overrides", "size"),
    [
        ("hydra/launcher=joblib", None),
        ("hydra/launcher=submitit_slurm", 1001),
        ("hydra/launcher=submitit_slurm hydra/sweeper=optuna", 1001),
        ("hydra/launcher=submitit_slurm hydra.sweeper.max_batch_size=5000", 5000),
    ],
)
def test_an_array_fits_slurms_default_limit(overrides, size):
    overrides = ["hydra.mode=MULTIRUN", *overrides.split()]
    config = Loader(search_path()).sweep_config("config", overrides, RunMode.MULTIRUN)
    assert batch_size(config) == size


def test_one_file_knows_hydras_private_code():
    private = re.compile(r"(from|import) hydra\.(\w+\.)*_")
    sources = (ROOT / "src").rglob("*.py")
    assert [x.name for x in sources if private.search(x.read_text())] == ["hydra_internals.py"]


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    """One folder for all, so that one runner serves them."""
    return tmp_path_factory.mktemp("empty")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("gamma=0.9,1.5", "gamma must be a number from 0 to 1, not 1.5"),
        ("n_episodes=0", "n_episodes must be a whole number"),
        ("env.horizon=0", "env.horizon must be a whole number"),
        ("gama=0.9", "did you mean gamma?"),
        ("+n_epsiodes=5", "did you mean n_episodes?"),
        ("env.horizn=5", "did you mean horizon?"),
        ("env=toymx", "toymc"),
        ("env.sparse_rewards=maybe", "must be of type bool"),
        ("estimator=dr estimator.q=wis", "not a DirectMethod"),
        ("estimator=dr estimator.q=fqee", "did you mean fqe?"),
        ("estimator=magic estimator.J=-3", "J must be"),
        ("estimator=ih estimator.batch_size=0", "batch_size must be"),
        ("estimator=is,wdr estimator.J=3", "estimator.J"),
        ("policy_pair.target=[0.5,0.2]", "sum to 0.7"),
        ("policy_pair.target=[0.5,0.25,0.25]", "has 2 actions"),
        ("env=mountaincar function_class=tabular", "needs discrete states"),
        ("env=cartpole env.id=Pendulum-v1", "behavior policy fails on this environment"),
        ("env=taxi policy_pair=mc0_mc1", "policy fails on this environment"),
        ("env=cartpole function_class=cnn", "needs channels, and images"),
        ("estimator=1", "takes a config"),
        ("seed=range(1000000000)", "at most 100,000 jobs"),
        ("setting=dev_grid env=toymc", "setting=dev_grid is a problem in env=gridworld"),
        ("setting=dev_grid env=toygraph", "but env=toygraph is chosen too"),
        ("experiment=suite env=toymc", "leave out one of them"),
        ("hydra.sweeper.max_batch_size=0", "max_batch_size must be at least 1"),
        ("mlflow.experiment=''", "mlflow.experiment must be a name"),
        (f"seed={2**63 - 5}", "seed must be a whole number"),
    ],
)
def test_mistakes_stop_the_run(overrides, message, empty):
    done = in_process(empty, "run", "-m", *overrides.split())
    assert done.returncode == 2
    assert message in done.stderr
    assert not list(empty.iterdir())


def test_a_methods_setting_applies_to_those_that_have_it():
    planned = cells("estimator.J=2,5,10", "estimator=magic,wdr,fqe", "q=[fqe]", "n_episodes=8,16")
    found = [(x.name, x.settings.get("estimator.J"), x.settings["n_episodes"]) for x in planned]
    each = [*(("magic_fqe", J) for J in (2, 5, 10)), ("wdr_fqe", None), ("fqe", None)]
    assert sorted(found) == sorted((*one, n) for one in each for n in (8, 16))

    both = "estimator.J=2,5", "estimator.batch_size=4,8,16", "estimator.q=tree"
    names = [cell.name for cell in cells("experiment=table5", *both)]
    assert len(names) == 17 + 1 + 2
    assert (names.count("magic_tree"), names.count("ih"), names.count("dr_tree")) == (2, 3, 1)
    assert len(cells("env=cartpole", "function_class=linear,nn", "function_class.budget=5,9")) == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("estimator=wdr,fqe estimator.J=2,5", "unknown key estimator.J"),
        ("estimator=fqe,ih estimator.batchsize=2", "did you mean batch_size"),
        ("estimator=fqe estimator.J=2", "unknown key estimator.J for estimator=fqe"),
        ("env=toygraph,toymc env.sparse_rewards=true", "unknown key env.sparse_rewards"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(overrides, message):
    with pytest.raises(SettingsError, match=message):
        configs(*overrides.split())


def test_a_job_frees_its_seeds_as_it_goes(tmp_path, monkeypatch, request):
    monkeypatch.setattr(garbage, "SHARE_OF_TIME", math.inf)  # always due
    (config,) = configs("env=cartpole", "env.horizon=5", "n_episodes=16", "n_seeds=4")
    gc.disable()
    request.addfinalizer(gc.enable)
    gc.freeze()  # so that only this job's objects are looked through
    alive = []

    def report(news):
        if isinstance(news, seed_loop.Cell) and news.trials:
            alive.append(sum(type(one) is SharedProblem for one in gc.get_objects()))

    monkeypatch.setattr(seed_loop, "WITNESS", mock.Mock())  # its hook cannot be removed
    seed_loop.Job(config, blank_cells(config), tmp_path, Store(tmp_path), report).run(tmp_path)
    assert alive == [1, 1, 1, 1]
