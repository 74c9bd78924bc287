"""Turning what users have into a policy."""

import sys
from typing import Any

import numpy as np

from opelab.data.arrays import Array
from opelab.policies.basic import Fixed, Policy, Table


def as_policy(source: Any) -> Policy:
    """From a list of probabilities, a table of them by state, a torch module or a callable."""
    # A torch module can exist only if torch is loaded already.
    if (torch := sys.modules.get("torch")) and isinstance(source, torch.nn.Module):
        return _on_arrays(source)
    if callable(source):
        return source
    return Fixed(source) if np.ndim(source) == 1 else Table(source)


def _on_arrays(module: Any) -> Policy:
    import torch

    def policy(observations: Array) -> Array:
        like = next(module.parameters(), torch.empty(0))
        dtype = like.dtype if observations.ndim > 1 else torch.int64
        was_training = module.training
        with torch.no_grad():
            outputs = module.eval()(torch.tensor(observations, dtype=dtype, device=like.device))
        module.train(was_training)
        return outputs.cpu().numpy().astype(np.float64)

    return policy
