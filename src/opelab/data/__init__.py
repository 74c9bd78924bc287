"""Logged episodes, whether simulated or read from a user's files."""

from opelab.data.trajectories import StateSpace, Trajectories
from opelab.errors import DataError, MissingData

__all__ = ["DataError", "MissingData", "StateSpace", "Trajectories"]
