"""Coverage and width with continuous actions and deterministic targets."""

from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

import opelab
from benchmarks.measure import publish_table
from benchmarks.worlds import world_of

SEEDS = range(1000, 1200)
PROBLEMS = {
    "`env=lqr`": ["env=lqr"],
    "`env=dosing`": ["env=dosing"],
    "`env=lqr`, density estimated": ["env=lqr", "propensities=estimated"],
    "`env=dosing`, density estimated": ["env=dosing", "propensities=estimated"],
}


def trials(overrides: list[str], seeds: range) -> list[tuple[float, float, float]]:
    config, world = world_of(*overrides)
    found = []
    for seed in seeds:
        data = world.episodes(config["n_episodes"], seed)
        if config["propensities"] == "estimated":
            data = replace(data, behavior_probs=None)
        auto = opelab.evaluate(data, config["gamma"], estimators="auto", seed=seed)["auto"]
        found.append((auto.value, auto.lower, auto.upper))
    return found


def row(name: str, overrides: list[str]) -> list[str]:
    config, world = world_of(*overrides)
    truth = world.truth(config["gamma"], config["truth_episodes"]).value
    parts = Parallel(-1)(delayed(trials)(overrides, SEEDS[first::4]) for first in range(4))
    value, lower, upper = np.vstack(parts).T
    error, width = np.sqrt(np.mean((value - truth) ** 2)), np.median(upper - lower)
    coverage = np.mean((lower <= truth) & (truth <= upper))
    figures = f"{truth:.4g}", f"{error:.2g}", f"{coverage:.1%}", f"{width / (3.92 * error):.2f}"
    return [name, str(len(value)), *figures]


def main() -> None:
    header = ["Problem", "Seeds", "True value", "RMSE", "Coverage", "Width / calibrated"]
    publish_table("actions.md", "coverage", header, [row(*x) for x in PROBLEMS.items()])


if __name__ == "__main__":
    main()
