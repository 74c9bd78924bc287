"""JSON Lines of an open-ended shape, from a file or a folder of them, compressed or not."""

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from opelab.errors import DataError

Record = dict[str, Any]

SUFFIXES = frozenset({".json", ".jsonl", ".ndjson", ".dsjson"})
GLANCE = 2**16  # characters


def files_at(path: Path) -> list[Path]:
    """With numbers in names ordered by size. Hidden files and writers' bookkeeping are not data."""
    found = [path]
    if path.is_dir():
        inside = path.rglob("*json*", case_sensitive=False, recurse_symlinks=True)
        found = [p for p in inside if not re.search(r"(^|/)[._]", p.relative_to(path).as_posix())]
    files = (p for p in found if SUFFIXES & set(map(str.lower, p.suffixes)) and p.is_file())
    return sorted(files, key=lambda p: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(p)))


def first_object(files: Sequence[Path], passing: Callable[[Record], bool]) -> Record:
    """The first that is not one to pass over, or an empty one if these are not lines of objects.
    A fault is left for the reader of the whole file to report."""
    with suppress(OSError, ValueError, RecursionError):
        for file in files:
            with _opened(file) as text:
                # One line may be a whole log, as an array.
                while start := text.readline(GLANCE):
                    if not start.lstrip().startswith("{"):
                        if start.isspace() or isinstance(json.loads(start), list):
                            continue
                        return {}
                    record = json.loads(start if start.endswith("\n") else start + text.readline())
                    if not passing(record):
                        return record
    return {}


def read_each(files: Sequence[Path], read: Callable[[Any], None]) -> None:
    """Calls `read` with each line's value, and locates the faults that it finds."""
    for file in files:
        for number, line in enumerate(_lines(file), 1):
            try:
                if not line.isspace():
                    read(json.loads(line))
            except DataError as error:
                raise error.at(f"{file}, line {number}") from None
            except (json.JSONDecodeError, RecursionError) as error:
                problem = f"this is not one whole JSON record ({error}); mend or remove the line"
                raise DataError(problem, place=f"{file}, line {number}") from None


def _lines(file: Path) -> Iterator[str]:
    try:
        with _opened(file) as text:
            yield from text
    except (OSError, UnicodeError) as error:
        problem = f"cannot be read ({error}); write it again as UTF-8, plain or .gz, .bz2 or .zst"
        raise DataError(problem, place=str(file)) from None


def _opened(file: Path) -> TextIO:
    import pyarrow

    stream = pyarrow.input_stream(str(file.absolute()))
    return io.TextIOWrapper(io.BufferedReader(stream, GLANCE), encoding="utf-8-sig")
