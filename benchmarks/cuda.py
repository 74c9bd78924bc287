"""Neural FQE on the CPU and on a GPU, from the default network to a large one."""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace

import torch
from threadpoolctl import threadpool_limits

from opelab import Trajectories
from opelab.envs import GridWorld, MountainCar, Simulator
from opelab.estimators import FQE, Problem
from opelab.function_classes import Convolutional, Neural
from opelab.policies import EpsilonGreedy, Fixed, QNetwork
from opelab.report import markdown

SIZES = [
    (Neural, {}),
    (Neural, {"width": 128}),
    (Neural, {"width": 256}),
    (Neural, {"batch_size": 2048}),
    (Convolutional, {}),
    (Convolutional, {"channels": 64}),
]


def logs() -> dict[type, Trajectories]:
    q, grid = QNetwork("mountaincar"), Simulator(lambda: GridWorld(40, pixels=True), 40)
    return {
        Neural: Simulator(MountainCar, 250).log(EpsilonGreedy(q, 1), EpsilonGreedy(q, 0), 128, 0),
        Convolutional: grid.log(Fixed([0.25] * 4), Fixed([0.1, 0.4, 0.4, 0.1]), 256, 0),
    }


def fit(data: Trajectories, network: Neural) -> str:
    Problem(data, 0.99, replace(network, budget=20)).evaluate(FQE())  # loads the kernels
    start = time.perf_counter()
    value = Problem(data, 0.99, network).evaluate(FQE()).value
    return f"{time.perf_counter() - start:.1f} s, {value:.2f}"


def rows() -> Iterator[list[str]]:
    data = logs()
    for kind, settings in SIZES:
        words = ["nn" if kind is Neural else "cnn", *(f"{k}={v}" for k, v in settings.items())]
        with threadpool_limits(1):
            fits = [fit(data[kind], kind(device=x, **settings)) for x in ("cpu", "cuda", "auto")]
        yield [f"`{' '.join(words)}`", *fits]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA device")
    gpu = f"`cuda` ({torch.cuda.get_device_name()})"
    print(markdown.table(["Network", "`cpu`", gpu, "`auto`"], rows()))


if __name__ == "__main__":
    main()
