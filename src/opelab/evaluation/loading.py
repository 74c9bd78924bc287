"""`read_logs`: a user's episodes, with their target policy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from opelab.data import Trajectories
from opelab.data.reading.logs import read_episodes
from opelab.policies.targets import with_same_actions, with_target


def read_logs(
    source: object,
    *,
    columns: Mapping[str, str] | None = None,
    horizon: int | None = None,
    target: Any = None,
) -> Trajectories:
    """Read a file, a folder of parts, a data frame, or another library's dataset.

    `columns` maps our names to yours, as in {"reward": "click"}. The horizon is the longest
    episode unless it is given. `target` replaces the `target_prob_<action>` columns: "uniform",
    a table with a row for each state, or a callable from observations to probabilities.
    """
    data = read_episodes(source, columns or {}, horizon)
    return data if target is None else with_target(data, target)


def with_target_columns(
    data: Trajectories, source: object, columns: Mapping[str, str]
) -> Trajectories:
    """The log that was read from `source`, with the target that `columns` find there. The states,
    which are most of the work, are not read again."""
    other = read_episodes(source, columns, data.horizon, with_states=False)
    data, other = with_same_actions([data, other])
    return replace(
        data, target_probs=other.target_probs, has_target=other.has_target, target_policy=None
    )
