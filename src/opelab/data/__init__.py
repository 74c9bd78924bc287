"""Logged episodes, whether simulated or read from a user's files."""

from opelab.data.errors import DataError, MissingData
from opelab.data.trajectories import StateSpace, Trajectories

__all__ = ["DataError", "MissingData", "StateSpace", "Trajectories"]
