"""The parent's work while jobs run: watch for results, have them logged, show the outcome."""

import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from opelab.experiments.folder import SweepFolder
from opelab.experiments.results import write_table
from opelab.experiments.writer import LoggingError, Writer
from opelab.report.cells import Cell
from opelab.report.terminal import print_cells


def supervise(sweep: SweepFolder, writer: Writer, launch: Callable[[], None]) -> int:
    """However `launch` ends, whatever finished is logged and is in results.csv."""
    launched = threading.Event()
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=Console(stderr=True), refresh_per_second=4)
    done, logged = (progress.add_task(name, total=len(sweep.jobs)) for name in ("Jobs", "Logged"))

    def feed_writer() -> None:
        writer.send(sweep.path)
        for job in _arrivals(sweep, launched):
            progress.advance(done)
            writer.send(job)
        writer.close()

    def hear_writer() -> None:
        for _ in writer.logged():
            progress.advance(logged)

    with progress, ThreadPoolExecutor() as threads:
        feeding, hearing = threads.submit(feed_writer), threads.submit(hear_writer)
        try:
            launch()
        finally:
            launched.set()
            shutil.rmtree(sweep.shared, ignore_errors=True)
            cells = list(sweep.cells())
            write_table(sweep.path / "results.csv", cells)
    feeding.result()
    problems = [f"{cell.name} {cell.status}" for cell in cells if cell.traceback]
    if problems:
        problems.append("Each traceback is in MLflow, and in the job's result.json.")
    try:
        hearing.result()
    except LoggingError as error:
        problems.append(f"Logging to MLflow failed: {error}")
    _show(sweep, cells, problems)
    return 1 if problems else 0


def _arrivals(sweep: SweepFolder, launched: threading.Event) -> Iterator[str]:
    """Each job once it has a result, until the launcher has returned."""
    pending, last_look = sweep.jobs, False
    while pending and not last_look:
        last_look = launched.wait(0.05 + len(pending) / 2000)
        arrived = dict.fromkeys(filter(sweep.is_done, pending))
        yield from arrived
        pending = [job for job in pending if job not in arrived]


def _show(sweep: SweepFolder, cells: list[Cell], problems: list[str]) -> None:
    console = Console()
    print_cells(console, cells)
    console.print(Text(f"Results: {sweep.path / 'results.csv'}"), soft_wrap=True)
    for problem in problems:
        Console(stderr=True).print(Text(problem, style="red"), soft_wrap=True)
