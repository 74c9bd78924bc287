"""Pendulum and Hopper: ten targets from one log, beside d3rlpy's FQE and SCOPE-RL's estimators."""

import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import lightgbm  # noqa: F401 (a limit on threads reaches only what is loaded)
import numpy as np
from scipy.special import ndtr
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

import opelab
from benchmarks.measure import peer, publish_table, scratch
from benchmarks.worlds import world_of
from opelab import Trajectories
from opelab.estimators import Estimate
from opelab.policies import Controller, Gaussian
from opelab.policies.scores import SHIPPED

SEED, RUNGS = 2000, range(10)
# The best of a search against the true values, which favours the peers.
FQE = {"n_steps": 30_000, "hidden_units": [64, 64], "activation": "tanh", "learning_rate": 0.003}
FQE |= {"batch_size": 64, "target_update_interval": 50, "cosine": True}
REWARD_SCALE, BANDWIDTHS = 0.05, [0.1, 0.25, 0.5, 0.7, 1.0]


class Run(NamedTuple):
    estimates: list[Estimate]
    cpu_seconds: float


def save_for_peers(path: Path, data: Trajectories, behavior, gamma: float) -> None:
    seen, bounds = data.space.observations(data.states), data.clipped_at
    turns = np.arange(data.n_episodes).repeat(data.lengths) % len(behavior.players)
    densities = np.empty(data.actions.shape)
    for turn, player in enumerate(behavior.players):
        policy, taken = player(seen[turns == turn]), data.actions[turns == turn]
        z = (taken - policy.mean) / policy.std
        inner = np.exp(-z * z / 2) / (policy.std * np.sqrt(2 * np.pi))
        densities[turns == turn] = np.select(
            [taken <= bounds[0], taken >= bounds[1]], [ndtr(z), ndtr(-z)], inner
        )
    following = np.roll(data.states, -1)
    following[data.last_rows] = data.final_states
    np.savez(
        path,
        observations=seen,
        next_observations=data.space.observations(following),
        actions=data.actions,
        rewards=data.rewards,
        terminals=np.bincount(data.last_rows, data.terminated),
        timeouts=np.bincount(data.last_rows, ~data.terminated),
        densities=densities,
        gamma=gamma,
        horizon=data.horizon,
        low=bounds[0],
        high=bounds[1],
    )


def ours(data: Trajectories, targets: dict, gamma: float) -> dict[str, Run]:
    """`auto` in one call for all ten, and in a call for each; and FQE."""
    runs, singly = {}, {"estimators": "auto", "intervals": False}
    with threadpool_limits(1):
        start = time.process_time()
        ranking = opelab.compare(data, targets, gamma, **singly)
        found = [ranking.evaluations[name]["auto"] for name in targets]
        runs["`auto`, by `compare`"] = Run(found, time.process_time() - start)
        for name in ("auto", "fqe"):
            start, options = time.process_time(), singly | {"estimators": name}
            found = [
                opelab.evaluate(data, gamma, target=x, **options)[name] for x in targets.values()
            ]
            runs[f"`{name}`, each alone"] = Run(found, time.process_time() - start)
    return runs


def peer_on(log: Path, env: str, name: str, settings: object) -> dict:
    policies = [SHIPPED / f"{env}_{rung}.npz" for rung in RUNGS]
    script = f"{name.replace('-', '_')}_control.py"
    return peer(name, script, log, json.dumps(settings), *policies)


def d3rlpy(log: Path, env: str) -> dict[str, Run]:
    found = peer_on(log, env, "d3rlpy", [FQE | {"reward_scale": REWARD_SCALE}])
    _, seconds, values = np.array([points[-1] for points in found["runs"][0].values()]).T
    return {f"d3rlpy {found['version']}: FQE": Run(list(map(Estimate, values)), seconds.sum())}


def scope_rl(log: Path, env: str, truths: np.ndarray) -> dict[str, Run]:
    settings = {"fqe": FQE, "bandwidths": BANDWIDTHS, "reward_scale": REWARD_SCALE}
    scope = peer_on(log, env, "scope-rl", settings)
    by_policy = list(scope["policies"].values())
    options = {
        f"{name}, bandwidth {width}": np.array([x["values"][name][width] for x in by_policy], float)
        for name, by_width in by_policy[0]["values"].items()
        for width in by_width
    }
    best = min(
        options, key=lambda x: np.nan_to_num(np.linalg.norm(options[x] - truths), nan=np.inf)
    )
    seconds = sum(sum(x["seconds"].values()) for x in by_policy)
    name = f"SCOPE-RL {scope['version']}: {best}, its best of {len(options)}"
    return {name: Run(list(map(Estimate, options[best])), seconds)}


def rows(env: str) -> Iterator[list[str]]:
    config, world = world_of(f"env={env}")
    gamma, data = config["gamma"], world.episodes(config["n_episodes"], SEED)
    policies, most = [Gaussian(Controller(env, rung)) for rung in RUNGS], config["truth_episodes"]
    truths = np.array([world.simulator.truth(x, gamma, most).value for x in policies])
    targets = {str(rung): world.simulator.policy(x) for rung, x in enumerate(policies)}  # clipped
    # Each takes one core, and is charged its own CPU time. SCOPE-RL takes as long as the others.
    with scratch() as folder, ThreadPoolExecutor() as pool:
        save_for_peers(log := folder / "log.npz", data, world.behavior, gamma)
        slowest = pool.submit(scope_rl, log, env, truths)
        runs = ours(data, targets, gamma) | d3rlpy(log, env) | slowest.result()
    for name, (found, seconds) in runs.items():
        value, lower, upper = np.array([(x.value, x.lower, x.upper) for x in found], float).T
        error = np.sqrt(np.mean((value - truths) ** 2))
        covered = f"{np.sum((lower <= truths) & (truths <= upper))} of {len(truths)}"
        intervals = [covered, f"{np.median(upper - lower):.0f}"] if found[0].lower else ["", ""]
        rank = f"{spearmanr(value, truths).statistic:.2f}"
        yield [name, f"{error:.1f}", rank, f"{seconds:,.0f}", *intervals]


def main(*envs: str) -> None:
    header = ["Estimator", "RMSE", "Rank correlation", "CPU seconds", "Covered", "Median width"]
    for env in envs or ("pendulum", "hopper"):
        publish_table("actions.md", env, header, list(rows(env)))


if __name__ == "__main__":
    main(*sys.argv[1:])
