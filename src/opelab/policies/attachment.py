"""What giving a log a target takes, whatever its actions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opelab.data import DataError, StateSpace, Trajectories
from opelab.data.arrays import Array
from opelab.data.target import Target

BATCH = 65_536  # observations in one call of a user's policy


def giver(space: StateSpace, frame: Any) -> Callable[[Array], Any] | None:
    """From features off the log to what the policy takes, if they are all plain numbers."""
    if space.features is None or space.has_categories:
        return None
    if frame is None:
        return np.asarray
    columns, kind = frame.columns, type(frame)
    are_floats = all(x.kind == "f" for x in frame.dtypes)
    return (lambda seen: kind(seen, columns=columns)) if are_floats else None


def require_states(data: Trajectories, what: str) -> None:
    if data.space is None:
        problem = f"{what} as the target needs states: a 'state' column or 'obs_*' columns."
        raise DataError(" ".join([problem, *data.notes]))  # which may say why it has none


def with_policy(
    data: Trajectories, target: Target, policy: Callable[[Array], Target] | None
) -> Trajectories:
    return replace(data, target=target, target_policy=policy, logged_target_probs=None)
