"""Handing a sweep's jobs to Hydra's launcher."""

import os
from collections.abc import Sequence
from typing import Any, cast

from hydra._internal.callbacks import Callbacks
from hydra.core.config_loader import ConfigLoader
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from opelab.experiments.composition import Loader
from opelab.experiments.folder import SweepFolder, read_job
from opelab.experiments.planning import plan_job
from opelab.experiments.task import SUBFOLDER, PlanReader, Task, TravelLight, start_worker


class Launcher:
    def __init__(self, sweep: SweepFolder, config: DictConfig) -> None:
        config.hydra.sweep.dir = str(sweep.path)
        self._sweep, self._config, self._task = sweep, config, Task(sweep.shared)
        self._callbacks = Callbacks(config)
        self._callbacks.callbacks.insert(0, TravelLight())  # at a job's end, the first goes last
        self._context = HydraContext(cast(ConfigLoader, PlanReader()), self._callbacks)

    def finish(self) -> None:
        """Run the jobs that have no result."""
        callbacks, config = self._callbacks, self._config
        if not (missing := self._sweep.missing()):
            return
        if config.hydra.mode == RunMode.RUN:
            job = PlanReader().load_sweep_config(config, self._overrides(missing[0]))
            callbacks.on_run_start(config=config)
            returns = [
                run_job(self._task, job, "hydra.sweep.dir", "hydra.sweep.subdir", self._context)
            ]
            callbacks.on_run_end(config=config, job_return=returns[0])
        else:
            callbacks.on_multirun_start(config=config)
            returns = list(self._run(missing, 0))
            callbacks.on_multirun_end(config=config)
        for returned in returns:
            _ = (
                returned.return_value
            )  # a job keeps its estimator's errors; this raises the machine's

    def search(self, loader: Loader) -> None:
        """Let a sweeper such as Optuna's choose jobs from the results so far."""
        context = HydraContext(loader, self._callbacks)
        sweeper: Any = Plugins.instance().instantiate_sweeper(
            hydra_context=context, task_function=self._task, config=self._config
        )
        # Its jobs come through `launch` below, to be checked and recorded like any others.
        self._loader = loader
        getattr(sweeper, "sweeper", sweeper).launcher = self
        sweeper.sweep(list(self._config.hydra.overrides.task))

    def launch(self, batch: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        jobs = [
            plan_job(
                self._loader.job_config(self._config, list(overrides)), list(overrides), number
            )
            for number, overrides in enumerate(batch, initial_job_idx)
        ]
        self._sweep.add(jobs)
        return self._run([job.subfolder for job in jobs], initial_job_idx)

    def _run(self, jobs: list[str], first_number: int) -> Sequence[JobReturn]:
        launcher: Any = Plugins.instance().instantiate_launcher(
            self._context, self._task, self._config
        )
        if hasattr(launcher, "joblib"):
            launcher.joblib.update(initializer=start_worker, initargs=(os.getpid(),))
            if launcher.joblib["n_jobs"] == -1 and len(jobs) < (os.cpu_count() or 1):
                launcher.joblib["n_jobs"] = len(jobs)  # idle workers still cost their start-up
        return launcher.launch([self._overrides(job) for job in jobs], first_number)

    def _overrides(self, job: str) -> list[str]:
        return [*read_job(self._sweep.path / job).overrides, SUBFOLDER + job]
