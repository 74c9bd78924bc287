"""The action column, and the other columns that name actions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Bools, Floats, Ints
from opelab.data.reading.action_labels import action_label, in_order, is_whole, matched, value_of
from opelab.data.reading.ordering import stacked
from opelab.data.reading.table import Table
from opelab.data.validation import check_size
from opelab.errors import DataError

MAX_FRACTIONAL_ACTIONS = 20


class Actions(NamedTuple):
    """Arrays are in the episodes' order."""

    taken: Ints  # (rows,) places among the labels
    labels: tuple[str, ...]
    spellings: tuple[str, ...]  # of those that were logged
    target_probs: Floats | None  # (rows, actions)
    behavior_probs: Floats | None
    allowed: Bools | None


def columns_by_action(table: Table, prefix: str, known: Sequence[str]) -> dict[str, str]:
    names, columns = table.family(prefix), dict[str, str]()
    for label, name in zip(
        matched((x.removeprefix(prefix) for x in names), known), names, strict=True
    ):
        if columns.setdefault(label, name) != name:
            problem = "two columns name this action; remove one"
            raise DataError(problem, column=name, place=table.name)
    return columns


def read_actions(table: Table, order: Ints, lengths: Ints, *, with_target: bool) -> Actions:
    """The policies' columns may add labels that were never logged."""
    codes, values = table.labels("action")
    spellings = tuple(map(str, values))
    logged = [action_label(spelling) for spelling in spellings]
    targets = columns_by_action(table, "target_prob_", logged)
    behaviors = columns_by_action(table, "behavior_prob_", logged)

    def refuse(bad_labels: Sequence[bool], problem: str) -> None:
        if any(bad_labels):
            table.refuse(np.array(bad_labels)[codes], "action", problem)

    fractional = [label not in targets and _is_fraction(label) for label in logged]
    if sum(fractional) > min(MAX_FRACTIONAL_ACTIONS, table.n_rows / 2):
        refuse(fractional, "actions look continuous, which is not supported; bin them into labels")
    padding = [label not in targets and is_whole(label) and int(label) < 0 for label in logged]
    if any(padding) and (targets or _only_trails(np.array(padding)[codes][order], lengths)):
        refuse(
            padding, "it looks like padding; remove such rows, or give a real action another label"
        )
    for prefix, columns in (("target_prob_", targets), ("behavior_prob_", behaviors)):
        problem = f"this action has no {prefix}<action> column; add one"
        refuse([bool(columns) and x not in columns for x in logged], problem)

    is_chosen = with_target and not targets and "target_action" in table
    choices, chosen = _choices(table, logged) if is_chosen else (codes, [])
    # Among numbered actions, allowed_7 names one. Among words, allowed_amount may be anything.
    offered = filter(is_whole, columns_by_action(table, "allowed_", logged))
    offers = list(offered) if all(map(is_whole, logged)) else []
    labels = in_order([*logged, *targets, *behaviors, *chosen, *offers])
    check_size(table.n_rows, len(labels), table.name)
    place = {label: index for index, label in enumerate(labels)}
    taken = np.array([place[label] for label in logged])[codes[order]]
    target_probs = _probabilities(table, targets, labels, order)
    if is_chosen:
        target_probs = np.zeros((table.n_rows, len(labels)))
        target_probs[
            np.arange(table.n_rows), np.array([place[x] for x in chosen])[choices[order]]
        ] = 1
    behavior_probs = _probabilities(table, behaviors, labels, order)
    allowed = _allowed(table, labels, order, taken)
    return Actions(taken, labels, spellings, target_probs, behavior_probs, allowed)


def _choices(table: Table, logged: list[str]) -> tuple[Ints, list[str]]:
    codes, values = table.labels("target_action")
    chosen = matched(values, logged)
    if set(chosen).isdisjoint(logged) and len(set(logged)) > 1:
        problem = f"no action in this column was ever logged; spell them as {', '.join(logged[:9])}"
        table.fail(0, "target_action", problem)
    return codes, chosen


def _probabilities(
    table: Table, columns: dict[str, str], labels: tuple[str, ...], order: Ints
) -> Floats | None:
    """An action that is never logged and has no column has probability 0."""
    if not columns:
        return None
    never = np.broadcast_to(0.0, table.n_rows)
    return stacked(
        (table.numbers(columns[x]) if x in columns else never for x in labels), len(labels), order
    )


def _allowed(table: Table, labels: tuple[str, ...], order: Ints, taken: Ints) -> Bools | None:
    """An action with no such column is always allowed, and a column for no action is not one."""
    columns = columns_by_action(table, "allowed_", labels)
    if columns.keys().isdisjoint(labels):
        return None
    allowed = np.ones((len(labels), table.n_rows), dtype=bool)
    for index, label in enumerate(labels):
        if label in columns:
            allowed[index] = table.flags(columns[label])[order]
            problem = "the action was taken, so it must have been allowed; correct one of them"
            table.refuse(~allowed[index] & (taken == index), columns[label], problem, order)
    return allowed.T


def _is_fraction(label: str) -> bool:
    return value_of(label) is not None and not is_whole(label)


def _only_trails(marked: Ints, lengths: Ints) -> bool:
    """Whether no episode has a plain step after a marked one."""
    plain_after = np.append(marked[:-1] & ~marked[1:], False)
    plain_after[np.cumsum(lengths) - 1] = False
    return not plain_after.any()
