"""Scores for EpsilonGreedy and Softmax, or means for Gaussian. They need numpy alone."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from opelab.data.arrays import Array, Floats

SHIPPED = Path(__file__).with_name("weights")


class QNetwork:
    """A ReLU network from an .npz file, or the name of a shipped one.

    The file has the inputs' `centre` and `scale`, then `weight0`, `bias0`, `weight1` and so on.
    """

    def __init__(self, weights: str) -> None:
        path = weights if weights.endswith(".npz") else SHIPPED / f"{weights}.npz"
        with np.load(path) as arrays:
            self._centre, self._scale = arrays["centre"], arrays["scale"]
            n_layers = sum(name.startswith("weight") for name in arrays)
            self._layers = [(arrays[f"weight{i}"], arrays[f"bias{i}"]) for i in range(n_layers)]

    def __call__(self, observations: Array) -> Floats:
        values = (observations - self._centre) / self._scale
        for index, (weight, bias) in enumerate(self._layers):
            values = (np.maximum(values, 0) if index else values) @ weight.T + bias
        return values


class Controller(QNetwork):
    """One of the ten shipped for an environment, from the worst at rung 0 to the best at 9."""

    def __init__(self, env: str, rung: int) -> None:
        if not (SHIPPED / f"{env}_{rung}.npz").is_file():
            raise ValueError(f"pendulum and hopper have the rungs 0 to 9; there is no {env} {rung}")
        super().__init__(f"{env}_{rung}")


class LinearScores:
    """`weights` (actions, features) times the observation."""

    def __init__(self, weights: ArrayLike) -> None:
        self.weights = np.array(weights, dtype=np.float64)

    def __call__(self, observations: Array) -> Floats:
        return observations @ self.weights.T
