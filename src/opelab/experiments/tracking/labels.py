"""How a sweep's runs are named, so that MLflow's table and charts tell them apart."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from omegaconf import OmegaConf

from opelab.experiments.configs.settings import PlannedJob
from opelab.experiments.folder.layout import CONFIG_FILE, SweepFolder, read_job
from opelab.report.cells import Cell, varying
from opelab.report.wording import shortened

IN_CELL_NAME = ("estimator", "q", "estimator.q")
CUTS = (4, 24), (8, 48)  # to so many digits of a number, or characters of other text
COMMAND_LENGTH, SHORT_ID = 160, 8


class Labels:
    def __init__(self, sweep: SweepFolder) -> None:
        hydra: Any = OmegaConf.to_container(OmegaConf.load(sweep.path / CONFIG_FILE).hydra)
        typed: list[str] = hydra["overrides"]["task"]
        jobs = [read_job(sweep.path / job) for job in sweep.jobs]
        planned = [_values(job.overrides) for job in jobs]
        if hydra["sweeper"]["_target_"].endswith(".BasicSweeper"):
            swept = varying(planned)
        else:  # a search has yet to choose its jobs
            listed = (hydra["sweeper"].get("params") or {}).items()
            swept = _searched([*(f"{key}={values}" for key, values in listed), *typed])
        self._swept = [key for key in swept if key not in IN_CELL_NAME]
        self._known: dict[str, set[str]] = defaultdict(set)
        for values in planned:
            for key in values.keys() & self._swept:
                self._known[key].add(values[key])
        self._brief = {key: _brief(texts) for key, texts in self._known.items()}
        command = shortened(" ".join(typed), COMMAND_LENGTH) or "defaults"
        self.title = f"{command} ({sweep.id[:SHORT_ID]})"

    def name(self, cell: Cell, job: PlannedJob) -> str:
        """As in `magic_fqe J=5`. An estimator that lacks a swept key goes without it."""
        words = [cell.name]
        for key, text in _values(job.overrides).items():
            if key in self._swept:
                if text not in self._known[key]:
                    self._known[key].add(text)
                    self._brief[key] = _brief(self._known[key])
                words.append(f"{key.removeprefix('estimator.')}={self._brief[key][text]}")
        return " ".join(words)

    def swept_numbers(self, cell: Cell) -> dict[str, float]:
        values = {key: cell.settings.get(key) for key in self._swept}
        return {key: x for key, x in values.items() if x is not None and type(x) in (int, float)}


def _values(overrides: list[str]) -> dict[str, str]:
    pairs = (text.lstrip("+").partition("=") for text in overrides)
    return {key: value for key, _, value in pairs}


def _searched(overrides: list[str]) -> list[str]:
    from hydra.core.override_parser.overrides_parser import OverridesParser

    last = {one.key_or_group: one for one in OverridesParser.create().parse_overrides(overrides)}
    return [key for key, override in last.items() if override.is_sweep_override()]


def _brief(texts: Collection[str]) -> dict[str, str]:
    """Each of a key's values, cut no shorter than keeps them apart."""
    for digits, length in CUTS:
        brief = {text: _cut(text, digits, length) for text in texts}
        if len(set(brief.values())) == len(brief):
            return brief
    return {text: text for text in texts}


def _cut(text: str, digits: int, length: int) -> str:
    if re.fullmatch(r"-?\d+\.\d{10,}(e[-+]?\d+)?", text):  # as a search draws them
        return f"{float(text):.{digits}g}"
    return shortened(text, length)
