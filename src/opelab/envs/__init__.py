"""Gymnasium environments, batched rollouts and true values."""

import gymnasium

from opelab.envs.simulator import Simulator, Truth
from opelab.envs.toy_graph import ToyGraph
from opelab.envs.toy_mc import ToyMC

__all__ = ["Simulator", "ToyGraph", "ToyMC", "Truth"]

gymnasium.register("opelab/ToyGraph-v0", "opelab.envs:ToyGraph")
gymnasium.register("opelab/ToyMC-v0", "opelab.envs:ToyMC")
