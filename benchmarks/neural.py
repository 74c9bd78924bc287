"""Mountain Car: neural FQE beside d3rlpy's, and the paper's Tables 13 and 14."""

import json
import math
import time
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import peer, publish_table, scratch, seconds
from benchmarks.paper import run_table
from opelab import Trajectories
from opelab.envs import MountainCar, Simulator
from opelab.estimators import FQE, Problem
from opelab.evaluation.auto import Auto
from opelab.function_classes import Neural
from opelab.policies import EpsilonGreedy, QNetwork
from opelab.policies.scores import SHIPPED

GAMMA, PEER_SECONDS = 0.99, 32
PEER_SETTINGS = [
    {"batch_size": size, "learning_rate": rate, "target_update_interval": interval}
    for size, rate, interval in [
        (256, 1e-3, 100),
        (256, 3e-4, 25),
        (256, 3e-4, 100),
        (256, 3e-3, 100),
        (256, 3e-3, 25),
        (256, 1e-2, 200),
        (64, 1e-3, 100),
        (64, 3e-3, 300),
    ]
]


def fit(data: Trajectories, seed: int, **settings: int) -> tuple[float, float]:
    start = time.perf_counter()
    value = Problem(data, GAMMA, Neural(device="cpu", **settings), seed).evaluate(FQE()).value
    return time.perf_counter() - start, math.nan if value is None else value


def run_peer(data: Trajectories) -> dict:
    with scratch() as folder:
        np.savez(
            folder / "log.npz",
            observations=data.space.observations(data.states),
            actions=data.actions,
            rewards=data.rewards,
            terminals=np.bincount(data.last_rows, data.terminated),
            timeouts=np.bincount(data.last_rows, ~data.terminated),
        )
        settings = json.dumps([{"seconds": PEER_SECONDS, **one} for one in PEER_SETTINGS])
        policy = SHIPPED / "mountaincar.npz"
        return peer("d3rlpy", "d3rlpy_fqe.py", folder / "log.npz", policy, settings)


def settling_time(points: list[list[float]], truth: float) -> float:
    """When the estimate enters 10% of the truth and stays for as long again. Any fit that runs
    from 0 to far below the truth passes through."""
    times, close = np.array(points)[:, 0], np.abs(np.array(points)[:, 1] / truth - 1) <= 0.1
    lasting = [
        t for t in times if t <= times[-1] / 2 and close[(times >= t) & (times <= 2 * t)].all()
    ]
    return min(lasting, default=math.inf)


def rows() -> Iterator[list[str]]:
    simulator, q = Simulator(MountainCar, 250), QNetwork("mountaincar")
    behavior, target = EpsilonGreedy(q, 1.0), EpsilonGreedy(q, 0.0)
    truth = simulator.truth(target, GAMMA).value
    logs = [simulator.log(behavior, target, 128, seed) for seed in range(5)]
    theirs = run_peer(logs[0])
    name = f"d3rlpy {theirs['version']}"
    rate = np.median([run["steps_a_second"] for run in theirs["runs"][:6]])
    settled = min(settling_time(run["points"], truth) for run in theirs["runs"])

    with threadpool_limits(1):
        Neural().prepare()
        fit(logs[0], 0, budget=20)
        default = np.median([fit(data, seed)[0] for seed, data in enumerate(logs)])
        long = np.median([fit(data, seed, budget=30_000)[0] for seed, data in enumerate(logs[:1])])
        choosing = seconds(lambda: Problem(logs[0], GAMMA, Neural()).evaluate(Auto()), repeats=1)
        for budget in (100, 200, 400, 800, 1600, 3000):
            quick = np.array([fit(data, seed, budget=budget) for seed, data in enumerate(logs)])
            if np.abs(quick[:, 1] / truth - 1).max() <= 0.1:
                break
    yield ["One neural FQE fit, with the defaults", f"{default:.2f} s", ""]
    for what, ours in [("3,000", Neural().budget / default), ("30,000", 30_000 / long)]:
        yield [
            f"Steps a second, over a whole fit of {what}",
            f"{ours:,.0f}",
            f"{name}: {rate:,.0f} ({ours / rate:.1f} times)",
        ]
    yield ["`auto` on the same data", f"{choosing / default:.1f} neural FQE fits", ""]
    soonest = np.median(quick[:, 0])
    verdict = f"{settled:.1f} s ({settled / soonest:.0f} times)"
    if math.isinf(settled):
        verdict = f"not by {PEER_SECONDS // 2} s (over {PEER_SECONDS / 2 / soonest:.1f} times)"
    yield ["Time to an error of 10%", f"{soonest:.2f} s (`budget={budget}`)", f"{name}: {verdict}"]
    for table in (13, 14):
        yield [f"`experiment=table{table}`", str(run_table(table)), ""]


def main() -> None:
    publish_table("speed.md", "neural", ["What", "opelab", "Peer"], rows())


if __name__ == "__main__":
    main()
