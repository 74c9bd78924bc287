"""Several targets on one log, as problems that share their work."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opelab.data import DataError, Trajectories
from opelab.data.target import Target, probabilities
from opelab.estimators import Problem
from opelab.evaluation.decision import BASELINE, BEHAVIOR, TARGET
from opelab.evaluation.question import as_far_as_target_is_known, check_question, make_problem
from opelab.function_classes.action_inputs import are_inputs
from opelab.policies.action_sets import with_same_actions
from opelab.policies.logged_density import with_checked_densities
from opelab.policies.targets import with_target


def is_behavior(baseline: Any) -> bool:
    return isinstance(baseline, str) and baseline.casefold() in (BEHAVIOR, "behaviour")


def named_baseline(baseline: Any) -> dict[str, Any]:
    """A target under its name, or nothing for the behaviour policy."""
    if is_behavior(baseline):
        return {}
    return {baseline if isinstance(baseline, str) and baseline != TARGET else BASELINE: baseline}


def check_baseline(baseline: str, names: list[str]) -> str:
    """Its name, if it is the behaviour policy or one of several targets."""
    if is_behavior(baseline):
        return BEHAVIOR
    if baseline not in names:
        known = ", ".join([BEHAVIOR, *names])
        problem = f"the baseline '{baseline}' is not among the targets"
        raise DataError(f"{problem}; choose from {known}, or add it with --target")
    if len(names) < 2:
        raise DataError(f"the baseline '{baseline}' is the only target; add one to set against it")
    return baseline


def candidate_problems(
    data: Trajectories, targets: Mapping[str, Any], gamma: float, **settings: Any
) -> dict[str, Problem]:
    """`settings` are `make_problem`'s."""
    logs = candidate_logs(data, targets)
    logs = with_checked_densities(logs, settings.get("seed", 0))
    if len(logs) == 1:
        return dict.fromkeys(targets, make_problem(logs[0], gamma, **settings))
    return dict(zip(targets, _sharing_work(logs, gamma, settings), strict=True))


def candidate_logs(data: Trajectories, targets: Mapping[str, Any]) -> list[Trajectories]:
    """A target may be the same log with another policy."""
    logs = with_same_actions([_candidate(data, name, target) for name, target in targets.items()])
    for name, log in zip(targets, logs, strict=True):
        try:
            check_question(log, None)
        except DataError as error:
            problem = error.problem if name == TARGET else f"for '{name}', {error.problem}"
            raise DataError(problem, column=error.column, place=error.place) from None
    return logs


def _candidate(data: Trajectories, name: str, target: Any) -> Trajectories:
    if target is data:
        return data
    if not isinstance(target, Trajectories):
        return with_target(data, target)
    if not _is_same_log(data, target):
        raise DataError(
            f"the candidate '{name}' is another log, whose episodes cannot be paired with these; "
            "read the same file with other target columns, or evaluate each log alone"
        )
    return replace(target, metrics=data.metrics, segments=data.segments, clusters=data.clusters)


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
    theirs = other.actions
    if not (one.is_continuous or other.is_continuous):
        place = {label: index for index, label in enumerate(one.labels)}
        theirs = np.array([place.get(label, -1) for label in other.labels])[theirs]
    return np.array_equal(one.actions, theirs) and all(
        np.array_equal(getattr(one, name), getattr(other, name)) for name in fields
    )


def _mean(targets: list[Target]) -> Target:
    return probabilities(sum((x.table for x in targets[1:]), targets[0].table) / len(targets))


def _sharing_work(logs: list[Trajectories], gamma: float, options: dict[str, Any]) -> list[Problem]:
    """History, propensities and features are worked out once, for the candidates' mean policy.
    Where actions are inputs, each has its own features, and the first stands for them all."""
    whole = [log for log in logs if log.has_whole_target] or logs[:1]
    mean = whole[0]
    if len(whole) > 1 and mean.space is not None and not are_inputs(mean):
        policies = [log.target_policy for log in whole if log.target_policy]
        mean = replace(
            mean,
            target=_mean([log.target for log in whole]),
            target_policy=(lambda seen: _mean([policy(seen) for policy in policies]))
            if len(policies) == len(whole)
            else None,
        )
    common = make_problem(mean, gamma, **options)
    common.candidates = tuple(log.target for log in whole)
    data, added_notes = common.data, common.data.notes[len(mean.notes) :]
    return [
        common.variant(
            data=as_far_as_target_is_known(
                replace(
                    data,
                    target=log.target,
                    bandwidth=None,
                    logged_target_probs=log.logged_target_probs,
                    target_policy=log.target_policy if data.space is mean.space else None,
                    notes=log.notes + added_notes,
                )
            ),
            sibling=common,
        )
        for log in logs
    ]
