"""D4RL's layout: flat arrays of steps, with a flag where each episode ends."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from opelab.data.arrays import Bools
from opelab.data.libraries import layout
from opelab.data.libraries.layout import Columns, Parts, entry


def from_mapping(source: Mapping[str, Any]) -> Columns:
    actions = layout.typed_actions([layout.action_rows(entry(source, "actions"), "actions")])
    rows = len(actions)
    rewards = layout.numbers(entry(source, "rewards"), "rewards", rows)
    terminals = layout.flags(entry(source, "terminals"), "terminals", rows)
    observations = layout.parts(entry(source, "observations"), "observations", rows)
    following: Parts = {}
    if "next_observations" in source:
        following = layout.parts(source["next_observations"], "next_observations", rows)
        layout.check_alike(observations, following, "next_observations")

    ends = terminals.copy()
    if "timeouts" in source:
        ends |= layout.flags(source["timeouts"], "timeouts", rows)
    elif following and (jumps := _jumps(observations, following) & ~terminals[:-1]).any():
        # d4rl.qlearning_dataset leaves out the timeouts, and the rows that had them.
        ends[:-1] |= jumps
        warnings.warn(
            f"the dataset has no 'timeouts', so {jumps.sum()} episodes were cut where the next "
            "observation is not the next row's; add 'timeouts' to say where episodes end",
            stacklevel=2,
        )

    columns = layout.flat_steps(ends, terminals, actions, rewards)
    columns |= layout.features(observations) | layout.features(following, "next_")
    if (logs := _log_probs(source)) is not None:
        logs = layout.numbers(logs, "infos/action_log_probs", rows)
        with np.errstate(over="ignore"):  # validation names the row
            columns[layout.behavior_column(actions)] = np.exp(logs, dtype=np.float64)
    return columns


def _log_probs(source: Mapping[str, Any]) -> Any:
    """A file nests them, and `env.get_dataset()` joins the keys with a slash."""
    if "infos/action_log_probs" in source:
        return source["infos/action_log_probs"]
    infos = source.get("infos")
    return infos.get("action_log_probs") if isinstance(infos, Mapping) else None


def _jumps(observations: Parts, following: Parts) -> Bools:
    """(rows - 1,) whether a row leads to something other than the row after it."""
    jumps = []
    for keys, array in observations.items():
        found, expected = array[1:], following[keys][:-1]
        # One of the two may have been stored in single precision.
        is_float = array.dtype.kind == "f"
        same = np.isclose(found, expected, equal_nan=True) if is_float else found == expected
        jumps.append(~np.ma.filled(same, True).all(axis=tuple(range(1, same.ndim))))
    return np.any(jumps, axis=0)
