"""Finding and composing configs with Hydra."""

import pickle
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import ConfigRepository, IConfigRepository
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.default_element import ResultDefault
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from opelab.configs import BUILT_IN
from opelab.experiments.settings import GROUPS, SettingsError, q_names, suggestion


def search_path(config_dir: str | None = None) -> ConfigSearchPath:
    """The user's folder comes first, so that a config of theirs replaces a built-in's."""
    path = create_config_search_path(f"file://{BUILT_IN}")
    own = Path(config_dir or "conf").resolve()
    if config_dir is not None and not own.is_dir():
        raise SettingsError(f"--config-dir {config_dir}: there is no such folder")
    # An unasked ./conf with a root config is this checkout's, or another program's.
    if config_dir is not None or (own.is_dir() and not (own / "config.yaml").exists()):
        path.prepend("user", f"file://{own}", anchor="main")
    return path


class Loader(ConfigLoaderImpl):
    """Hydra's loader, doing once whatever jobs have in common."""

    def __init__(self, path: ConfigSearchPath) -> None:
        super().__init__(path)
        self._memory = _Memory()
        self.repository = _Repository(path, self._memory)
        self._parsed: dict[str, Override] = {}

    def sweep_config(self, name: str, overrides: list[str], mode: RunMode) -> DictConfig:
        """The config of the run as a whole. Values are set, and so checked, job by job."""
        parsed = [self._parse(text) for text in overrides]
        self.validate_sweep_overrides_legal(parsed, mode, from_shell=True)
        shaping = [o for o in parsed if self._is_choice(o) or o.is_hydra_override()]
        config = self.load_configuration(name, [str(o.input_line) for o in shaping], mode)
        config.hydra.overrides.task = [o.input_line for o in parsed if not o.is_hydra_override()]
        for override in parsed:
            if override not in shaping and not override.is_sweep_override():
                with suppress(HydraException):  # Hydra's own settings may refer to these
                    self._apply_overrides_to_config([override], config)
        return config

    def job_config(self, sweep: DictConfig, overrides: list[str]) -> DictConfig:
        """A job's config, complete in itself: with the names chosen, and its direct methods."""
        parsed = [self._parse(text) for text in overrides]
        choices = [override for override in parsed if self._is_choice(override)]
        lines = [str(override.input_line) for override in choices]
        config = self._memory.recall(tuple(lines), lambda: self.load_sweep_config(sweep, lines))
        for override in parsed:
            if not self._is_choice(override):
                _check_key(config, override)
                self._apply_overrides_to_config([override], config)
        naming = config.hydra.job.config.override_dirname
        config.hydra.job.override_dirname = get_overrides_dirname(
            parsed, naming.exclude_keys, naming.item_sep, naming.kv_sep
        )
        HydraConfig.instance().cfg = config  # for ${hydra:...}; set_config would copy it all
        with open_dict(config):
            chosen = config.hydra.runtime.choices
            config.names = {
                group: chosen[group] for group in (*GROUPS, "setting") if group in chosen
            }
            config.direct_methods = {
                name: self._direct_method(sweep, name)
                for name in q_names(config.get("estimator") or {})
            }
        return config

    def _parse(self, text: str) -> Override:
        if text not in self._parsed:
            self._parsed[text] = OverridesParser.create().parse_override(text)
        return self._parsed[text]

    def _is_choice(self, override: Override) -> bool:
        is_group = self.repository.group_exists(override.key_or_group)
        value = override.value()
        if is_group and not override.is_delete() and isinstance(value, int | float | None):
            raise SettingsError(
                f"{override.input_line}: {override.key_or_group} takes a config's name"
            )
        return is_group and not isinstance(value, dict)

    def _direct_method(self, sweep: DictConfig, name: str) -> Any:
        def load() -> Any:
            try:
                paths = [text for text in sweep.hydra.overrides.hydra if "searchpath" in text]
                overrides = [*paths, f"estimator={name}"]
                config = self.load_configuration(
                    sweep.hydra.job.config_name, overrides, RunMode.RUN
                )
            except MissingConfigException as error:
                choices = suggestion(name, list(error.options or []))
                raise SettingsError(f"estimator.q={name} is no estimator: {choices}") from None
            return OmegaConf.to_container(config.estimator)

        return self._memory.recall(("direct method", name), load)

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: IConfigRepository
    ) -> DictConfig:
        # Hydra's own configs come first, and take most of the time.
        merge = super()._compose_config_from_defaults_list
        own = list(takewhile(lambda part: str(part.config_path).startswith("hydra/"), defaults))
        key = ("hydra", tuple((part.config_path, part.package) for part in own))
        config = self._memory.recall(key, lambda: merge(own, repo))
        config.merge_with(merge(defaults[len(own) :], repo))
        return config


def _check_key(config: DictConfig, override: Override) -> None:
    """Hydra's own message advises adding a misspelt key with a plus."""
    parent, _, key = override.key_or_group.rpartition(".")
    section = OmegaConf.select(config, parent)
    if override.type == OverrideType.CHANGE and isinstance(section, DictConfig):
        known = [str(name) for name in section if name not in ("_target_", "hydra")]
        if key not in [*known, "_target_"]:
            choice = config.hydra.runtime.choices.get(parent)
            owner = f" for {parent}={choice}" if choice else ""
            raise SettingsError(
                f"unknown key {override.key_or_group}{owner}: {suggestion(key, known)}"
            )


class _Memory:
    """Fresh copies of remembered values. Unpickling a config is far quicker than deepcopy."""

    def __init__(self) -> None:
        self._pickles: dict[Hashable, bytes] = {}

    def recall(self, key: Hashable, build: Callable[[], Any]) -> Any:
        if key not in self._pickles:
            self._pickles[key] = pickle.dumps(build())
        return pickle.loads(self._pickles[key])

    def __deepcopy__(self, memo: object) -> _Memory:
        return self  # Hydra copies its repository for every composition


class _Repository(ConfigRepository):
    """Reads and parses each file once."""

    def __init__(self, path: ConfigSearchPath, memory: _Memory) -> None:
        super().__init__(path)
        self._memory = memory

    def load_config(self, config_path: str) -> ConfigResult | None:
        return self._recall(super().load_config, config_path)

    def group_exists(self, config_path: str) -> bool:
        return self._recall(super().group_exists, config_path)

    def config_exists(self, config_path: str) -> bool:
        return self._recall(super().config_exists, config_path)

    def _recall(self, method: Callable[[str], Any], path: str) -> Any:
        sources = tuple(source.path for source in self.sources)
        return self._memory.recall((method.__name__, sources, path), lambda: method(path))
