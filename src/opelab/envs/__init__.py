"""Gymnasium environments, batched rollouts and true values."""

import gymnasium

from opelab.envs.gridworld import GridWorld
from opelab.envs.lqr import LQR
from opelab.envs.mountain_car import MountainCar
from opelab.envs.random_mdp import RandomMDP
from opelab.envs.registered import make, optimal_q
from opelab.envs.simulator import Simulator, Truth
from opelab.envs.toy_graph import ToyGraph
from opelab.envs.toy_mc import ToyMC

__all__ = [
    "LQR",
    "GridWorld",
    "MountainCar",
    "RandomMDP",
    "Simulator",
    "ToyGraph",
    "ToyMC",
    "Truth",
    "make",
    "optimal_q",
]

gymnasium.register("opelab/ToyGraph-v0", "opelab.envs:ToyGraph")
gymnasium.register("opelab/ToyMC-v0", "opelab.envs:ToyMC")
gymnasium.register("opelab/MountainCar-v0", "opelab.envs:MountainCar")
gymnasium.register("opelab/GridWorld-v0", "opelab.envs:GridWorld")
gymnasium.register("opelab/RandomMDP-v0", "opelab.envs:RandomMDP")
