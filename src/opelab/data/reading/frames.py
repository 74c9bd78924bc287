"""Data frames and dicts of columns, as Arrow columns."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import numpy as np
import pyarrow as pa

from opelab.data.reading.names import Names
from opelab.data.reading.source import Cells, Source
from opelab.errors import DataError


def read_frame(frame: Any, names: Names, name: str) -> Source:
    given = [(str(header), values) for header, values in _columns(frame)]
    for header, values in given:
        if isinstance(values, str | Mapping | set) or not _has_rows(values):
            problem = f"this {type(values).__name__} is no column; give a list or an array"
            raise DataError(problem, column=header)
    if len(lengths := {len(values) for _, values in given} or {0}) != 1:
        raise DataError("its columns differ in length; give each one entry for every row")
    columns = [(x, _cells(values) if names.wants(x) else None) for x, values in given]
    return Source(columns, lengths.pop(), lambda row: f"{name}, row {row}")


def _has_rows(values: Any) -> bool:
    return isinstance(values, Sized) and getattr(values, "ndim", 1) > 0


def _columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    def has(method: str) -> bool:
        return hasattr(type(frame), method)  # a frame itself has an attribute for each column

    if has("reset_index") and has("columns"):  # pandas keeps named columns in its index too
        levels = [(x, frame.index.get_level_values(i)) for i, x in enumerate(frame.index.names)]
        yield from ((x, level) for x, level in levels if x and x not in frame.columns)
        yield from frame.items()
    elif isinstance(frame, Mapping):
        yield from frame.items()
    elif has("__arrow_c_stream__") and not has("dtype"):
        table = pa.table(frame)
        yield from zip(table.column_names, table.columns, strict=True)
    elif has("collect") or has("to_table"):  # polars' lazy frames, and Arrow's datasets
        yield from _columns(frame.collect() if has("collect") else frame.to_table())
    else:
        raise DataError(
            f"a {type(frame).__name__} is no log; give a path, or a pandas, polars or Arrow frame"
        )


def _cells(values: Any) -> Cells:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    kind = getattr(getattr(values, "dtype", None), "name", "object")
    if kind == "category":
        categorical = getattr(values, "array", values)
        return _cells(categorical.categories).take(
            pa.array(categorical.codes, mask=categorical.codes < 0)
        )
    if isinstance(values, np.ndarray) and values.ndim > 1:
        rows = values.reshape(-1, *values.shape[2:])
        return pa.FixedSizeListArray.from_arrays(_cells(rows), values.shape[1])
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        return _cells(values.astype(values.dtype.newbyteorder()))
    if kind.startswith("interval"):
        return pa.array(values.map(str, na_action="ignore").astype(object), from_pandas=True)
    if kind.startswith("Sparse"):
        return _cells(np.asarray(values))
    try:
        if kind != "object":
            return pa.array(values, from_pandas=True)
    except pa.ArrowException:
        pass
    return _from_objects(list(values))


def _from_objects(items: list[Any]) -> Cells:
    """Arrow would fit values of several types to one of them, so those become text."""
    kinds = set(map(type, items))
    if any(issubclass(kind, Mapping) for kind in kinds):
        records = [item if isinstance(item, Mapping) else {} for item in items]
        keys = dict.fromkeys(key for record in records for key in record)
        fields = [_from_objects([record.get(key) for record in records]) for key in keys]
        return (
            pa.StructArray.from_arrays(fields, [*map(str, keys)]) if keys else pa.nulls(len(items))
        )
    may_nest = any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds)
    if may_nest and any(map(_is_list, items)):
        return _from_lists(items)
    if len(kinds - {type(None)}) == 1 or kinds == {int, float}:
        try:
            return pa.array(items, from_pandas=True)
        except pa.ArrowException, OverflowError:
            pass
    return pa.array([None if _is_missing(item) else str(item) for item in items], pa.large_string())


def _from_lists(items: list[Any]) -> Cells:
    lists = [x if _is_list(x) else [] if _is_missing(x) else [x] for x in items]
    forms = {(x.dtype, x.shape[1:]) if isinstance(x, np.ndarray) else None for x in lists}
    if len(forms) == 1 and None not in forms:
        has_masks = any(isinstance(x, np.ma.MaskedArray) for x in lists)
        flat = _cells(np.ma.concatenate(lists) if has_masks else np.concatenate(lists))
    else:
        flat = _from_objects([entry for one in lists for entry in one])
    return pa.LargeListArray.from_arrays(np.cumsum([0, *map(len, lists)]), flat)


def _is_list(item: Any) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _is_missing(item: Any) -> bool:
    return item is None or item is np.ma.masked or str(item) in ("nan", "NaT", "<NA>")
