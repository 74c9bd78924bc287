"""Putting rows in order: episode by episode, and step by step."""

import numpy as np

from opelab.data.arrays import Array, Ints, factorize
from opelab.data.reading.table import Table


def episode_order(table: Table) -> tuple[Ints, Ints]:
    """The table's row for each step, and the episodes' lengths."""
    if "episode" not in table:
        return np.arange(table.n_rows), np.ones(table.n_rows, dtype=np.int64)
    episodes = table.labels("episode", named=False).codes
    lengths = np.bincount(episodes)
    if "step" not in table:
        return np.argsort(episodes, kind="stable"), lengths

    steps = table.try_numbers("step")
    readings: list[Array] = [steps]
    if np.isnan(steps[0]):
        readings = table.times("step")
    else:
        table.refuse(~np.isfinite(steps), "step", "a number is needed here; fill it in")
    order, *others = (_sort(episodes, reading) for reading in readings)
    for other in others:
        if (differ := order != other).any():
            problem = "the day may come first or the month; write dates as 2024-03-01"
            table.fail(int(order[differ.argmax()]), "step", problem)
    _check_steps(table, readings[0][order], order, lengths)
    return order, lengths


def _sort(episodes: Ints, steps: Array) -> Ints:
    whole = steps.astype(np.int64)
    ranks = (
        factorize(whole)[1] if (whole == steps).all() else np.unique(steps, return_inverse=True)[1]
    )
    return np.argsort(episodes * (ranks.max() + 1) + ranks, kind="stable")


def _check_steps(table: Table, steps: Array, order: Ints, lengths: Ints) -> None:
    def refuse(bad: Array, rows: Ints, problem: str) -> None:
        if bad.any():
            table.fail(int(rows[bad.argmax()]), "step", problem)

    firsts = np.cumsum(lengths) - lengths
    follows = np.ones(len(steps), dtype=bool)
    follows[firsts] = False
    gaps = np.diff(steps, prepend=steps[0])
    refuse(
        follows & (gaps == 0),
        order,
        "its episode has this step twice; remove the repeat, or label each episode apart",
    )
    # Steps that mostly count up by one are a counter, and others are times.
    if (
        2 * np.count_nonzero(follows & (gaps == 1)) >= max(follows.sum(), 1)
        and (steps % 1 == 0).all()
    ):
        refuse(
            follows & (gaps != 1),
            order,
            "the step before it is missing; add it, or cut the episode there",
        )
        late = steps[firsts] != steps.min()
        if steps.min() in (0, 1) and late.mean() <= 0.5 and len(np.unique(steps)) < len(steps):
            refuse(
                late,
                order[firsts],
                "its episode's first step is missing; add it, or leave the episode out",
            )
