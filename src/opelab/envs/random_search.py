"""Train a ladder of controllers: python -m opelab.envs.random_search pendulum|hopper [FOLDER].

Augmented random search (Mania, Guy and Recht, 2018), on one seed. The ladder is ten of the
policies on the way, whose values are about evenly spaced.
"""

import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.progress import track

from opelab.data.arrays import Array, Floats
from opelab.envs.batched import Dynamics
from opelab.envs.box import bounds_of
from opelab.envs.pendulum import PendulumDynamics
from opelab.envs.registered import make
from opelab.envs.vectorised import VectorisedDynamics
from opelab.policies.scores import SHIPPED

SEED, N_RUNGS = 0, 10


class Task(NamedTuple):
    id: str
    horizon: int
    gamma: float  # by which the rungs are valued
    hidden: tuple[int, ...]
    n_rounds: int
    n_directions: int
    n_repeats: int  # episodes for each side of a direction
    spread: float
    rate: float
    noise: float = 0.0  # on the actions in training, which makes for a steadier gait
    alive: float = 0.0  # what a step pays for nothing; with it, standing still would do


TASKS = {
    "pendulum": Task("Pendulum-v1", 200, 0.98, (24,), 300, 32, 24, 0.15, 0.06),
    "hopper": Task("Hopper-v5", 500, 0.99, (), 300, 8, 1, 0.03, 0.02, 0.1, 1.0),
}


class Search:
    def __init__(self, task: Task) -> None:
        self.task, self.rng = task, np.random.default_rng(SEED)
        env = make(task.id, task.horizon)
        self.dynamics: Dynamics = VectorisedDynamics(
            lambda: make(task.id, task.horizon), pooled=True
        )
        if task.id.startswith("Pendulum"):
            self.dynamics = PendulumDynamics(env.unwrapped)
        self.bounds = bounds_of(env.action_space)  # type: ignore[arg-type]
        n_inputs = len(env.reset(seed=SEED)[0])
        self.sizes = [n_inputs, *task.hidden, self.bounds.shape[1]]
        self.centre, self.scale = np.zeros(n_inputs), np.ones(n_inputs)
        self._moments = np.zeros((3, n_inputs))

    def layers(self, vectors: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Weights (policies, outputs, inputs) and biases, from a flat vector for each policy."""
        for n_in, n_out in pairwise(self.sizes):
            own, vectors = np.split(vectors, [(n_in + 1) * n_out], axis=1)
            own = own.reshape(-1, n_out, n_in + 1)
            yield own[..., :-1], own[..., -1]

    def returns(self, vectors: Floats, n_repeats: int, *, training: bool) -> Floats:
        """Each policy's mean. All draw the same starts, where the environment allows."""
        task, seed = self.task, self.rng.integers(2**32)
        states = self.dynamics.start(len(vectors) * n_repeats, np.random.default_rng(seed))
        if states.ndim > 1:
            states = np.tile(states[:n_repeats], (len(vectors), 1))
        owners, totals = np.arange(len(vectors)).repeat(n_repeats), np.zeros(len(vectors))
        layers = list(self.layers(vectors))
        gamma, alive = (1, task.alive) if training else (task.gamma, 0)
        for step in range(task.horizon):
            seen = self.dynamics.observe(states)
            self._moments += [np.full(seen.shape[1], len(seen)), seen.sum(0), (seen**2).sum(0)]
            values: Array = (seen - self.centre) / self.scale
            for index, (weight, bias) in enumerate(layers):
                inputs = np.maximum(values, 0) if index else values
                values = np.einsum("noi,ni->no", weight[owners], inputs) + bias[owners]
            values += training * task.noise * self.rng.normal(size=values.shape)
            outcomes = self.dynamics.advance(states, values.clip(*self.bounds), self.rng)
            totals += gamma**step * np.bincount(owners, outcomes.rewards - alive, len(vectors))
            states, owners = outcomes.states[~outcomes.terminated], owners[~outcomes.terminated]
            if not len(states):
                break
        return totals / n_repeats

    def policies(self) -> Iterator[tuple[float, dict[str, Floats]]]:
        """The value after each round, and the arrays of a QNetwork."""
        task = self.task
        vector = np.zeros(sum((n_in + 1) * n_out for n_in, n_out in pairwise(self.sizes)))
        for weight, _ in list(self.layers(vector[None]))[:-1]:
            weight[:] = self.rng.normal(size=weight.shape) / weight.shape[2] ** 0.5
        for _ in range(task.n_rounds):
            directions = self.rng.normal(size=(task.n_directions, len(vector)))
            tried = vector + task.spread * np.vstack([directions, -directions])
            paid = self.returns(tried, task.n_repeats, training=True).reshape(2, -1)
            best = np.argsort(-paid.max(axis=0))[: task.n_directions // 2]
            gains = (paid[0] - paid[1])[best] / paid[:, best].std()
            vector = vector + task.rate * gains @ directions[best] / len(best)
            self.centre, squares = self._moments[1:] / self._moments[0]
            self.scale = np.sqrt(squares - self.centre**2)
            arrays = {"centre": self.centre, "scale": self.scale}
            for index, (weight, bias) in enumerate(self.layers(vector[None])):
                arrays |= {f"weight{index}": weight[0], f"bias{index}": bias[0]}
            yield self.returns(vector[None], 4 * task.n_repeats**2, training=False)[0], arrays


def main(name: str, folder: Path | str = SHIPPED) -> None:
    rounds = track(Search(TASKS[name]).policies(), "Training", TASKS[name].n_rounds)
    values, policies = zip(*rounds, strict=True)
    left = dict(enumerate(values))
    for rung, wanted in enumerate(np.linspace(min(values), max(values), N_RUNGS + 1)[1:]):
        chosen = min(left, key=lambda index: abs(left[index] - wanted))
        np.savez(Path(folder, f"{name}_{rung}.npz"), allow_pickle=False, **policies[chosen])
        print(f"Rung {rung} is from round {chosen}, and worth about {left.pop(chosen):.1f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
