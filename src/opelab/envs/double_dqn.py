"""Train Mountain Car's target policy: python -m opelab.envs.double_dqn [OUTPUT.npz].

A double DQN (van Hasselt, Guez and Silver, 2016), on one thread and one seed.
"""

import copy
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from opelab.envs.mountain_car import GOAL, LEFT, TOP_SPEED, MountainCar
from opelab.envs.simulator import Simulator
from opelab.policies import EpsilonGreedy, QNetwork
from opelab.policies.scores import SHIPPED

SEED, GAMMA, WIDTH = 0, 0.99, 64
N_STEPS, N_CARS, BATCH_SIZE, SYNC_EVERY, EPSILON = 20_000, 16, 256, 100, 0.2
LOW, HIGH = np.array([LEFT, -TOP_SPEED]), np.array([GOAL, TOP_SPEED])
CENTRE, SCALE = (LOW + HIGH) / 2, (HIGH - LOW) / 4


def train() -> nn.Sequential:
    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    rng, dynamics = np.random.default_rng(SEED), MountainCar().dynamics
    online = nn.Sequential(
        nn.Linear(2, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 3)
    )
    frozen = copy.deepcopy(online)
    optimiser = torch.optim.Adam(online.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, N_STEPS)
    replay = torch.empty(N_STEPS, N_CARS, 7)  # state, next state, action, reward, terminated

    def inputs(states: np.ndarray) -> torch.Tensor:
        return torch.tensor((states - CENTRE) / SCALE, dtype=torch.float32)

    states = dynamics.start(N_CARS, rng)
    for step in range(N_STEPS):
        with torch.no_grad():
            greedy = online(inputs(states)).argmax(dim=1).numpy()
        actions = np.where(rng.random(N_CARS) < EPSILON, rng.integers(3, size=N_CARS), greedy)
        reached, rewards, terminated, _ = dynamics.advance(states, actions, rng)
        rest = torch.tensor(np.stack([actions, rewards, terminated], axis=1))
        replay[step] = torch.cat([inputs(states), inputs(reached), rest], dim=1)
        # Restarts anywhere on the hill, so that the goal is found early.
        restart = terminated | (rng.random(N_CARS) < 0.02)
        states = np.where(restart[:, None], rng.uniform(LOW, HIGH, (N_CARS, 2)), reached)

        batch = replay.view(-1, 7)[torch.randint((step + 1) * N_CARS, (BATCH_SIZE,))]
        before, after, taken, paid, ended = batch.split([2, 2, 1, 1, 1], dim=1)
        with torch.no_grad():
            future = frozen(after).gather(1, online(after).argmax(dim=1, keepdim=True))
        predicted = online(before).gather(1, taken.long())
        loss = nn.functional.smooth_l1_loss(predicted, paid + GAMMA * (1 - ended) * future)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % SYNC_EVERY == 0:
            frozen.load_state_dict(online.state_dict())
    return online


def main(path: Path) -> None:
    arrays = {"centre": CENTRE, "scale": SCALE}
    for index, layer in enumerate(m for m in train() if isinstance(m, nn.Linear)):
        arrays[f"weight{index}"] = layer.weight.detach().numpy()
        arrays[f"bias{index}"] = layer.bias.detach().numpy()
    np.savez(path, allow_pickle=False, **arrays)
    truth = Simulator(MountainCar, 250).truth(EpsilonGreedy(QNetwork(str(path)), 0.0), GAMMA)
    print(f"Wrote {path}. The greedy policy is worth {truth.value:.2f}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else SHIPPED / "mountaincar.npz")
