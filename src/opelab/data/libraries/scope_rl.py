"""SCOPE-RL's logged dataset: trajectories of `step_per_trajectory` rows each.

`obtain_episodes` fills each one by stepping on after `done`, without a reset, and sets both `done`
and `terminal` on its last row whatever happened there. `obtain_steps` resets after `done`, and
sets `terminal` only at the environment's step limit.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from opelab.data.arrays import Bools
from opelab.data.libraries import layout
from opelab.data.libraries.layout import Columns, entry
from opelab.errors import DataError


def from_mapping(source: Mapping[str, Any]) -> Columns:
    taken = layout.action_rows(entry(source, "action"), "action")
    actions = layout.typed_actions([taken], layout.declared_continuous(source.get("action_type")))
    rows = len(actions)
    width = layout.count(source["step_per_trajectory"], "step_per_trajectory")
    if rows % width:
        raise DataError(
            f"{rows} rows do not make trajectories of {width} steps; correct 'step_per_trajectory'"
        )
    rewards = layout.numbers(entry(source, "reward"), "reward", rows)
    done = layout.flags(entry(source, "done"), "done", rows)
    limit = layout.flags(entry(source, "terminal"), "terminal", rows)
    others = layout.features(layout.parts(entry(source, "state"), "state", rows))
    if (pscore := source.get("pscore")) is not None:
        if actions.ndim > 1 and np.shape(pscore) == actions.shape:  # one for each dimension
            pscore = layout.unmasked(pscore, "pscore").prod(axis=1, dtype=np.float64)
        others[layout.behavior_column(actions)] = layout.numbers(pscore, "pscore", rows)

    last = np.arange(rows) % width == width - 1
    kept: slice | Bools = slice(None)
    if np.array_equal(limit, last) and done[last].all():
        table = done.reshape(-1, width)
        if (after := (np.arange(width) > table.argmax(axis=1)[:, None]).ravel()).any():
            kept = ~after
            earned = np.count_nonzero(rewards[after])
            warnings.warn(
                f"left out {after.sum()} of {rows} rows ({earned} with a reward), which SCOPE-RL "
                "logged after their episode was done",
                stacklevel=2,
            )
    ends, terminals = done | limit | last, done & ~limit
    columns = layout.flat_steps(ends[kept], terminals[kept], actions[kept], rewards[kept])
    return columns | {name: column[kept] for name, column in others.items()}
