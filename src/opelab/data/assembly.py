"""From flat columns to Trajectories: the rules for endings and horizons that all inputs share."""

from collections.abc import Callable

import numpy as np

from opelab.data.arrays import Array, Bools, Ints, offsets_of
from opelab.data.states import number_states
from opelab.data.trajectories import UNKNOWN, Trajectories


def assemble(
    *,
    lengths: Ints,
    actions: Ints,
    rewards: Array,
    target_probs: Array,
    behavior_probs: Array | None = None,
    observations: Array | None = None,
    final_observations: Array | None = None,
    has_final: Bools | None = None,
    terminated: Bools | None = None,
    truncated: Bools | None = None,
    horizon: int | None = None,
    target_policy: Callable[[Array], Array] | None = None,
    action_labels: tuple[str, ...] | None = None,
) -> Trajectories:
    """Rows come episode by episode; the flags and final observations have one entry an episode.

    `behavior_probs` is (rows,) or (rows, actions). Steps beyond the horizon do not count, and
    an episode that has them is cut there.
    """
    horizon = int(lengths.max(initial=1)) if horizon is None else horizon
    if terminated is None:
        terminated = lengths < horizon
        terminated = terminated if truncated is None else terminated & ~truncated
    offsets = offsets_of(lengths)

    space = states = final_states = None
    if observations is not None and len(observations):
        final_states = np.full(len(lengths), UNKNOWN)
        known = ~terminated if has_final is None else ~terminated & has_final
        if final_observations is not None and known.any():
            observations = np.concatenate([observations, final_observations[known]])
        space, numbers = number_states(observations)
        states = numbers[: offsets[-1]]
        if len(numbers) > len(states):
            final_states[known] = numbers[len(states) :]

    kept: slice | Bools = slice(None)
    if horizon >= 1 and (too_long := lengths > horizon).any():
        kept = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths) < horizon
        if states is not None and final_states is not None:
            final_states[too_long] = states[offsets[:-1][too_long] + horizon]
        terminated, offsets = terminated & ~too_long, offsets_of(np.minimum(lengths, horizon))

    logged = full = None
    if behavior_probs is not None and behavior_probs.ndim == 1:
        logged = behavior_probs[kept].astype(np.float64, copy=False)
    elif behavior_probs is not None:
        full = _as_floats(behavior_probs[kept])
    return Trajectories(
        offsets=offsets,
        actions=actions[kept],
        rewards=rewards[kept].astype(np.float64, copy=False),
        target_probs=_as_floats(target_probs[kept]),
        terminated=terminated,
        horizon=horizon,
        behavior_probs=logged,
        behavior_dist=full,
        space=space,
        states=None if states is None else states[kept],
        final_states=final_states,
        target_policy=target_policy,
        action_labels=action_labels,
    )


def _as_floats(probs: Array) -> Array:
    # The widest array keeps its precision: a copy could double the memory.
    return probs if probs.dtype == np.float32 else probs.astype(np.float64, copy=False)
