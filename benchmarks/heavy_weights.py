"""Intervals under rare, huge weights, beside those of vw-estimators.

The bandit is that of Karampatziakis, Langford and Mineiro (2020).
"""

from collections.abc import Iterator

import numpy as np

import opelab
from benchmarks.measure import peer, publish_table, scratch

N_TRIALS, SIZES = 400, (1275, 14_385)
RATIOS = np.array([0.0, 2.0, 1000.0])
RARE = 98 / 998_000  # so that the ratios have mean 1 and mean square 100
COMMON = (1 - 1000 * RARE) / 2
BEHAVIOR = np.array([1 - COMMON - RARE, COMMON, RARE])
TARGET = RATIOS * BEHAVIOR


def own_interval(actions: np.ndarray, clicks: np.ndarray) -> tuple[float, float]:
    data = opelab.Trajectories.from_arrays(
        actions=actions[:, None],
        rewards=clicks[:, None],
        behavior_probs=BEHAVIOR[actions, None],
        target_probs=np.tile(TARGET, (len(actions), 1, 1)),
    )
    auto = opelab.evaluate(data, estimators=["auto"], reward_range=(0, 1))["auto"]
    return auto.lower, auto.upper


def describe(intervals: list[tuple[float, float]], truths: np.ndarray) -> str:
    lower, upper = np.transpose(intervals)
    return f"{np.mean((lower <= truths) & (truths <= upper)):.1%}, {np.mean(upper - lower):.3f}"


def rows() -> Iterator[list[str]]:
    for n_rows in SIZES:
        rng = np.random.default_rng(1000 + n_rows)
        rates = rng.random((N_TRIALS, 3))
        actions = rng.choice(3, (N_TRIALS, n_rows), p=BEHAVIOR)
        clicks = rng.binomial(1, np.take_along_axis(rates, actions, axis=1)).astype(float)
        with scratch() as folder:
            np.savez(folder / "logs.npz", ratios=RATIOS[actions], rewards=clicks)
            theirs = peer("vw-estimators", "vw_intervals.py", folder / "logs.npz", RATIOS.max())
        ours = list(map(own_interval, actions, clicks, strict=True))
        yield [f"{n_rows:,}", *(describe(found, rates @ TARGET) for found in (ours, theirs))]


def main() -> None:
    publish_table("intervals.md", "heavy weights", ["Rows", "`auto`", "vw-estimators"], rows())


if __name__ == "__main__":
    main()
