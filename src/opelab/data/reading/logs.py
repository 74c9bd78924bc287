"""From a table in the log layout to Trajectories."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from opelab.data.arrays import Bools, Floats, Ints
from opelab.data.assembly import assemble, ending_flags
from opelab.data.libraries import library_columns
from opelab.data.libraries.layout import WEIGHT
from opelab.data.reading.actions import Actions, read_actions
from opelab.data.reading.names import Names
from opelab.data.reading.observations import read_observations
from opelab.data.reading.ordering import episode_order
from opelab.data.reading.table import Table
from opelab.data.trajectories import Trajectories
from opelab.errors import DataError


def read_episodes(
    source: object,
    columns: Mapping[str, str],
    horizon: int | None,
    *,
    with_states: bool = True,
    with_target: bool = True,
) -> Trajectories:
    """Without `with_target`, the columns `target_action` and `target_prob` are not read."""
    try:
        return _read(source, columns, horizon, with_states, with_target)
    finally:
        pa.default_memory_pool().release_unused()  # or it stays beside what the estimators need


def _read(
    source: object,
    columns: Mapping[str, str],
    horizon: int | None,
    with_states: bool,
    with_target: bool,
) -> Trajectories:
    source = Path(source) if isinstance(source, str | os.PathLike) else source
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        converted = library_columns(source)
    notes = [f"In reading: {warning.message}." for warning in caught]
    # A user's own column of this name is often a patient's weight, so it counts only if mapped.
    names = Names({"weight": WEIGHT, **columns} if WEIGHT in (converted or ()) else columns)
    table = Table(
        converted or source, names, str(source) if isinstance(source, Path) else "the frame"
    )
    for name in ("action", "reward"):
        if name not in table:
            problem = (
                f"there is no such column among {', '.join(filter(None, table.headers))[:300]}; "
                f"name yours with --column {name}=NAME"
            )
            raise DataError(problem, column=name, place=table.name)
    order, lengths = episode_order(table)

    def endings(name: str) -> Bools | None:
        return ending_flags(table.flags(name)[order], lengths, name) if name in table else None

    home = source.absolute() if isinstance(source, Path) else source

    def with_columns(more: Mapping[str, str]) -> Trajectories:
        # The states, which are most of the work, are not read again.
        return read_episodes(home, {**columns, **more}, horizon, with_states=False)

    place = table.place  # the table itself need not outlive this call
    try:
        actions = read_actions(table, order, lengths, with_target=with_target)
        last_rows = order[np.cumsum(lengths) - 1]
        seen = (
            read_observations(table, order, last_rows, is_typed=bool(converted))
            if with_states
            else None
        )
        has_logged_target = with_target and actions.target_probs is None and "target_prob" in table
        fields = assemble(
            lengths=lengths,
            actions=actions.taken,
            rewards=table.numbers("reward")[order],
            target_probs=actions.target_probs,
            logged_target_probs=table.numbers("target_prob")[order] if has_logged_target else None,
            behavior_probs=_propensities(table, actions, order),
            allowed=actions.allowed,
            weights=_weights(table, order, lengths) if "weight" in names.mapping else None,
            terminated=endings("terminated"),
            truncated=endings("truncated"),
            horizon=horizon,
            action_labels=actions.labels,
            observations=seen and seen.rows,
            final_observations=seen and seen.finals,
            has_final=seen and seen.has_final,
            state_labels=seen and seen.labels,
            feature_columns=seen.columns if seen else (),
            origin=lambda row: place(int(order[row])),
        )
        notes += _notes(table, order, lengths)
        return Trajectories(
            **fields,
            action_spellings=actions.spellings,
            with_columns=with_columns,
            notes=tuple(notes),
        )
    except DataError as error:
        if error.row is None or error.column is None:
            raise
        located = error.place or place(int(order[error.row]))
        raise error.at(located, table.header(error.column)) from None


def _notes(table: Table, order: Ints, lengths: Ints) -> list[str]:
    notes = list(table.notes)
    if "episode" not in table and ("step" in table or "terminated" in table):
        notes.append("There is no 'episode' column, so each row is an episode of one step.")
    if "step" not in table and np.count_nonzero(np.diff(order) != 1) >= len(lengths):
        notes.append(
            "Rows of one episode stand apart and there is no 'step'. They are joined in file order."
        )
    if unread := table.unread():
        absent = [name for name in ("episode", "step", "terminated") if name not in table]
        hint = f" If one is the {' or '.join(absent)} column, name it with --column." * bool(absent)
        if "weight" in map(str.casefold, unread):
            hint += " If an episode stands for `weight` of them, give --weight weight."
        notes.append(f"Columns that were not used: {', '.join(unread)[:300]}.{hint}")
    return notes


def _propensities(table: Table, actions: Actions, order: Ints) -> Floats | None:
    full = actions.behavior_probs
    if "behavior_prob" not in table:
        return full
    logged = table.numbers("behavior_prob")[order]
    if full is None:
        return logged
    differ = np.abs(full[np.arange(len(order)), actions.taken] - logged) > 0.01
    problem = "this is not the logged action's behavior_prob_<action>; correct or remove one"
    table.refuse(differ, "behavior_prob", problem, order)
    return full


def _weights(table: Table, order: Ints, lengths: Ints) -> Floats:
    """(episodes,) from any of each one's rows; the others may be empty."""
    by_row = table.numbers("weight", optional=True)[order]
    weights = np.fmax.reduceat(by_row, np.cumsum(lengths) - lengths)
    repeated = weights.repeat(lengths)
    for bad, problem in [
        (np.isnan(repeated), "say how many episodes this one stands for, 1 if just itself"),
        (
            (by_row <= 0) | np.isinf(by_row),
            "a weight is above 0 and finite; else leave its episode out",
        ),
        (by_row < repeated * (1 - 1e-6), "its episode has another weight too; give it one"),
    ]:
        table.refuse(bad, "weight", problem, order)
    return weights
