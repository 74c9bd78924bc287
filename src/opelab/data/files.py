"""Finding the files of a log, and opening text whatever its compression."""

import re
import zlib
from collections.abc import Callable, Iterable
from compression import bz2, gzip, lzma, zstd
from pathlib import Path
from typing import Any, TextIO

OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)


def open_text(path: Path) -> TextIO:
    return OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig")


def has_suffix(path: Path, suffixes: Iterable[str]) -> bool:
    return not set(map(str.lower, path.suffixes)).isdisjoint(suffixes)


def files_in(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """At any depth, with the numbers in their names ordered by size."""
    inside = folder.rglob("*", recurse_symlinks=True)
    found = (path for path in inside if has_suffix(path, suffixes) and path.is_file())
    # Writers keep their bookkeeping under names such as _SUCCESS and .crc.
    visible = [p for p in found if not re.search(r"(^|/)[._]", p.relative_to(folder).as_posix())]
    return sorted(visible, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), str(p)))
