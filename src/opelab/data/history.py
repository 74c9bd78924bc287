"""States that remember, for logs whose own states hide something."""

from dataclasses import replace

import numpy as np

from opelab.data.arrays import Array, Ints, factorize
from opelab.data.states import UNKNOWN, Column, StateSpace, number_states
from opelab.data.trajectories import Trajectories

MAX_WINDOW = 100


def with_history(data: Trajectories, window: int, *, with_step: bool = False) -> Trajectories:
    """Each state also holds the last `window` states and actions; a label, maybe the step."""
    if not (window or with_step):
        return data
    window = min(window, data.longest)
    if data.is_continuous:  # no two rows share a past
        data = _with_features(data)
    space, states = data.numbered_states()
    finals = np.full(data.n_episodes, UNKNOWN) if data.final_states is None else data.final_states
    known = finals != UNKNOWN
    # A final state counts as one more row, just after its episode's last.
    rows = np.concatenate([np.arange(data.n_rows), data.last_rows[known] + 1])
    steps = np.concatenate([data.steps, data.lengths[known]])
    present = np.concatenate([states, finals[known]])
    past = (np.where(steps >= lag, rows - lag, UNKNOWN) for lag in range(1, window + 1))

    if space.features is None:
        numbers = present
        for at in past:  # one lag at a time, to keep memory flat in the window
            numbers = _joined(
                numbers, np.where(at < 0, 0, 1 + states[at] * data.n_actions + data.actions[at])
            )
        numbers = _joined(numbers, steps) if with_step else numbers
        wider = StateSpace(int(numbers.max()) + 1)
    else:
        features = [space.features[present], *(_lagged(data, at, present) for at in past)]
        columns: tuple[Column, ...] = ()
        if space.features.ndim != 4:  # images are stacked as channels
            features = [block.reshape(len(rows), -1) for block in features]
            lagged = (*space.flat_columns, *_action_columns(data))
            columns = space.flat_columns + tuple(
                Column(f"{name}_lag{lag}", categories)
                for lag in range(1, window + 1)
                for name, categories, _ in lagged
            )
        wider, numbers = number_states(np.concatenate(features, axis=1))
        wider = replace(wider, columns=columns)
    finals = finals.copy()
    finals[known] = numbers[data.n_rows :]
    return replace(
        data, space=wider, states=numbers[: data.n_rows], final_states=finals, target_policy=None
    )


def _with_features(data: Trajectories) -> Trajectories:
    """A state's label as a category."""
    space, _ = data.numbered_states()
    if space.features is not None:
        return data
    numbers = np.arange(space.size)
    column = Column("obs_state", tuple(map(str, space.observations(numbers))))
    return replace(data, space=StateSpace(space.size, 1.0 * numbers[:, None], columns=(column,)))


def _action_columns(data: Trajectories) -> list[Column]:
    if data.is_continuous:
        return [Column(f"obs_action_{index}") for index in range(data.actions.shape[1])]
    return [Column("obs_action", data.labels)]


def _joined(first: Ints, second: Ints) -> Ints:
    return factorize(first * (second.max() + 1) + second)[1]


def _lagged(data: Trajectories, rows: Ints, present: Ints) -> Array:
    """The features and action at `rows`. Before the start: the present, and no action."""
    space, states = data.numbered_states()
    seen = space.observations(np.where(rows < 0, present, states[rows]))
    actions = np.where(rows[:, None] < 0, np.nan, data.actions[rows].reshape(len(rows), -1))
    if seen.ndim != 4:
        return np.column_stack([seen.reshape(len(rows), -1), actions])
    taken = actions if data.is_continuous else actions == np.arange(data.n_actions)
    planes = np.broadcast_to(taken[..., None, None], (*taken.shape, *seen.shape[2:]))
    return np.concatenate([seen, planes], axis=1)
