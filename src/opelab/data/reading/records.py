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

# A shape is a type's name, a list of one shape, or a dict of shapes.
_SHAPES = (
    "select shape, count(*) as n from (select json_structure(json)::varchar as shape, "
    "row_number() over () as place from read_json_objects({})) group by shape order by min(place)"
)


def read_records(connection: DuckDBPyConnection, path: Path, names: Names) -> Source:
    """Values stay text, as in a CSV file, within whatever lists and records hold them."""
    shapes = _query(connection, path, *_SHAPES.split("{}")).to_pydict()
    if not all(x.startswith("{") or x == '"JSON"' for x in shapes["shape"]):  # the latter is {}
        raise DataError('each row must be a record, such as {"action": 1, "reward": 0.5}')
    keys: dict[str, Any] = reduce(_union, map(json.loads, shapes["shape"]), {})
    wanted: dict[str, str] = {}
    for key in (key for key in keys if key and names.wants(key)):
        if (other := wanted.setdefault(fold(key), key)) != key:
            raise DataError(f"some rows call it '{other}'; spell them alike", column=key)
    check_limits(n_rows := sum(shapes["n"]), len(wanted))

    cells = {}
    if wanted:
        types = ", ".join(f"{literal(key)}: {literal(_type(keys[key]))}" for key in wanted.values())
        options = f", records = true, auto_detect = false, columns = {{{types}}})"
        table = _query(connection, path, "from read_json(", options)
        cells = dict(zip(wanted.values(), table.columns, strict=True))
    return Source([(x, cells.get(x)) for x in keys], n_rows, lambda row: f"{path}, row {row + 1}")


def _query(connection: DuckDBPyConnection, path: Path, before: str, after: str) -> pa.Table:
    """The file goes between the two parts of the query."""
    import duckdb

    with open_text(path) as file:
        pieces = iter(partial(file.read, CHARACTERS_AT_ONCE), "")
        first = next(pieces, "")
        layout = "array" if first.lstrip().startswith("[") else "unstructured"
        try:
            with piped(chain([first], pieces)) as text:
                return arrow_table(connection, f"{before}{text}, format = '{layout}'{after}")
        except duckdb.InvalidInputException:
            _check_syntax(path)
            raise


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


def _union(one: Any, other: Any) -> Any:
    """The shape that holds both, or else the nested one. It may reuse the first."""
    if isinstance(one, list) and isinstance(other, list):
        return [_union(*one, *other)]
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return other if isinstance(one, str) else one
    for key, shape in other.items():
        one[key] = _union(one.get(key, "NULL"), shape)
    return one


def _type(shape: Any) -> str:
    if isinstance(shape, list):
        return f"{_type(*shape)}[]"
    if not (isinstance(shape, dict) and shape):
        return "varchar"
    quoted = ('"' + key.replace('"', '""') + f'" {_type(inner)}' for key, inner in shape.items())
    return f"struct({', '.join(quoted)})"
