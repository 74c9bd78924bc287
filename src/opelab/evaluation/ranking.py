"""`compare`: several candidate policies on one log."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

from opelab.data import DataError, Trajectories
from opelab.estimators import Estimator, Naive
from opelab.evaluation.evaluating import evaluate
from opelab.evaluation.result import Evaluation, plain
from opelab.evaluation.uncertainty import Uncertainty
from opelab.inference import Spread
from opelab.policies.behavior import with_estimated_behavior

BEHAVIOR = "behavior"


class Difference(NamedTuple):
    value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Ranking:
    """`differences[a, b]` is a's value less b's, for b later in `order` or "behavior"."""

    order: list[str]  # best first; candidates with no number come last
    evaluations: dict[str, Evaluation]
    differences: dict[tuple[str, str], Difference]

    def to_dict(self) -> dict[str, Any]:
        differences = [
            {"candidate": a, "minus": b, **gap._asdict()}
            for (a, b), gap in self.differences.items()
        ]
        candidates = {name: self.evaluations[name].to_dict() for name in self.order}
        return plain({"ranking": self.order, "differences": differences, "candidates": candidates})


def compare(
    data: Trajectories, targets: Mapping[str, Any], gamma: float = 1.0, **options: Any
) -> Ranking:
    """Rank candidates by their recommended estimates, with paired 95% intervals for each gap.

    A target is anything that `read_logs` takes as one, or the same log read with other target
    columns. `options` go to `evaluate`.
    """
    if not targets or BEHAVIOR in targets:
        raise DataError(f"give at least one candidate, and none named '{BEHAVIOR}'")
    if data.behavior_probs is None:
        data = with_estimated_behavior(data, options.get("seed", 0))
    evaluations = {
        name: evaluate(target, gamma, **options)
        if isinstance(target, Trajectories)
        else evaluate(data, gamma, target=target, **options)
        for name, target in targets.items()
    }
    found = {
        name: measured
        for name, result in evaluations.items()
        if result.recommended
        and (measured := _measure(result, result.estimators[result.recommended]))
    }
    order = sorted(found, key=lambda name: -found[name][0])
    if behavior := _measure(next(iter(evaluations.values())), Naive()):
        found[BEHAVIOR] = behavior
    differences = {}
    for a, b in combinations([*order, *([BEHAVIOR] if behavior else [])], 2):
        gap, (below, above) = found[a][0] - found[b][0], found[a][1].minus(found[b][1]).margins()
        differences[a, b] = Difference(gap, gap - below, gap + above)
    return Ranking(
        [*order, *(name for name in targets if name not in order)], evaluations, differences
    )


def _measure(result: Evaluation, estimator: Estimator) -> tuple[float, Spread] | None:
    uncertainty = Uncertainty(result.problem)
    value = uncertainty.estimate(estimator).value
    return None if value is None else (value, uncertainty.spread(estimator))
