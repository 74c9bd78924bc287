"""Going on with a sweep that release 0.1.0 began, without mixing its estimators and today's.

Where a setting gives that release's estimator, the remaining jobs get the setting. Where none
does, they get another name than the finished ones have.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace

from opelab.experiments.configs.settings import Config, PlannedJob
from opelab.report.cells import Cell

SUFFIX = "_new"
NOTE = (
    "this sweep has no fingerprints, so your logs and code are taken to be as they were. "
    f"An estimator that has changed since its first results goes on as <name>{SUFFIX}"
)
PRINTED_RETURNS = {"normalise_returns": False}  # then the only kind
_ON_RETURNS = ("Reg", "MRDR")
_WITHOUT_A_FIT = ("Naive", "ImportanceSampling")
_CHANGED_ON_TABLES = ("Auto", "OPERA", "DoubleRL")


def continued(job: PlannedJob, finished: Mapping[str, Sequence[Cell]]) -> PlannedJob:
    """`finished` has that release's results, by the name of their estimator config."""
    config = deepcopy(job.config)
    for section in (config["estimator"], *config["direct_methods"].values()):
        if _built_in(section) in _ON_RETURNS:
            section |= PRINTED_RETURNS
    if (cells := finished.get(config["names"]["estimator"])) and _has_changed(config, cells):
        config["names"]["estimator"] += SUFFIX
    return replace(job, config=config)


def with_unstated_settings(cell: Cell) -> Cell:
    """A cell of that release, with the settings that tell it from one of today's."""
    prefix = "estimator.q" if "estimator.q" in cell.settings else "estimator"
    if cell.settings[prefix] not in map(str.lower, _ON_RETURNS):
        return cell
    unstated = {f"{prefix}.{key}": value for key, value in PRINTED_RETURNS.items()}
    return replace(cell, settings=cell.settings | unstated)


def _has_changed(config: Config, cells: Sequence[Cell]) -> bool:
    if config["intervals"] or config["propensities"] == "estimated":
        return True
    estimator = _built_in(config["estimator"])
    if estimator in _WITHOUT_A_FIT:
        return False
    if estimator == "IH" and (
        config["estimator"].get("batch_size") == "auto" or any(map(_may_lack_support, cells))
    ):
        return True
    return estimator in _CHANGED_ON_TABLES or _built_in(config["function_class"]) != "Tabular"


def _may_lack_support(cell: Cell) -> bool:
    """A user's log has no true value, and need not say which actions were possible."""
    return cell.truth is None or "unsupported_mass" in cell.metrics


def _built_in(section: Config) -> str | None:
    module, _, name = section.get("_target_", "").rpartition(".")
    return name if module.startswith("opelab.") else None
