"""Opening a file, a folder of parts or a data frame as plain columns."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from opelab.data.files import DAMAGE
from opelab.data.reading.delimited import read_delimited
from opelab.data.reading.frames import read_frame
from opelab.data.reading.names import Names
from opelab.data.reading.nesting import plain_columns
from opelab.data.reading.parts import check_same_columns, find_parts, joined, with_partitions
from opelab.data.reading.records import read_records
from opelab.data.reading.source import Source, check_limits
from opelab.data.reading.streams import connect
from opelab.errors import DataError


def open_source(source: object, names: Names, name: str) -> Source:
    with _explained(name):
        if not isinstance(source, str | os.PathLike):
            return _plain(read_frame(source, names, name))
        path, parts = Path(source), {}
        files, kind = find_parts(path)
        with _reader(kind) as read:
            for file in files:
                with _explained(str(file)):
                    part = read(file, names)
                parts[file] = with_partitions(part, file.relative_to(path), names)
        if kind != "json":  # where any record may lack a key
            check_same_columns(parts)
        return joined({file: _plain(part) for file, part in parts.items()})


@contextmanager
def _reader(kind: str) -> Iterator[Callable[[Path, Names], Source]]:
    if kind == "parquet":
        yield _read_parquet
        return
    import duckdb

    def read(path: Path, names: Names) -> Source:
        try:
            return (read_delimited if kind == "text" else read_records)(connection, path, names)
        except duckdb.Error as error:
            cause = re.split(r"Possible|Try |LINE 1", str(error))[0]
            raise OSError(
                re.sub(r' (in|while reading) file "/dev/fd/\d+"|Original Line.*', "", cause)
            ) from None

    with connect() as connection:
        yield read


def _read_parquet(path: Path, names: Names) -> Source:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, pre_buffer=False) as file:
        headers, n_rows = file.schema_arrow.names, file.metadata.num_rows
        wanted = [header for header in headers if names.wants(header)]
        check_limits(n_rows, len(wanted))
        table, layout = file.read(wanted), file.schema_arrow.pandas_metadata or {}
    cells = dict(zip(table.column_names, table.columns, strict=True))
    for index in layout.get("index_columns", ()):  # pandas stores a range by its ends alone
        if isinstance(index, dict) and index["name"] and str(index["name"]) not in headers:
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == n_rows:
                headers.append(str(index["name"]))
                cells[headers[-1]] = pa.array(np.arange(values.start, values.stop, values.step))
    return Source([(x, cells.get(x)) for x in headers], n_rows, partial(_row_of, path))


def _row_of(path: Path, row: int) -> str:
    return f"{path}, row {row + 1}"


def _plain(source: Source) -> Source:
    columns = [plain for column in source.columns for plain in plain_columns(*column)]
    check_limits(source.n_rows, sum(cells is not None for _, cells in columns))
    return source._replace(columns=columns)


@contextmanager
def _explained(place: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise error.at(error.place or place) from None
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20].decode(errors="replace")
        raise DataError(f"it is not UTF-8, near {near!r}; save it as that", place=place) from None
    except (*DAMAGE, pa.ArrowException) as error:
        cause = " ".join(str(error).split())[:400].rstrip(".")
        raise DataError(
            f"it cannot be read: {cause}. Check that it is whole", place=place
        ) from None
