"""What can be told of an environment from its wrappers and classes, without running it."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit

from opelab.envs.batched import BatchedEnv

type Env = gymnasium.Env[Any, Any]

# These hand on actions, observations and rewards as they are.
TRANSPARENT = (
    gymnasium.Wrapper,
    OrderEnforcing,
    PassiveEnvChecker,
    RecordEpisodeStatistics,
    TimeLimit,
)


def layers(env: Env) -> Iterator[Env]:
    """Each wrapper from the outside in, and then the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def step_limit(env: Env, horizon: int) -> int:
    """The horizon, or a time limit that comes before it."""
    # `spec` knows only the outermost TimeLimit, and only if the environment is registered.
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
    if isinstance(env.unwrapped, BatchedEnv):
        limits.append(env.unwrapped.horizon)
    return min([horizon, *limits])


def runs_only(env: Env, *classes: type[Env]) -> bool:
    """Whether its steps and resets are those of one of these classes, with nothing changed."""
    *wrappers, inner = layers(env)
    return (
        _has_methods_of(inner, classes)
        and all(_has_methods_of(wrapper, TRANSPARENT) for wrapper in wrappers)
        and has_inner_spaces(env)
    )


def follows_its_table(env: Env) -> bool:
    """Whether it is certain to draw each step from `P`. Taxi's fickle passenger acts outside it."""
    is_fickle = getattr(env.unwrapped, "fickle_passenger", False)
    return runs_only(env, CliffWalkingEnv, FrozenLakeEnv, TaxiEnv) and not is_fickle


def has_inner_spaces(env: Env) -> bool:
    inner = env.unwrapped
    return all(
        outer is own or outer == own  # comparing a Box is slow
        for outer, own in [
            (env.observation_space, inner.observation_space),
            (env.action_space, inner.action_space),
        ]
    )


def _has_methods_of(layer: Env, classes: tuple[type[Env], ...]) -> bool:
    # From the instance, since a method may be replaced there as well as in a subclass.
    own = [getattr(method, "__func__", None) for method in (layer.step, layer.reset)]
    return any(own == [known.step, known.reset] for known in classes)
