"""From a job's config to the objects that it describes."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from opelab.envs import Simulator
from opelab.estimators import DirectMethod, Estimator
from opelab.experiments.settings import (
    GROUPS,
    SCALARS,
    Config,
    SettingsError,
    check_values,
    flatten,
    q_names,
    suggestion,
)
from opelab.function_classes import FunctionClass
from opelab.policies import Policy, as_policy


@dataclass(frozen=True)
class World:
    simulator: Simulator
    behavior: Policy
    target: Policy


@dataclass(frozen=True)
class PlannedCell:
    name: str
    estimator: Estimator
    settings: Config


def check(config: Config) -> None:
    """Build all that the job needs, short of data, so that mistakes show before any job starts."""
    check_values(config)
    has_features = build_world(config).simulator.has_features
    with _explained("function_class"):
        build_function_class(config).check(has_features=has_features)
    build_cells(config)


def build_world(config: Config) -> World:
    return _world(json.dumps([config["env"], config["policy_pair"]]))


@lru_cache(maxsize=4)
def _world(description: str) -> World:
    env, pair = json.loads(description)
    horizon = env["horizon"]
    with _explained("env"):
        if "horizon" not in _parameters(env):
            del env["horizon"]
        _check_arguments("env", env)
        simulator = Simulator(instantiate(env, _partial_=True, _convert_="all"), horizon)
    with _explained("policy_pair"):
        policies = {}
        for role, source in pair.items():
            built = _build(f"policy_pair.{role}", source) if isinstance(source, dict) else source
            policies[role] = as_policy(built)
            simulator.check(policies[role], role)
    return World(simulator, **policies)


def build_function_class(config: Config) -> FunctionClass:
    return _build("function_class", config["function_class"], FunctionClass)


def build_cells(config: Config) -> list[PlannedCell]:
    """One cell, or for a hybrid one for each direct method that it names."""
    name, section = config["names"]["estimator"], config["estimator"]
    settings: Config = {}
    for group in GROUPS:
        settings |= {group: config["names"][group], **flatten(config[group], group)}
    settings |= {key: config[key] for key in SCALARS}
    if not q_names(section):
        return [PlannedCell(name, _build("estimator", section, Estimator), settings)]

    cells = []
    own = {key: value for key, value in section.items() if key != "q"}
    for q_name in q_names(section):
        q_section = config["direct_methods"][q_name]
        q = _build(f"estimator.q={q_name}", q_section, DirectMethod)
        # Hydra would turn a dataclass argument into a config, so q is passed in afterwards.
        with _explained("estimator"):
            _check_arguments("estimator", own)
            hybrid = instantiate(own, _partial_=True, _convert_="all")(q=q)
        q_settings = {"estimator.q": q_name, **flatten(q_section, "estimator.q")}
        cells.append(PlannedCell(f"{name}_{q_name}", hybrid, settings | q_settings))
    return cells


def _build(key: str, section: Config, kind: type = object) -> Any:
    with _explained(key):
        _check_arguments(key, section)
        built = instantiate(section, _convert_="all")
    if not isinstance(built, kind):
        raise SettingsError(f"{key}: {type(built).__name__} is not a {kind.__name__}")
    return built


def _parameters(section: Config) -> dict[str, inspect.Parameter]:
    if "_target_" not in section:
        raise ValueError("its config needs a _target_: the class to build")
    return dict(inspect.signature(get_object(section["_target_"])).parameters)


def _check_arguments(key: str, section: Config) -> None:
    """Python would take "maybe" as true, and 2.5 as a count."""
    parameters = _parameters(section)
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    accepted: dict[type, tuple[type, ...]] = {bool: (bool,), int: (int,), float: (int, float)}
    for name, value in section.items():
        if name in parameters:
            wanted = parameters[name].annotation
            if wanted in accepted and type(value) not in accepted[wanted]:
                raise SettingsError(f"{key}.{name} must be of type {wanted.__name__}, not {value}")
        elif not (open_ended or name.startswith("_")):
            raise SettingsError(f"unknown key {key}.{name}: {suggestion(name, list(parameters))}")


@contextmanager
def _explained(key: str) -> Iterator[None]:
    """Whatever goes wrong in building is a mistake in this part of the config."""
    try:
        yield
    except SettingsError:
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, InstantiationException) else None
        raise SettingsError(f"{key}: {cause or error}") from error
