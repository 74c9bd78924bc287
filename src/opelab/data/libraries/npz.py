"""An .npz file as a mapping of arrays, which never unpickles."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np


@contextmanager
def opened(path: Path) -> Iterator[Arrays]:
    with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
        yield Arrays(file)


class Arrays(Mapping[str, Any]):
    """A lone pickled object reads as None, which is what `savez` makes of an unset entry."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def __contains__(self, name: object) -> bool:
        return name in self._file

    def __iter__(self) -> Iterator[str]:
        return iter(self._file)

    def __len__(self) -> int:
        return len(self._file)

    def __getitem__(self, name: str) -> Any:
        with self._file.zip.open(f"{name}.npy") as member:
            if np.lib.format.read_magic(member) == (1, 0):  # later versions are for wide records
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                if dtype.hasobject and not shape:
                    return None
        return self._file[name]
