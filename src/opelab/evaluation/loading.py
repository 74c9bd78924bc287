"""`read_logs`: a user's episodes, with their target policy."""

from collections.abc import Mapping
from typing import Any

from opelab.data import Trajectories
from opelab.data.reading.logs import read_episodes
from opelab.policies.targets import target_columns, with_target


def read_logs(
    source: object,
    *,
    columns: Mapping[str, str] | None = None,
    horizon: int | None = None,
    target: Any = None,
    weight: str | None = None,
) -> Trajectories:
    """Read a file, a folder of parts, a data frame, or another library's dataset.

    `columns` maps our names to yours, as in {"reward": "click"}. The horizon is the longest
    episode unless it is given. `target` replaces the log's own: "uniform", "columns:PREFIX", a
    table with a row for each state, a classifier, or a callable from observations to
    probabilities. `weight` is the column that says how many episodes each stands for.
    """
    if isinstance(source, Mapping) and getattr(target, "ndim", 0) == 3:
        source, target = {**source, "action_dist": target}, None
    data = read_for(target, source, columns or {}, horizon, weight)
    return data if target is None or target_columns(target) else with_target(data, target)


def read_for(
    target: Any, source: object, columns: Mapping[str, str], horizon: int | None, weight: str | None
) -> Trajectories:
    """With the columns that this target needs, and no others that speak of one."""
    columns = {**columns, **({} if weight is None else {"weight": weight})}
    return read_episodes(
        source, columns | target_columns(target), horizon, with_target=target is None
    )
