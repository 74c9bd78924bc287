"""What every file and frame becomes: named Arrow columns, and a way to locate a row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opelab.data.arrays import Array, Bools, Ints
from opelab.errors import DataError

MAX_ROWS, MAX_CELLS = 10**8, 2 * 10**9

type Cells = pa.ChunkedArray | pa.Array


class Source(NamedTuple):
    columns: list[tuple[str, Cells | None]]  # those that nobody wants are named, and not read
    n_rows: int
    place: Callable[[int], str]  # names a row as its author would; must not hold the cells


def check_limits(n_rows: int, n_columns: int) -> None:
    if n_rows > MAX_ROWS or n_rows * n_columns > MAX_CELLS:
        raise DataError(
            f"{n_rows:,} rows of {n_columns:,} columns is past the limits of {MAX_ROWS:,} rows and "
            f"{MAX_CELLS:,} cells; give a sample of whole episodes, or fewer features"
        )


def whole(cells: Cells) -> pa.Array:
    """In one piece of memory."""
    if isinstance(cells, pa.Array):
        return cells
    if not cells.num_chunks:
        return pa.nulls(0, cells.type)
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def as_numpy(cells: Cells, blank: float = 0) -> Array:
    """Of numbers or flags. Arrow's own `to_numpy` imports pandas, a tenth of a small run."""
    if pa.types.is_boolean(cells.type):
        return as_numpy(cells.cast(pa.uint8())).view(np.bool_)
    array = whole(cells)
    kind = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
    stored = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    size = array.type.byte_width
    values = stored[array.offset * size :][: len(array) * size].view(f"{kind}{size}")
    return np.where(is_null(array), blank, values) if array.null_count else values


def cast(cells: Cells, kind: pa.DataType, *, safe: bool = True) -> Cells:
    """Arrow words an error for every bad cell before it raises one, so a few go first."""
    cells[:16].cast(kind, safe=safe)
    return cells.cast(kind, safe=safe)


def is_null(cells: Cells) -> Bools:
    return as_numpy(cells.is_null()) if cells.null_count else np.zeros(len(cells), dtype=bool)


def taken(cells: Cells, rows: Ints) -> Cells:
    memory = pa.py_buffer(np.ascontiguousarray(rows, dtype=np.int64))
    return cells.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, memory]))
