"""Giving logged episodes a target policy."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opelab.configs import imported
from opelab.data import DataError, Trajectories
from opelab.data.arrays import Array, Floats, unmasked
from opelab.data.reading.action_labels import is_whole
from opelab.policies.action_sets import by_name, by_position, spread, with_same_actions
from opelab.policies.basic import Policy
from opelab.policies.coercion import as_policy
from opelab.policies.fitted_classifier import classifier_of, classifier_policy
from opelab.policies.table_file import read_policy_table

BATCH = 65_536  # observations in one call of a user's policy
FROM_COLUMNS = "columns:"


def with_target(data: Trajectories, target: Any) -> Trajectories:
    """`target` is "uniform", "columns:PREFIX", a file or frame with a row for each state, a
    callable, torch module or classifier, "module:name" for one of those, one probability for each
    action, or a row of them for each state."""
    if columns := target_columns(target):
        return _from_columns(data, columns)
    if isinstance(target, str) and target.casefold() == "uniform":
        return _uniform(data)
    if (
        isinstance(target, str)
        and re.fullmatch(r"[\w.]+:[\w.]+", target)
        and not Path(target).exists()
    ):
        module, _, attributes = target.partition(":")
        target = imported(module.removesuffix(".py"), attributes)
    if classifier := classifier_of(target):
        return _from_classifier(data, *classifier)
    if isinstance(target, str | os.PathLike) or hasattr(target, "columns"):
        _require_states(data, "a table")
        names, by_state = read_policy_table(target, data)
        return _by_state(*by_name(data, names), by_state, None)
    if callable(target):
        return _from_policy(data, as_policy(target))
    return _from_numbers(data, target)


def target_columns(target: Any) -> dict[str, str]:
    """The mapping that "columns:PREFIX" stands for. Other targets have none."""
    if not (isinstance(target, str) and target.startswith(FROM_COLUMNS)):
        return {}
    return {"target_prob_*": target.removeprefix(FROM_COLUMNS).rstrip("*") + "*"}


def _from_columns(data: Trajectories, columns: dict[str, str]) -> Trajectories:
    if data.with_columns is None:
        raise DataError(f"these episodes did not come from a table, so they have no {FROM_COLUMNS}")
    other = data.with_columns(columns)
    if not (data.n_rows == other.n_rows and np.array_equal(data.rewards, other.rewards)):
        raise DataError("the log has changed since it was read; read it again")
    data, other = with_same_actions([data, other])
    return _with_probs(data, other.target_probs, None)


def _uniform(data: Trajectories) -> Trajectories:
    if (allowed := data.allowed) is not None:
        note = (
            f"The target is uniform over those of the {data.n_actions} actions that a row allows."
        )
        data = replace(data, notes=(*data.notes, note))
        return _with_probs(data, allowed / allowed.sum(axis=1, keepdims=True), None)
    logged = np.bincount(data.actions, minlength=data.n_actions) > 0
    note = f"The target is uniform over the {logged.sum()} distinct logged actions."
    return _everywhere(replace(data, notes=(*data.notes, note)), logged / logged.sum())


def _from_numbers(data: Trajectories, target: Any) -> Trajectories:
    names = _names_in(target)
    try:
        probs = unmasked(list(target.values()) if isinstance(target, Mapping) else target)
    except TypeError, ValueError:
        probs = np.empty(())
    if probs.ndim == 1 and names:
        data, labels = by_name(data, names)
        return _everywhere(data, spread(probs[None], labels, data.labels)[0])
    if probs.ndim == 1:
        return _everywhere(by_position(data, len(probs)), probs)
    if probs.ndim != 2 or names:
        raise DataError(
            f"this {type(target).__name__} is no target; give a probability for each action, a row "
            "of them for each state, a table or a callable. An `action_dist` goes to read_logs"
        )
    _require_states(data, "an array by state")
    space = data.numbered_states()[0]
    states = space.observations(np.arange(space.size))
    is_by_number = states.ndim == 1 and states.dtype.kind in "iuf" and states.min() >= 0
    if not is_by_number or states.max() + 1 < len(probs) == data.n_rows:
        raise DataError(
            "an array as the target has a row for each of the states 0, 1, 2, ...; if this has one "
            "for each row of the log, put it there, as 'target_prob_<action>' columns"
        )
    if (last := states[data.numbered_states()[1]].max()) >= len(probs):
        raise DataError(f"the target's {len(probs)} rows are for states from 0, so {last} has none")
    return _from_policy(data, as_policy(probs))


def _from_classifier(data: Trajectories, model: Any, method: str) -> Trajectories:
    _require_states(data, "a classifier")
    policy = classifier_policy(model, method, data.numbered_states()[0])
    classes = list(model.classes_)
    # Some libraries need the actions numbered from 0 for training, which loses their names.
    if classes == list(range(data.n_actions)) and list(map(str, classes)) != list(data.labels):
        if any(map(is_whole, data.labels)):
            raise DataError(
                f"the classifier's classes, 0 to {classes[-1]}, may be actions or their places "
                f"among {', '.join(data.labels[:20])}; give a function that returns a dict by "
                "action"
            )
        classes = []
    return _from_policy(data, policy, classes)


def _from_policy(
    data: Trajectories, policy: Policy, classes: Iterable[object] = ()
) -> Trajectories:
    _require_states(data, "a callable")
    space, states = data.numbered_states()
    # A label that is only ever reached, such as a goal, may be one that the policy does not know.
    asked = (
        np.arange(space.size) if space.features is not None else np.flatnonzero(np.bincount(states))
    )
    batches = np.split(asked, range(BATCH, len(asked), BATCH))
    answers = [_answer(policy, space.as_given(batch), len(batch)) for batch in batches]
    first, names = answers[0]
    if any(probs.shape[1] != first.shape[1] or own != names for probs, own in answers):
        raise DataError("the target policy must give the same actions, in one order, every time")
    by_state = np.zeros((space.size, first.shape[1]))
    by_state[asked] = np.concatenate([probs for probs, _ in answers])
    if names or (names := list(classes)):
        data, labels = by_name(data, names)
    else:
        labels = (data := by_position(data, by_state.shape[1])).labels
    wider = data.labels

    def off_the_log(seen: Array) -> Array:
        return spread(_answer(policy, seen, len(seen))[0], labels, wider)

    takes_features = space.features is not None and not space.has_categories
    return _by_state(data, labels, by_state, off_the_log if takes_features else None)


def _answer(policy: Policy, seen: Any, n_seen: int) -> tuple[Floats, list[object]]:
    """The probabilities, and the actions' names if they come with them."""
    try:
        answer: Any = policy(seen)
        names = _names_in(answer)
        if isinstance(answer, Mapping):
            answer = np.ma.column_stack(
                [np.resize(x, n_seen) if not np.ndim(x) else x for x in answer.values()]
            )
        probs = unmasked(answer)
    except Exception as error:
        problem = f"the target policy failed on a batch of {n_seen} observations: {error!r}"
        raise DataError(problem) from error
    if probs.ndim != 2 or len(probs) != n_seen:
        raise DataError(
            f"the target policy gave shape {probs.shape} for {n_seen} observations; "
            "it must give each a probability for every action"
        )
    return probs, names


def _names_in(by_action: Any) -> list[object]:
    """Of a frame, a dict or a pandas series. Its own 0, 1, 2, ... are no names."""
    if not hasattr(by_action, "columns") and hasattr(by_action, "keys"):
        names = by_action.keys()
    else:
        names = getattr(by_action, "columns", ())
    return [] if type(names).__name__ == "RangeIndex" else list(names)


def _require_states(data: Trajectories, what: str) -> None:
    if data.space is None:
        problem = f"{what} as the target needs states: a 'state' column or 'obs_*' columns."
        raise DataError(" ".join([problem, *data.notes]))  # which may say why it has none


def _everywhere(data: Trajectories, probs: Floats) -> Trajectories:
    def policy(observations: Array) -> Floats:
        return np.broadcast_to(probs, (len(observations), len(probs)))

    return _with_probs(data, policy(data.actions), policy)


def _by_state(
    data: Trajectories, labels: tuple[str, ...], by_state: Floats, policy: Policy | None
) -> Trajectories:
    return _with_probs(
        data, spread(by_state, labels, data.labels)[data.numbered_states()[1]], policy
    )


def _with_probs(data: Trajectories, probs: Array, policy: Policy | None) -> Trajectories:
    return replace(
        data, target_probs=probs, target_policy=policy, has_target=True, logged_target_probs=None
    )
