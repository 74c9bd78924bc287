"""Joining the fragments in RLlib's batches into episodes, one for each agent."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opelab.data.arrays import Bools, Ints
from opelab.data.libraries import layout
from opelab.errors import DataError


def join_fragments(fields: Mapping[str, Sequence[Any]], rows: int) -> tuple[Ints, Ints, Bools]:
    """The rows in order, and each episode's length and whether it terminated."""
    if fields.keys().isdisjoint(("eps_id", "t", "terminateds")):
        raise DataError("nothing says where episodes end; add 'eps_id' or 'terminateds'")
    terminal, cut = (
        layout.flags(fields[key], key, rows) if key in fields else np.zeros(rows, dtype=bool)
        for key in ("terminateds", "truncateds")
    )
    episodes, agents = (_codes(fields, key, rows) for key in ("eps_id", "agent_index"))
    tracks = np.unique(episodes * (agents.max() + 1) + agents, return_inverse=True)[1]
    has_several_agents = tracks.max() > episodes.max()
    times = layout.numbers(fields["t"], "t") if "t" in fields else None
    order = np.argsort(tracks, kind="stable") if times is None else _in_time(tracks, times)

    def refuse(bad: Bools, problem: str) -> None:
        if bad.any():
            row = order[bad.argmax()]
            name = f"episode {fields['eps_id'][row]}" if "eps_id" in fields else "an episode"
            raise DataError(f"at t = {fields['t'][row]}, {name} {problem}")

    flagged = (terminal | cut)[order]
    ends = np.append(np.diff(tracks[order]) != 0, True)
    begun = np.ones(rows, dtype=bool)
    if times is None:
        ends |= flagged
    else:
        gaps = np.append(np.diff(times[order]), 0)
        ends |= gaps <= 0
        refuse(
            flagged & ~ends,
            "ends and yet goes on, as when n_step sums the rewards; record with n_step=1",
        )
        if has_several_agents:  # they may take turns, or join late
            starts = np.full(episodes.max() + 1, np.inf)
            np.minimum.at(starts, episodes, times)
            starts = starts[episodes[order]]
        else:
            refuse((gaps != 1) & ~ends, "lacks the next step; give the whole folder of files")
            firsts = np.flatnonzero(np.append(True, ends[:-1]))
            starts = np.repeat(times[order[firsts]], np.diff(firsts, append=rows))
        # RLlib counts from 0, and other writers may from 1.
        begun = starts <= np.clip(times.min(), 0, 1)

    if 2 * (headless := np.count_nonzero(ends & ~begun)) > np.count_nonzero(ends):
        raise DataError(
            "most episodes lack their first steps; give the whole folder of files, "
            "and count 't' from 0 in each episode"
        )
    if "eps_id" in fields and "t" in fields and (again := ends.sum() - tracks.max() - 1):
        _note(
            f"{again} episodes have an id that came before, and count all the same; "
            "if they are copies, as from runs with one seed, remove them"
        )
    if headless:
        _note(f"left out {headless} episodes whose first steps are not in these files")
    if "terminateds" in fields and (unfinished := np.count_nonzero(ends & begun & ~flagged)):
        _note(f"the batches stop in the middle of {unfinished} episodes, which count as cut")
    if has_several_agents:
        _note(
            "each agent's steps count as an episode, so the value is that of one agent which "
            "follows the target while the others act as logged, and the intervals take agents "
            "to be independent"
        )
    order, last = order[begun], np.flatnonzero(ends[begun])
    terminated = terminal if "terminateds" in fields else ~cut
    return order, np.diff(last, prepend=-1), terminated[order[last]]


def _codes(fields: Mapping[str, Sequence[Any]], key: str, rows: int) -> Ints:
    """Labels by first appearance. They are never floats, which would merge ids of 18 digits."""
    if key not in fields:
        return np.zeros(rows, dtype=np.int64)
    codes: dict[object, int] = {}
    try:
        found = np.array([codes.setdefault(label, len(codes)) for label in fields[key]])
    except TypeError:
        raise DataError(f"'{key}' is nested; give it one label for each step") from None
    if None in codes and len(codes) > 1:
        raise DataError(f"'{key}' is null for some steps; fill it in")
    return found


def _in_time(tracks: Ints, times: Ints) -> Ints:
    """Each track's rows by time, so that the order of files does not matter. A track that has
    a time twice is an id that was used again, and stays in the order of writing."""
    order = np.lexsort((times, tracks))
    repeats = (np.diff(tracks[order]) == 0) & (np.diff(times[order]) == 0)
    reused = np.isin(tracks, tracks[order[1:][repeats]])
    return np.lexsort((np.where(reused, 0, times), tracks)) if reused.any() else order


def _note(text: str) -> None:
    warnings.warn(text, stacklevel=3)
