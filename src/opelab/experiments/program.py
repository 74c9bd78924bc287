"""`opelab run`, which is Hydra's command line with every job checked first, and `resume`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import cast

from hydra.conf import HydraConf
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from opelab.errors import DataError
from opelab.experiments.composition import USER, Loader, parsable, search_path
from opelab.experiments.files import WriteError
from opelab.experiments.fingerprints import ChangedFiles, check_unchanged
from opelab.experiments.folder import (
    CONFIG_FILE,
    FINGERPRINTS_FILE,
    FolderError,
    SweepFolder,
)
from opelab.experiments.hydra_internals import Hydra
from opelab.experiments.options import run_parser
from opelab.experiments.project import find_project, relocated
from opelab.experiments.provenance import versions
from opelab.experiments.runner import Runner
from opelab.experiments.settings import SettingsError
from opelab.experiments.writer import Writer


def reporting_mistakes[**Arguments](command: Callable[Arguments, int]) -> Callable[Arguments, int]:
    """A mistake in the settings gives one line and exit status 2."""

    @wraps(command)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> int:
        try:
            return command(*args, **kwargs)
        except (
            SettingsError,
            DataError,
            FolderError,
            ChangedFiles,
            WriteError,
            HydraException,
            OmegaConfBaseException,
        ) as error:
            print(f"opelab: {_explain(error)}", file=sys.stderr)
            return 2

    return guarded


def make_loader(config_dir: str | None = None) -> Loader:
    sys.path.append(str(Path.cwd()))  # for the user's own classes; workers inherit it
    return Loader(search_path(config_dir))


@reporting_mistakes
def run(arguments: list[str]) -> int:
    parser = run_parser()
    options = parser.parse_intermixed_args(arguments)
    options.overrides = list(map(parsable, options.overrides))  # for --cfg and --info too
    loader, name = make_loader(options.config_dir), options.config_name
    if _answer_question(Hydra("opelab", loader), name, options, parser):
        return 0
    Runner.of(Path.cwd())  # it loads while the jobs are composed
    with Writer() as writer:
        return _start(loader, name, options, writer)


def _answer_question(hydra: Hydra, name: str, options: Namespace, parser: ArgumentParser) -> bool:
    if options.help:
        hydra.app_help(name, parser, options)
    elif options.hydra_help:
        hydra.hydra_help(name, parser, options)
    elif options.cfg:
        hydra.show_cfg(name, options.overrides, options.cfg, options.package, options.resolve)
    elif options.info:
        hydra.show_info(options.info, name, options.overrides)
    else:
        return False
    return True


def _start(loader: Loader, name: str, options: Namespace, writer: Writer) -> int:
    from opelab.experiments.launching import batch_size
    from opelab.experiments.planning import check_builds, plan
    from opelab.experiments.search import fix_seed, is_search

    config = loader.sweep_config(name, options.overrides, RunMode.MULTIRUN)
    if options.multirun or config.hydra.mode == RunMode.MULTIRUN:
        config.hydra.mode = RunMode.MULTIRUN
    else:
        config = loader.sweep_config(name, options.overrides, RunMode.RUN)
        config.hydra.mode = RunMode.RUN
    config.hydra.sweep.dir = str(wanted := _wanted_folder(config))
    config.hydra.run.dir = "${hydra.sweep.dir}"
    batch_size(config)  # checked before anything is written
    if is_search(config):
        fix_seed(config)
    jobs = [] if is_search(config) else plan(loader, config)
    used = check_builds((job.config for job in jobs), Path.cwd(), {})
    sweep = SweepFolder.create(wanted, OmegaConf.to_yaml(config), jobs, used)
    with sweep.running():
        return _finish(sweep, config, loader, writer)


def _wanted_folder(config: DictConfig) -> Path:
    is_single = config.hydra.mode == RunMode.RUN
    return Path(config.hydra.run.dir if is_single else config.hydra.sweep.dir)


def _finish(sweep: SweepFolder, config: DictConfig, loader: Loader, writer: Writer) -> int:
    from opelab.experiments.launching import Launcher
    from opelab.experiments.sweep import supervise

    return supervise(sweep, writer, partial(Launcher(sweep, config).finish, loader))


@reporting_mistakes
def resume(folder: Path) -> int:
    """Run what is missing, and log what is not logged, from the sweep's project folder."""
    from opelab.experiments.launching import has_work
    from opelab.experiments.search import is_search

    sweep = SweepFolder(folder)
    with sweep.running():
        config, used = _stored_config(sweep), sweep.fingerprints()
        then = Path(config.hydra.runtime.cwd)
        os.chdir(project := find_project(sweep.path, then, _wanted_folder(config), used))
        killed = sweep.with_killed_cells()
        if killed or has_work(sweep, config):
            check_unchanged(used, project)
            _tell_what_may_differ(sweep)
        sources = config.hydra.runtime.config_sources
        own = [relocated(one.path, then, project) for one in sources if one.provider == USER]
        loader = make_loader(own[0] if own and is_search(config) else None)
        for job in killed:
            sweep.reopen(job)
        with Writer() as writer:
            return _finish(sweep, config, loader, writer)


def _stored_config(sweep: SweepFolder) -> DictConfig:
    setup_globals()  # for ${now:...}
    if not (sweep.path / CONFIG_FILE).is_file():
        raise FolderError(f"{sweep.path} is not a whole sweep folder: it has no {CONFIG_FILE}")
    stored = OmegaConf.load(sweep.path / CONFIG_FILE)
    stored.hydra.pop("env", None)  # an empty node of Hydra's that its schema lacks
    return cast(DictConfig, OmegaConf.merge({"hydra": OmegaConf.structured(HydraConf)}, stored))


def _tell_what_may_differ(sweep: SweepFolder) -> None:
    if changed := [
        name for name, now in versions().items() if sweep.versions.get(name, now) != now
    ]:
        print(f"opelab: {', '.join(changed)} changed since the sweep began", file=sys.stderr)
    if not (sweep.path / FINGERPRINTS_FILE).exists():
        note = "this sweep has no fingerprints, so your logs and code are taken to be as they were"
        print(f"opelab: {note}", file=sys.stderr)


def _explain(error: Exception) -> str:
    message = str(error) or str(error.__cause__)
    return message.split("\nConfig search path:")[0].strip()
