"""Logged episodes, whether simulated or read from a user's files."""

from opelab.data.states import StateSpace
from opelab.data.trajectories import Trajectories
from opelab.errors import DataError, MissingData

__all__ = ["DataError", "MissingData", "StateSpace", "Trajectories"]
