"""A sweep's folder, which holds all that it takes to finish, repeat or report the sweep.

sweep.json           its identity, the versions that ran it, and its jobs
fingerprints.json    of the user's files that it rests on; format 1 has none
multirun.yaml        Hydra's config for the whole sweep
results.csv          one row for each cell and seed
report.html          the page that `opelab report` would make
0/job.json           a job's overrides and resolved config
0/fingerprints.json  of any further files, which only running the job showed
0/result.json        its cells; the job is done once this exists
0/reopened.json      an earlier result, while its killed cells are tried again
0/<cell>/            what the cell learned, as seed_<n>.npz; and any verdict, as .json and .html
"""

import itertools
import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from opelab.errors import UserError
from opelab.experiments.configs.settings import PlannedJob
from opelab.experiments.folder import format_1
from opelab.experiments.folder.fingerprints import Fingerprints
from opelab.experiments.folder.versions import versions
from opelab.files import atomic, try_writing, writing
from opelab.report.cells import Cell, Trial

FORMAT = 2
MANIFEST, JOB_FILE, RESULT_FILE = "sweep.json", "job.json", "result.json"
CONFIG_FILE, TABLE_FILE, REPORT_FILE = "multirun.yaml", "results.csv", "report.html"
FINGERPRINTS_FILE, REOPENED_FILE = "fingerprints.json", "reopened.json"
BEST_FILE = "optimization_results.yaml"  # the name that Hydra's sweepers use


class FolderError(UserError):
    pass


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.shared = self.path / ".shared"  # what jobs share; gone when the sweep ends
        manifest = _read(self.path / MANIFEST)
        self.format: int = manifest["format"]  # of the release that began it
        self.id: str = manifest["id"]
        self.versions: dict[str, str] = manifest["versions"]
        self.jobs: list[str] = manifest["jobs"]

    @classmethod
    def create(
        cls,
        wanted: Path,
        hydra_config: str,
        jobs: Sequence[PlannedJob],
        fingerprints: Fingerprints | None = None,
    ) -> SweepFolder:
        with writing(wanted, "run from a folder that can be written to, or set hydra.sweep.dir"):
            path = _claim(wanted)
        with atomic(path / CONFIG_FILE) as file:
            file.write(hydra_config)
        write_fingerprints(path, fingerprints or {})
        _write_plan(path, {"id": uuid.uuid4().hex, "versions": versions()}, [], jobs)
        return cls(path)

    def add(self, jobs: Sequence[PlannedJob], fingerprints: Fingerprints) -> None:
        write_fingerprints(self.path, fingerprints)
        identity = {"format": self.format, "id": self.id, "versions": self.versions}
        self.jobs = _write_plan(self.path, identity, self.jobs, self._continued(jobs))

    def upgrade(self) -> None:
        """Bring the jobs that an earlier release planned, and did not finish, to this format."""
        earlier = [job for job in self.missing() if self._format_of(job, JOB_FILE) < FORMAT]
        for job in self._continued([read_job(self.path / job) for job in earlier]):
            _write(self.path / job.subfolder / JOB_FILE, vars(job))

    def _continued(self, jobs: Sequence[PlannedJob]) -> Sequence[PlannedJob]:
        if self.format == FORMAT:
            return jobs
        finished: dict[str, list[Cell]] = {}
        for job in filter(self.is_done, self.jobs):
            if self._format_of(job, RESULT_FILE) == 1:
                name = read_job(self.path / job).config["names"]["estimator"]
                finished.setdefault(name, []).extend(read_cells(self.path / job))
        return [format_1.continued(job, finished) for job in jobs]

    def _format_of(self, job: str, name: str) -> int:
        return _read(self.path / job / name)["format"]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Held by the one parent that runs the sweep; the system frees it if that is killed."""
        lock = FileLock(self.path / ".running")
        with writing(self.path, "copy the project to a folder that can be written to"):
            try_writing(self.path / MANIFEST)
            try:
                lock.acquire(timeout=1)
            except Timeout:
                raise FolderError(f"{self.path} is still running") from None
        try:
            yield
        finally:
            lock.release()

    def is_done(self, job: str) -> bool:
        return is_done(self.path / job)

    def missing(self) -> list[str]:
        return [job for job in self.jobs if not self.is_done(job)]

    def cells(self) -> Iterator[Cell]:
        for job in filter(self.is_done, self.jobs):
            yield from read_cells(self.path / job)

    def with_killed_cells(self) -> list[str]:
        done = filter(self.is_done, self.jobs)
        return [job for job in done if any(x.was_killed for x in read_cells(self.path / job))]

    def reopen(self, job: str) -> None:
        (self.path / BEST_FILE).unlink(missing_ok=True)
        (self.path / job / RESULT_FILE).replace(self.path / job / REOPENED_FILE)

    def fingerprints(self) -> Fingerprints:
        found: Fingerprints = {}
        for job in ("", *self.jobs):
            found = read_fingerprints(self.path / job) | found
        return found


def is_done(job_folder: Path) -> bool:
    return (job_folder / RESULT_FILE).exists()


def read_job(job_folder: Path) -> PlannedJob:
    record = _read(job_folder / JOB_FILE)
    return PlannedJob(record["subfolder"], record["overrides"], record["config"])


def write_cells(job_folder: Path, cells: list[Cell]) -> None:
    _write(job_folder / RESULT_FILE, {"cells": [asdict(cell) for cell in cells]})
    (job_folder / REOPENED_FILE).unlink(missing_ok=True)


def read_cells(job_folder: Path, name: str = RESULT_FILE) -> list[Cell]:
    record = _read(job_folder / name)
    cells = [
        Cell(**{**cell, "trials": [Trial(**trial) for trial in cell["trials"]]})
        for cell in record["cells"]
    ]
    return list(map(format_1.with_unstated_settings, cells)) if record["format"] == 1 else cells


def reopened_cells(job_folder: Path) -> list[Cell]:
    """If the job was reopened: its cells, of which the killed ones have not failed yet."""
    if not (job_folder / REOPENED_FILE).exists():
        return []
    return [
        replace(cell, traceback=None, was_killed=False) if cell.was_killed else cell
        for cell in read_cells(job_folder, REOPENED_FILE)
    ]


def write_fingerprints(folder: Path, fingerprints: Fingerprints) -> None:
    _write(folder / FINGERPRINTS_FILE, {"files": {k: x for k, x in fingerprints.items() if x}})


def read_fingerprints(folder: Path) -> Fingerprints:
    path = folder / FINGERPRINTS_FILE
    return _read(path)["files"] if path.exists() else {}


def _write_plan(
    path: Path, identity: dict[str, Any], earlier: list[str], jobs: Sequence[PlannedJob]
) -> list[str]:
    """The manifest goes last, so every job that it lists has its file."""
    for job in jobs:
        _write(path / job.subfolder / JOB_FILE, vars(job))
    subfolders = earlier + [job.subfolder for job in jobs]
    _write(path / MANIFEST, identity | {"jobs": subfolders})
    return subfolders


def _claim(wanted: Path) -> Path:
    """The folder, or a numbered sibling if another sweep has it."""
    wanted = wanted.resolve()
    for attempt in itertools.count(1):
        path = wanted if attempt == 1 else wanted.with_name(f"{wanted.name}_{attempt}")
        path.mkdir(parents=True, exist_ok=True)
        try:
            (path / MANIFEST).touch(exist_ok=False)
            break
        except FileExistsError:
            continue
    return path


def _write(path: Path, record: dict[str, Any]) -> None:
    with atomic(path) as file:
        file.write(json.dumps({"format": FORMAT, **record}))


def _read(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise FolderError(f"{path.parent} is not a whole sweep folder: {error}") from None
    if (version := record["format"]) > FORMAT:
        raise FolderError(f"{path} has format {version}; upgrade opelab to open it")
    return record
