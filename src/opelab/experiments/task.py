"""What Hydra's launcher runs in each worker."""

import gc
import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf, open_dict

from opelab.experiments.folder import read_job, write_cells
from opelab.experiments.settings import resolve

SUBFOLDER = "hydra.sweep.subdir="


@dataclass(frozen=True)
class PlanReader:
    """Stands in for Hydra's loader in a worker, so that no job is composed twice.

    The last override names the job's folder, where the parent has left its config.
    """

    def load_sweep_config(self, sweep: DictConfig, overrides: list[str]) -> DictConfig:
        subfolder = overrides[-1].removeprefix(SUBFOLDER)
        job = read_job(Path(sweep.hydra.sweep.dir, subfolder))
        config = OmegaConf.create(job.config)
        with open_dict(config):
            config.hydra = sweep.hydra
        config.hydra.sweep.subdir = subfolder
        config.hydra.overrides.task = job.overrides
        config.hydra.runtime.choices.update(job.config["names"])
        OmegaConf.copy_cache(sweep, config)
        return config


@dataclass(frozen=True)
class Task:
    """Runs a job and writes its result file. MLflow stays unloaded."""

    shared_folder: Path

    def __call__(self, config: DictConfig) -> float:
        """The lowest MSE among the job's cells, for sweepers that search."""
        from opelab.experiments.job import Job
        from opelab.experiments.sharing import Store

        folder = Path(HydraConfig.get().runtime.output_dir)
        cells = Job(resolve(config), folder, Store(self.shared_folder)).run()
        write_cells(folder, cells)
        return min(cell.metrics.get("mse", float("inf")) for cell in cells)


class TravelLight(Callback):
    """Launchers keep every job's return, and its two configs weigh a third of a megabyte."""

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        job_return.cfg = job_return.hydra_cfg = None


def start_worker(parent: int) -> None:
    """A joblib worker would outlive a killed parent by minutes."""

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    gc.set_threshold(100_000, 20, 20)  # imports and configs make many objects, and little garbage
