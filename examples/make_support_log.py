"""Writes examples/support.csv and examples/support_policy.csv: a made-up help desk.

A ticket is calm, annoyed or angry. An agent sends a macro, writes a reply or calls. Each costs
more and solves more; a solved ticket pays 10. The candidate calls angry customers sooner.
"""

import csv
from pathlib import Path

import numpy as np

from opelab.envs import Simulator
from opelab.envs.finite import FiniteEnv, FiniteModel
from opelab.policies import Table

STATES, ACTIONS, HORIZON = ["calm", "annoyed", "angry"], ["macro", "reply", "call"], 6
SOLVES = np.array([[0.5, 0.6, 0.7], [0.15, 0.4, 0.6], [0.02, 0.1, 0.5]])
COSTS = np.array([0.1, 1.0, 2.5])
LOGGED = Table([[0.5, 0.3, 0.2], [0.5, 0.3, 0.2], [0.4, 0.4, 0.2]])
CANDIDATE = Table([[0.8, 0.1, 0.1], [0.1, 0.6, 0.3], [0.1, 0.1, 0.8]])


def simulator() -> Simulator:
    state, action, branch = np.indices((3, 3, 3))  # solved, unchanged, angrier
    solved = SOLVES[state, action]
    model = FiniteModel(
        start_probs=np.array([0.6, 0.3, 0.1]),
        probs=np.where(branch == 0, solved, (1 - solved) / 2),
        next_states=np.minimum(state + (branch == 2), 2),
        rewards=10 * (branch == 0) - COSTS[action],
        terminal=branch == 0,
    )
    return Simulator(lambda: FiniteEnv(model, HORIZON), HORIZON)


def write(name: str, header: list[str], rows: object) -> None:
    with Path(__file__).with_name(name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    data = simulator().log(LOGGED, CANDIDATE, 1000, seed=0)
    episodes = np.repeat(np.arange(data.n_episodes), data.lengths)
    columns = [
        [f"T{episode:04}" for episode in episodes],
        data.steps,
        np.array(STATES)[data.states],
        np.array(ACTIONS)[data.actions],
        data.rewards.round(6),
        data.behavior_probs.round(6),
        *data.target_probs.T,
    ]
    header = ["episode", "step", "state", "action", "reward", "behavior_prob"]
    write("support.csv", header + [f"target_prob_{a}" for a in ACTIONS], zip(*columns, strict=True))
    write(
        "support_policy.csv",
        ["state", "action"],
        zip(STATES, ["macro", "call", "call"], strict=True),
    )
    print(f"The candidate's true value is {simulator().truth(CANDIDATE, 1.0).value:.3f}.")
