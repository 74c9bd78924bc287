"""How often the 95% intervals hold the truth, and how wide they are: [N_TRIALS]."""

import sys
from collections.abc import Iterator

import numpy as np
from examples import make_support_log as support
from joblib import Parallel, delayed

import opelab
from benchmarks.measure import publish_table
from opelab.envs import Simulator, ToyGraph, ToyMC
from opelab.policies import Fixed

MILD, FAR, TARGET = Fixed([0.6, 0.4]), Fixed([0.2, 0.8]), Fixed([0.8, 0.2])
NOISY = Simulator(lambda: ToyGraph(8, True, True), 8)
# The simulator, the two policies, episodes, and gamma.
PROBLEMS = {
    "Toy-Graph, fair": (NOISY, MILD, TARGET, 500, 0.98),
    "Toy-MC, fair": (
        Simulator(lambda: ToyMC(40), 40),
        Fixed([0.35, 0.65]),
        Fixed([0.3, 0.7]),
        200,
        0.99,
    ),
    "Help desk, fair": (support.simulator(), support.LOGGED, support.CANDIDATE, 500, 1.0),
    "Toy-Graph, poor": (NOISY, FAR, TARGET, 500, 0.98),
    "Toy-Graph, poor, 30 episodes": (NOISY, FAR, TARGET, 30, 0.98),
}


def trial(title: str, seed: int) -> dict[str, tuple[bool, float]]:
    simulator, behavior, target, n_episodes, gamma = PROBLEMS[title]
    truth = simulator.truth(target, gamma).value
    result = opelab.evaluate(simulator.log(behavior, target, n_episodes, seed), gamma)
    return {
        name: (x.lower <= truth <= x.upper, x.upper - x.lower)
        for name, x in result.items()
        if x.value is not None and name != "naive"
    }


def rows(n_trials: int) -> Iterator[list[str]]:
    seeds = range(1000, 1000 + n_trials)
    runs = [Parallel(-1)(delayed(trial)(title, seed) for seed in seeds) for title in PROBLEMS]
    for name in runs[0][0]:
        found = [np.array([one[name] for one in trials if name in one]) for trials in runs]
        yield [f"`{name}`", *(f"{x[:, 0].mean():.1%}, {np.median(x[:, 1]):.2g}" for x in found)]


def main(n_trials: int = 500) -> None:
    publish_table("intervals.md", "coverage", ["Estimator", *PROBLEMS], rows(n_trials))


if __name__ == "__main__":
    from benchmarks import coverage  # so that workers can import `trial`

    coverage.main(*map(int, sys.argv[1:]))
