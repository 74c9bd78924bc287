"""Off-policy evaluation: what a policy is worth, from another policy's logs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opelab.api import compare, evaluate
    from opelab.data import DataError, Trajectories
    from opelab.data.writing import write_logs
    from opelab.evaluation.loading import read_logs

__all__ = ["DataError", "Trajectories", "compare", "evaluate", "read_logs", "write_logs"]

_HOMES = {
    "DataError": "data",
    "Trajectories": "data",
    "compare": "api",
    "evaluate": "api",
    "read_logs": "evaluation.loading",
    "write_logs": "data.writing",
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that the command line starts without numpy.
    if name not in _HOMES:
        raise AttributeError(f"module 'opelab' has no attribute {name!r}")
    return getattr(import_module(f"opelab.{_HOMES[name]}"), name)
