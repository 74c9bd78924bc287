"""From a command line to the list of jobs, each composed and checked."""

import math
from collections.abc import Iterator
from itertools import islice

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from opelab.experiments.building import check
from opelab.experiments.composition import Loader
from opelab.experiments.folder import PlannedJob
from opelab.experiments.settings import SettingsError, resolve

MAX_JOBS = 100_000


def plan(loader: Loader, sweep: DictConfig) -> list[PlannedJob]:
    jobs = [
        plan_job(loader.job_config(sweep, overrides), overrides, number)
        for number, overrides in enumerate(_expand(loader, sweep))
    ]
    if not jobs:
        raise SettingsError("the sweep has no jobs: a glob or a range matched nothing")
    if len({job.subfolder for job in jobs}) < len(jobs):
        raise SettingsError("hydra.sweep.subdir must give each job a folder of its own")
    return jobs


def plan_job(config: DictConfig, overrides: list[str], number: int) -> PlannedJob:
    config.hydra.job.num = number
    job = PlannedJob(str(config.hydra.sweep.subdir), overrides, resolve(config))
    check(job.config)
    return job


def _expand(loader: Loader, sweep: DictConfig) -> Iterator[list[str]]:
    """Each job's overrides: every combination of the values listed in the config or typed."""
    for overrides in _combinations(loader, sweep, list(sweep.hydra.overrides.task)):
        # With experiment=a,b the lists are in each experiment, and not in the sweep's config.
        chosen = [text for text in overrides if text.startswith("experiment=")]
        if chosen and not _listed(sweep):
            yield from _combinations(loader, loader.job_config(sweep, chosen), overrides)
        else:
            yield overrides


def _combinations(loader: Loader, config: DictConfig, typed: list[str]) -> list[list[str]]:
    listed = [f"{key}={values}" for key, values in _listed(config).items()]
    parsed = OverridesParser.create(loader).parse_overrides([*listed, *typed])
    if any(override.is_interval_sweep() for override in parsed):
        raise SettingsError("an interval needs a search: add hydra/sweeper=optuna")
    last = {override.get_key_element(): override for override in parsed}.values()
    sweeps = (override.sweep_iterator() for override in last if override.is_discrete_sweep())
    if math.prod(len(list(islice(values, MAX_JOBS + 1))) for values in sweeps) > MAX_JOBS:
        raise SettingsError(f"a sweep may have at most {MAX_JOBS:,} jobs")
    return BasicSweeper.split_arguments(parsed, None)[0]


def _listed(config: DictConfig) -> dict[str, str]:
    return dict(config.hydra.sweeper.params or {})
