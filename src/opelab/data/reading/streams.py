"""Text fed to DuckDB's parsers."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

CHARACTERS_AT_ONCE = 2**20


def connect() -> DuckDBPyConnection:
    import duckdb

    # No extension is fetched, and nothing spills into the user's folder.
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": ""}
    )
    connection.execute("set enable_progress_bar = false; set arrow_large_buffer_size = true")
    return connection


def arrow_table(connection: DuckDBPyConnection, query: str) -> pa.Table:
    return connection.sql(query).to_arrow_table()


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@contextmanager
def piped(pieces: Iterable[str]) -> Iterator[str]:
    """A path, as SQL, from which to read the text once. DuckDB never sees the file's own, in which
    it would find patterns and partitions."""
    reader, writer = os.pipe()

    def feed() -> None:
        with suppress(BrokenPipeError), os.fdopen(writer, "w", encoding="utf-8") as pipe:
            pipe.writelines(pieces)

    with ThreadPoolExecutor(1) as pool:
        fed = pool.submit(feed)
        try:
            yield f"'/dev/fd/{reader}'"
        finally:
            os.close(reader)
            fed.result()  # text that broke off is the cause of whatever the parser made of it
