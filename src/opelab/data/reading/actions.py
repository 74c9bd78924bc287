"""The action column, and the columns of probabilities that name actions."""

from collections.abc import Sequence

import numpy as np

from opelab.data.arrays import Floats, Ints
from opelab.data.reading.names import action_label, in_order, is_whole
from opelab.data.reading.table import Table
from opelab.data.validation import check_size
from opelab.errors import DataError

MAX_FRACTIONAL_ACTIONS = 20


def columns_by_action(table: Table, prefix: str) -> dict[str, str]:
    columns: dict[str, str] = {}
    for name in table.family(prefix):
        if columns.setdefault(action_label(name.removeprefix(prefix)), name) != name:
            raise DataError(
                "two columns name this action; remove one", column=name, place=table.name
            )
    return columns


def read_actions(table: Table, order: Ints, lengths: Ints) -> tuple[Ints, tuple[str, ...]]:
    """Each step's action, as a place among the labels. Probability columns may add labels."""
    codes, values = table.labels("action")
    logged = [action_label(str(value)) for value in values]
    targets = columns_by_action(table, "target_prob_")
    behaviors = columns_by_action(table, "behavior_prob_")

    def refuse(bad_labels: Sequence[bool], problem: str) -> None:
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
        if columns:
            refuse(
                [x not in columns for x in logged],
                f"this action has no {prefix}<action> column; add one",
            )

    labels = in_order([*logged, *targets, *behaviors])
    check_size(table.n_rows, len(labels), table.name)
    place = {label: index for index, label in enumerate(labels)}
    return np.array([place[label] for label in logged])[codes[order]], labels


def read_probabilities(
    table: Table, prefix: str, labels: tuple[str, ...], order: Ints
) -> Floats | None:
    """(rows, actions). An action that is never logged and has no column has probability 0."""
    if not (columns := columns_by_action(table, prefix)):
        return None
    probs = np.zeros((table.n_rows, len(labels)))
    for index, label in enumerate(labels):
        if label in columns:
            probs[:, index] = table.numbers(columns[label])[order]
    return probs


def _is_fraction(label: str) -> bool:
    try:
        return not is_whole(label) and not float(label).is_integer()
    except ValueError:
        return False


def _only_trails(marked: Ints, lengths: Ints) -> bool:
    """Whether no episode has a plain step after a marked one."""
    plain_after = np.append(marked[:-1] & ~marked[1:], False)
    plain_after[np.cumsum(lengths) - 1] = False
    return not plain_after.any()
