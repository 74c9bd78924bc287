"""JSON records, a line each or in one array. Every record has a say in what the columns are."""

import json
import re
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opelab.data.files import open_text
from opelab.data.reading.names import Names
from opelab.data.reading.source import Source, check_limits
from opelab.data.reading.streams import CHARACTERS_AT_ONCE, arrow_table, literal, piped
from opelab.errors import DataError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def read_records(connection: DuckDBPyConnection, path: Path, names: Names) -> Source:
    """Values stay text, as in a CSV file, within whatever lists and records hold them."""
    import duckdb

    try:
        _load(connection, path)
    except duckdb.InvalidInputException:
        _check_syntax(path)
        raise
    summary = connection.sql("select count(*), json_group_structure(json) from records")
    ((n_rows, structure),) = summary.fetchall()
    keys = json.loads(structure) if n_rows else {}
    if not isinstance(keys, dict):
        raise DataError('each row must be a record, such as {"action": 1, "reward": 0.5}')

    wanted = [key for key in keys if names.wants(key)]
    check_limits(n_rows, len(wanted))
    cells = {}
    if wanted:
        pointers = ", ".join(literal("/" + x.replace("~", "~0").replace("/", "~1")) for x in wanted)
        columns = ", ".join(_column(f"cells[{i}]", keys[key]) for i, key in enumerate(wanted, 1))
        query = f"select {columns} from (select json ->> [{pointers}] as cells from records)"
        cells = dict(zip(wanted, arrow_table(connection, query).columns, strict=True))
    columns_by_key = [(key, cells.get(key)) for key in keys]
    return Source(columns_by_key, n_rows, lambda row: f"{path}, row {row + 1}")


def _load(connection: DuckDBPyConnection, path: Path) -> None:
    with open_text(path) as file:
        pieces = iter(partial(file.read, CHARACTERS_AT_ONCE), "")
        first = next(pieces, "")
        layout = "array" if first.lstrip().startswith("[") else "unstructured"
        with piped(chain([first], pieces)) as text:
            objects = f"read_json_objects({text}, format = '{layout}')"
            connection.execute(f"create or replace table records as from {objects}")


def _check_syntax(path: Path) -> None:
    """DuckDB does not tell the line."""
    with open_text(path) as file:
        text, end = file.read(), 0
    decode, filled = json.JSONDecoder().raw_decode, re.compile(r"\S")
    while start := filled.search(text, end):
        try:
            end = decode(text, start.start())[1]
        except json.JSONDecodeError as error:
            line = text.count("\n", 0, error.pos if start[0] == "[" else start.start()) + 1
            problem = f"it is not JSON ({error.msg}); mend it, or check that the file is whole"
            raise DataError(problem, place=f"{path}, line {line}") from None


def _column(text: str, structure: Any) -> str:
    if isinstance(structure, str):
        return text
    return f"json_transform_strict({text}, {literal(json.dumps(_as_text(structure)))})"


def _as_text(structure: Any) -> Any:
    if isinstance(structure, list):
        return [_as_text(item) for item in structure]
    if isinstance(structure, dict):
        return {key: _as_text(item) for key, item in structure.items()}
    return "VARCHAR"
