"""Timing commands and functions, and printing the figures."""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from opelab.report import markdown

OPELAB = str(Path(sys.executable).with_name("opelab"))
ROOT = Path(__file__).parents[1]
PR_SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak of the largest process
    cpu_seconds: float  # of all its processes

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def command(*arguments: object, folder: Path, program: str = OPELAB) -> Cost:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # processes that outlive it count too
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        line = [program, *map(str, arguments)]
        process = subprocess.Popen(line, cwd=folder, stdout=output, stderr=output, process_group=0)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        elapsed, usages = time.perf_counter() - start, [usage]
        if process.returncode:
            output.seek(0)
            raise RuntimeError(output.read())
    with suppress(ChildProcessError):
        while True:
            usages.append(os.wait4(-process.pid, 0)[2])
    cpu_seconds = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    return Cost(elapsed, max(usage.ru_maxrss for usage in usages) / 1e6, cpu_seconds)


def fresh_run(*overrides: str, repeats: int = 1) -> Cost:
    """The median of `opelab run` in an empty folder, so that it also creates MLflow's database."""
    costs = []
    for _ in range(repeats):
        with scratch() as folder:
            costs.append(command("run", *overrides, folder=folder))
    return statistics.median_low(costs)


def peer(name: str, script: str, *arguments: object, python_version: str | None = None) -> Any:
    """Run one of benchmarks/peers in the peer's own environment, and read the JSON it prints.

    A peer that needs another Python, such as "3.11", gets the `python3.11` on the PATH.
    """
    environment = ROOT / f".venv-{name}"
    python = environment / "bin/python"
    if not (environment / "installed").exists():
        base = f"python{python_version}" if python_version else sys.executable
        subprocess.run([base, "-m", "venv", environment], check=True)
        install = ["install", "--quiet", "-c", ROOT / "constraints.txt", name]
        subprocess.run([python, "-m", "pip", *install], check=True)
        (environment / "installed").touch()
    with scratch() as folder:
        done = subprocess.run(
            [python, ROOT / "benchmarks/peers" / script, *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"TQDM_DISABLE": "1"},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
    return json.loads(done.stdout.splitlines()[-1])


def seconds(function: Callable[[], object], repeats: int = 5) -> float:
    """The median of warm calls."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def publish(page: str, section: str, text: str) -> None:
    """Print `text`, and put it between the section's markers in a page of the docs."""
    print(text, flush=True)
    path, opening, closing = ROOT / "docs" / page, f"<!-- {section} -->", f"<!-- /{section} -->"
    before, _, rest = path.read_text(encoding="utf-8").partition(opening)
    _, after = rest.split(closing)
    path.write_text(f"{before}{opening}\n{text.strip()}\n{closing}{after}", encoding="utf-8")


def publish_table(
    page: str, section: str, header: Sequence[str], rows: Iterable[Sequence[str]]
) -> None:
    publish(page, section, markdown.table(header, rows))
