"""The `opelab` command. Each subcommand imports what it needs only when it runs."""

import argparse
import gc
import io
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from opelab.errors import Failure, Interrupted


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    gc.set_threshold(100_000, 20, 20)  # imports make many objects, and little garbage
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a sign or a letter
        sys.stdout.reconfigure(errors="replace")
    try:
        if arguments[:1] == ["run"]:  # Hydra parses these itself
            from opelab.experiments.running.start import run

            run(arguments[1:])
        else:
            options = _parser().parse_args(_with_numbers_attached(arguments))
            options.command(options)
    except Failure as error:
        print(f"opelab: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return Interrupted.exit_status
    finally:
        gc.freeze()  # or Python rescans every object on its way out
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opelab", description="What is a policy worth, from another policy's logs?"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_evaluate(commands.add_parser("evaluate", help="estimate a policy's value from your logs"))
    commands.add_parser("run", help="compare estimators: opelab run experiment=table8")

    resume = commands.add_parser("resume", help="finish an interrupted sweep")
    resume.add_argument("folder", type=Path)
    resume.set_defaults(command=_resume)

    report = commands.add_parser("report", help="make one HTML page of sweeps or MLflow runs")
    report.add_argument("folders", nargs="*", type=Path, help="sweep folders, or folders of them")
    report.add_argument(
        "--mlflow",
        nargs="?",
        const="",
        metavar="FILTER",
        help="runs that match, such as \"params.env = 'toymc'\"",
    )
    report.add_argument("--experiment", default="opelab", help="the MLflow experiment to search")
    report.add_argument("-o", "--output", type=_page, default=Path("report.html"))
    report.add_argument(
        "--figures", type=Path, metavar="DIR", help="also write each plot there, as PDF and PNG"
    )
    report.set_defaults(command=_report)

    export = commands.add_parser(
        "export", help="write a simulated log: opelab export log.csv env=toymc"
    )
    export.add_argument("output", type=Path, help="a new .csv, .tsv, .parquet or .jsonl file")
    export.add_argument("overrides", nargs="*", help="as for opelab run")
    export.set_defaults(command=_export)

    ui = commands.add_parser("ui", help="browse the runs in MLflow, on this machine only")
    ui.add_argument("--port", type=int, default=5000)
    ui.add_argument("--experiment", default="opelab", help="the MLflow experiment to link to")
    ui.add_argument(
        "--sweep", default="latest", help="a sweep's folder or id, or all (default: latest)"
    )
    ui.set_defaults(command=_ui)
    return parser


def _add_evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "logs",
        help="CSV, TSV, Parquet or JSON Lines, a folder of parts, or an RL library's dataset",
    )
    add("--gamma", type=float, default=1.0, help="the discount (default: 1)")
    add("--horizon", type=int, help="steps that count (default: the longest episode)")
    add(
        "--estimator",
        type=lambda text: text.split(","),
        action="extend",
        metavar="NAME,...",
        help="default: all that the log allows",
    )
    add(
        "--column",
        type=_column,
        action="append",
        default=[],
        metavar="OURS=YOURS",
        help="rename a column, as in reward=click or 'obs_*=feature_*'",
    )
    add(
        "--target",
        type=_target,
        action="append",
        default=[],
        metavar="[NAME=]TARGET",
        help="uniform, FILE, module:callable, columns:PREFIX or one continuous action; "
        "repeat it to rank candidates",
    )
    add(
        "--baseline",
        default="behavior",
        metavar="NAME",
        help="what lifts are measured from: a named --target (default: the policy of the log)",
    )
    add(
        "--features",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        metavar="A,B,C",
        help="these columns are the state",
    )
    add(
        "--metric",
        action="append",
        default=[],
        metavar="NAME[:lower]",
        help="a further reward column, as a guardrail; :lower if less is better. Repeatable",
    )
    add(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="segments, by the value at each episode's first row. Repeatable",
    )
    add("--cluster", metavar="COLUMN", help="episodes with one label are not independent")
    add("--risk", type=float, metavar="SHARE", help="describe the worst episodes, such as 0.1")
    add(
        "--weight", metavar="COLUMN", help="how many episodes each stands for, as after subsampling"
    )
    add(
        "--reward-range",
        type=_range,
        metavar="LO,HI",
        help="bounds on a reward; adds a guaranteed lower bound",
    )
    add("--return-range", type=_range, metavar="LO,HI", help="bounds on an episode's return")
    add("--level", type=float, default=0.95, help="of every interval (default: 0.95)")
    add("--function-class", choices=["auto", "tabular", "linear", "trees", "nn"], default="auto")
    add("--history", type=_count, default=0, metavar="K", help="add K past steps to each state")
    add("--no-intervals", dest="intervals", action="store_false", help="skip all but auto's own")
    add("--seed", type=_count, default=0, help="for folds and fits (default: 0)")
    add(
        "--report",
        nargs="?",
        const=Path("evaluation.html"),
        type=_page,
        metavar="PAGE.html",
        help="also write a page with the verdict",
    )
    add("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(command=_evaluate)


def _with_numbers_attached(arguments: list[str]) -> list[str]:
    """argparse would take the -1,1 of `--reward-range -1,1` for an option."""
    attached: list[str] = []
    for argument in arguments:
        is_value = attached[-1:] in (["--reward-range"], ["--return-range"], ["--target"])
        attached.append(f"{attached.pop()}={argument}" if is_value else argument)
    return attached


def _column(text: str) -> tuple[str, str]:
    ours, _, theirs = text.partition("=")
    if not (ours and theirs):
        raise argparse.ArgumentTypeError("write it as OURS=YOURS, such as reward=click")
    return ours, theirs


def _target(text: str) -> tuple[str, str]:
    named = re.fullmatch(r"([\w .-]+)=(.+)", text)
    return (named[1], named[2]) if named and not Path(text).exists() else (text, text)


def _range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError("write it as LO,HI, such as 0,1") from None
    return low, high


def _page(text: str) -> Path:
    if not text.endswith((".html", ".htm")):
        raise argparse.ArgumentTypeError(f"the page's name must end in .html, not {text}")
    return Path(text)


def _count(text: str) -> int:
    if not text.isdigit():
        raise argparse.ArgumentTypeError("give a whole number from 0")
    return int(text)


def _evaluate(options: argparse.Namespace) -> None:
    from opelab.commands.evaluate import run

    run(options)


def _resume(options: argparse.Namespace) -> None:
    from opelab.experiments.running.resume import resume

    resume(options.folder)


def _report(options: argparse.Namespace) -> None:
    from opelab.commands.report import run

    run(options)


def _export(options: argparse.Namespace) -> None:
    from opelab.experiments.export import export

    export(options.output, options.overrides)


def _ui(options: argparse.Namespace) -> None:
    from opelab.experiments.tracking.ui import serve

    serve(options.port, options.experiment, options.sweep)
