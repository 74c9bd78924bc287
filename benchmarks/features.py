"""The command on logs with features, of several shapes."""

import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.measure import command, publish_table, scratch


class Shape(NamedTuple):
    n_episodes: int
    horizon: int
    n_features: int
    n_actions: int = 4
    missing: float = 0.0
    n_levels: int = 0  # of one more feature, a category
    has_propensities: bool = True
    n_targets: int = 1


SHAPES = {
    "10,000 rows of 10 features": Shape(1000, 10, 10),
    "... with four candidates": Shape(1000, 10, 10, n_targets=4),
    "30,000 rows of 40 features, a tenth missing, no propensities": Shape(
        2000, 15, 40, missing=0.1, has_propensities=False
    ),
    "A million rows of 20 features": Shape(50_000, 20, 20),
    "... with four candidates ": Shape(50_000, 20, 20, n_targets=4),
    "... with no propensities": Shape(50_000, 20, 20, has_propensities=False),
    "100,000 rows of 10 features, horizon 1,000": Shape(100, 1000, 10),
    "50,000 rows of 500 features": Shape(10_000, 5, 500),
    "100,000 rows, and a category of 5,000 levels": Shape(20_000, 5, 10, n_levels=5000),
    "100,000 rows of 10 features, 1,000 actions": Shape(20_000, 5, 10, n_actions=1000),
}


def write_file(shape: Shape, path: str) -> None:
    """Features decay, and the action pushes one of them. The behaviour policy is uniform."""
    import pyarrow
    from pyarrow import parquet

    rng, (n, horizon, d, k) = np.random.default_rng(1), shape[:4]
    actions = rng.integers(k, size=(n, horizon))
    x = rng.standard_normal((n, horizon, d))
    for step in range(1, horizon):
        x[:, step] = 0.7 * x[:, step - 1] + 0.7 * x[:, step]
        x[:, step, 0] += 0.5 * (actions[:, step - 1] % 4 - 1.5)
    x, actions = x.reshape(-1, d), actions.ravel()
    rewards = np.sin(x[:, 0]) + x[:, 1] * (actions % 2) + rng.normal(size=len(x))
    columns = {"episode": np.arange(len(x)) // horizon, "step": np.arange(len(x)) % horizon}
    if shape.n_levels:
        levels = rng.integers(shape.n_levels, size=n).repeat(horizon)
        columns["obs_shop"], rewards = np.char.add("shop", levels.astype(str)), rewards + levels % 2
    columns |= {"action": actions, "reward": rewards}
    if shape.has_propensities:
        columns["behavior_prob"] = np.full(len(x), 1 / k)
    for target in range(shape.n_targets if k == 4 else 0):
        odds = np.exp(np.outer(x[:, target + 1], [-0.5, 0.5, -0.5, 0.5]))
        columns |= {f"t{target}_{a}": odds[:, a] / odds.sum(axis=1) for a in range(k)}
    x[rng.random(x.shape) < shape.missing] = np.nan
    columns |= {f"obs_{j}": x[:, j].copy() for j in range(d)}
    parquet.write_table(pyarrow.table(columns), path)


def rows(titles: list[str]) -> Iterator[list[str]]:
    for title in titles:
        shape = SHAPES[title]
        targets = [f"--target=t{i}=columns:t{i}_" for i in range(shape.n_targets)]
        with scratch() as folder:
            # In another process, since a child's peak memory starts from its parent's.
            path = folder / "log.parquet"
            subprocess.run([sys.executable, "-m", "benchmarks.features", title, path], check=True)
            options = targets if shape.n_actions == 4 else ["--target=uniform"]
            costs = (command("evaluate", path, *options, folder=folder) for _ in range(2))
            yield [title.strip(), str(min(costs))]


def main() -> None:
    publish_table("speed.md", "features", ["Log", "`opelab evaluate`"], rows(list(SHAPES)))


if __name__ == "__main__":
    match sys.argv[1:]:
        case [title, path]:
            write_file(SHAPES[title], path)
        case _:
            main()
