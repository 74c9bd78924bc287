"""Calling a user's torch module on arrays, as it would be called in deployment."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from threading import RLock
from typing import Any

import numpy as np

from opelab.data.arrays import Array

_MODES = RLock()  # or one thread would restore training mode under another's forward pass


def as_array(output: Any) -> Array:
    return output.detach().cpu().double().numpy().copy()


def on_arrays(function: Any, convert: Callable[[Any], Any] = as_array) -> Callable[[Array], Any]:
    """A torch module, or a method of one, in evaluation mode. Anything else stays as it is.
    `convert` takes a module's output."""
    # A torch module can exist only if torch is loaded already.
    if torch := sys.modules.get("torch"):
        if isinstance(function, torch.nn.Module):
            return partial(_forward, function, convert)
        if isinstance(getattr(function, "__self__", None), torch.nn.Module):
            return partial(_call_method, function)
    return function


def _forward(module: Any, convert: Callable[[Any], Any], observations: Array) -> Any:
    import torch

    tensors = chain(module.parameters(), module.buffers())
    like = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))
    are_labels = observations.ndim == 1 and not (observations % 1).any()
    dtype = torch.int64 if are_labels else like.dtype
    with evaluating(module):
        inputs = torch.tensor(np.ascontiguousarray(observations), dtype=dtype, device=like.device)
        return convert(module(inputs))


def _call_method(method: Any, observations: Array) -> Array:
    with evaluating(method.__self__):
        return method(observations)


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Without dropout, batch statistics or gradients. Each part then gets its own mode back."""
    import torch

    with _MODES, torch.no_grad():
        # A frozen TorchScript module has no mode.
        modes = {part: part.training for part in module.modules() if hasattr(part, "training")}
        try:
            module.eval()
            yield
        finally:
            module.train(modes.get(module, False))  # a module's own train() may set more than flags
            for part, was_training in modes.items():
                part.training = was_training
