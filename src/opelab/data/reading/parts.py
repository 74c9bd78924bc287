"""The files of a log, and their columns joined end to end."""

from collections import Counter
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from opelab.data.arrays import offsets_of
from opelab.data.files import OPENERS, files_in
from opelab.data.reading.labels import as_text
from opelab.data.reading.names import Names, fold
from opelab.data.reading.source import Cells, Source, check_limits
from opelab.errors import DataError

MAX_BYTES = 20 * 10**9
FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".tab", ".psv"], "text"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
}
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def find_parts(path: Path) -> tuple[list[Path], str]:
    """The files that are not empty, and their format."""
    if not path.exists():
        raise DataError("there is no such file or folder; check the path")
    parts = files_in(path, FORMATS) if path.is_dir() else [path]
    if path.is_dir() and (odd := next((part for part in parts if not _format(part)), None)):
        raise DataError("this part cannot be read; unpack, rename or remove it", place=str(odd))
    kinds = {_format(part) for part in parts}
    if len(kinds) != 1 or not (kind := kinds.pop()):
        raise DataError(
            f"give {', '.join(FORMATS)} (text also as {', '.join(OPENERS)}), "
            "or a folder of parts of one such kind"
        )
    sizes = [part.stat().st_size for part in parts]
    if not any(sizes):
        raise DataError("it is empty; give a header and at least one row")
    if sum(sizes) > MAX_BYTES:
        raise DataError(f"it is over {MAX_BYTES // 10**9} GB; give a sample of whole episodes")
    return [part for part, size in zip(parts, sizes, strict=True) if size], kind


def _format(path: Path) -> str | None:
    name = path.with_suffix("") if path.suffix.lower() in OPENERS else path
    return FORMATS.get(name.suffix.lower())


def with_partitions(source: Source, inner: Path, names: Names) -> Source:
    """Each `key=value` folder of the `inner` path is a column, unless the file has it already."""
    own, columns = {fold(name) for name, _ in source.columns}, list(source.columns)
    for key, _, value in (folder.partition("=") for folder in inner.parent.parts if "=" in folder):
        if fold(name := unquote(key)) not in own:
            cell = pa.scalar(None if value == NULL_PARTITION else unquote(value), pa.large_string())
            columns.append((name, pa.repeat(cell, source.n_rows) if names.wants(name) else None))
    return source._replace(columns=columns)


def check_same_columns(parts: dict[Path, Source]) -> None:
    """Of those that are used."""
    used = {
        path: {fold(name) for name, cells in part.columns if cells is not None}
        for path, part in parts.items()
        if part.n_rows
    }
    for (one, own), (other, theirs) in pairwise(used.items()):
        if odd := own ^ theirs:
            problem = f"its columns differ from those of {one}: only one has {min(odd)}"
            raise DataError(problem, place=str(other))


def joined(parts: dict[Path, Source]) -> Source:
    """A column that a part lacks is empty there."""
    parts = {path: part for path, part in parts.items() if part.n_rows} or parts
    if len(parts) == 1:
        return next(iter(parts.values()))
    keyed = [_by_key(part) for part in parts.values()]
    headers = {key: name for columns in keyed[::-1] for key, (name, _) in columns.items()}
    order = dict.fromkeys(key for columns in keyed for key in columns)
    starts = offsets_of(np.array([part.n_rows for part in parts.values()]))
    columns: list[tuple[str, Cells | None]] = []
    for key in order:
        pieces = [own.get(key, ("", None))[1] for own in keyed]
        is_used = any(piece is not None for piece in pieces)
        columns.append((headers[key], _end_to_end(pieces, starts) if is_used else None))
    check_limits(int(starts[-1]), sum(cells is not None for _, cells in columns))
    places = [part.place for part in parts.values()]

    def place(row: int) -> str:
        index = int(starts.searchsorted(row, side="right")) - 1
        return places[index](row - int(starts[index]))

    return Source(columns, int(starts[-1]), place)


def _by_key(part: Source) -> dict[tuple[str, int], tuple[str, Cells | None]]:
    """A name that a part repeats stays repeated."""
    seen: Counter[str] = Counter()
    columns = {}
    for name, cells in part.columns:
        seen[fold(name)] += 1
        columns[fold(name), seen[fold(name)]] = name, cells
    return columns


def _end_to_end(pieces: list[Cells | None], starts: np.ndarray) -> Cells:
    filled = {i: x for i, x in enumerate(pieces) if x is not None and x.null_count < len(x)}
    kinds = {piece.type for piece in filled.values()}
    if len(kinds) > 1:  # any one type could round another's values
        filled, kinds = {i: as_text(piece) for i, piece in filled.items()}, set()
    kind = kinds.pop() if kinds else pa.large_string()
    chunks: list[pa.Array] = []
    for index, length in enumerate(np.diff(starts)):
        piece = filled[index] if index in filled else pa.nulls(length, kind)
        chunks += getattr(piece, "chunks", [piece])
    return pa.chunked_array(chunks, kind)
