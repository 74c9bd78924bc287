"""Giving logged episodes a target policy."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opelab.configs import imported
from opelab.data import DataError, Trajectories
from opelab.data.arrays import Array, Floats, frozen
from opelab.data.reading.names import action_label, in_order, is_whole
from opelab.data.validation import check_size
from opelab.policies.basic import Policy
from opelab.policies.coercion import as_policy

BATCH = 65_536  # observations in one call of a user's policy


def with_target(data: Trajectories, target: Any) -> Trajectories:
    """`target` is "uniform", a file or frame with a row for each state, "module:callable", a
    callable or torch module, one probability for each action, or a row of them for each state."""
    if isinstance(target, str) and target.casefold() == "uniform":
        logged = np.bincount(data.actions, minlength=data.n_actions) > 0
        note = f"The target is uniform over the {logged.sum()} distinct logged actions."
        return replace(_everywhere(data, logged / logged.sum()), notes=(*data.notes, note))
    if (
        isinstance(target, str)
        and not Path(target).exists()
        and re.fullmatch(r"[\w.]+:[\w.]+", target)
    ):
        module, _, attributes = target.partition(":")
        return _from_policy(data, as_policy(imported(module.removesuffix(".py"), attributes)))
    if isinstance(target, str | os.PathLike) or hasattr(target, "columns"):
        from opelab.policies.table_file import read_policy_table

        _require_states(data, "a table")
        labels, by_state = read_policy_table(target, data)
        return _by_state(
            _with_labels(data, in_order([*data.labels, *labels])), by_state, labels, None
        )
    if not callable(target) and np.ndim(target) == 1:
        return _everywhere(_with_count(data, len(target)), np.asarray(target, dtype=np.float64))
    return _from_policy(data, as_policy(target))


def with_same_actions(logs: list[Trajectories]) -> list[Trajectories]:
    """One log with several targets, each of which may have named actions that the others lack."""
    if all(log.labels == logs[0].labels for log in logs):
        return logs
    labels = in_order([label for log in logs for label in log.labels])
    return [
        log
        if log.labels == labels
        else replace(
            _with_labels(log, labels),
            target_probs=_spread(log.target_probs, log.labels, labels),
            target_policy=None,
        )
        for log in logs
    ]


def _require_states(data: Trajectories, what: str) -> None:
    if data.space is None:
        raise DataError(f"{what} as the target needs states: a 'state' column or 'obs_*' columns")


def _everywhere(data: Trajectories, probs: Floats) -> Trajectories:
    def policy(observations: Array) -> Floats:
        return np.broadcast_to(probs, (len(observations), len(probs)))

    return replace(data, target_probs=policy(data.actions), target_policy=policy, has_target=True)


def _from_policy(data: Trajectories, policy: Policy) -> Trajectories:
    _require_states(data, "a callable")
    space, states = data.numbered_states()
    # A label that is only ever reached, such as a goal, may be one that the policy does not know.
    asked = (
        np.arange(space.size) if space.features is not None else np.flatnonzero(np.bincount(states))
    )
    answers = []
    for batch in np.split(asked, range(BATCH, len(asked), BATCH)):
        try:
            answer = policy(space.as_given(batch))
            answers.append(np.asarray(answer, dtype=np.float64))
        except Exception as error:
            problem = f"the target policy failed on a batch of {len(batch)} observations: {error!r}"
            raise DataError(problem) from error
        if answers[-1].ndim != 2 or len(answers[-1]) != len(batch):
            raise DataError(
                f"the target policy gave shape {answers[-1].shape} for {len(batch)} observations; "
                "it must give each a probability for every action"
            )
    by_state = np.zeros((space.size, answers[0].shape[1]))
    by_state[asked] = np.concatenate(answers)
    if named := tuple(action_label(str(name)) for name in getattr(answer, "columns", ())):
        if missing := set(data.labels) - set(named):
            raise DataError(
                f"the target policy's frame has no column for the action {min(missing)}"
            )
        return _by_state(_with_labels(data, in_order(named)), by_state, named, None)
    data = _with_count(data, by_state.shape[1])
    takes_features = space.features is not None and not space.has_categories
    return _by_state(data, by_state, data.labels, policy if takes_features else None)


def _by_state(
    data: Trajectories, by_state: Floats, labels: tuple[str, ...], policy: Policy | None
) -> Trajectories:
    probs = _spread(by_state, labels, data.labels)[data.numbered_states()[1]]
    return replace(data, target_probs=probs, target_policy=policy, has_target=True)


def _with_count(data: Trajectories, n_actions: int) -> Trajectories:
    """For a target that gives `n_actions` columns. Actions 0, 1, 2, ... need not all be logged."""
    if all(is_whole(label) and 0 <= int(label) < n_actions for label in data.labels):
        return _with_labels(data, tuple(map(str, range(n_actions))))
    if n_actions != data.n_actions:
        raise DataError(
            f"the target gives {n_actions} probabilities, but the log has {data.n_actions} "
            f"actions, in the order {', '.join(data.labels[:20])}"
        )
    note = f"The target's probabilities are taken in the order {', '.join(data.labels[:20])}."
    return replace(data, notes=(*data.notes, note))


def _with_labels(data: Trajectories, labels: tuple[str, ...]) -> Trajectories:
    if labels == data.labels:
        return data
    check_size(data.n_rows, len(labels))
    place = {label: index for index, label in enumerate(labels)}
    full = data.behavior_dist
    return replace(
        data,
        actions=np.array([place[label] for label in data.labels])[data.actions],
        action_labels=labels,
        target_probs=np.broadcast_to(1 / len(labels), (data.n_rows, len(labels))),
        behavior_dist=None if full is None else _spread(full, data.labels, labels),
    )


def _spread(probs: Array, labels: tuple[str, ...], wider: tuple[str, ...]) -> Array:
    if labels == wider:
        return probs
    place = {label: index for index, label in enumerate(wider)}
    result = np.zeros((len(probs), len(wider)))
    result[:, [place[label] for label in labels]] = probs
    return frozen(result)
