"""Open Bandit Pipeline's feedback: a row for each action shown at a position, with its reward.

`pi_b` and the target's `action_dist` are (rounds, actions, positions). As in its own estimators,
each row is judged alone, by the distribution at its position.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opelab.data.arrays import Array, Ints
from opelab.data.libraries import layout
from opelab.data.libraries.layout import Columns, entry
from opelab.data.validation import check_size
from opelab.errors import DataError

SEQUENTIAL_KEYS = ("episode", "step_per_trajectory", "terminals")


def is_feedback(source: Mapping[str, Any]) -> bool:
    """A table with these names would have one entry a row in each."""
    if "action_dist" in source:
        return True
    if "action" not in source or any(key in source for key in SEQUENTIAL_KEYS):
        return False
    counts = (source[key] for key in ("n_rounds", "n_actions") if key in source)
    has_matrix = "pscore" in source and getattr(source.get("context"), "ndim", 1) == 2
    return has_matrix or any(np.ndim(count) == 0 for count in counts)


def from_feedback(source: Mapping[str, Any]) -> Columns:
    if any(key in source for key in SEQUENTIAL_KEYS):
        raise DataError(
            "'action_dist' is the target for Open Bandit Pipeline's feedback, and this log has "
            "episodes; give a callable or target_prob_<action> columns"
        )
    if "slate_id" in source:
        raise DataError(
            "this feedback is of slates, and opelab takes one action a round; if items do not "
            "affect each other, pass action, reward, position and n_actions, with "
            "pscore_item_position as pscore"
        )
    actions = layout.discrete_actions(entry(source, "action"), "action")
    if not (rows := len(actions)):
        raise layout.no_steps()
    columns = {"action": actions, "reward": layout.numbers(entry(source, "reward"), "reward", rows)}
    positions = _positions(source, rows)
    if (context := source.get("context")) is not None:
        seen = layout.parts(context, "context", rows)
        # Even one whole number a row is a feature, not a label.
        columns |= layout.features({keys: part[:, None] for keys, part in seen.items()})
    if positions is not None and positions.any():
        columns["obs_position"] = positions

    target, behavior = (_table(source, name, positions, rows) for name in ("action_dist", "pi_b"))
    sizes = {"action_dist": target, "pi_b": behavior}
    counts = {name: table.shape[1] for name, table in sizes.items() if table is not None}
    if source.get("n_actions") is not None:
        counts["n_actions"] = layout.count(source["n_actions"], "n_actions")
    if counts:
        n_actions = _agreed_count(counts, actions)
        columns |= layout.by_action("allowed_", np.ones((n_actions, rows), dtype=bool).T)
    if target is not None:
        columns |= layout.by_action("target_prob_", target)
    if (pscore := source.get("pscore")) is not None:
        columns |= layout.propensities(layout.numbers(pscore, "pscore", rows), behavior, actions)
    elif behavior is not None:
        columns |= layout.by_action("behavior_prob_", behavior)
    return columns


def _positions(source: Mapping[str, Any], rows: int) -> Ints | None:
    if source.get("position") is None:
        return None
    positions = layout.numbers(source["position"], "position", rows)
    if (bad := ~(np.isfinite(positions) & (positions >= 0) & (positions == positions // 1))).any():
        raise DataError(
            f"'position' is {positions[bad][0]} at index {bad.argmax()}; number them 0, 1, 2, ..."
        )
    return positions.astype(np.int64)


def _table(source: Mapping[str, Any], name: str, positions: Ints | None, rows: int) -> Array | None:
    """(rows, actions), at each row's position."""
    if source.get(name) is None:
        return None
    array = layout.unmasked(source[name], name)
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or len(array) != rows:
        raise DataError(
            f"'{name}' holds {array.dtype} of shape {array.shape}; "
            f"give it probabilities of shape ({rows}, n_actions, len_list)"
        )
    if array.ndim == 2:
        return array
    if positions is None and array.shape[2] != 1:
        raise DataError(f"'{name}' has {array.shape[2]} positions; give each row's 'position'")
    if positions is None:
        return array[:, :, 0]
    if positions.max() >= array.shape[2]:
        raise DataError(
            f"'position' reaches {positions.max()}, and '{name}' has {array.shape[2]} positions; "
            "number them from 0, and give a distribution for each"
        )
    return array[np.arange(rows), :, positions]


def _agreed_count(counts: Mapping[str, int], actions: Ints) -> int:
    if len(set(counts.values())) > 1:
        found = " and ".join(f"{count} in '{name}'" for name, count in counts.items())
        raise DataError(f"the number of actions is {found}; make them agree")
    n_actions = max(counts.values())
    check_size(len(actions), n_actions)
    if (bad := (actions < 0) | (actions >= n_actions)).any():
        raise DataError(
            f"'action' is {actions[bad][0]} at index {bad.argmax()}; "
            f"number the actions from 0 to {n_actions - 1}"
        )
    return n_actions
