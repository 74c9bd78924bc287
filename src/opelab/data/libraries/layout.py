"""What the formats share: checking their arrays, and naming them as a log's columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opelab.data.arrays import Array, Bools, Ints, offsets_of
from opelab.errors import DataError

Columns = dict[str, Array]
Parts = dict[tuple[str, ...], Array]
"""An observation's arrays (rows, ...), by their keys in it. A plain array has the key ()."""

WEIGHT = "weight"
"""The column that says how many episodes each stands for."""
ROUNDING = 1e-3  # logs write a whole distribution with fewer digits than one probability


def continuous_actions(evidence: str) -> DataError:
    return DataError(
        f"the actions are continuous or multi-dimensional ({evidence}), and this format is read "
        "for discrete ones only; write a table with the columns action_0, action_1 and so on"
    )


def entry(source: Mapping[str, Any], key: str) -> Any:
    if key not in source:
        raise DataError(f"'{key}' is missing; add it, or write the dataset again")
    return source[key]


def count(values: Any, name: str) -> int:
    number = np.asarray(values)
    if number.ndim or number.dtype.kind not in "iu" or number < 1:
        raise DataError(f"'{name}' is not a positive whole number; write the dataset again")
    return int(number)


def unmasked(values: Any, name: str) -> Array:
    array = _array(values, name)
    if np.ma.is_masked(array):
        index = np.ma.getmaskarray(array).nonzero()[0][0]
        raise DataError(
            f"'{name}' is masked at index {index}; fill it in, or leave its episode out"
        )
    return array


def numbers(values: Any, name: str, rows: int | None = None) -> Array:
    """(rows,) from (rows,) or (rows, 1)."""
    array = unmasked(values, name)
    if array.dtype.kind not in "biuf" or array.size != len(array):
        found = f"{array.dtype} of shape {array.shape}"
        raise DataError(f"'{name}' holds {found}; give it one number for each step")
    _check_rows(array, name, rows)
    return array.reshape(-1)


def flags(values: Any, name: str, rows: int) -> Bools:
    array = numbers(values, name, rows)
    if (bad := (array != 0) & (array != 1)).any():
        raise DataError(f"'{name}' is {array[bad][0]} at index {bad.argmax()}; make it 0 or 1")
    return array.astype(bool)


def action_rows(values: Any, name: str) -> Array:
    """(rows, dimensions), of either kind."""
    if isinstance(values, Mapping | tuple):
        raise DataError(f"'{name}' has several parts; give each step one number, or one array")
    array = unmasked(values, name)
    if array.dtype.kind not in "biuf":
        raise DataError(f"'{name}' holds {array.dtype}; give it numbers")
    rows = array.reshape(len(array), int(np.prod(array.shape[1:])))
    if (bad := ~(np.abs(rows, dtype=np.float64) < 2**53)).any():
        raise DataError(f"'{name}' is {rows[bad][0]} at index {bad.any(1).argmax()}; fill it in")
    return rows


def typed_actions(rows: Sequence[Array], is_continuous: bool | None = None) -> Array:
    """Those of some episodes: (rows,) whole numbers, or (rows, dimensions) of amounts. Unless the
    dataset says otherwise, single whole floats are discrete: D4RL casts actions to float32."""
    if len({part.shape[1] for part in rows}) > 1:
        raise DataError("the actions differ in their dimensions between episodes; make them alike")
    actions = np.concatenate(rows)
    is_float = actions.dtype.kind == "f"
    fractions = actions[actions % 1 != 0] if is_float else np.empty(0)
    if is_continuous is False and len(fractions):
        raise DataError(f"the actions are said to be discrete, yet one is {fractions[0]:g}")
    if is_continuous or (is_float and (actions.shape[1] > 1 or len(fractions))):
        return actions.astype(np.float64)
    if actions.shape[1] != 1:
        raise DataError(
            f"the actions have shape {actions.shape}, and are whole numbers; number their "
            "combinations, or store them as floats if they are continuous"
        )
    return actions[:, 0].astype(np.int64)


def discrete_actions(values: Any, name: str) -> Ints:
    if (actions := typed_actions([action_rows(values, name)])).ndim > 1:
        raise continuous_actions(f"'{name}' holds {actions[0].tolist()}")
    return actions


def declared_continuous(kind: object) -> bool | None:
    """From the name that a library gives its kind of actions."""
    return {"box": True, "continuous": True, "discrete": False}.get(str(kind).lower())


def behavior_column(actions: Array) -> str:
    return "behavior_prob" if actions.ndim == 1 else "behavior_density"


def parts(observations: Any, name: str, rows: int) -> Parts:
    """Masks are kept: a masked feature is a missing value."""
    found = {}
    for keys, values in _leaves(observations, ()):
        label = "/".join((name, *keys))
        array = _array(values, label)
        if array.dtype.kind == "S" or (
            array.dtype.kind == "O" and all(isinstance(item, str) for item in array.flat)
        ):
            array = array.astype(str)
        if array.dtype.kind not in "biufU":
            raise DataError(f"'{label}' holds neither numbers nor text; store it as either")
        _check_rows(array, label, rows)
        found[keys] = array
    if not found:
        raise DataError(f"'{name}' is empty; write the dataset again")
    return found


def features(observations: Parts, prefix: str = "") -> Columns:
    """`state` for one label a row, and otherwise a column for each number."""
    plain = observations.get(())
    if plain is not None and plain.ndim == 1 and plain.dtype.kind != "f":
        return {f"{prefix}state": plain}
    columns = {}
    for keys, array in observations.items():
        stem = "_".join((f"{prefix}obs", *keys))
        if f"{stem}_0" in columns:
            raise DataError(f"two parts of the observation are both named {stem}; rename one")
        width = int(np.prod(array.shape[1:]))
        for index, column in enumerate(array.reshape(len(array), width).T):
            columns[f"{stem}_{index}"] = column
    return columns


def check_alike(first: Parts, other: Parts, name: str) -> None:
    def form(observations: Parts) -> dict[tuple[str, ...], object]:
        return {keys: (a.shape[1:], a.dtype.kind == "U") for keys, a in observations.items()}

    if form(first) != form(other):
        raise DataError(
            f"'{name}' differs in shape or type from the first observations; make them alike"
        )


def joined(episodes: Sequence[Parts]) -> Parts:
    for number, episode in enumerate(episodes):
        check_alike(episodes[0], episode, f"observations of episode {number}")
    return {
        keys: _plain_unless_masked(np.ma.concatenate([episode[keys] for episode in episodes]))
        for keys in episodes[0]
    }


def by_action(prefix: str, table: Array, labels: Iterable[object] | None = None) -> Columns:
    """A column for each action, from (rows, actions). They are 0, 1, ... if not labelled."""
    labels = range(table.shape[1]) if labels is None else labels
    return {f"{prefix}{label}": column for label, column in zip(labels, table.T, strict=True)}


def propensities(
    logged: Array, table: Array | None, places: Ints, labels: Iterable[object] | None = None
) -> Columns:
    """The libraries' own estimators weigh by `logged`. So `table` (rows, actions), in which the
    logged actions are at `places`, is taken only if it is a distribution that says the same."""
    columns = {"behavior_prob": logged}
    if table is None or not ((places >= 0) & (places < table.shape[1])).all():
        return columns
    table, at = table.astype(np.float64, order="F"), (np.arange(len(places)), places)
    if not (np.abs(table[at] - logged) <= ROUNDING).all():
        return columns
    table[at] = logged
    if not (np.abs(table.sum(axis=1) - 1) <= ROUNDING).all():
        return columns
    return columns | by_action("behavior_prob_", table, labels)


def steps(lengths: Ints, terminated: Bools, actions: Array, rewards: Array) -> Columns:
    """The columns that every format has. An episode that is not `terminated` was cut."""
    offsets = offsets_of(lengths)
    if not offsets[-1]:
        raise no_steps()
    episode = np.repeat(np.arange(len(lengths)), lengths)
    step = np.arange(offsets[-1]) - offsets[episode]
    last = step == lengths[episode] - 1
    return {
        "episode": episode,
        "step": step,
        **({"action": actions} if actions.ndim == 1 else by_action("action_", actions)),
        "reward": rewards.astype(np.float64, copy=False),
        "terminated": last & terminated[episode],
        "truncated": last & ~terminated[episode],
    }


def flat_steps(ends: Bools, terminals: Bools, actions: Array, rewards: Array) -> Columns:
    """`steps`, from flags on rows. Rows after the last flag are an episode too."""
    if not len(ends):
        raise no_steps()
    last = np.append(np.flatnonzero(ends[:-1]), len(ends) - 1)
    return steps(np.diff(last, prepend=-1), terminals[last], actions, rewards)


def no_steps() -> DataError:
    return DataError("the dataset has no steps; collect some episodes first")


def _leaves(node: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(node, tuple):
        node = dict(enumerate(node))
    if not isinstance(node, Mapping):
        yield keys, node
        return
    # Minari's HDF5 files call a tuple's parts _index_0, _index_1, ...
    names = {key: str(key).removeprefix("_index_") for key in node}
    # One order for every storage: positions by number, then keys by name.
    order = {key: (0, int(n), n) if n.isdecimal() else (1, 0, n) for key, n in names.items()}
    for key in sorted(order, key=order.__getitem__):
        yield from _leaves(node[key], (*keys, names[key]))


def _array(values: Any, name: str) -> Array:
    """A masked array if any entry is masked."""
    rows = values if isinstance(values, list | tuple) else ()
    convert: Any = np.ma.stack if any(map(np.ma.isMaskedArray, rows)) else np.asanyarray
    try:
        array = convert(None if isinstance(values, Mapping) else values)
    except ValueError:
        raise DataError(f"'{name}' has rows of different shapes; make them alike") from None
    if array.ndim == 0:
        raise DataError(f"'{name}' is not an array; give it an entry for each step")
    return _plain_unless_masked(array)


def _plain_unless_masked(array: Array) -> Array:
    return array if np.ma.is_masked(array) else np.asarray(array)


def _check_rows(array: Array, name: str, rows: int | None) -> None:
    if rows is not None and len(array) != rows:
        raise DataError(
            f"'{name}' has {len(array)} entries where the actions call for {rows}; "
            "write the dataset again"
        )
