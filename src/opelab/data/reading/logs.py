"""From a table in the log layout to Trajectories."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from opelab.data.arrays import Bools, Ints
from opelab.data.assembly import assemble, ending_flags
from opelab.data.libraries import library_columns
from opelab.data.libraries.layout import WEIGHT
from opelab.data.reading.actions import read_actions
from opelab.data.reading.amounts import has_amounts, read_amounts
from opelab.data.reading.feature_frame import feature_frame
from opelab.data.reading.named_columns import (
    read_clusters,
    read_metrics,
    read_segments,
    read_weights,
)
from opelab.data.reading.names import NONE_NAMED, Named, Names
from opelab.data.reading.observations import read_observations, state_columns
from opelab.data.reading.ordering import episode_order
from opelab.data.reading.table import Table
from opelab.data.trajectories import Trajectories
from opelab.errors import DataError


@dataclass(frozen=True, eq=False)
class Log:
    """A file or a frame, and how to read it. It can be read again for more of its columns."""

    source: object
    columns: Mapping[str, str]
    horizon: int | None
    named: Named = NONE_NAMED
    with_states: bool = True
    with_target: bool = True  # or else `target_action` and `target_prob` are not read
    _by_target: dict[str, Trajectories] = field(default_factory=dict, init=False)

    @property
    def has_named_features(self) -> bool:
        return bool(self.named.features)

    def read(self) -> Trajectories:
        try:
            return self._read()
        finally:
            pa.default_memory_pool().release_unused()  # or it stays beside the estimators' needs

    def for_target(self, family: str) -> Trajectories:
        if family in self._by_target:
            return self._by_target[family]
        return self._again(NONE_NAMED, {"target_prob_*": family})

    def for_outcomes(
        self, metrics: tuple[str, ...], by: tuple[str, ...], cluster: str | None
    ) -> Trajectories:
        return self._again(Named(self.named.features, metrics, by, cluster), {})

    def states_frame(self, data: Trajectories, rows: Ints) -> Any:
        table, _ = self._open()
        order, lengths = episode_order(table)
        if not np.array_equal(np.minimum(lengths, data.horizon), data.lengths):
            raise DataError("the log has changed since it was read; read it again")
        kept = order[(np.cumsum(lengths) - lengths).repeat(data.lengths) + data.steps]
        return feature_frame(table, self.source, state_columns(table), kept[rows])

    def _again(self, named: Named, more: Mapping[str, str]) -> Trajectories:
        """The states, which are most of the work, are not read again."""
        columns = {**self.columns, **more}
        return replace(self, columns=columns, named=named, with_states=False).read()

    def _open(self) -> tuple[Table, bool]:
        """The table, and whether it was made from a library's dataset."""
        source = Path(self.source) if isinstance(self.source, str | os.PathLike) else self.source
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            converted = library_columns(source)
        # A user's own column of this name is often a patient's weight, so it counts only if mapped.
        own = {"weight": WEIGHT} if WEIGHT in (converted or ()) else {}
        name = str(source) if isinstance(source, Path) else "the frame"
        table = Table(converted or source, Names(own | {**self.columns}, self.named), name)
        table.notes += [f"In reading: {warning.message}." for warning in caught]
        return table, bool(converted)

    def _read(self) -> Trajectories:
        table, is_converted = self._open()
        for name in ("reward",) if has_amounts(table) else ("action", "reward"):
            if name not in table:
                problem = (
                    f"there is no such column among {', '.join(filter(None, table.headers))[:300]}"
                    f"; name yours with --column {name}=NAME"
                )
                raise DataError(problem, column=name, place=table.name)
        order, lengths = episode_order(table)
        is_path = isinstance(self.source, str | os.PathLike)
        home = replace(self, source=Path(table.name).absolute()) if is_path else self
        plain = replace(self, named=NONE_NAMED, with_states=False)
        for family in self.named.targets:
            mapping = table.names.mapping | {"target_prob_*": family}
            renamed = table.renamed(Names(mapping, self.named))
            home._by_target[family] = plain._episodes(renamed, order, lengths, is_converted)
        return self._episodes(table, order, lengths, is_converted, home)

    def _episodes(
        self, table: Table, order: Ints, lengths: Ints, is_converted: bool, home: Log | None = None
    ) -> Trajectories:
        def endings(name: str) -> Bools | None:
            return ending_flags(table.flags(name)[order], lengths, name) if name in table else None

        place, named = table.place, self.named  # the table itself need not outlive this call
        try:
            reader = read_amounts if has_amounts(table) else read_actions
            actions = reader(table, order, lengths, with_target=self.with_target)
            stops = np.cumsum(lengths)
            seen = None
            if self.with_states:
                seen = read_observations(table, order, order[stops - 1], is_typed=is_converted)
            is_weighted = "weight" in table.names.mapping
            fields = assemble(
                lengths=lengths,
                actions=actions.taken,
                rewards=table.numbers("reward")[order],
                metrics=read_metrics(table, named.metrics, order),
                target=actions.target,
                logged_target_probs=actions.logged_target_probs,
                behavior_probs=actions.behavior_probs,
                allowed=actions.allowed,
                weights=read_weights(table, order, lengths) if is_weighted else None,
                terminated=endings("terminated"),
                truncated=endings("truncated"),
                horizon=self.horizon,
                action_labels=actions.labels,
                observations=seen and seen.rows,
                final_observations=seen and seen.finals,
                has_final=seen and seen.has_final,
                state_labels=seen and seen.labels,
                feature_columns=seen.columns if seen else (),
                origin=lambda row: place(int(order[row])),
            )
            if named.by:
                fields["segments"] = read_segments(table, named.by, order[stops - lengths])
            if named.cluster is not None:
                fields["clusters"] = read_clusters(table, named.cluster, order, lengths)
            return Trajectories(
                **fields,
                action_spellings=actions.spellings,
                reward_name=table.header("reward"),
                source=home,
                notes=tuple(_notes(table, order, lengths)),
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
        if "behavior_density" in table and not has_amounts(table):
            hint = f" If the action is an amount, give --column action_0={table.header('action')}."
        listed = ", ".join(unread)[:300]
        notes.append(f"When the log was read, these columns were not used: {listed}.{hint}")
    return notes
