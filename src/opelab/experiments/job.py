"""One job: an estimator config, run over the seeds."""

import errno
import json
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from opelab.data import Trajectories
from opelab.estimators import MAGIC, DirectMethod
from opelab.evaluation.question import make_problem
from opelab.experiments.building import PlannedCell, build_cells, build_function_class
from opelab.experiments.recording import add_trial, save_learned
from opelab.experiments.settings import Config
from opelab.experiments.sharing import Busy, SharedProblem, Store
from opelab.experiments.warm_up import warm_up
from opelab.experiments.worlds import build_world
from opelab.function_classes import BestHeldOut
from opelab.report.cells import Cell

DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class Job:
    def __init__(self, config: Config, folder: Path, store: Store) -> None:
        self._config, self._folder, self._store = config, folder, store
        self._planned, self._function_class = build_cells(config), build_function_class(config)
        self._cells = {
            cell.name: Cell(cell.name, cell.settings, isinstance(cell.estimator, DirectMethod))
            for cell in self._planned
        }

    def run(self) -> list[Cell]:
        """A cell that raises keeps its traceback, and the others go on."""
        try:
            self._run_seeds()
        except Exception as error:
            for cell in self._planned:
                self._fail(cell, error)
        return [
            replace(cell, trials=sorted(cell.trials, key=lambda trial: trial.seed))
            for cell in self._cells.values()
        ]

    def _run_seeds(self) -> None:
        config = self._config
        self._prepare()
        # One thread, so that sums add up in one order however many workers there are.
        with threadpool_limits(1):
            self._add_truth()
            seeds = range(config["seed"], config["seed"] + config["n_seeds"])
            # While another job fits a Q function that a cell needs, get on with the rest.
            postponed = {seed: self._run_seed(seed, self._planned, wait=False) for seed in seeds}
            for seed, cells in postponed.items():
                if cells:
                    self._run_seed(seed, cells, wait=True)

    def _prepare(self) -> None:
        """Load whatever the estimator may use, so that no runtime counts it."""
        estimator, function_class = self._planned[0].estimator, self._function_class
        warm_up(with_solver=isinstance(estimator, MAGIC))
        if build_world(self._config).shape or not isinstance(function_class, BestHeldOut):
            function_class.prepare()

    def _run_seed(self, seed: int, cells: list[PlannedCell], *, wait: bool) -> list[PlannedCell]:
        config = self._config
        world, data = build_world(config), self._data(seed)
        if config["propensities"] == "estimated":
            data = replace(data, behavior_probs=None, behavior_dist=None)
        alone = make_problem(
            data,
            config["gamma"],
            function_class=self._function_class,
            history=config["history"],
            seed=seed,
            **world.interval_settings,
        )
        key = self._key("n_episodes", "gamma", "function_class", "history", "propensities")
        problem = SharedProblem(alone, store=self._store, key=key, wait=wait)
        postponed = []
        for cell in cells:
            try:
                if self._cells[cell.name].traceback is None:
                    self._run_cell(cell, problem)
            except Busy:
                postponed.append(cell)
            except Exception as error:
                self._fail(cell, error)
        return postponed

    def _run_cell(self, planned: PlannedCell, problem: SharedProblem) -> None:
        seconds = problem.time_to_evaluate(planned.estimator)
        estimate = problem.report(planned.estimator, with_interval=self._config["intervals"])
        add_trial(self._cells[planned.name], problem, estimate, seconds)
        if problem.seed < self._config["seed"] + self._config["mlflow"]["artifact_seeds"]:
            save_learned(self._folder / planned.name / f"seed_{problem.seed}.npz", estimate)

    def _fail(self, planned: PlannedCell, error: Exception) -> None:
        if isinstance(error, OSError) and error.errno in DISK_FAULTS:
            raise error  # not the job's fault, so it stays undone
        cell = self._cells[planned.name]
        self._cells[cell.name] = replace(cell, traceback=cell.traceback or traceback.format_exc())

    def _key(self, *also: str) -> str:
        return json.dumps([self._config[key] for key in ("env", "policy_pair", *also)])

    def _data(self, seed: int) -> Trajectories:
        world = build_world(self._config)
        simulate = partial(world.episodes, self._config["n_episodes"], seed)
        if not world.is_slow:
            return simulate()
        return self._store.trajectories((self._key("n_episodes"), seed), simulate, world.target)

    def _add_truth(self) -> None:
        def compute() -> dict[str, float]:
            truth = build_world(config).truth(config["gamma"], config["truth_episodes"])
            return {"truth": truth.value, "truth_error": truth.standard_error} if truth else {}

        config = self._config
        found = self._store.get(self._key("gamma", "truth_episodes"), compute)
        for name, cell in self._cells.items():
            self._cells[name] = replace(cell, **found)
