"""CVaR beside SCOPE-RL's, on the same logs of the made-up messaging campaign."""

import time

import numpy as np
from examples.make_messages_log import ACTIONS, policy, simulate, totals
from threadpoolctl import threadpool_limits

import opelab
from benchmarks.measure import peer, publish_table, scratch

SHARE, N_DAYS, FIRST_SEED = 0.1, 4, 1000
SIZES = {2000: 200, 100_000: 60}  # episodes, and trials


def padded(n_episodes: int, seed: int) -> dict[str, np.ndarray]:
    """After an unsubscription both policies take action 0, for nothing."""
    log = simulate(policy(0), n_episodes, seed, {"p_": policy(1)}, n_days=N_DAYS)
    shape, at = (n_episodes, N_DAYS), (log["episode"], log["step"])
    arrays = {
        "actions": np.zeros(shape, dtype=np.int64),
        "rewards": np.zeros(shape),
        "behavior_probs": np.ones(shape),
        "target_probs": np.tile([1.0, 0, 0], (*shape, 1)),
    }
    actions = (log["action"].to_numpy()[:, None] == ACTIONS).argmax(axis=1)
    logged = actions, log["revenue"], log["behavior_prob"], log.filter(like="p_")
    for array, values in zip(arrays.values(), logged, strict=True):
        array[at] = values
    return arrays


def ours(arrays: dict[str, np.ndarray]) -> tuple[float, ...]:
    """CVaR with its interval, and the CPU seconds without intervals and with them."""
    seconds = []
    for intervals in False, True:
        start = time.process_time()
        data = opelab.Trajectories.from_arrays(**arrays)
        cvar = opelab.evaluate(data, estimators="wis", risk=SHARE, intervals=intervals).risk.cvar
        seconds.append(time.process_time() - start)
    return *cvar, *seconds


def row(n_episodes: int, n_trials: int, truth: float) -> list[str]:
    logs = [padded(n_episodes, FIRST_SEED + trial) for trial in range(n_trials)]
    with threadpool_limits(1):
        values, lowers, uppers, alone, seconds = np.transpose(list(map(ours, logs)))
    with scratch() as folder:
        np.savez(folder / "logs.npz", **{x: np.array([log[x] for log in logs]) for x in logs[0]})
        theirs = peer("scope-rl", "scope_rl_cvar.py", folder / "logs.npz", SHARE)

    def error(estimates: np.ndarray) -> float:
        return float(np.sqrt(np.mean(np.subtract(estimates, truth) ** 2)))

    name, best = min(theirs.items(), key=lambda item: error(item[1]["values"]))
    covered = np.mean((lowers <= truth) & (truth <= uppers))
    return [
        f"{n_episodes:,} episodes, {n_trials} trials",
        f"{error(values):.3f}, {np.median(alone):.3f} s",
        f"{covered:.0%}, {np.median(uppers - lowers):.2f}, {np.median(seconds):.3f} s",
        f"{error(best['values']):.3f}, {best['seconds']:.3f} s ({name})",
    ]


if __name__ == "__main__":
    returns = np.sort(totals(policy(1), 3 * 10**6, n_days=N_DAYS)["revenue"])
    truth = returns[: int(SHARE * len(returns))].mean()
    header = [
        "Log",
        "opelab: RMSE, CPU time",
        "With intervals: coverage, width, CPU time",
        "SCOPE-RL",
    ]
    publish_table("decisions.md", "risk", header, [row(*size, truth) for size in SIZES.items()])
