"""d3rlpy 2's replay buffers, in memory or dumped.

An episode stores as many observations as actions. So the last step of one that timed out has its
action and reward but no next observation: d3rlpy does not train on it, and here it is a cut row.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np

from opelab.data.arrays import Ints, offsets_of
from opelab.data.libraries import layout
from opelab.data.libraries.layout import Columns, Parts, entry
from opelab.errors import DataError

Episode = tuple[Any, Any, Any, Any]
"""Observations, actions, rewards, and whether it terminated."""


def from_buffer(buffer: Any) -> Columns:
    space = getattr(getattr(buffer, "dataset_info", None), "action_space", None)
    if getattr(space, "name", None) == "CONTINUOUS":
        raise layout.continuous_actions("the buffer's action space is CONTINUOUS")
    return from_episodes(buffer.episodes)


def from_episodes(episodes: Iterable[Any]) -> Columns:
    return _columns((e.observations, e.actions, e.rewards, e.terminated) for e in episodes)


def from_file(file: Mapping[str, Any]) -> Columns:
    return _columns(_episodes(file))


def _episodes(file: Mapping[str, Any]) -> Iterator[Episode]:
    total = layout.count(file["num_episodes"], "num_episodes")
    if f"actions_{total}" in file:
        raise DataError(f"there are more episodes than 'num_episodes', {total}; dump it again")
    for number in range(total):
        name = f"observations_{number}"
        names = takewhile(file.__contains__, (f"{name}_{part}" for part in count()))
        yield (
            [file[part] for part in names] or entry(file, name),
            entry(file, f"actions_{number}"),
            entry(file, f"rewards_{number}"),
            entry(file, f"terminated_{number}"),
        )


def _columns(episodes: Iterable[Episode]) -> Columns:
    observations, actions, rewards, terminated = [], [], [], []
    for number, (seen, taken, earned, ended) in enumerate(episodes):
        actions.append(layout.discrete_actions(taken, f"actions_{number}"))
        rows = len(actions[-1])
        rewards.append(layout.numbers(earned, f"rewards_{number}", rows))
        terminated.append(layout.flags([ended], f"terminated_{number}", 1))
        seen = tuple(seen) if isinstance(seen, list) else seen
        observations.append(layout.parts(seen, f"observations_{number}", rows))
    if not actions:
        raise layout.no_steps()
    lengths = np.array([len(episode) for episode in actions])
    columns = layout.steps(
        lengths, np.concatenate(terminated), np.concatenate(actions), np.concatenate(rewards)
    )
    seen = layout.joined(observations)
    if sign := _sign_of_joining(lengths, seen):
        warnings.warn(
            f"{sign}, and d3rlpy's clip_episode joins an episode of one step to the next without "
            "a trace; if the task can end after one step, these returns are wrong: build an "
            "MDPDataset from the arrays of steps instead, which keeps such episodes apart",
            stacklevel=2,
        )
    return columns | layout.features(seen)


def _sign_of_joining(lengths: Ints, observations: Parts) -> str | None:
    """A join loses the flag between two episodes, so it can be suspected but never undone."""
    if lengths.min() < 2:
        return None
    if (lengths == 2).all():
        return "every episode has two steps"
    firsts = offsets_of(lengths)[:-1]

    def observation(row: int) -> bytes:
        return b"".join(array[row : row + 1].tobytes() for array in observations.values())

    starts = set(map(observation, firsts))
    restarts = sum(observation(row) in starts for row in firsts + 1)
    return f"the second step of {restarts} episodes looks like a first" if restarts else None
