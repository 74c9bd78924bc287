"""A target policy from a table: a row for each state, or one for each state and action."""

import numpy as np

from opelab.data import DataError, Trajectories
from opelab.data.arrays import Array, Floats, Ints, frozen
from opelab.data.reading.action_labels import action_label
from opelab.data.reading.actions import columns_by_action
from opelab.data.reading.labels import label_key
from opelab.data.reading.names import Names
from opelab.data.reading.table import Table
from opelab.data.validation import check_distributions

PROBABILITY_COLUMNS = ("prob", "probability", "target_prob")


def read_policy_table(source: object, data: Trajectories) -> tuple[tuple[str, ...], Floats]:
    """The table's actions, and their probabilities in each of the data's states."""
    space, states = data.numbered_states()
    table = Table(source, Names({}, is_log=False))
    if "state" not in table or space.features is not None:
        problem = (
            "both the log and the target's table need this column; for features use a callable"
        )
        raise DataError(problem, column="state", place=table.name)
    codes, known = table.labels("state")
    read = _long if "action" in table else _wide
    labels, probs = read(table, codes, len(known))
    try:
        check_distributions(frozen(probs), "target_prob")
    except DataError as error:
        raise error.at(table.place(int(np.argmax(codes == error.row))), "<action>") from None

    wanted = space.observations(np.arange(space.size))
    rows = _places_among(known, wanted)
    if (missing := rows[states] < 0).any():
        row = int(missing.argmax())
        problem = f"state '{wanted[states[row]]}' is not in {table.name}; add a row for it"
        raise DataError(problem, column="state", place=data.locate(row))
    return labels, probs[rows]


def _places_among(known: Array, wanted: Array) -> Ints:
    """A label as it is spelt, or else the only one that is spelt much like it; or -1."""
    exact = {str(label): index for index, label in enumerate(known)}
    if all(str(label) in exact for label in wanted):
        return np.array([exact[str(label)] for label in wanted])
    alike: dict[str, int] = {}
    for label, index in exact.items():
        alike[label_key(label)] = -1 if label_key(label) in alike else index
    return np.array([exact.get(str(x), alike.get(label_key(str(x)), -1)) for x in wanted])


def _wide(table: Table, states: Ints, n_states: int) -> tuple[tuple[str, ...], Floats]:
    prefix = next((p for p in ("target_prob_", "prob_") if table.family(p)), "")
    columns = {
        x: name for x, name in columns_by_action(table, prefix, ()).items() if name != "state"
    }
    if not columns:
        raise DataError("it needs a column of probabilities for each action", place=table.name)
    _refuse_repeats(table, states)
    probs = np.empty((n_states, len(columns)))
    probs[states] = np.column_stack([table.numbers(name) for name in columns.values()])
    return tuple(columns), probs


def _long(table: Table, states: Ints, n_states: int) -> tuple[tuple[str, ...], Floats]:
    """With no column of probabilities, each state's one action is certain."""
    codes, values = table.labels("action")
    labels, actions = np.unique([action_label(v) for v in values], return_inverse=True)
    column = next((name for name in PROBABILITY_COLUMNS if name in table), None)
    _refuse_repeats(table, states * len(labels) + actions[codes] if column else states)
    probs = np.zeros((n_states, len(labels)))
    probs[states, actions[codes]] = table.numbers(column) if column else 1.0
    return tuple(map(str, labels)), probs


def _refuse_repeats(table: Table, keys: Ints) -> None:
    repeated = np.ones(len(keys), dtype=bool)
    repeated[np.unique(keys, return_index=True)[1]] = False
    problem = "this state is listed already; give one row a state, or add a 'prob' column"
    table.refuse(repeated, "state", problem)
