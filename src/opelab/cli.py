"""The `opelab` command. Each subcommand imports what it needs only when it runs."""

import argparse
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if arguments[:1] == ["run"]:  # Hydra parses these itself
            from opelab.experiments.program import run

            return run(arguments[1:])
        options = _parser().parse_args(arguments)
        return options.command(options)
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opelab", description="What is a policy worth, from another policy's logs?"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="compare estimators: opelab run experiment=table8")

    ui = commands.add_parser("ui", help="browse the runs in MLflow, on this machine only")
    ui.add_argument("--port", type=int, default=5000)
    ui.add_argument("--experiment", default="opelab", help="the MLflow experiment to link to")
    ui.set_defaults(command=_ui)
    return parser


def _ui(options: argparse.Namespace) -> int:
    from opelab.experiments.ui import serve

    return serve(options.port, options.experiment)
