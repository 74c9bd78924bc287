"""Policies for continuous actions. Whatever a user has becomes a map from observations to a Normal.

None of the libraries that it may come from is imported.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opelab.data import DataError
from opelab.data.arrays import Array, Floats, unmasked
from opelab.data.continuous import Normal
from opelab.policies.torch_modules import as_array, evaluating, on_arrays

type Actor = Callable[[Any], Normal]


@dataclass(frozen=True)
class Gaussian:
    """Normal about the actions of `mean`, or deterministic if `std` is 0."""

    mean: Callable[[Array], Array]
    std: ArrayLike = 0.0

    def __call__(self, observations: Array) -> tuple[Array, ArrayLike]:
        return on_arrays(self.mean)(observations), self.std


@dataclass(frozen=True)
class Replay:
    """Behaviour policies that play whole episodes in turn, as they fill a buffer in training."""

    policies: Sequence[Any]


def as_actor(source: Any) -> Actor:
    """From one action for all states, a function or torch module, or an algorithm of d3rlpy or
    Stable-Baselines3."""
    if isinstance(source, Replay):
        raise DataError("a Replay can make a log, but is not one policy; evaluate each alone")
    if is_constant(source):
        action = _constant(source)
        return lambda seen: Normal.of(np.tile(action, (len(seen), 1)))
    if hasattr(policy := getattr(source, "policy", source), "obs_to_tensor"):
        return partial(_from_stable_baselines, policy)
    if hasattr(source, "sample_action"):  # d3rlpy, which deploys the greedy action
        return lambda seen: _as_normal(source.predict(np.asarray(seen, np.float32)))
    function = on_arrays(source, _from_torch)
    return lambda seen: _as_normal(function(seen))


def is_constant(source: Any) -> bool:
    return not (callable(source) or hasattr(source, "predict"))


def is_plain_function(source: Any) -> bool:
    """It may then take a frame."""
    return on_arrays(source) is source and not hasattr(source, "predict")


def ask_actor(actor: Actor, seen: Any, n_seen: int) -> Normal:
    try:
        answer = actor(seen)
    except DataError:
        raise
    except Exception as error:
        problem = f"the target policy failed on a batch of {n_seen} observations: {error!r}"
        raise DataError(problem) from error
    if len(answer) != n_seen:
        raise DataError(
            f"the target policy gave shape {answer.mean.shape} for {n_seen} observations; it must "
            "give an action for each, or a pair of their means and standard deviations"
        )
    return answer


def _constant(source: Any) -> Floats:
    try:
        action = np.array(source.split(",") if isinstance(source, str) else source, float, ndmin=1)
    except TypeError, ValueError:
        action = np.empty((0, 0))
    if action.ndim != 1:
        raise DataError(
            f"{str(source)[:60]!r} is no policy for continuous actions; give one action, such as "
            "0.5 or 0.5,1, or a callable, or put the target in target_action_0 and so on"
        )
    return action


def _as_normal(answer: Any) -> Normal:
    """From actions, or a pair of means and spreads. `predict` in Stable-Baselines3 gives None as
    the second."""
    if isinstance(answer, Normal):
        return answer
    if hasattr(answer, "detach") or hasattr(answer, "rsample"):
        return _from_torch(answer)
    mean, std = answer if isinstance(answer, tuple) else (answer, None)
    mean, std = (unmasked(_untracked(x)) for x in (mean, 0.0 if std is None else std))
    std = np.broadcast_to(std, mean.shape) if std.size != mean.size else std
    shape = len(mean), math.prod(mean.shape[1:])
    return Normal.of(mean.reshape(shape), std.reshape(shape))


def _untracked(values: Any) -> Any:
    return as_array(values) if hasattr(values, "detach") else values


def _from_torch(output: Any) -> Normal:
    """A normal distribution is taken as it is, and so is tanh of one. Any other is drawn from."""
    from torch import distributions

    if not isinstance(output, distributions.Distribution):
        return _as_normal(output if isinstance(output, tuple) else _untracked(output))
    inner, transforms = output, list[Any]()
    while isinstance(inner, distributions.Independent | distributions.TransformedDistribution):
        inner, transforms = inner.base_dist, [*getattr(inner, "transforms", ()), *transforms]
    kinds = [type(x).__name__ for x in transforms]
    is_normal = type(inner) is distributions.Normal or (
        type(inner) is distributions.MultivariateNormal and not inner.scale_tril.tril(-1).any()
    )
    if not is_normal or kinds not in ([], ["TanhTransform"], ["TanhTransform", "AffineTransform"]):
        return _as_normal(_untracked(output.sample()))
    found = _as_normal((inner.mean, inner.stddev))
    ends = np.tile([[-1.0], [1.0]], found.mean.shape[1])
    for scaling in transforms[1:]:
        ends = _untracked(scaling.loc) + _untracked(scaling.scale) * ends
    if (ends[0] > ends[1]).any():
        return _as_normal(_untracked(output.sample()))
    return Normal(found.mean, found.std, ends if transforms else None)


def _from_stable_baselines(policy: Any, seen: Array) -> Normal:
    """As its `predict` acts by default: SAC squashes a normal draw, PPO and A2C clip one, and TD3
    and DDPG are deterministic."""
    space, actor = policy.action_space, getattr(policy, "actor", None)
    seen = np.asarray(seen).reshape(-1, *policy.observation_space.shape)
    with evaluating(policy):
        if hasattr(policy, "get_distribution") and not policy.use_sde:
            return _from_torch(policy.get_distribution(policy.obs_to_tensor(seen)[0]).distribution)
        if hasattr(actor, "get_action_dist_params") and not actor.use_sde:  # type: ignore[union-attr]
            mean, log_std, _ = actor.get_action_dist_params(policy.obs_to_tensor(seen)[0])  # type: ignore[union-attr]
            ends = np.array([space.low.ravel(), space.high.ravel()], dtype=np.float64)
            return Normal.of(_untracked(mean), _untracked(log_std.exp()), ends)
        return _as_normal(policy.predict(seen))
