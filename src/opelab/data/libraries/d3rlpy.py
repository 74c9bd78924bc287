"""d3rlpy 2's replay buffers, in memory or dumped.

An episode stores as many observations as actions. So the last step of one that timed out has its
action and reward but no next observation: d3rlpy does not train on it, and here it is a cut row.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np

from opelab.data.arrays import Array, Ints, offsets_of, unmasked
from opelab.data.libraries import layout
from opelab.data.libraries.layout import Columns, Parts, entry
from opelab.errors import DataError

JOINS = "d3rlpy's clip_episode joins an episode of one step to the next without a trace"
SIGNIFICANT, FEWEST_PAIRS = 5.0, 30  # standard errors; and episodes, for a correlation's to hold

Episode = tuple[Any, Any, Any, Any]
"""Observations, actions, rewards, and whether it terminated."""


def from_buffer(buffer: Any) -> Columns:
    space = getattr(getattr(buffer, "dataset_info", None), "action_space", None)
    is_continuous = layout.declared_continuous(getattr(space, "name", None))
    return from_episodes(buffer.episodes, type(buffer).__name__ != "MDPDataset", is_continuous)


def from_episodes(
    episodes: Iterable[Any], may_be_joined: bool = True, is_continuous: bool | None = None
) -> Columns:
    fields = ((e.observations, e.actions, e.rewards, e.terminated) for e in episodes)
    return _columns(fields, may_be_joined, is_continuous)


def from_file(file: Mapping[str, Any]) -> Columns:
    return _columns(_episodes(file), may_be_joined=True)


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


def _columns(
    episodes: Iterable[Episode], may_be_joined: bool, is_continuous: bool | None = None
) -> Columns:
    observations, actions, rewards, terminated = [], [], [], []
    for number, (seen, taken, earned, ended) in enumerate(episodes):
        actions.append(layout.action_rows(taken, f"actions_{number}"))
        rows = len(actions[-1])
        rewards.append(layout.numbers(earned, f"rewards_{number}", rows))
        terminated.append(layout.flags([ended], f"terminated_{number}", 1))
        seen = tuple(seen) if isinstance(seen, list) else seen
        observations.append(layout.parts(seen, f"observations_{number}", rows))
    if not actions:
        raise layout.no_steps()
    lengths = np.array([len(episode) for episode in actions])
    taken = layout.typed_actions(actions, is_continuous)
    columns = layout.steps(lengths, np.concatenate(terminated), taken, np.concatenate(rewards))
    seen = layout.joined(observations)
    if may_be_joined and lengths.min() > 1:
        _check_not_joined(lengths, seen, actions=taken.reshape(len(taken), -1)[:, 0])
    return columns | layout.features(seen)


def _check_not_joined(lengths: Ints, observations: Parts, actions: Array) -> None:
    """A join loses the flag between two episodes, so it can be suspected but never undone."""
    are_pairs = (lengths == 2).all()
    if are_pairs and not _second_steps_follow(observations, actions):
        raise DataError(
            "every episode has two steps, and nothing shows that the second follows from the "
            f"first; {JOINS}, so give the arrays observations, actions, rewards and terminals "
            "as a dict or an .npz file, with terminals at each true end"
        )
    if sign := "every episode has two steps" if are_pairs else _restarts(lengths, observations):
        warnings.warn(
            f"{sign}, and {JOINS}; if the task can end after one step, these returns are wrong: "
            "build an MDPDataset from the arrays of steps instead, which keeps such episodes apart",
            stacklevel=2,
        )


def _restarts(lengths: Ints, observations: Parts) -> str | None:
    firsts = offsets_of(lengths)[:-1]

    def observation(row: int) -> bytes:
        return b"".join(array[row : row + 1].tobytes() for array in observations.values())

    starts = set(map(observation, firsts))
    restarts = sum(observation(row) in starts for row in firsts + 1)
    return f"the second step of {restarts} episodes looks like a first" if restarts else None


def _second_steps_follow(observations: Parts, actions: Array) -> bool:
    """Two rounds of a bandit are alike and independent. Here some feature differs between the two
    steps, or goes with its own first value or with the first action."""
    numeric = [x.reshape(len(x), -1) for x in observations.values() if x.dtype.kind != "U"]
    if not numeric:
        return all(set(x[::2].flat).isdisjoint(x[1::2].flat) for x in observations.values())
    seen = np.nan_to_num(unmasked(np.ma.hstack(numeric)))
    first, second, taken = seen[::2], seen[1::2], actions[::2, None]
    products = [(x - x.mean(axis=0)) * (second - second.mean(axis=0)) for x in (first, taken)]
    return any(
        (np.abs(terms.mean(axis=0)) > SIGNIFICANT * terms.std(axis=0) / len(terms) ** 0.5).any()
        for terms in (second - first, *products * (len(first) >= FEWEST_PAIRS))
    )
