"""From a job's config to its cells and its function class."""

from dataclasses import dataclass

from hydra.utils import instantiate

from opelab.estimators import DirectMethod, Estimator
from opelab.experiments.instantiation import build, check_arguments, explained
from opelab.experiments.settings import GROUPS, SCALARS, Config, check_values, flatten, q_names
from opelab.experiments.worlds import build_world
from opelab.function_classes import BestHeldOut, FunctionClass


@dataclass(frozen=True)
class PlannedCell:
    name: str
    estimator: Estimator
    settings: Config


def check(config: Config) -> None:
    """Build all that the job needs, so that mistakes show before any job starts."""
    check_values(config)
    shape = build_world(config).shape
    with explained("function_class"):
        build_function_class(config).check(shape)
    build_cells(config)


def build_function_class(config: Config) -> FunctionClass:
    if not config["function_class"]:
        return BestHeldOut()
    return build("function_class", config["function_class"], FunctionClass)


def build_cells(config: Config) -> list[PlannedCell]:
    """One cell, or for a hybrid one for each direct method that it names."""
    name, section = config["names"]["estimator"], config["estimator"]
    settings: Config = {}
    if config["names"].get("setting"):
        settings["setting"] = config["names"]["setting"]
    for group in GROUPS:
        settings |= {group: config["names"][group], **flatten(config[group], group)}
    settings |= {key: config[key] for key in SCALARS}
    if "env.path" in settings:
        del settings["n_episodes"]  # the log decides
    if not q_names(section):
        return [PlannedCell(name, build("estimator", section, Estimator), settings)]

    cells = []
    own = {key: value for key, value in section.items() if key != "q"}
    for q_name in q_names(section):
        q_section = config["direct_methods"][q_name]
        q = build(f"estimator.q={q_name}", q_section, DirectMethod)
        # Hydra would turn a dataclass argument into a config, so q is passed in afterwards.
        with explained("estimator"):
            check_arguments("estimator", own)
            hybrid = instantiate(own, _partial_=True, _convert_="all")(q=q)
        q_settings = {"estimator.q": q_name, **flatten(q_section, "estimator.q")}
        cells.append(PlannedCell(f"{name}_{q_name}", hybrid, settings | q_settings))
    return cells
