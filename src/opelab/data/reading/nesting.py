"""Lists and records as plain columns: `obs` stands for obs_0, obs_1, ... or for obs_<key>."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opelab.data.reading.source import Cells, as_numpy, check_limits, whole


def plain_columns(name: str, cells: Cells | None) -> Iterator[tuple[str, Cells | None]]:
    if cells is None:
        yield name, None
    elif not pa.types.is_nested((cells := _decoded(cells)).type):
        yield name, cells
    else:
        for key, part in _parts(whole(cells)):
            yield from plain_columns(f"{name}_{key}", part)


def _decoded(cells: Cells) -> Cells:
    """Without the encodings that Arrow's own functions do not all take."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        return _decoded(whole(cells).storage)
    if pa.types.is_dictionary(kind):
        return _decoded(whole(cells).dictionary).take(whole(cells).indices)
    if pa.types.is_run_end_encoded(kind):
        return _decoded(pc.run_end_decode(cells))
    if kind in (pa.string(), pa.string_view(), pa.null()):
        return cells.cast(pa.large_string())
    if kind == pa.binary_view():
        return cells.cast(pa.large_binary())
    return cells.cast(pa.float32()) if kind == pa.float16() else cells


def _parts(cells: pa.Array) -> Iterator[tuple[object, Cells]]:
    if pa.types.is_struct(cells.type):
        yield from zip((field.name for field in cells.type), cells.flatten(), strict=True)
    elif pa.types.is_map(cells.type):
        keys = cells.keys.unique()
        check_limits(len(cells), len(keys))
        yield from ((key.as_py(), pc.map_lookup(cells, key, "last")) for key in keys)
    else:
        lengths = as_numpy(pc.list_value_length(cells)).astype(np.int64)
        items, starts, width = cells.flatten(), np.cumsum(lengths) - lengths, lengths.max(initial=0)
        check_limits(len(cells), int(width))
        items = _decoded(items)
        for index in range(width):
            yield index, items.take(pa.array(starts + index, mask=lengths <= index))
