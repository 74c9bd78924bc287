"""CSV and its kin: finding the header under any title, and each row's line."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb
import numpy as np

from opelab.data.arrays import Array, offsets_of
from opelab.data.reading.sql import COMPRESSED, Source, file_literal
from opelab.errors import DataError

HEADER_WITHIN = 50  # rows
_AS_CELLS = (
    "header = false, all_varchar = true, null_padding = true, comment = '', "
    """quote = '"', escape = '"', parallel = false, hive_partitioning = false"""
)


def open_delimited(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    parts: list[Path],
    is_header: Callable[[list[str]], bool],
) -> Source:
    """Every cell stays text, since its column's role decides how it is read."""
    header: list[str] = []
    selects, lines = [], []
    for index, part in enumerate(parts):
        connection.execute(
            f"create table part{index} as from read_csv({file_literal(part)}, {_AS_CELLS})"
        )
        table = connection.table(f"part{index}")
        top = [[cell or "" for cell in row] for row in table.limit(HEADER_WITHIN).fetchall()]
        if not any(map(any, top)):
            raise DataError("it is empty; give a header and at least one row", place=str(part))
        fullest = max(range(len(top)), key=lambda row: sum(map(bool, top[row])))
        line = next((row for row, cells in enumerate(top) if is_header(cells)), fullest)
        header = header or top[line]
        if sorted(top[line]) != sorted(header):
            raise DataError(f"its columns differ from those of {parts[0]}", place=str(part))
        _refuse_overflow(table, top[line], line, part)
        order = sorted(range(len(header)), key=top[line].__getitem__)
        cells = ", ".join(f"{table.columns[column]} as c{i}" for i, column in enumerate(order))
        blank = f"trim(concat({', '.join(table.columns)})) = ''"
        connection.execute(f"delete from part{index} where rowid <= {line} or {blank}")
        lines.append(connection.sql(f"select rowid as n from part{index}").fetchnumpy()["n"])
        selects.append(f"select {cells} from part{index}")

    relation = connection.sql(" union all ".join(selects))
    rank = {
        column: i for i, column in enumerate(sorted(range(len(header)), key=header.__getitem__))
    }
    columns = [(name, f"c{rank[column]}") for column, name in enumerate(header)]
    return Source(str(path), relation, columns, partial(_text_place, parts, lines))


def _refuse_overflow(
    table: duckdb.DuckDBPyRelation, header: list[str], line: int, part: Path
) -> None:
    """A stray separator shifts a row's cells to the right."""
    width = max(index for index, name in enumerate(header) if name) + 1
    if beyond := table.columns[width:]:
        extra = table.project(f"trim(concat({', '.join(beyond)})) != '' as extra").fetchnumpy()
        if (rows := np.flatnonzero(extra["extra"][line:])).size:
            problem = "it has more cells than the header; quote any cell that holds the separator"
            raise DataError(problem, place=_text_place([part], [rows + line], 0))


def _text_place(parts: list[Path], lines: list[Array], row: int) -> str:
    starts = offsets_of(np.array([len(own) for own in lines]))
    index = int(starts.searchsorted(row, side="right")) - 1
    part, record = parts[index], int(lines[index][row - starts[index]])
    if (
        part.suffix.lower() not in COMPRESSED
    ):  # the reader skips blank lines, and an editor counts them
        with part.open("rb") as file:
            filled = (number for number, text in enumerate(file) if text.strip(b"\r\n"))
            record = next(islice(filled, record, None), record)
    return f"{part}, row {record + 1}"
