"""What every kind of source becomes, and the SQL that they share."""

import glob
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from opelab.errors import DataError

COMPRESSED = (".gz", ".zst")


@dataclass(frozen=True)
class Source:
    """`columns` pairs each header with its SQL. `place` names a row as its author would."""

    name: str
    relation: duckdb.DuckDBPyRelation
    columns: list[tuple[str, str]]
    place: Callable[[int], str]


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        cause = " ".join(str(error).split("Possible")[0].split("LINE 1")[0].split())[:400]
        remedy = "Check that it is whole, and is UTF-8 with one kind of line ending"
        raise DataError(f"it cannot be read: {cause.rstrip('.')}. {remedy}", place=name) from None


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """DuckDB would take *, ? and [ in a name for a pattern."""
    return literal(glob.escape(str(path.absolute())))
