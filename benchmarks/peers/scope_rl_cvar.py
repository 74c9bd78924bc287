"""SCOPE-RL's CVaR on each of some logs: scope_rl_cvar.py LOGS.npz SHARE. Prints the values and
the median CPU seconds, for each estimator and grid of returns."""

import json
import statistics
import sys
import time
from itertools import product

import numpy as np
from scope_rl.ope import discrete
from threadpoolctl import threadpool_limits

KINDS = {"TIS": discrete.CumulativeDistributionTIS, "SNTIS": discrete.CumulativeDistributionSNTIS}
GRIDS = (100, 1000, 10_000)


def cvar(kind, n_points, share, actions, rewards, behavior_probs, target_probs):
    start, returns = time.process_time(), rewards.sum(axis=1)
    (value,) = kind().estimate_conditional_value_at_risk(
        step_per_trajectory=rewards.shape[1],
        action=actions.ravel(),
        reward=rewards.ravel(),
        pscore=behavior_probs.ravel(),
        evaluation_policy_action_dist=target_probs.reshape(actions.size, -1),
        reward_scale=np.linspace(returns.min() - 1e-6, returns.max(), n_points),
        alphas=np.array([share]),
    )
    return float(value), time.process_time() - start


def main(path, share):
    arrays, found = dict(np.load(path)), {}
    logs = [dict(zip(arrays, one, strict=True)) for one in zip(*arrays.values(), strict=True)]
    for (name, kind), n_points in product(KINDS.items(), GRIDS):
        values, seconds = zip(*(cvar(kind, n_points, share, **log) for log in logs), strict=True)
        figures = {"values": values, "seconds": statistics.median(seconds)}
        found[f"{name}, {n_points:,} points"] = figures
    print(json.dumps(found))


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1], float(sys.argv[2]))
