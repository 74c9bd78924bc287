"""`opelab report`."""

from argparse import Namespace
from pathlib import Path

from opelab.experiments.configs.settings import SettingsError
from opelab.experiments.folder.layout import MANIFEST, FolderError, SweepFolder
from opelab.experiments.tracking.queries import query_cells
from opelab.files import atomic, try_writing, writing
from opelab.report.cells import Cell
from opelab.report.pages import sweep_page
from opelab.report.plots.sweeps import sweep_charts

FIGURES_REMEDY = "choose another folder with --figures"


def run(options: Namespace) -> None:
    if options.figures:
        with writing(options.figures, FIGURES_REMEDY):
            try_writing(options.figures / "figure.pdf")  # before any work is spent
    sweeps = [sweep for folder in options.folders for sweep in _sweeps_under(folder)]
    cells = [cell for sweep in sweeps for cell in sweep.cells()]
    gaps = [
        f"{sweep.path} lacks {missing} of its {len(sweep.jobs)} jobs."
        for sweep in sweeps
        if (missing := len(sweep.missing()))
    ]
    if options.mlflow is not None or not options.folders:
        cells += query_cells(options.experiment, options.mlflow or "")
    if not cells:
        raise SettingsError("there are no finished cells to report")
    page = sweep_page(cells, gaps)
    with writing(options.output, "choose another place with -o"), atomic(options.output) as file:
        file.write(page)
    print(f"Wrote {options.output}: {len(cells):,} cells.", *gaps, sep="\n")
    if options.figures:
        _write_figures(options.figures, cells)


def _write_figures(folder: Path, cells: list[Cell]) -> None:
    from opelab.report.plots.figures import figure_files  # matplotlib is slow to load

    if not (charts := sweep_charts(cells)):
        print("There are no plots to write, since no cell has an MSE.")
        return
    for name, contents in figure_files(charts):
        with writing(folder / name, FIGURES_REMEDY), atomic(folder / name, binary=True) as file:
            file.write(contents)
    print(f"Wrote {folder}: {len(charts)} plots, as PDF and PNG.")


def _sweeps_under(folder: Path) -> list[SweepFolder]:
    manifests = [folder / MANIFEST] if (folder / MANIFEST).exists() else folder.rglob(MANIFEST)
    try:
        # An empty one is of a sweep that was stopped before it had planned anything.
        sweeps = sorted(path.parent for path in manifests if path.stat().st_size)
    except OSError as error:
        raise FolderError(f"cannot read {error.filename}: {error.strerror}") from None
    if not sweeps:
        raise FolderError(f"there is no sweep folder at or under {folder}")
    return [SweepFolder(sweep) for sweep in sweeps]
