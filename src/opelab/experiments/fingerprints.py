"""Which of the user's files a sweep's numbers rest on, and whether those have changed."""

import hashlib
import os
import re
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from opelab.experiments.provenance import LIBRARIES
from opelab.experiments.settings import Config

# A digest of the contents, by path: from the project folder if it moves with that, else absolute.
Fingerprints = dict[str, str]

_NOT_THE_USERS = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]
_CACHES = (".pyc", ".nbi", ".nbc")


class ChangedFiles(Exception):
    def __init__(self, names: list[str]) -> None:
        super().__init__(names)
        self.names = names

    def __str__(self) -> str:
        return (
            f"{', '.join(self.names[:10])} changed or vanished since the sweep began, so new "
            "results would not match the old. Restore the contents, or start a new sweep"
        )


def fingerprints(paths: Iterable[Path], project: Path) -> Fingerprints:
    return {str(_place(path, project)): _digest(project / path) for path in paths}


def check_same(then: Fingerprints, now: Fingerprints) -> None:
    if changed := [name for name, digest in now.items() if then.get(name, digest) != digest]:
        raise ChangedFiles(sorted(changed))


def check_unchanged(then: Fingerprints, project: Path) -> None:
    now = {name: _digest(project / name) for name in then}
    for name in then:
        if not now[name] and name.endswith(".py") and Path(name).is_absolute():
            del now[name]  # a library's generated module, or one that is now installed elsewhere
    check_same(then, now)


class Witness:
    """Notes the user's modules that this process runs, and the files that they read.

    A file counts if the job's config names it, or if it is read from the project folder, as a
    model's weights are. A file that is also written is an output.
    """

    def __init__(self) -> None:
        self._since = 0  # nanoseconds, when the job began
        self._project: Path | None = None
        self._named: set[Path] = set()
        self._packages: set[str] = set()
        self._run: set[Path] = set()
        self._written: set[Path] = set()
        self._logs: set[Path] = set()
        self._unseen: set[Path] = set()  # what counts, and has no digest yet
        self._digests: dict[Path, Fingerprints] = {}

    def watch(self, config: Config, project: Path) -> None:
        self._since = time.time_ns()
        if self._project is None:
            self._project = project
            sys.addaudithook(self._hear)
        texts = set(_texts(config))
        self._named = {project / text for text in texts}
        dotted = (re.fullmatch(r"(\w+)[.:][\w.:]+", text) for text in texts)
        if more := {name[1] for name in dotted if name} - {"opelab", *LIBRARIES} - self._packages:
            self._packages |= more
            self._unseen |= {path for path in self._run if _package_of(path) in more}

    def will_read(self, source: str) -> None:
        """For a log or a table, which Arrow may open unheard. It may be read more than once."""
        self._logs.add(Path(source).absolute())
        self._digests.pop(Path(source), None)
        self._unseen.add(Path(source))

    def count_named_files(self) -> None:
        """Once the user's code has run. C libraries open files unheard, so only a file's time can
        show that they wrote it."""
        for path in self._named - self._logs:
            with suppress(OSError, ValueError):
                if path.is_file() and path.stat().st_mtime_ns < self._since:
                    self._unseen.add(path)

    @property
    def has_news(self) -> bool:
        return not self._unseen.issubset(self._digests)

    def fingerprints(self) -> Fingerprints:
        """Each file as it was when first used: an edit does not reach a module that is loaded."""
        assert self._project is not None
        while self._unseen:
            if (path := self._unseen.pop()) not in self._digests:
                self._digests[path] = {}  # its reading is heard too
                self._digests[path] = fingerprints([path], self._project)
        return {
            name: digest
            for path, found in self._digests.items()
            if self._project / path not in self._written
            for name, digest in found.items()
        }

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self._ran(getattr(arguments[0], "co_filename", ""))
        elif event == "import":
            self._ran(arguments[1] or "")  # only an extension module has its file named
        elif event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            self._opened(Path(os.fsdecode(arguments[0])), arguments[2])

    def _ran(self, file: str) -> None:
        if file and not file.startswith("<"):
            self._run.add(path := Path(file).absolute())
            if _is_users(path) or _package_of(path) in self._packages:
                self._unseen.add(path)

    def _opened(self, path: Path, flags: int) -> None:
        assert self._project is not None
        if path.suffix in _CACHES:
            return
        path = path.absolute()
        if flags & (os.O_WRONLY | os.O_RDWR):
            if not path.name.startswith("."):  # our drafts, which are many
                self._written.add(path)
        elif path in self._named or self._is_in_project(path):
            is_counted = any(map(path.is_relative_to, self._logs))
            if not is_counted and os.path.isfile(path):  # noqa: PTH113 (it never raises)
                self._unseen.add(path)

    def _is_in_project(self, path: Path) -> bool:
        assert self._project is not None
        place = _place(path, self._project)
        return not place.is_absolute() and _is_users(path) and not _is_hidden(place)


WITNESS = Witness()  # one for the process, as its modules are


def _place(path: Path, project: Path) -> Path:
    return path.relative_to(project) if path.is_relative_to(project) else path


def _digest(path: Path) -> str:
    """Of a file, or of a folder's files and their names. Empty if there is none to read."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
    if not path.is_dir():
        return ""
    found = path.rglob("*", recurse_symlinks=True)
    names = sorted(part.relative_to(path) for part in found if part.is_file())
    parts = [(str(name), _digest(path / name)) for name in names if not _is_hidden(name, "._")]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _is_hidden(path: Path, marks: str = ".") -> bool:
    return any(part[0] in marks and part != ".." for part in path.parts)


def _package_of(path: Path) -> str | None:
    """The installed package that holds a file."""
    found = re.search(r"/(?:site|dist)-packages/([^/.]+)", path.as_posix())
    return found[1] if found else None


def _is_users(path: Path) -> bool:
    return _package_of(path) is None and not any(map(path.is_relative_to, _NOT_THE_USERS))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
