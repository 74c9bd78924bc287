"""Continuous actions, and the columns that describe the two policies there."""

import re

import numpy as np

from opelab.data.arrays import Floats, Ints
from opelab.data.continuous import Normal
from opelab.data.reading.actions import Actions, target_prefix
from opelab.data.reading.ordering import stacked
from opelab.data.reading.table import Table
from opelab.errors import DataError


def has_amounts(table: Table) -> bool:
    """Beside an `action` column, action_0 may be anything, unless the user has named it."""
    is_named = any(name.startswith("action_") for name in table.names.mapping)
    return is_named or ("action" not in table and bool(_numbered(table, "action_")))


def read_amounts(table: Table, order: Ints, lengths: Ints, *, with_target: bool) -> Actions:
    def optional(name: str) -> Floats | None:
        return table.numbers(name)[order] if name in table else None

    def read(names: list[str]) -> Floats:
        return stacked(map(table.numbers, names), len(names), order)

    own = _numbered(table, "action_")
    if list(own) != list(range(first := min(own, default=0) and 1, first + (len(own) or 1))):
        problem = "number the dimensions of a continuous action 0, 1, 2, ... with none missing"
        raise DataError(problem, column="action_*", place=table.name)
    if "behavior_prob" in table and "behavior_density" not in table:
        problem = (
            "a continuous action has a density, not a probability; if that is what this is, give "
            f"--column behavior_density={table.spelling('behavior_prob')}"
        )
        raise DataError(problem, column=table.spelling("behavior_prob"), place=table.name)
    taken, behavior = read(list(own.values())), optional("behavior_density")
    prefix = target_prefix(table)
    if prefix == "target_" and not with_target:
        return Actions(taken, None, None, behavior)

    means = _dimensions(table, f"{prefix}action", own) or _dimensions(table, prefix, own)
    spreads = _dimensions(table, f"{prefix}std", own, may_share=True)
    if spreads and not means:
        problem = "this is a spread about the target's action; add target_action_0 and so on"
        raise DataError(problem, column=table.spelling(spreads[0]), place=table.name)
    for name in spreads:
        table.refuse(table.numbers(name) < 0, name, "a spread cannot be negative")
    target = Normal.of(read(means), read(spreads) if spreads else np.zeros(1)) if means else None
    is_whole = target is not None and target.has_density
    return Actions(taken, target, None if is_whole else optional(f"{prefix}density"), behavior)


def _numbered(table: Table, prefix: str) -> dict[int, str]:
    names = (name for name in table.family(prefix) if re.fullmatch(r"\d{1,9}", name[len(prefix) :]))
    return dict(sorted((int(name[len(prefix) :]), name) for name in names))


def _dimensions(
    table: Table, stem: str, logged: dict[int, str], *, may_share: bool = False
) -> list[str]:
    """The columns STEM_0, STEM_1, ... that go with the logged ones; or STEM alone."""
    found = _numbered(table, stem.removesuffix("_") + "_")
    if not found and stem in table:
        if may_share or len(logged) == 1:
            return [stem]
        found = {min(logged): stem}
    if found and found.keys() != logged.keys():
        problem = (
            f"the target has {', '.join(map(table.spelling, found.values()))}, and the logged "
            f"action {', '.join(map(table.spelling, logged.values()))}; give one for each dimension"
        )
        raise DataError(problem, column=table.spelling(found[max(found)]), place=table.name)
    return list(found.values())
