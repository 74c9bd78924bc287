"""Estimators by name. The configs in conf/estimator are the catalogue, here as in a sweep."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from opelab.configs import BUILT_IN, imported
from opelab.data import DataError
from opelab.estimators import FQE, DirectMethod, Estimator
from opelab.function_classes import BestHeldOut, FunctionClass


def estimator_named(name: str, given: DirectMethod | None = None) -> Estimator:
    """A config, or a hybrid on a direct method, as in wdr_reg. A hybrid alone rests on the `given`
    Q, or else on FQE's."""
    configs = _configs("estimator")
    if name == "direct" and given:
        return given
    if name not in configs and (own := _own_estimator(name)):
        configs = {**configs, name: own}
    if name == "auto":
        return _build(configs[name], given=given)
    if name in configs:
        return _build(configs[name], **({"q": given or FQE()} if "q" in configs[name] else {}))
    hybrid, _, direct = name.partition("_")
    is_known = direct in configs or _own_estimator(direct)
    if "q" in configs.get(hybrid, ()) and is_known and _is_direct(direct):
        return _build(configs[hybrid], q=estimator_named(direct))
    raise DataError(
        f"there is no estimator '{name}'; choose from {', '.join(configs)}, or one like wdr_reg"
    )


def name_of(estimator: Estimator) -> str:
    hybrids = [name for name, config in _configs("estimator").items() if "q" in config]
    names = [name for name in _configs("estimator") if name not in hybrids]
    names += [f"{hybrid}_{name}" for hybrid in hybrids for name in names if _is_direct(name)]
    known = (name for name in names if estimator_named(name) == estimator)
    return next(known, type(estimator).__name__.lower())


def _is_direct(name: str) -> bool:
    return isinstance(estimator_named(name), DirectMethod)


def function_class_named(name: str) -> FunctionClass:
    configs = _configs("function_class")
    if name not in configs:
        raise DataError(f"the function class must be one of {', '.join(configs)}")
    return _build(configs[name]) if configs[name] else BestHeldOut()


@cache
def _configs(group: str) -> dict[str, Mapping[str, Any]]:
    return {path.stem: _read(path) for path in sorted((BUILT_IN / group).glob("*.yaml"))}


def _own_estimator(name: str) -> Mapping[str, Any] | None:
    path = Path("conf", "estimator", f"{name}.yaml")
    return _read(path) if name.isidentifier() and path.is_file() else None


def _read(path: Path) -> Mapping[str, Any]:
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def _build(config: Mapping[str, Any], **given: Any) -> Any:
    """A setting that a sweep would take from its root config keeps the class's default."""
    settings = {
        key: value
        for key, value in config.items()
        if key not in ("_target_", "defaults") and not str(value).startswith("${")
    }
    module, _, attribute = config["_target_"].rpartition(".")
    return imported(module, attribute)(**settings | given)
