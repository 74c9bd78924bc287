"""JSON Lines of an open-ended shape, from a file or a folder of them, compressed or not."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from opelab.data.files import DAMAGE, files_in, has_suffix, open_text
from opelab.errors import DataError

Record = dict[str, Any]

SUFFIXES = frozenset({".json", ".jsonl", ".ndjson", ".dsjson"})
GLANCE = 2**16  # characters


def files_at(path: Path) -> list[Path]:
    if path.is_dir():
        return files_in(path, SUFFIXES)
    return [path] if has_suffix(path, SUFFIXES) else []


def first_object(files: Sequence[Path], passing: Callable[[Record], bool]) -> Record:
    """The first that is not one to pass over, or an empty one if these are not lines of objects.
    A fault is left for the reader of the whole file to report."""
    with suppress(*DAMAGE, ValueError, RecursionError):
        for file in files:
            with open_text(file) as text:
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
        with open_text(file) as text:
            yield from text
    except (*DAMAGE, UnicodeError) as error:
        problem = f"cannot be read ({error}); write it again, whole and as UTF-8"
        raise DataError(problem, place=str(file)) from None
