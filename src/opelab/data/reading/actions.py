"""The action column, and the other columns that name actions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Array, Bools, Floats, Ints
from opelab.data.reading.action_labels import action_label, in_order, is_whole, matched, value_of
from opelab.data.reading.ordering import stacked
from opelab.data.reading.table import Table
from opelab.data.target import Choices, Target, probabilities
from opelab.data.validation import check_size
from opelab.errors import DataError

MAX_FRACTIONAL_ACTIONS = 20
OF_AMOUNTS = ("target_action_0", "target_density")


class Actions(NamedTuple):
    """With what the policies say of them. Arrays are in the episodes' order."""

    taken: Array  # (rows,) places among the labels, or (rows, dimensions) of amounts
    target: Target | None
    logged_target_probs: Floats | None
    behavior_probs: Floats | None  # (rows,) or (rows, actions)
    labels: tuple[str, ...] | None = None
    spellings: tuple[str, ...] = ()  # of those that were logged
    allowed: Bools | None = None


def target_prefix(table: Table) -> str:
    """Of the target's columns. Those of columns:PREFIX have been mapped onto target_prob_*."""
    return "target_prob_" if "target_prob_*" in table.names.mapping else "target_"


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
    prefix = "target_" if with_target else None
    # PREFIXaction and PREFIXprob are as target_action and target_prob, unless they name actions.
    if target_prefix(table) != "target_" and targets.keys() <= {"action", "prob"} - {*logged}:
        prefix, targets = target_prefix(table), {}
    behaviors = columns_by_action(table, "behavior_prob_", logged)

    def refuse(bad_labels: Sequence[bool], problem: str) -> None:
        if any(bad_labels):
            table.refuse(np.array(bad_labels)[codes], "action", problem)

    fractional = [label not in targets and _is_fraction(label) for label in logged]
    if sum(fractional) > min(MAX_FRACTIONAL_ACTIONS, table.n_rows / 2):
        refuse(fractional, _how_to_declare(table))
    padding = [label not in targets and is_whole(label) and int(label) < 0 for label in logged]
    if any(padding) and (targets or _only_trails(np.array(padding)[codes][order], lengths)):
        refuse(
            padding, "it looks like padding; remove such rows, or give a real action another label"
        )
    for family, columns in (("target_prob_", targets), ("behavior_prob_", behaviors)):
        problem = f"this action has no {family}<action> column; add one"
        refuse([bool(columns) and x not in columns for x in logged], problem)

    is_chosen = prefix is not None and not targets and f"{prefix}action" in table
    choices, chosen = _choices(table, f"{prefix}action", logged) if is_chosen else (codes, [])
    # Among numbered actions, allowed_7 names one. Among words, allowed_amount may be anything.
    offered = filter(is_whole, columns_by_action(table, "allowed_", logged))
    offers = list(offered) if all(map(is_whole, logged)) else []
    labels = in_order([*logged, *targets, *behaviors, *chosen, *offers])
    check_size(table.n_rows * bool(targets or behaviors or offers), len(labels), table.name)
    place = {label: index for index, label in enumerate(labels)}
    taken = np.array([place[label] for label in logged])[codes[order]]
    target: Target | None = None
    if is_chosen:
        target = Choices(np.array([place[x] for x in chosen])[choices[order]], len(labels))
    elif (probs := _probabilities(table, targets, labels, order)) is not None:
        target = probabilities(probs)
    is_logged = prefix is not None and target is None and f"{prefix}prob" in table
    at_logged = table.numbers(f"{prefix}prob")[order] if is_logged else None
    if with_target and not is_logged and target is None and any(x in table for x in OF_AMOUNTS):
        table.fail(0, "action", _how_to_declare(table))
    behavior = _propensities(table, _probabilities(table, behaviors, labels, order), taken, order)
    allowed = _allowed(table, labels, order, taken)
    return Actions(taken, target, at_logged, behavior, labels, spellings, allowed)


def _how_to_declare(table: Table) -> str:
    header = table.header("action")
    return (
        f"these look like measured amounts. If the action is continuous, say so with --column "
        f"action_0={header}, or name the column action_0; otherwise bin them into labels"
    )


def _propensities(table: Table, full: Floats | None, taken: Ints, order: Ints) -> Floats | None:
    if "behavior_prob" not in table:
        return full
    logged = table.numbers("behavior_prob")[order]
    if full is None:
        return logged
    differ = np.abs(full[np.arange(len(order)), taken] - logged) > 0.01
    problem = "this is not the logged action's behavior_prob_<action>; correct or remove one"
    table.refuse(differ, "behavior_prob", problem, order)
    return full


def _choices(table: Table, column: str, logged: list[str]) -> tuple[Ints, list[str]]:
    codes, values = table.labels(column)
    chosen = matched(values, logged)
    if set(chosen).isdisjoint(logged) and len(set(logged)) > 1:
        problem = f"no action in this column was ever logged; spell them as {', '.join(logged[:9])}"
        if any(map(_is_fraction, chosen)):
            problem += (
                f"; or if actions are amounts, give --column action_0={table.header('action')}"
            )
        table.fail(0, column, problem)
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
    check_size(table.n_rows, len(labels), table.name)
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
