"""Opening a file, a folder of parts or a data frame as one DuckDB relation."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb

from opelab.data.reading.delimited import open_delimited
from opelab.data.reading.sql import COMPRESSED, Source, explained, file_literal, identifier
from opelab.errors import DataError

MAX_BYTES = 20 * 10**9

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".tab", ".psv"], "text"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
}


def open_source(source: object, is_header: Callable[[list[str]], bool], name: str) -> Source:
    """In a text file, rows above the first that `is_header` accepts are a title. `name`
    is for a frame, which has none."""
    # No extension is fetched, and nothing spills into the user's folder.
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": ""}
    )
    connection.execute("set enable_progress_bar = false")
    if not isinstance(source, str | os.PathLike):
        return _frame(connection, source, name)
    path = Path(source)
    parts, kind = _parts(path)
    with explained(str(path)):
        if kind == "text":
            return open_delimited(connection, path, parts, is_header)
        return _records(connection, path, parts, kind)


def _format(path: Path) -> str | None:
    name = path.with_suffix("") if path.suffix.lower() in COMPRESSED else path
    return FORMATS.get(name.suffix.lower())


def _parts(path: Path) -> tuple[list[Path], str]:
    if not path.exists():
        raise DataError("there is no such file or folder; check the path", place=str(path))
    parts = [path]
    if path.is_dir():
        found = (
            p
            for p in path.rglob("*")
            if p.is_file() and set(map(str.lower, p.suffixes)) & set(FORMATS)
        )
        # Writers keep their bookkeeping under names such as _SUCCESS and .crc.
        visible = [p for p in found if not re.search(r"(^|/)[._]", p.relative_to(path).as_posix())]
        parts = sorted(visible, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), str(p)))
    if path.is_dir() and (odd := next((part for part in parts if not _format(part)), None)):
        raise DataError("this part cannot be read; unpack, rename or remove it", place=str(odd))
    kinds = {_format(part) for part in parts}
    if len(kinds) != 1 or not (kind := kinds.pop()):
        problem = f"give {', '.join(FORMATS)} (or .gz, .zst), or a folder of parts of one such kind"
        raise DataError(problem, place=str(path))
    sizes = [part.stat().st_size for part in parts]
    if not any(sizes):
        raise DataError("it is empty; give a header and at least one row", place=str(path))
    if sum(sizes) > MAX_BYTES:
        raise DataError(
            f"it is over {MAX_BYTES // 10**9} GB; give a sample of whole episodes", place=str(path)
        )
    return [part for part, size in zip(parts, sizes, strict=True) if size], kind


def _typed_columns(relation: duckdb.DuckDBPyRelation) -> list[tuple[str, str]]:
    """A list column `obs` stands for obs_0, obs_1 and so on, and a record for obs_<key>."""
    columns = []
    for name, kind in zip(relation.columns, relation.types, strict=True):
        sql = identifier(name)
        if kind.id in ("list", "array"):
            ((width,),) = relation.aggregate(f"coalesce(max(len({sql})), 0)").fetchall()
            columns += [(f"{name}_{i}", f"{sql}[{i + 1}]") for i in range(min(width, 100_000))]
        elif kind.id == "struct":
            columns += [(f"{name}_{key}", f"{sql}.{identifier(key)}") for key, _ in kind.children]
        else:
            columns.append((name, sql))
    return columns


def _frame(connection: duckdb.DuckDBPyConnection, frame: Any, name: str) -> Source:
    if isinstance(frame, dict):
        import pyarrow

        frame = pyarrow.table(frame)
    elif any(getattr(getattr(frame, "index", None), "names", ())):
        frame = frame.reset_index(allow_duplicates=True)  # pandas keeps named columns there too
    try:
        connection.register("frame", frame)
        if not hasattr(frame, "__len__"):  # a stream can be read only once
            connection.execute("create table kept as from frame")
        relation = connection.table("frame" if hasattr(frame, "__len__") else "kept")
    except duckdb.Error:
        raise DataError(
            f"a {type(frame).__name__} is no log; give a path, or a pandas, polars or Arrow frame"
        ) from None
    return Source(name, relation, _typed_columns(relation), lambda row: f"{name}, row {row}")


def _records(
    connection: duckdb.DuckDBPyConnection, path: Path, parts: list[Path], kind: str
) -> Source:
    def read(files: list[Path]) -> str:
        options = "union_by_name = true" + ", sample_size = -1" * (kind == "json")
        return f"from read_{kind}([{', '.join(map(file_literal, files))}], {options})"

    def place(row: int) -> str:
        for part in parts:
            ((count,),) = connection.sql(f"select count(*) {read([part])}").fetchall()
            if row < count:
                break
            row -= count
        return f"{part}, row {row + 1}"

    if kind == "parquet" and len(parts) > 1:
        names = [sorted(connection.sql(read([part])).columns) for part in parts]
        if odd := next(
            (part for part, own in zip(parts, names, strict=True) if own != names[0]), None
        ):
            raise DataError(f"its columns differ from those of {parts[0]}", place=str(odd))
    if kind == "json":  # parsed once, where Parquet is read a column at a time
        connection.execute(f"create table kept as {read(parts)}")
    relation = connection.sql("from kept" if kind == "json" else read(parts))
    return Source(str(path), relation, _typed_columns(relation), place)
