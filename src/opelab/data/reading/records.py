"""JSON records, a line each or in one array. Every record has a say in what the columns are."""

import json
import re
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from opelab.data.files import open_text
from opelab.data.reading.names import Names, fold
from opelab.data.reading.source import Source, check_limits
from opelab.data.reading.streams import CHARACTERS_AT_ONCE, arrow_table, literal, piped
from opelab.errors import DataError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SHAPELESS = ("NULL", "JSON")  # the latter is an empty record, or a mix
_KEYS = (
    "select key, count(*) as n from (select key, row_number() over () as place from "
    "(select unnest(json_keys(json)) as key from read_json_objects({}))) "
    "group by key order by min(place)"
)


def read_records(connection: DuckDBPyConnection, path: Path, names: Names) -> Source:
    """Values stay text, as in a CSV file, within whatever lists and records hold them."""
    _load(connection, path, "keys", *_KEYS.split("{}"))
    counts = dict(connection.sql("from keys").fetchall())
    wanted: dict[str, str] = {}
    for key in (key for key in counts if key and names.wants(key)):
        if (other := wanted.setdefault(fold(key), key)) != key:
            raise DataError(f"some rows call it '{other}'; spell them alike", column=key)
    check_limits(n_rows := max(counts.values(), default=0), len(wanted))

    cells = {}
    if wanted:
        types = ", ".join(f"{literal(key)}: 'json'" for key in wanted.values())
        options = f", records = true, auto_detect = false, columns = {{{types}}})"
        _load(connection, path, "cells", "from read_json(", options)
        table = _as_text(connection, [*wanted.values()])
        cells, n_rows = dict(zip(wanted.values(), table.columns, strict=True)), len(table)
    return Source([(x, cells.get(x)) for x in counts], n_rows, lambda row: f"{path}, row {row + 1}")


def _load(connection: DuckDBPyConnection, path: Path, table: str, before: str, after: str) -> None:
    """The file goes between the two parts of the query."""
    import duckdb

    with open_text(path) as file:
        pieces = iter(partial(file.read, CHARACTERS_AT_ONCE), "")
        first = next(pieces, "")
        layout = "array" if first.lstrip().startswith("[") else "unstructured"
        try:
            with piped(chain([first], pieces)) as text:
                query = f"{before}{text}, format = '{layout}'{after}"
                connection.execute(f"create or replace table {table} as {query}")
        except duckdb.InvalidInputException:
            _check_syntax(path)
            raise


def _as_text(connection: DuckDBPyConnection, keys: list[str]) -> pa.Table:
    """To find a cell's shape is slow, so that is done only in columns with a list or a record."""
    columns = [f"c{index}" for index in range(len(keys))]
    cells = f"from cells named({', '.join(columns)})"
    tests = ", ".join(f"bool_or(unicode({x}) in (unicode('['), unicode('{{')))" for x in columns)
    (are_nested,) = connection.sql(f"select {tests} {cells}").fetchall()
    selected = []
    for key, x, is_nested in zip(keys, columns, are_nested, strict=True):
        if is_nested:
            query = f"select json_structure({x}), min(rowid) {cells} where {x} is not null"
            shapes = connection.sql(f"{query} group by 1 order by 2").fetchall()
            shape = reduce(partial(_union, key), (json.loads(text) for text, _ in shapes))
            selected.append(f"json_transform({x}, {literal(json.dumps(_of_text(shape)))})")
        else:
            selected.append(f"""if(starts_with({x}, '"'), {x} ->> '$', {x}::varchar)""")
    return arrow_table(connection, f"select {', '.join(selected)} {cells}")


def _check_syntax(path: Path) -> None:
    """DuckDB does not tell the line."""
    with open_text(path) as file:
        text, end = file.read(), 0
    decode, filled = json.JSONDecoder().raw_decode, re.compile(r"\S")
    while start := filled.search(text, end):
        try:
            value, end = decode(text, start.start())
        except json.JSONDecodeError as error:
            line = text.count("\n", 0, error.pos if start[0] == "[" else start.start()) + 1
            problem = f"it is not JSON ({error.msg}); mend it, or check that the file is whole"
            raise DataError(problem, place=f"{path}, line {line}") from None
        is_array = isinstance(value, list) and not text[: start.start()].strip()
        if not all(isinstance(row, dict) for row in (value if is_array else [value])):
            raise DataError('each row must be a record, such as {"action": 1, "reward": 0.5}')


def _union(key: str, one: Any, other: Any) -> Any:
    """A shape is a type's name, a list of one shape, or a dict of shapes. This is the one that
    holds both. It may reuse the first."""
    if other in _SHAPELESS or one in _SHAPELESS:
        return one if other in _SHAPELESS else other
    if type(one) is not type(other):
        problem = "its cells mix lists, records and plain values; make them alike, or null"
        raise DataError(problem, column=key)
    if isinstance(one, list):
        return [_union(key, *one, *other)]
    if isinstance(one, dict):
        one |= {name: _union(key, one.get(name, "NULL"), inner) for name, inner in other.items()}
    return one


def _of_text(shape: Any) -> Any:
    if isinstance(shape, list):
        return [_of_text(*shape)]
    if isinstance(shape, dict):
        return {key: _of_text(inner) for key, inner in shape.items()}
    return "VARCHAR"
