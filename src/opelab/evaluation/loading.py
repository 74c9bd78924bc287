"""`read_logs`: a user's episodes, with their target policy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from opelab.data import DataError, Trajectories
from opelab.data.outcomes import REWARD, Metric, parse_metric
from opelab.data.reading.logs import Log
from opelab.data.reading.names import Named
from opelab.policies.targets import check_unchanged, target_family, with_target

type Columns = str | Sequence[str] | None


def read_logs(
    source: object,
    *,
    columns: Mapping[str, str] | None = None,
    horizon: int | None = None,
    target: Any = None,
    features: Columns = None,
    metric: Columns = None,
    by: Columns = None,
    cluster: str | None = None,
    weight: str | None = None,
) -> Trajectories:
    """Read a file, a folder of parts, a data frame, or another library's dataset.

    `columns` maps our names to yours, as in {"reward": "click"}. The horizon is the longest
    episode unless it is given. `target` replaces the log's own: "uniform", "columns:PREFIX", a
    table with a row for each state, a classifier, or a callable from observations to
    probabilities or to actions.

    The rest name columns: the `features` that are the state; each further `metric`, as NAME or
    NAME:lower; those to give segments `by`; the `cluster` whose episodes are not independent; and
    the `weight` that says how many episodes each stands for.
    """
    if isinstance(source, Mapping) and getattr(target, "ndim", 0) == 3:
        source, target = {**source, "action_dist": target}, None
    named = Named(_listed(features, ","), _listed(metric), _listed(by), cluster)
    data = read_for([] if target is None else [target], source, columns, horizon, named, weight)
    return data if target is None or target_family(target) else with_target(data, target)


def read_for(
    targets: Sequence[Any],
    source: object,
    columns: Mapping[str, str] | None,
    horizon: int | None,
    named: Named,
    weight: str | None,
) -> Trajectories:
    """In one pass, with the columns that these targets need. If the first is in columns, it is the
    episodes' own."""
    own, *others = [target_family(target) for target in targets] or [None]
    mapping = {**(columns or {}), **({"target_prob_*": own} if own else {})}
    mapping |= {} if weight is None else {"weight": weight}
    named = named._replace(targets=tuple(filter(None, others)))
    return Log(source, mapping, horizon, named, with_target=not targets).read()


def with_outcomes(
    data: Trajectories, metric: Columns, by: Columns, cluster: str | None
) -> Trajectories:
    """With more of its table's columns."""
    metrics, by = _listed(metric), _listed(by)
    if not by and cluster is None and all(parse_metric(x)[0] == REWARD for x in metrics):
        own = Metric(data.rewards, any(is_lower for _, is_lower in map(parse_metric, metrics)))
        return replace(data, metrics={**data.metrics, REWARD: own}) if metrics else data
    if data.source is None:
        raise DataError(
            "these episodes did not come from a table, so no column can be named; give from_arrays "
            "their metrics, segments or clusters"
        )
    other = data.source.for_outcomes(metrics, by, cluster)
    check_unchanged(data, other)
    return replace(
        data,
        metrics={**data.metrics, **other.metrics},
        segments={**data.segments, **other.segments},
        clusters=data.clusters if cluster is None else other.clusters,
    )


def _listed(columns: Columns, separator: str | None = None) -> tuple[str, ...]:
    if isinstance(columns, str):
        columns = columns.split(separator) if separator else [columns]
    return () if columns is None else tuple(map(str, columns))
