"""Where the built-in configs are, and how a name in one becomes an object."""

import sys
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from opelab.errors import DataError

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the configs inside the package, and a checkout at its root.
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def imported(module: str, attributes: str) -> Any:
    """From an installed module, or from one in the working folder."""
    if not module.startswith("opelab.") and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return reduce(getattr, attributes.split("."), import_module(module))
    except Exception as error:
        raise DataError(f"{module}:{attributes} cannot be imported: {error!r}") from error
