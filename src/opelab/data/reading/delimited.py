"""CSV and its kin. The header settles the separator and the columns; nothing else is guessed."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from opelab.data.arrays import Ints
from opelab.data.files import open_text
from opelab.data.reading.names import Names
from opelab.data.reading.source import Source, as_numpy
from opelab.data.reading.streams import CHARACTERS_AT_ONCE, arrow_table, literal, piped
from opelab.errors import DataError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SEPARATORS = ",\t;|"
HEADER_WITHIN = 50  # lines that are not empty
_NUMERAL = re.compile(r"\s*[+-]?[\d.,]*\d([eE][+-]?\d+)?\s*")


class Header(NamedTuple):
    names: list[str]
    separator: str
    n_lines: int  # up to its end, with any title above it


def read_delimited(connection: DuckDBPyConnection, path: Path, names: Names) -> Source:
    """Every cell stays text, since its column's role decides how it is read."""
    csv.field_size_limit(sys.maxsize)
    header = _find_header(path, names)
    wanted = [index for index, name in enumerate(header.names) if names.wants(name)]
    table = _parse(connection, path, header, wanted)
    is_row = as_numpy(table["is_row"])
    skipped = np.flatnonzero(~is_row)
    n_rows = len(is_row) - len(skipped)
    table = table.slice(0, n_rows) if is_row[:n_rows].all() else table.filter(table["is_row"])
    cells = dict(zip(wanted, table.columns[1:], strict=True))
    columns = [(name, cells.get(index)) for index, name in enumerate(header.names)]
    return Source(columns, n_rows, partial(_place, path, header, skipped))


def _find_header(path: Path, names: Names) -> Header:
    """The first line with two of the names that we look for, or else with one. Failing that, the
    first of the many that one separator splits alike."""
    with open_text(path) as file:
        filled = ((number, line) for number, line in enumerate(file) if line.strip())
        top = list(islice(filled, HEADER_WITHIN))
    if not top:
        raise DataError("it is empty; give a header and at least one row")
    numbers, lines = zip(*top, strict=True)
    ranked = []
    for separator in SEPARATORS:
        found = []
        for first in range(len(lines)):  # afresh from each, since a title may hold a lone quote
            reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
            found.append(Header(next(reader), separator, numbers[first + reader.line_num - 1] + 1))
        widths = Counter(len(header.names) for header in found)
        for header in found:
            width, n_filled = len(header.names), sum(bool(x.strip()) for x in header.names)
            likeness = widths[width] * (2 * n_filled > width > 1)
            n_known = names.count_known(header.names) * (n_filled > 1)
            earliness = -header.n_lines if n_known else 0
            ranked.append(((min(n_known, 2), earliness, n_known, likeness), header))
    header = max(ranked, key=lambda entry: entry[0])[1]
    while header.names and not header.names[-1].strip():
        header.names.pop()
    return header._replace(names=header.names or [""])


def _parse(
    connection: DuckDBPyConnection, path: Path, header: Header, wanted: list[int]
) -> pa.Table:
    """`is_row`, and the wanted columns. DuckDB lets an open quote swallow the rest of the file, so
    its records are counted against the lines."""
    import duckdb

    n_lines = 0

    def body() -> Iterator[str]:
        nonlocal n_lines
        with open_text(path) as file:
            next(islice(file, header.n_lines - 1, None))
            # One more record shows whether the file's last line was closed.
            last = ["\n", f" {header.separator}\n"]
            for lines in chain(iter(partial(file.readlines, CHARACTERS_AT_ONCE), []), [last]):
                n_lines += len(lines) - lines.count("\n")
                yield "".join(lines)

    columns = [f"c{index}" for index in range(len(header.names))]
    types = ", ".join(f"{name}: 'varchar'" for name in [*columns, "beyond"])
    options = (
        f"auto_detect = false, header = false, columns = {{{types}}}, "
        f"delim = '{header.separator}', quote = '\"', escape = '\"', new_line = '\\n', "
        "comment = '', strict_mode = true, null_padding = true, parallel = false"
    )
    # Exports that were joined repeat the header.
    is_header = " and ".join(
        f"trim(c{index}, ' ' || chr(65279)) = {literal(header.names[index].strip())}"
        for index in wanted[:100] or [0]
    )
    has_cells = f"trim(concat({', '.join(columns)})) != ''"
    is_row = (
        "case when trim(beyond) != '' then error('more cells than the header') "
        f"when {is_header} then false when trim(c0) != '' then true else {has_cells} end as is_row"
    )
    selected = ", ".join([is_row, *(columns[index] for index in wanted)])
    try:
        with piped(body()) as text:
            query = f"select {selected} from read_csv({text}, {options})"
            table = arrow_table(connection, query)
    except duckdb.InvalidInputException:
        _count_sound_records(path, header)
        raise
    if len(table) != n_lines and len(table) != _count_sound_records(path, header) + 1:
        raise DataError("its quotes leave the rows in doubt; put each quote at a cell's very edge")
    return table


def _records(path: Path, header: Header, *, strict: bool) -> Generator[tuple[int, list[str]]]:
    """Each record with its line. This is slow, and serves only to check or locate one."""
    with open_text(path) as file:
        lines = islice(file, header.n_lines, None)
        reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=strict)
        line = header.n_lines + 1
        try:
            for cells in reader:
                if cells:
                    yield line, cells
                line = header.n_lines + reader.line_num + 1
        except csv.Error:
            raise _open_quote(path, line) from None


def _count_sound_records(path: Path, header: Header) -> int:
    width, count = len(header.names), 0
    with closing(_records(path, header, strict=True)) as records:
        for line, cells in records:
            if "".join(cells[width:]).strip():
                problem = "it has more cells than the header; quote any that holds the separator"
                raise DataError(problem, place=f"{path}, row {line}")
            if "\n" in "".join(cells) and _holds_rows(cells, header):
                raise _open_quote(path, line)
            count += 1
    return count


def _holds_rows(cells: list[str], header: Header) -> bool:
    """Two stray quotes make one valid cell of all the rows between them. A line counts as a row
    if it has numbers wherever the whole record does."""
    numeric = [index for index, cell in enumerate(cells) if _NUMERAL.fullmatch(cell)]

    def is_row(line: str) -> bool:
        own = line.split(header.separator)
        return len(own) >= len(cells) and all(_NUMERAL.fullmatch(own[i]) for i in numeric)

    lines = header.separator.join(cells).split("\n")
    return bool(numeric) and sum(map(is_row, lines)) >= max(2, len(lines) / 2)


def _open_quote(path: Path, line: int) -> DataError:
    problem = 'a quote is not closed where its cell ends; close it, and write one inside it as ""'
    return DataError(problem, place=f"{path}, row {line}")


def _place(path: Path, header: Header, skipped: Ints, row: int) -> str:
    record = row + int(np.searchsorted(skipped - np.arange(len(skipped)), row, side="right"))
    with closing(_records(path, header, strict=False)) as records:
        line, _ = next(islice(records, record, None))
    return f"{path}, row {line}"
