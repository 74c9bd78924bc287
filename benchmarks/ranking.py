"""How well each estimator ranks ten candidate policies."""

from collections.abc import Iterator

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import spearmanr

import opelab
from benchmarks.measure import publish_table
from opelab.envs import GridWorld, RandomMDP, Simulator, optimal_q
from opelab.policies import EpsilonGreedy, Table

NAMES = [
    "auto",
    "fqe",
    "drl",
    "ih",
    "wdr_fqe",
    "magic_fqe",
    "step_wis",
    "step_is",
    "opera",
    "slope",
]
PROBLEMS = {
    "Gridworld": GridWorld,
    "Random MDP": lambda: RandomMDP(horizon=15, layout=20),
    "Hidden state": lambda: RandomMDP(10, 5, 2, n_hidden=2, layout=21),
}
N_SEEDS, N_EPISODES, GAMMA = 20, 500, 0.98


def trial(title: str, seed: int) -> np.ndarray:
    """(estimators, 3): Spearman's correlation, and regret at 1 and 3 over the range of values."""
    env, rng = PROBLEMS[title](), np.random.default_rng(seed)
    simulator, q = Simulator(PROBLEMS[title], env.horizon), optimal_q(env)
    behavior = EpsilonGreedy(q, 0.7)
    usual = behavior(np.arange(env.observation_space.n))
    # Each leans toward the best policy by its own amount, and has its own quirks.
    odds = [
        usual**power * rng.lognormal(0, 0.7, usual.shape) for power in rng.uniform(0.8, 1.6, 10)
    ]
    candidates = [Table(one / one.sum(axis=1, keepdims=True)) for one in odds]
    truths = np.array([simulator.truth(policy, GAMMA).value for policy in candidates])
    logs = [simulator.log(behavior, policy, N_EPISODES, seed) for policy in candidates]
    results = [opelab.evaluate(data, GAMMA, estimators=NAMES, intervals=False) for data in logs]
    scores = []
    for name in NAMES:
        estimates = np.array([result[name].value for result in results])
        ranked = truths[np.argsort(-estimates)]
        regrets = [(truths.max() - ranked[:k].max()) / np.ptp(truths) for k in (1, 3)]
        scores.append([spearmanr(estimates, truths).statistic, *regrets])
    return np.array(scores)


def rows() -> Iterator[list[str]]:
    seeds = range(1000, 1000 + N_SEEDS)
    means = [np.mean(Parallel(-1)(delayed(trial)(t, s) for s in seeds), axis=0) for t in PROBLEMS]
    for index, name in enumerate(NAMES):
        yield [f"`{name}`", *("{:.2f}, {:.0%}, {:.0%}".format(*mean[index]) for mean in means)]


def main() -> None:
    publish_table("which-estimator.md", "ranking", ["Estimator", *PROBLEMS], rows())


if __name__ == "__main__":
    from benchmarks import ranking  # so that workers can import `trial`

    ranking.main()
