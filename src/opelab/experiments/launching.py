"""Handing a sweep's jobs to Hydra's launcher."""

from typing import cast

from hydra._internal.callbacks import Callbacks
from hydra.core.config_loader import ConfigLoader
from hydra.core.plugins import Plugins
from hydra.core.utils import run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from opelab.experiments.folder import SweepFolder, read_job
from opelab.experiments.task import SUBFOLDER, PlanReader, Task, TravelLight


def launch(sweep: SweepFolder, config: DictConfig) -> None:
    config.hydra.sweep.dir = str(sweep.path)
    OmegaConf.save(config, sweep.path / "multirun.yaml")
    callbacks = Callbacks(config)
    callbacks.callbacks.insert(0, TravelLight())  # at a job's end, the first is called last
    context = HydraContext(cast(ConfigLoader, PlanReader()), callbacks)
    task = Task(sweep.shared)
    batch = [[*read_job(sweep.path / job).overrides, SUBFOLDER + job] for job in sweep.jobs]

    if config.hydra.mode == RunMode.RUN:
        job = PlanReader().load_sweep_config(config, batch[0])
        callbacks.on_run_start(config=config)
        returns = [run_job(task, job, "hydra.sweep.dir", "hydra.sweep.subdir", context)]
        callbacks.on_run_end(config=config, job_return=returns[0])
    else:
        launcher = Plugins.instance().instantiate_launcher(context, task, config)
        callbacks.on_multirun_start(config=config)
        returns = list(launcher.launch(batch, initial_job_idx=0))
        callbacks.on_multirun_end(config=config)
    for returned in returns:
        _ = (
            returned.return_value
        )  # a job keeps its estimator's errors, so this raises the machine's
