"""The model that an environment declares, which its steps may or may not follow."""

import numpy as np
from gymnasium import spaces

from opelab.data.arrays import Floats
from opelab.envs.batched import BatchedEnv
from opelab.envs.finite import FiniteModel
from opelab.envs.layers import Env, has_inner_spaces

SUM_TOLERANCE = 1e-6  # what probabilities in single precision may miss 1 by


def values_of(space: spaces.Discrete[np.int64]) -> range:
    return range(int(space.start), int(space.start) + int(space.n))


def declared_model(env: Env) -> FiniteModel | None:
    """That of a FiniteEnv, or of Gymnasium's `P` and `initial_state_distrib`, beneath any
    wrappers. It numbers states and actions from 0, wherever their spaces start."""
    inner = env.unwrapped
    if not has_inner_spaces(env):
        return None
    if isinstance(inner, BatchedEnv):
        return inner.dynamics if isinstance(inner.dynamics, FiniteModel) else None
    try:
        return _read_table(inner)
    except AttributeError, LookupError, TypeError, ValueError:
        return None  # nothing reserves these names, so they may hold anything


def _read_table(env: Env) -> FiniteModel | None:
    """`P[state][action]` lists (probability, next state, reward, terminated)."""
    seen, taken = env.observation_space, env.action_space
    if not (isinstance(seen, spaces.Discrete) and isinstance(taken, spaces.Discrete)):
        return None
    table, states, actions = env.get_wrapper_attr("P"), values_of(seen), values_of(taken)
    pairs = [table[state][action] for state in states for action in actions]
    entries: Floats = np.zeros((len(pairs), max(map(len, pairs)), 4))
    for pair, branches in enumerate(pairs):
        for branch, (prob, reached, reward, terminated) in enumerate(branches):
            entries[pair, branch] = prob, states.index(int(reached)), reward, terminated
    entries = entries.reshape(len(states), len(actions), -1, 4)
    start_probs = np.array(env.get_wrapper_attr("initial_state_distrib"), dtype=np.float64)
    totals = entries[..., 0].sum(axis=2)
    totals = np.append(totals[totals != 0], start_probs.sum())  # a last state may list nothing
    if start_probs.shape != (len(states),) or not np.allclose(totals, 1, 0, SUM_TOLERANCE):
        return None
    return FiniteModel(
        start_probs=start_probs / start_probs.sum(),
        probs=entries[..., 0],
        next_states=entries[..., 1].astype(np.int64),
        rewards=entries[..., 2],
        terminal=entries[..., 3].astype(bool),
    )
