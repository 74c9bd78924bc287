"""The environment and policies that a sweep's overrides name."""

from hydra.types import RunMode

from opelab.experiments.configs.jobs import Planner
from opelab.experiments.configs.loader import make_loader
from opelab.experiments.configs.settings import Config
from opelab.experiments.worlds import World, build_world


def world_of(*overrides: str) -> tuple[Config, World]:
    loader = make_loader()
    planner = Planner(loader, loader.sweep_config("config", list(overrides), RunMode.RUN))
    config = planner.grid()[0].config
    return config, build_world(config)
