"""One job, as the runner sees it: an estimator config, run over the seeds.

It reports as it goes, so that nothing is lost if the process dies: which cells it is `Working` on,
each `Cell` that has changed with its new trials alone, and the fingerprints of the files it used.
"""

import errno
import json
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import configure_log, env_override, setup_globals
from omegaconf import OmegaConf

from opelab.data import Trajectories
from opelab.envs.rollouts import as_target
from opelab.estimators import DirectMethod, Estimator, Problem
from opelab.evaluation.decision import TARGET
from opelab.evaluation.evaluating import Run
from opelab.experiments.configs.settings import Config
from opelab.experiments.folder.witness import WITNESS
from opelab.experiments.running.components import build_estimator, build_function_class, check
from opelab.experiments.running.garbage import collect_if_due
from opelab.experiments.running.shared_work import Busy, SharedProblem, Store
from opelab.experiments.running.trials import save_learned, with_trial
from opelab.experiments.running.worker import Working
from opelab.experiments.worlds import Logs, Simulation, build_world
from opelab.files import WriteError
from opelab.function_classes import BestHeldOut
from opelab.report.cells import Cell

DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)

Report = Callable[[object], None]


def check_job(report: Report, config: Config, project: Path) -> None:
    # Code that exits is no mistake in the settings: its cells fail when they are run.
    with _building(report, config, project), suppress(SystemExit):
        check(config)


def run_job(
    report: Report, config: Config, cells: list[Cell], project: Path, shared: Path, hydra: Config
) -> None:
    """In the surroundings that Hydra gave the worker."""
    HydraConfig.instance().cfg = cast(Any, _OnRequest(config | {"hydra": hydra}))
    if hydra["job_logging"].get("root") or hydra["verbose"]:
        configure_log(cast(Any, HydraConfig.get().job_logging), HydraConfig.get().verbose)
    variables = HydraConfig.get().job.env_set if hydra["job"]["env_set"] else {}
    folder = Path(hydra["runtime"]["output_dir"])
    with env_override(variables), chdir(folder if hydra["job"]["chdir"] else project):
        Job(config, cells, folder, _store_in(shared), report).run(project)


_store_in = lru_cache(maxsize=1)(Store)


@dataclass
class _OnRequest:
    """What `HydraConfig.get` gives a user's code. To build it takes longer than a small job."""

    whole: Config

    @cached_property
    def hydra(self) -> Any:
        setup_globals()
        return OmegaConf.create(self.whole).hydra


@contextmanager
def _building(report: Report, config: Config, project: Path) -> Iterator[None]:
    version.setbase("1.3")
    WITNESS.watch(config, project)
    yield
    report(WITNESS.fingerprints())


class Job:
    def __init__(
        self, config: Config, cells: list[Cell], folder: Path, store: Store, report: Report
    ) -> None:
        self._config, self._folder, self._store, self._report = config, folder, store, report
        self._done = {(cell.name, trial.seed) for cell in cells for trial in cell.trials}
        self._cells = {cell.name: replace(cell, trials=[]) for cell in cells}  # until they fail
        self._estimators: dict[str, Estimator] = {}

    def run(self, project: Path) -> None:
        """A cell that raises keeps its traceback, and the others go on."""
        with _building(self._report, self._config, project):
            self._build()
        if self._cells:
            with self._working_on(*self._cells):
                self._prepare()
                self._add_truth()
                self._run_seeds()

    def _build(self) -> None:
        for name, cell in list(self._cells.items()):
            with self._working_on(name):
                self._estimators[name] = estimator = build_estimator(self._config, cell)
                self._update(replace(cell, is_direct=isinstance(estimator, DirectMethod)))
        with self._working_on(*self._cells):
            self._world = build_world(self._config)
            self._function_class = build_function_class(self._config)

    def _prepare(self) -> None:
        """Load whatever the estimator may use, so that no runtime counts it."""
        if self._world.shape or not isinstance(self._function_class, BestHeldOut):
            self._function_class.prepare()

    def _run_seeds(self) -> None:
        self._store.turn_to(self._key("n_episodes"))
        first = self._config["seed"]
        seeds = range(first, first + self._config["n_seeds"])
        # While another job fits a Q function that a cell needs, get on with the rest.
        for wait in (False, True):
            for seed in seeds:
                if names := [name for name in self._cells if (name, seed) not in self._done]:
                    self._run_seed(seed, names, wait=wait)
                    collect_if_due()

    def _run_seed(self, seed: int, names: list[str], *, wait: bool) -> None:
        self._report(Working(names))
        config, data = self._config, self._data(seed)
        if config["propensities"] == "estimated":
            data = replace(data, behavior_probs=None, behavior_dist=None)
        problems = self._world.problems(
            data,
            config["gamma"],
            function_class=self._function_class,
            history=config["history"],
            seed=seed,
            **self._world.interval_settings,
        )
        key = self._key("n_episodes", "gamma", "function_class", "history", "propensities")
        problem = SharedProblem(problems.pop(TARGET), store=self._store, key=key, wait=wait)
        # The other job has this seed's features too, so the seed's later cells are left to it.
        with suppress(Busy):
            for name in names:
                with self._working_on(name):
                    self._run_cell(name, problem, problems)

    def _run_cell(self, name: str, problem: SharedProblem, baselines: dict[str, Problem]) -> None:
        estimator, config = self._estimators[name], self._config
        seconds = problem.time_to_evaluate(estimator)
        estimate = problem.report(estimator, with_interval=config["intervals"])
        WITNESS.count_named_files()
        cell, stem = self._cells[name], None
        if problem.seed < config["seed"] + config["mlflow"]["artifact_seeds"]:
            stem = self._folder / name / f"seed_{problem.seed}"
            save_learned(stem.with_suffix(".npz"), estimate)
        cell = with_trial(cell, problem, estimate, seconds)
        if isinstance(self._world, Logs):
            from opelab.experiments.running.verdicts import with_verdict  # no simulator needs it

            run = Run(TARGET, problem, {name: estimator}, {name: estimate}, config["intervals"])
            cell = with_verdict(cell, run, baselines, self._world.risk, stem)
        self._update(cell)
        self._done.add((name, problem.seed))

    @contextmanager
    def _working_on(self, *names: str) -> Iterator[None]:
        """These cells fail if what follows raises, exits or dies."""
        self._report(Working(list(names)))
        try:
            yield
        except (Exception, SystemExit) as error:
            if isinstance(error, WriteError) or getattr(error, "errno", None) in DISK_FAULTS:
                raise  # not the job's fault, so it stays undone
            text = traceback.format_exc()
            if isinstance(error, SystemExit):
                text += f"it called sys.exit({'' if error.code is None else repr(error.code)})"
            for name in filter(self._cells.__contains__, names):
                self._update(replace(self._cells[name], traceback=text))
                del self._cells[name]

    def _update(self, cell: Cell) -> None:
        if WITNESS.has_news:
            self._report(WITNESS.fingerprints())
        self._report(cell)
        self._cells[cell.name] = replace(cell, trials=[])

    def _key(self, *also: str) -> str:
        return json.dumps([self._config[key] for key in ("env", "policy_pair", *also)])

    def _data(self, seed: int) -> Trajectories:
        world = self._world
        simulate = partial(world.episodes, self._config["n_episodes"], seed)
        if not isinstance(world, Simulation):
            return simulate()
        key = f"{self._key('n_episodes')} {seed}"
        return self._store.trajectories(
            key, simulate, partial(as_target, world.target), on_disk=world.is_slow
        )

    def _add_truth(self) -> None:
        def compute() -> dict[str, float]:
            truth = self._world.truth(self._config["gamma"], self._config["truth_episodes"])
            return {"truth": truth.value, "truth_error": truth.standard_error} if truth else {}

        found = self._store.get(self._key("gamma", "truth_episodes"), compute)
        for cell in list(self._cells.values()):
            self._update(replace(cell, **found))
