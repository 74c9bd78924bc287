"""Turning what users have into a policy."""

from typing import Any

import numpy as np

from opelab.policies.basic import Fixed, Policy, Table
from opelab.policies.torch_modules import on_arrays


def as_policy(source: Any) -> Policy:
    """From a list of probabilities, a table of them by state, a torch module or a callable."""
    if callable(source):
        return on_arrays(source)
    return Fixed(source) if np.ndim(source) == 1 else Table(source)
