"""An HDF5 file as nested mappings of arrays, which never reads from another file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opelab.errors import DataError

SIGNATURE = b"\x89HDF\r\n\x1a\n"


def is_hdf5(path: Path) -> bool:
    if path.suffix.lower() in {".h5", ".hdf5"}:
        return True
    with path.open("rb") as stream:
        return stream.read(len(SIGNATURE)) == SIGNATURE


@contextmanager
def opened(path: Path) -> Iterator[Group]:
    import h5py

    with h5py.File(path, "r") as file:
        yield Group(file)


class Group(Mapping[str, Any]):
    """Keys are single names, as HDF5 would follow any link in the middle of a path."""

    def __init__(self, group: Any) -> None:
        self._group = group
        self._names = dict.fromkeys(group)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> Any:
        import h5py

        if name not in self._names:
            raise KeyError(name)
        # A soft link can lead to an external one.
        if not isinstance(self._group.get(name, getlink=True), h5py.HardLink):
            raise self._elsewhere(name)
        node = self._group[name]
        if isinstance(node, h5py.Group):
            return Group(node)
        if not isinstance(node, h5py.Dataset):
            raise DataError(f"'{name}' is not an array; write the dataset again")
        if node.external or node.is_virtual:
            raise self._elsewhere(name)
        return node.asstr()[()] if h5py.check_string_dtype(node.dtype) else node[()]

    def _elsewhere(self, name: str) -> DataError:
        path = f"{self._group.name}/{name}".lstrip("/")
        return DataError(
            f"'{path}' is a link or is stored in another file, and opelab does not follow "
            "either; copy the values into this file"
        )
