"""From a table in the log layout to Trajectories."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from opelab.data.arrays import Bools, Floats, Ints
from opelab.data.assembly import assemble, ending_flags
from opelab.data.libraries import library_columns
from opelab.data.reading.actions import read_actions, read_probabilities
from opelab.data.reading.observations import read_observations
from opelab.data.reading.ordering import episode_order
from opelab.data.reading.table import Table
from opelab.data.trajectories import Trajectories
from opelab.errors import DataError


def read_episodes(
    source: object, columns: Mapping[str, str], horizon: int | None, *, with_states: bool = True
) -> Trajectories:
    source = Path(source) if isinstance(source, str | os.PathLike) else source
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        converted = library_columns(source)
    notes = [f"In reading: {warning.message}." for warning in caught]
    name = str(source) if isinstance(source, Path) else "the frame"
    table = Table(converted or source, columns, "reward", name)
    for name in ("action", "reward"):
        if name not in table:
            problem = (
                f"there is no such column among {', '.join(filter(None, table.headers))[:300]}; "
                f"name yours with --column {name}=NAME"
            )
            raise DataError(problem, column=name, place=table.name)
    order, lengths = episode_order(table)
    try:
        return _episodes(table, order, lengths, horizon, notes, with_states)
    except DataError as error:
        if error.row is None or error.column is None:
            raise
        place = error.place or table.place(int(order[error.row]))
        raise error.at(place, table.header(error.column)) from None


def _episodes(
    table: Table,
    order: Ints,
    lengths: Ints,
    horizon: int | None,
    notes: list[str],
    with_states: bool,
) -> Trajectories:
    def endings(name: str) -> Bools | None:
        return ending_flags(table.flags(name)[order], lengths, name) if name in table else None

    actions, labels = read_actions(table, order, lengths)
    seen = read_observations(table, order, order[np.cumsum(lengths) - 1]) if with_states else None
    if "episode" not in table and ("step" in table or "terminated" in table):
        notes.append("There is no 'episode' column, so each row is an episode of one step.")
    if "step" not in table and np.count_nonzero(np.diff(order) != 1) >= len(lengths):
        notes.append(
            "Rows of one episode stand apart and there is no 'step'. They are joined in file order."
        )
    names = seen.labels if seen and seen.labels is not None and seen.labels.dtype == object else ()
    if len({name.casefold() for name in names}) < len(names):
        notes.append("Some states differ only in letter case. They count as different states.")
    place = table.place  # the table itself need not outlive this call
    fields = assemble(
        lengths=lengths,
        actions=actions,
        rewards=table.numbers("reward")[order],
        target_probs=read_probabilities(table, "target_prob_", labels, order),
        behavior_probs=_propensities(table, actions, labels, order),
        terminated=endings("terminated"),
        truncated=endings("truncated"),
        horizon=horizon,
        action_labels=labels,
        observations=seen and seen.rows,
        final_observations=seen and seen.finals,
        has_final=seen and seen.has_final,
        state_labels=seen and seen.labels,
        feature_columns=seen.columns if seen else (),
        origin=lambda row: place(int(order[row])),
    )
    if unread := table.unread():
        absent = [name for name in ("episode", "step", "terminated") if name not in table]
        hint = f" If one is the {' or '.join(absent)} column, name it with --column." * bool(absent)
        notes.append(f"Columns that were not used: {', '.join(unread)[:300]}.{hint}")
    return Trajectories(**fields, notes=tuple(notes))


def _propensities(
    table: Table, actions: Ints, labels: tuple[str, ...], order: Ints
) -> Floats | None:
    full = read_probabilities(table, "behavior_prob_", labels, order)
    if "behavior_prob" not in table:
        return full
    logged = table.numbers("behavior_prob")[order]
    if full is None:
        return logged
    if (differ := np.abs(full[np.arange(len(actions)), actions] - logged) > 0.01).any():
        problem = "this is not the logged action's behavior_prob_<action>; correct or remove one"
        table.fail(int(order[differ.argmax()]), "behavior_prob", problem)
    return full
