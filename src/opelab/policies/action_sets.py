"""Lining up a target's actions with a log's."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from opelab.data import DataError, Trajectories
from opelab.data.arrays import Array, Ints
from opelab.data.reading.action_labels import as_python_sorts, in_order, is_whole, matched
from opelab.data.target import widened
from opelab.data.validation import check_size


def by_name(data: Trajectories, names: Iterable[object]) -> tuple[Trajectories, tuple[str, ...]]:
    """The log with room for a target's named actions, and their labels."""
    labels = tuple(matched(names, data.labels))
    if len(set(labels)) < len(labels):
        twice = next(label for label in labels if labels.count(label) > 1)
        raise DataError(f"the target names the action '{twice}' twice; give it once")
    if set(labels).isdisjoint(data.labels):
        raise DataError(
            f"none of the target's actions ({_listed(labels)}) is one of the log's "
            f"({_listed(data.labels)}); spell them alike"
        )
    return with_labels(data, in_order([*data.labels, *labels])), labels


def by_position(data: Trajectories, n_actions: int) -> Trajectories:
    """For a target that gives `n_actions` columns with no names. Actions 0, 1, 2, ... need not all
    be logged."""
    numbers = {int(x): x for x in data.labels if is_whole(x) and 0 <= int(x) < n_actions}
    if len(numbers) == data.n_actions:
        return with_labels(data, tuple(numbers.get(x, str(x)) for x in range(n_actions)))
    if n_actions != data.n_actions:
        raise DataError(
            f"the target gives {n_actions} probabilities, but the log has {data.n_actions} "
            f"actions, in the order {_listed(data.labels)}"
        )
    rival = as_python_sorts(data.action_spellings)
    logged = set(rival)
    if rival != tuple(label for label in data.labels if label in logged):
        raise DataError(
            f"the target's probabilities have no names, so their order is ambiguous: it may be "
            f"{_listed(data.labels)}, or {_listed(rival)} as a model sorts the log's spellings. "
            "Give a dict or a frame by action, or the classifier itself"
        )
    note = f"The target's probabilities are taken in the order {_listed(data.labels)}."
    return replace(data, notes=(*data.notes, note))


def with_same_actions(logs: list[Trajectories]) -> list[Trajectories]:
    """One log with several targets, each of which may have named actions that the others lack."""
    if logs[0].is_continuous or all(log.labels == logs[0].labels for log in logs):
        return logs
    labels = in_order([label for log in logs for label in log.labels])
    return [with_labels(log, labels) for log in logs]


def with_labels(data: Trajectories, labels: tuple[str, ...]) -> Trajectories:
    """Among more actions, which neither policy takes."""
    if labels == data.labels:
        return data
    check_size(0, len(labels))
    places, full, allowed = places_among(data.labels, labels), data.behavior_dist, data.allowed
    return replace(
        data,
        actions=places[data.actions],
        action_labels=labels,
        target=data.target.among(places, len(labels)),
        target_policy=None,
        behavior_dist=None if full is None else spread(full, data.labels, labels),
        allowed=None if allowed is None else ~spread(~allowed, data.labels, labels),
    )


def spread(by_action: Array, labels: tuple[str, ...], wider: tuple[str, ...]) -> Array:
    """(rows, wider) with zeros for the other actions."""
    is_same = labels == wider
    return by_action if is_same else widened(by_action, places_among(labels, wider), len(wider))


def places_among(labels: tuple[str, ...], wider: tuple[str, ...]) -> Ints:
    place = {label: index for index, label in enumerate(wider)}
    return np.array([place[label] for label in labels])


def _listed(labels: tuple[str, ...]) -> str:
    return ", ".join(labels[:20])
