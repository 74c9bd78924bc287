"""`opelab report`."""

import sys
from argparse import Namespace
from pathlib import Path

from opelab.experiments.files import atomic
from opelab.experiments.folder import MANIFEST, FolderError, SweepFolder
from opelab.experiments.querying import query_cells
from opelab.experiments.settings import SettingsError
from opelab.report.cells import Cell
from opelab.report.pages import sweep_page


def run(options: Namespace) -> int:
    try:
        cells = [cell for folder in options.folders for cell in _cells_under(folder)]
        if options.mlflow is not None or not options.folders:
            cells += query_cells(options.experiment, options.mlflow or "")
        if not cells:
            raise SettingsError("there are no finished cells to report")
        with atomic(options.output) as file:
            file.write(sweep_page(cells))
    except (FolderError, SettingsError, OSError) as error:
        print(f"opelab: {error}", file=sys.stderr)
        return 2
    print(f"Wrote {options.output}: {len(cells):,} cells.")
    return 0


def _cells_under(folder: Path) -> list[Cell]:
    manifests = [folder / MANIFEST] if (folder / MANIFEST).exists() else folder.rglob(MANIFEST)
    # An empty one is of a sweep that was stopped before it had planned anything.
    sweeps = sorted(path.parent for path in manifests if path.stat().st_size)
    if not sweeps:
        raise FolderError(f"there is no sweep folder at or under {folder}")
    return [cell for sweep in sweeps for cell in SweepFolder(sweep).cells()]
