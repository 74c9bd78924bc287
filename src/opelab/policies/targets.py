"""Giving logged episodes a target policy."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opelab.configs import imported
from opelab.data import DataError, Trajectories
from opelab.data.arrays import Floats, Ints, unmasked
from opelab.data.reading.action_labels import is_whole
from opelab.data.states import UNKNOWN
from opelab.data.target import Choices, Everywhere, Probabilities, Target
from opelab.data.validation import check_size
from opelab.policies.action_sets import by_name, by_position, spread, with_same_actions
from opelab.policies.answers import Answer, ask, names_in
from opelab.policies.attachment import BATCH, giver, require_states, with_policy
from opelab.policies.basic import Policy
from opelab.policies.coercion import as_policy
from opelab.policies.continuous_targets import with_continuous_target
from opelab.policies.fitted_models import classifier_of, fitted_policy
from opelab.policies.table_file import read_policy_table

FROM_COLUMNS = "columns:"


def with_target(data: Trajectories, target: Any) -> Trajectories:
    """`target` is "uniform", "columns:PREFIX", a file or frame with a row for each state, a
    callable, torch module or classifier, "module:name" for one of those, one probability for each
    action, or a row of them for each state."""
    if family := target_family(target):
        return _from_columns(data, family)
    if (
        isinstance(target, str)
        and re.fullmatch(r"[\w.]+:[\w.]+", target)
        and not Path(target).exists()
    ):
        module, _, attributes = target.partition(":")
        target = imported(module.removesuffix(".py"), attributes)
    if data.is_continuous:
        return with_continuous_target(data, target)
    if isinstance(target, str) and target.casefold() == "uniform":
        return _uniform(data)
    if classifier := classifier_of(target):
        return _from_classifier(data, *classifier)
    if isinstance(target, str | os.PathLike) or hasattr(target, "columns"):
        require_states(data, "a table")
        names, by_state = read_policy_table(target, data)
        data, labels = by_name(data, names)
        by_state = spread(by_state, labels, data.labels)
        return with_policy(
            data, _at_rows([Probabilities(by_state)], data.numbered_states()[1]), None
        )
    if callable(target):
        policy = as_policy(target)  # another function only for a torch module, which takes arrays
        has_names = data.source is not None and data.source.has_named_features
        return _from_policy(data, policy, takes_frame=has_names and policy is target)
    return _from_numbers(data, target)


def target_family(target: Any) -> str | None:
    """PREFIX* for "columns:PREFIX". Other targets have none."""
    if not (isinstance(target, str) and target.startswith(FROM_COLUMNS)):
        return None
    return target.removeprefix(FROM_COLUMNS).rstrip("*") + "*"


def check_unchanged(data: Trajectories, read_again: Trajectories) -> None:
    if not np.array_equal(data.rewards, read_again.rewards):
        raise DataError("the log has changed since it was read; read it again")


def _from_columns(data: Trajectories, family: str) -> Trajectories:
    if data.source is None:
        raise DataError(f"these episodes did not come from a table, so they have no {FROM_COLUMNS}")
    other = data.source.for_target(family)
    check_unchanged(data, other)
    data, other = with_same_actions([data, other])
    return replace(
        with_policy(data, other.target, None), logged_target_probs=other.logged_target_probs
    )


def _uniform(data: Trajectories) -> Trajectories:
    if (allowed := data.allowed) is not None:
        note = (
            f"The target is uniform over those of the {data.n_actions} actions that a row allows."
        )
        data = replace(data, notes=(*data.notes, note))
        return with_policy(data, Probabilities(allowed / allowed.sum(axis=1, keepdims=True)), None)
    logged = np.bincount(data.actions, minlength=data.n_actions) > 0
    note = f"The target is uniform over the {logged.sum()} distinct logged actions."
    return _everywhere(replace(data, notes=(*data.notes, note)), logged / logged.sum())


def _from_numbers(data: Trajectories, target: Any) -> Trajectories:
    names = names_in(target)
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
    require_states(data, "an array by state")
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
    require_states(data, "a classifier")
    policy = fitted_policy(model, method, data.numbered_states()[0])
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
    return _from_policy(data, policy, classes, takes_frame=hasattr(model, "feature_names_in_"))


def _from_policy(
    data: Trajectories, policy: Policy, classes: Sequence[object] = (), *, takes_frame: bool = False
) -> Trajectories:
    require_states(data, "a callable")
    space, states = data.numbered_states()
    # A state that is only ever reached, such as a goal, may be one that the policy does not know.
    row_of_state = np.full(space.size, UNKNOWN)
    row_of_state[states] = np.arange(data.n_rows)
    asked, source = np.flatnonzero(row_of_state != UNKNOWN), data.source if takes_frame else None
    frame = source.states_frame(data, row_of_state[asked]) if source else None

    def answer_to(first: int) -> Answer:
        batch = asked[at := slice(first, first + BATCH)]
        seen = space.as_given(batch) if frame is None else frame.iloc[at].reset_index(drop=True)
        return ask(policy, seen, len(batch), data.labels)

    answers = list(map(answer_to, range(0, len(asked), BATCH)))
    names = list(dict.fromkeys(name for answer in answers for name in answer.names))
    if len({0 if answer.names else answer.values.shape[1] for answer in answers}) > 1:
        raise DataError("the target policy must give the same actions, in one order, every time")
    if names or classes:
        wider, labels = by_name(data, names or classes)
    else:
        labels = (wider := by_position(data, answers[0].values.shape[1])).labels
    actions = wider.labels
    target = _at_rows([x.among(actions, labels) for x in answers], asked.searchsorted(states))
    logged, wanted = set(data.labels), target.sums_by(np.zeros(data.n_rows, np.int64), 1, None)[0]
    if new := [x for x, mass in zip(actions, wanted, strict=True) if mass and x not in logged]:
        note = f"The target takes actions that the log never does: {', '.join(new)[:200]}."
        wider = replace(wider, notes=(*wider.notes, note))
    as_given = giver(space, frame)
    off_the_log = as_given and (
        lambda seen: ask(policy, as_given(seen), len(seen), actions).among(actions, labels)
    )
    return with_policy(wider, target, off_the_log)


def _at_rows(batches: list[Target], places: Ints) -> Target:
    """From the answers for some states, and each row's place among those."""
    size = batches[0].n_actions
    if len(chosen := [x.chosen for x in batches if isinstance(x, Choices)]) == len(batches):
        return Choices(np.concatenate(chosen)[places], size)
    table = np.concatenate([x.table for x in batches])
    if np.count_nonzero(table) == len(table) and (table.max(axis=1) == 1).all():
        return Choices(table.argmax(axis=1)[places], size)
    check_size(len(places), size)
    return Probabilities(table[places])


def _everywhere(data: Trajectories, probs: Floats) -> Trajectories:
    return with_policy(
        data, Everywhere(probs, data.n_rows), lambda seen: Everywhere(probs, len(seen))
    )
