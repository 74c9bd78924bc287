"""`opelab run`, which is Hydra's command line with every job checked first, and `resume`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import cast

from hydra import version
from hydra._internal.hydra import Hydra
from hydra.conf import HydraConf
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from opelab.errors import DataError
from opelab.experiments.composition import Loader, search_path
from opelab.experiments.folder import CONFIG_FILE, FolderError, SweepFolder
from opelab.experiments.options import run_parser
from opelab.experiments.provenance import versions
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
            HydraException,
            OmegaConfBaseException,
        ) as error:
            print(f"opelab: {_explain(error)}", file=sys.stderr)
            return 2

    return guarded


def make_loader(config_dir: str | None = None) -> Loader:
    version.setbase("1.3")
    sys.path.append(str(Path.cwd()))  # for the user's own classes; workers inherit it
    return Loader(search_path(config_dir))


@reporting_mistakes
def run(arguments: list[str]) -> int:
    parser = run_parser()
    options = parser.parse_intermixed_args(arguments)
    loader, name = make_loader(options.config_dir), options.config_name
    if _answer_question(Hydra("opelab", loader), name, options, parser):
        return 0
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
    from opelab.experiments.launching import Launcher
    from opelab.experiments.planning import plan
    from opelab.experiments.sweep import supervise

    config = loader.sweep_config(name, options.overrides, RunMode.MULTIRUN)
    if options.multirun or config.hydra.mode == RunMode.MULTIRUN:
        config.hydra.mode, wanted = RunMode.MULTIRUN, config.hydra.sweep.dir
    else:
        config = loader.sweep_config(name, options.overrides, RunMode.RUN)
        config.hydra.mode, wanted = RunMode.RUN, config.hydra.run.dir
    is_search = (
        config.hydra.mode == RunMode.MULTIRUN
        and config.hydra.runtime.choices["hydra/sweeper"] != "basic"
    )
    jobs = [] if is_search else plan(loader, config)
    sweep = SweepFolder.create(Path(wanted), OmegaConf.to_yaml(config), jobs)
    launcher = Launcher(sweep, config)
    return supervise(
        sweep, writer, partial(launcher.search, loader) if is_search else launcher.finish
    )


@reporting_mistakes
def resume(folder: Path) -> int:
    """Run what is missing, and log what is not logged, from where the sweep was started."""
    sweep = SweepFolder(folder)
    stored = OmegaConf.load(sweep.path / CONFIG_FILE)
    stored.hydra.pop("env", None)  # an empty node of Hydra's that its schema lacks
    config = cast(DictConfig, OmegaConf.merge({"hydra": OmegaConf.structured(HydraConf)}, stored))
    if Path(config.hydra.runtime.cwd).is_dir():
        os.chdir(config.hydra.runtime.cwd)
    if changed := [
        name for name, now in versions().items() if sweep.versions.get(name, now) != now
    ]:
        print(f"opelab: {', '.join(changed)} changed since the sweep began", file=sys.stderr)
    make_loader()
    with Writer() as writer:
        from opelab.experiments.launching import Launcher
        from opelab.experiments.sweep import supervise

        return supervise(sweep, writer, Launcher(sweep, config).finish)


def _explain(error: Exception) -> str:
    message = str(error) or str(error.__cause__)
    return message.split("\nConfig search path:")[0].strip()
