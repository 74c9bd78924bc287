"""The contexts of Vowpal Wabbit's decisions, as feature columns.

Objects and arrays nest, and keys that begin with an underscore are not features. The features are
sparse: a number that a line lacks is 0.
"""

import warnings
from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np

from opelab.data.libraries.json_lines import Record
from opelab.data.libraries.layout import Columns

# Words and hashed ids have no bound, and columns are dense.
MAX_FEATURES = 500


class Contexts:
    """The shared features, and the actions' own where those change from line to line."""

    def __init__(self) -> None:
        self._rows = 0
        self._shared = Features()
        self._of_actions: Features | None = Features()  # None once there are too many
        self._first_actions: Any = None
        self._actions_vary = False

    def add(self, context: Record) -> None:
        row, actions = self._rows, context.get("_multi")
        self._rows += 1
        self._shared.add(row, ("obs",), context.items())
        if row == 0:
            self._first_actions = actions
        if not self._actions_vary and actions != self._first_actions:
            self._actions_vary = True
            for earlier in range(row):
                self._add_actions(earlier, self._first_actions)
        if self._actions_vary:
            self._add_actions(row, actions)

    def _add_actions(self, row: int, actions: Any) -> None:
        if self._of_actions is not None and isinstance(actions, list):
            self._of_actions.add(row, ("obs", "action"), enumerate(actions, 1))
            if len(self._of_actions.found) > MAX_FEATURES:
                self._of_actions = None

    def columns(self) -> Columns:
        features = list(self._shared.found.values())
        if len(features) > MAX_FEATURES:
            warnings.warn(
                f"the contexts have {len(features)} features, and the states keep the "
                f"{MAX_FEATURES} that most lines have",
                stacklevel=2,
            )
            features = sorted(features, key=lambda feature: -len(feature.rows))[:MAX_FEATURES]
        if self._of_actions is None:
            warnings.warn(
                f"the actions in '_multi' have over {MAX_FEATURES} features in all, so the states "
                "leave them out, and models know an action only by its place in the list",
                stacklevel=2,
            )
        else:
            features += self._of_actions.found.values()
        columns: Columns = {}
        for feature in sorted(features, key=Feature.sort_key):
            name = "_".join("_".join(map(str, feature.path)).casefold().split())
            while name in columns:  # as from "Age" and "age", or a key with numbers and text
                name += "_"
            columns[name] = feature.column(self._rows)
        return columns


class Features:
    def __init__(self) -> None:
        self.found: dict[tuple[object, ...], Feature] = {}

    def add(self, row: int, path: tuple[str | int, ...], items: Iterable[tuple[Any, Any]]) -> None:
        for key, value in items:
            kind = type(value)
            if type(key) is str and key.startswith("_"):
                if key == "_text" and kind is str:
                    words = value.split()
                    self.add(row, (*path, "text"), ((w.lstrip("_"), 1) for w in words))
            elif kind is dict:
                self.add(row, (*path, key), value.items())
            elif kind is list:
                self.add(row, (*path, key), enumerate(value))
            elif value is not None:
                if (feature := self.found.get(name := (path, key, kind is str))) is None:
                    feature = self.found[name] = Feature((*path, key))
                if kind is str:
                    value = feature.categories.setdefault(value, len(feature.categories))
                feature.rows.append(row)
                feature.values.append(value)


class Feature:
    __slots__ = ("categories", "path", "rows", "values")

    def __init__(self, path: tuple[str | int, ...]) -> None:
        self.path = path
        self.rows, self.values = array("i"), array("d")
        self.categories: dict[str, int] = {}  # if it is text, the values are places among these

    def sort_key(self) -> tuple[list[str], bool]:
        """An order that does not depend on which line comes first."""
        names = [key if isinstance(key, str) else f"{key:09}" for key in self.path]
        return names, bool(self.categories)

    def column(self, n_rows: int) -> Any:
        import pyarrow as pa

        rows, values = np.asarray(self.rows), np.asarray(self.values)
        if not self.categories:
            return np.bincount(rows, values, n_rows)  # a repeated word counts each time
        codes = np.full(n_rows, -1, dtype=np.int32)
        codes[rows] = values
        return pa.DictionaryArray.from_arrays(codes, list(self.categories), mask=codes < 0)
