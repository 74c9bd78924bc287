"""`opelab evaluate`."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from opelab.api import compare, evaluate
from opelab.data import DataError
from opelab.data.reading.names import Named
from opelab.estimators.status import Kind
from opelab.evaluation.candidates import check_baseline
from opelab.evaluation.loading import read_for
from opelab.evaluation.question import check_risk
from opelab.files import atomic
from opelab.policies.targets import target_family
from opelab.report.logs.results import Evaluation, Ranking
from opelab.report.logs.terminal import print_evaluation, print_ranking


def run(options: Namespace) -> None:
    errors = Console(stderr=True)
    columns = "{task.description:<12}", BarColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
    try:
        # A user's policy may print, and must not spoil the JSON.
        with redirect_stdout(sys.stderr), progress:
            outcome = _evaluate(options, progress)
            summary = outcome.to_dict()
    except DataError as error:
        if error.place or error.column is None:
            raise
        raise error.at(options.logs) from None
    if isinstance(outcome, Evaluation) and all(
        x.status.kind is Kind.UNAVAILABLE for x in outcome.values()
    ):
        lacks = "\n".join(f"{name} is {estimate.status}" for name, estimate in outcome.items())
        raise DataError(lacks, place=options.logs)
    try:  # the page comes first, since a closed pipe ends the printing
        if options.report:
            with atomic(options.report) as file:
                file.write(outcome.to_html(Path(options.logs).name))
    finally:
        _print(outcome, summary if options.json else None)
    if options.report:
        print(f"Report: {options.report}", file=sys.stderr)


def _print(outcome: Evaluation | Ranking, summary: dict[str, Any] | None) -> None:
    if summary is not None:
        print(json.dumps(summary, allow_nan=False))
    elif isinstance(outcome, Ranking):
        print_ranking(Console(), outcome)
    else:
        print_evaluation(Console(), outcome)


def _evaluate(options: Namespace, progress: Progress) -> Evaluation | Ranking:
    bar = progress.add_task("Reading", total=None)

    def track(names: Sequence[str]) -> Iterator[str]:
        for done, name in enumerate(names):
            progress.update(bar, description=name, completed=done, total=len(names))
            yield name

    targets = dict(options.target)
    if len(targets) < len(options.target):
        raise DataError("two candidates have one name; write --target NAME=TARGET")
    baseline = check_baseline(options.baseline, list(targets))
    check_risk(options.risk)
    features, metrics, by = map(tuple, (options.features, options.metric, options.by))
    named, specs = Named(features, metrics, by, options.cluster), list(targets.values())
    data = read_for(
        specs, options.logs, dict(options.column), options.horizon, named, options.weight
    )
    if specs and target_family(specs[0]):  # it was read as the log's own
        targets[next(iter(targets))] = data

    settings: dict[str, Any] = {
        "estimators": options.estimator,
        "intervals": options.intervals,
        "reward_range": options.reward_range,
        "return_range": options.return_range,
        "level": options.level,
        "function_class": options.function_class,
        "history": options.history,
        "seed": options.seed,
        "risk": options.risk,
        "track": track,
    }
    if len(targets) > 1:
        return compare(data, targets, options.gamma, baseline=baseline, **settings)
    return evaluate(data, options.gamma, target=next(iter(targets.values()), None), **settings)
