"""`compare`: several candidate policies on one log."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from opelab.data import DataError, Trajectories
from opelab.estimators import Naive, Problem
from opelab.evaluation.evaluating import require_trajectories, run
from opelab.evaluation.question import as_far_as_target_is_known, check_question, make_problem
from opelab.evaluation.result import Evaluation, plain
from opelab.inference import Margins, interval
from opelab.inference.intervals import ROUNDING
from opelab.inference.ladder import Rung, climb, differences
from opelab.policies.action_sets import with_same_actions
from opelab.policies.targets import with_target

BEHAVIOR = "behavior"
RUN_OPTIONS = ("estimators", "intervals", "q", "track")


class Difference(NamedTuple):
    value: float
    lower: float | None
    upper: float | None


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
    """Rank candidates by their recommended estimates, with a paired interval for each gap.

    A target is anything that `read_logs` takes as one, or the same log read with other target
    columns. `options` are those of `evaluate`.
    """
    require_trajectories(data)
    if not targets or BEHAVIOR in targets:
        raise DataError(f"give at least one candidate, and none named '{BEHAVIOR}'")
    running = {key: options.pop(key) for key in RUN_OPTIONS if key in options}
    logs = with_same_actions([_candidate(data, name, target) for name, target in targets.items()])
    problems = _sharing_work(logs, gamma, options)
    evaluations = {name: run(x, **running) for name, x in zip(targets, problems, strict=True)}

    values = {name: x[x.recommended].value for name, x in evaluations.items() if x.recommended}
    order = sorted(values, key=lambda name: -(values[name] or 0))
    if (logged := problems[0].evaluate(Naive()).value) is not None:
        values[BEHAVIOR] = logged
    pairs = list(combinations([*order, *([BEHAVIOR] if BEHAVIOR in values else [])], 2))
    if running.get("intervals", True) or all(x.recommended == "auto" for x in evaluations.values()):
        ladders = {name: evaluations[name].ladder() for name in order}
        if BEHAVIOR in values:
            ladders[BEHAVIOR] = [Rung(BEHAVIOR, problems[0].scores(Naive()), np.inf)]
        gaps = {(a, b): _difference(problems[0], ladders[a], ladders[b]) for a, b in pairs}
    else:
        gaps = {
            (a, b): Difference((values[a] or 0) - (values[b] or 0), None, None) for a, b in pairs
        }
    return Ranking([*order, *(name for name in targets if name not in order)], evaluations, gaps)


def _candidate(data: Trajectories, name: str, target: Any) -> Trajectories:
    if not isinstance(target, Trajectories):
        return with_target(data, target)
    if not _is_same_log(data, target):
        raise DataError(
            f"the candidate '{name}' is another log, whose episodes cannot be paired with these; "
            "read the same file with other target columns, or evaluate each log alone"
        )
    return target


def _is_same_log(one: Trajectories, other: Trajectories) -> bool:
    """The targets may name different actions beyond those logged."""
    fields = (
        "offsets",
        "rewards",
        "terminated",
        "horizon",
        "states",
        "behavior_probs",
        "sample_weights",
    )
    places = np.array([one.labels.index(x) if x in one.labels else -1 for x in other.labels])
    return np.array_equal(one.actions, places[other.actions]) and all(
        np.array_equal(getattr(one, name), getattr(other, name)) for name in fields
    )


def _sharing_work(logs: list[Trajectories], gamma: float, options: dict[str, Any]) -> list[Problem]:
    """History, propensities and features are worked out once, for the candidates' mean policy."""
    for log in logs:
        check_question(log, None)
    whole = [log for log in logs if log.logged_target_probs is None] or logs[:1]
    mean = whole[0]
    if len(whole) > 1 and mean.space is not None:
        policies = [log.target_policy for log in whole if log.target_policy]
        mean = replace(
            mean,
            target_probs=sum((log.target_probs for log in whole[1:]), mean.target_probs)
            / len(whole),
            target_policy=(lambda seen: np.mean([policy(seen) for policy in policies], axis=0))
            if len(policies) == len(whole)
            else None,
        )
    common = make_problem(mean, gamma, **options)
    common.candidates = tuple(log.target_probs for log in whole)
    data, added_notes = common.data, common.data.notes[len(mean.notes) :]
    return [
        common.variant(
            data=as_far_as_target_is_known(
                replace(
                    data,
                    target_probs=log.target_probs,
                    logged_target_probs=log.logged_target_probs,
                    target_policy=log.target_policy if data.space is mean.space else None,
                    notes=log.notes + added_notes,
                )
            ),
            sibling=common,
        )
        for log in logs
    ]


def _difference(problem: Problem, one: list[Rung], other: list[Rung]) -> Difference:
    """The differences have a ladder of their own. Two policies that act alike have errors that
    cancel in the weighted estimates, which may then be the most precise."""
    scores, bounds = climb(differences(one, other)).scores, problem.bounds.of_a_difference()
    rounding = ROUNDING * abs(one[0].scores.value)  # of the values, which may be equal
    scores = replace(scores, bias=scores.bias.plus(Margins(rounding, rounding)))
    return Difference(scores.value, *interval(scores, problem.level, bounds))
