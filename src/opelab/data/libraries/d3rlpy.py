"""d3rlpy's replay buffers, in memory or dumped.

An episode stores as many observations as actions. So the last step of one that timed out has its
action and reward but no next observation: d3rlpy does not train on it, and here it is a cut row.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np

from opelab.data.libraries import layout
from opelab.data.libraries.layout import Columns, entry
from opelab.errors import DataError

Episode = tuple[Any, Any, Any, Any]
"""Observations, actions, rewards, and whether it terminated."""


def from_buffer(buffer: Any) -> Columns:
    space = getattr(getattr(buffer, "dataset_info", None), "action_space", None)
    if getattr(space, "name", None) == "CONTINUOUS":
        raise layout.continuous_actions("the buffer's action space is CONTINUOUS")
    return _columns((e.observations, e.actions, e.rewards, e.terminated) for e in buffer.episodes)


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
    return columns | layout.features(layout.joined(observations))
