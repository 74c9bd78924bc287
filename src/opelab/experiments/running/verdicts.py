"""For a user's log, what each cell's estimator makes of the decision."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from opelab.estimators import Problem
from opelab.evaluation.decision import Decision, Interval
from opelab.evaluation.evaluating import Run
from opelab.files import atomic
from opelab.report.cells import Cell
from opelab.report.logs.results import Evaluation


def with_verdict(
    cell: Cell, run: Run, baselines: dict[str, Problem], risk: float | None, stem: Path | None
) -> Cell:
    """Its figures join the last trial's. All of it is written beside `stem`, as JSON and a page."""
    if run.recommendation[0] is None:
        return cell
    baseline = next((run.alike(*named) for named in baselines.items()), None)
    result, (*earlier, trial) = Evaluation(run, baseline, risk=risk), cell.trials
    if stem is not None:
        title = Path(cell.settings["env.path"]).name
        texts = {".json": json.dumps(result.to_dict()), ".html": result.to_html(title)}
        for suffix, text in texts.items():
            with atomic(stem.with_suffix(suffix), durable=False) as file:
                file.write(text)
    figures = {
        column: float(number)
        for name, interval in _intervals(result.decision)
        for column, number in interval.named(name).items()
        if number is not None
    }
    trials = [*earlier, replace(trial, diagnostics=trial.diagnostics | figures)]
    is_first = trial.seed == cell.settings["seed"]
    return replace(cell, trials=trials, verdict=result.verdict if is_first else cell.verdict)


def _intervals(decision: Decision) -> Iterator[tuple[str, Interval]]:
    yield "lift", decision.main.lift.interval
    yield "relative_lift", decision.main.lift.relative
    for name, outcome in decision.metrics.items():
        yield f"metric/{name}/value", outcome.interval
        yield f"metric/{name}/lift", outcome.lift.interval
    if decision.risk:
        yield "risk/quantile", decision.risk.quantile
        yield "risk/cvar", decision.risk.cvar
