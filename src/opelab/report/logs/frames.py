"""Results as pandas frames."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from opelab.errors import DataError
from opelab.evaluation.decision import Outcome, Segment
from opelab.evaluation.ranking import Ranking
from opelab.evaluation.result import Evaluation

if TYPE_CHECKING:
    import pandas

type Rows = Iterator[tuple[tuple[str, ...], dict[str, Any]]]  # each with its index


def of_evaluation(result: Evaluation, part: str) -> pandas.DataFrame:
    index, rows = _chosen(_PARTS, part)
    return _frame(index, rows(result))


def of_ranking(ranking: Ranking[Any], part: str) -> pandas.DataFrame:
    results = [(name, ranking.evaluations[name]) for name in ranking.order]
    if part == "candidates":
        return _frame(["candidate"], (((x,), _row(one.decision.main)) for x, one in results))
    if part == "differences":
        gaps = ((pair, gap._asdict()) for pair, gap in ranking.differences.items())
        return _frame(["candidate", "minus"], gaps)
    index, rows = _chosen(_PARTS, part, "candidates", "differences")
    each = (((name, *key), row) for name, result in results for key, row in rows(result))
    return _frame(["candidate", *index], each)


def _estimates(result: Evaluation) -> Rows:
    for name, x in result.items():
        row = {"value": x.value, "lower": x.lower, "upper": x.upper, "status": str(x.status)}
        yield (name,), row | {"recommended": name == result.recommended}


def _metrics(result: Evaluation) -> Rows:
    for name, x in result.decision.outcomes:
        yield (name,), _row(x)


def _segments(result: Evaluation) -> Rows:
    for column, segments in result.segments.items():
        for name, x in segments.items():
            yield (column, name), {"episodes": x.episodes, **_row(x), "harmed": x.harmed}


def _row(outcome: Outcome | Segment) -> dict[str, Any]:
    lift = outcome.lift
    lifts = lift.interval.named("lift") | lift.relative.named("relative")
    return outcome.interval._asdict() | lifts | {"verdict": str(lift.verdict)}


_PARTS: dict[str, tuple[list[str], Callable[[Evaluation], Rows]]] = {
    "estimates": (["estimator"], _estimates),
    "metrics": (["metric"], _metrics),
    "segments": (["column", "segment"], _segments),
}


def _chosen[Part](parts: Mapping[str, Part], part: str, *others: str) -> Part:
    if part not in parts:
        raise DataError(f"there is no frame '{part}'; choose from {', '.join([*others, *parts])}")
    return parts[part]


def _frame(index: list[str], rows: Rows) -> pandas.DataFrame:
    import pandas

    records = [
        dict(zip(index, key, strict=True))
        | {k: float("nan") if x is None else x for k, x in row.items()}
        for key, row in rows
    ]
    return pandas.DataFrame(records, columns=None if records else index).set_index(index)
