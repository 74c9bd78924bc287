"""Array types, and the few array operations that numpy lacks or does slowly."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Array = NDArray[Any]

CHUNK_ENTRIES = 2**21


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """A full disk, or another user's files, cost a compilation and no more."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop on its first call, and keep the machine code on disk if that can be done."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # numba found no folder that it can write to
        dispatcher._cache = _OptionalCache(function)  # as cache=True does with its own class
    return dispatcher


def frozen(array: Array) -> Array:
    """A read-only view, which leaves the caller's array writable.

    It is contiguous, but for a table of one repeated row, which stays the size of that row.
    """
    repeated = array.ndim == 2 and array.strides[0] == 0
    view = (array if repeated else np.ascontiguousarray(array)).view()
    view.flags.writeable = False
    return view


def unmasked(values: ArrayLike) -> Floats:
    """NaN where a masked array has no value. `np.asarray` would show what lies under the mask."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(np.float64), np.nan)
    return np.asarray(values, dtype=np.float64)


def rows_of(table: Array, rows: Ints) -> Array:
    """A copy. `take` is the quicker, but would first spell out a table of one repeated row."""
    return table.take(rows, axis=0) if table.flags.c_contiguous else table[rows]


def divide(
    numerator: Array | float, denominator: Array | float, default: Array | float = 0.0
) -> Floats:
    """The quotient, or `default` where the denominator is zero."""
    defined = denominator != 0
    return np.where(defined, numerator / np.where(defined, denominator, 1), default)


def log(values: Array, out: Floats | None = None) -> Floats:
    """The logarithm, with log 0 = -inf and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values, out=out)


def sum_by(group: Ints, values: Array | None, n_groups: int) -> Floats:
    """Sums of `values` (rows, ...) by `group` (rows,), or counts if there are no values."""
    if values is None or values.ndim == 1:
        return np.bincount(group, values, n_groups).astype(np.float64, copy=False)
    flat = frozen(values.reshape(len(values), -1))
    return _sum_rows(frozen(group), flat, n_groups).reshape(n_groups, *values.shape[1:])


@compiled
def _sum_rows(group: Ints, values: Floats, n_groups: int) -> Floats:
    sums = np.zeros((n_groups, values.shape[1]))
    for row in range(len(group)):
        for column in range(values.shape[1]):
            sums[group[row], column] += values[row, column]
    return sums


def factorize(keys: Ints) -> tuple[Ints, Ints]:
    """The sorted distinct keys and each key's place among them; linear for dense keys."""
    low, high = int(keys.min()), int(keys.max())
    if high - low > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    shifted = keys - low if low else keys
    present = np.zeros(high - low + 1, dtype=bool)
    present[shifted] = True
    return np.flatnonzero(present) + low, (np.cumsum(present) - 1)[shifted]


def stable_order(counts: Ints) -> Ints:
    """The order that sorts numbers from 0 up. Short integers are sorted by radix, in one pass."""
    return np.argsort(counts.astype(np.min_scalar_type(counts.max(initial=0))), kind="stable")


def offsets_of(lengths: Array) -> Ints:
    """Where each run starts in a flat array, and where the last one stops."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def prefixed(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Named arrays as a folder within an .npz file."""
    return {f"{prefix}/{name}": value for name, value in arrays.items()}


def section(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    start = f"{prefix}/"
    return {name.removeprefix(start): v for name, v in arrays.items() if name.startswith(start)}


def chunks(n_rows: int, width: int) -> Iterator[slice]:
    """Runs of rows, so few that `width` numbers for each stay in the processor's cache.

    There is always one, so that sums over no rows still have their shape.
    """
    size = max(CHUNK_ENTRIES // max(width, 1), 256)
    return (slice(first, min(first + size, n_rows)) for first in range(0, n_rows or 1, size))


def unit_of(values: Array) -> float:
    """A power of two near the largest value. In that unit squares neither overflow nor vanish."""
    largest = max(values.max(initial=0), -values.min(initial=0))
    return math.ldexp(0.5, math.frexp(largest)[1]) if 0 < largest < math.inf else 1.0


def norm(values: Array) -> float:
    """The root of the sum of squares, at any scale."""
    squares = np.einsum("i,i", values, values)  # BLAS would spend longer on waking its threads
    if 1e-18 < squares < 1e30:
        return math.sqrt(squares)
    unit = unit_of(values)
    return unit * float(np.linalg.norm(values / unit))
