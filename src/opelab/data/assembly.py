"""The rules for endings and horizons that all inputs share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opelab.data.arrays import Array, Bools, Floats, Ints, offsets_of
from opelab.data.outcomes import Metric
from opelab.data.states import UNKNOWN, Column, number_states
from opelab.data.target import Target, Unknown
from opelab.data.validation import check_size, refuse


def assemble(
    *,
    lengths: Ints,
    actions: Array,
    rewards: Array,
    target: Target | None,
    metrics: Mapping[str, Metric] | None = None,
    logged_target_probs: Floats | None = None,
    behavior_probs: Array | None = None,
    allowed: Bools | None = None,
    weights: Floats | None = None,
    observations: Array | None = None,
    final_observations: Array | None = None,
    has_final: Bools | None = None,
    terminated: Bools | None = None,
    truncated: Bools | None = None,
    horizon: int | None = None,
    target_policy: Callable[[Array], Target] | None = None,
    action_labels: tuple[str, ...] | None = None,
    state_labels: Array | None = None,
    feature_columns: tuple[Column, ...] = (),
    origin: Callable[[int], str] | None = None,
) -> dict[str, Any]:
    """The fields of Trajectories, from flat columns.

    Rows come episode by episode; flags, weights and final observations have one entry an episode.
    `behavior_probs` is (rows,) or (rows, actions). Steps beyond the horizon do not count, and
    an episode that has them is cut there. With `state_labels`, observations are places among them.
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
        if state_labels is not None:
            space = replace(space, labels=state_labels[space.labels])
        space = replace(space, columns=feature_columns)
        states = numbers[: offsets[-1]]
        if len(numbers) > len(states):
            final_states[known] = numbers[len(states) :]

    kept: slice | Bools = slice(None)
    if horizon >= 1 and (too_long := lengths > horizon).any():
        kept = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths) < horizon
        if states is not None and final_states is not None:
            final_states[too_long] = states[offsets[:-1][too_long] + horizon]
        terminated, offsets = terminated & ~too_long, offsets_of(np.minimum(lengths, horizon))

    def locate(row: int) -> str:
        assert origin is not None
        return origin(row if isinstance(kept, slice) else int(np.flatnonzero(kept)[row]))

    if target is None:
        target = Unknown(len(actions), _n_actions(actions, action_labels, behavior_probs))
    logged = full = None
    if behavior_probs is not None and behavior_probs.ndim == 1:
        logged = behavior_probs[kept].astype(np.float64, copy=False)
    elif behavior_probs is not None:
        full = as_floats(behavior_probs[kept])
    return dict(  # noqa: C408 (these are keywords)
        offsets=offsets,
        actions=actions[kept],
        rewards=rewards[kept].astype(np.float64, copy=False),
        metrics={name: x._replace(values=x.values[kept]) for name, x in (metrics or {}).items()},
        target=target[kept],
        logged_target_probs=None if logged_target_probs is None else logged_target_probs[kept],
        allowed=None if allowed is None else allowed[kept],
        sample_weights=weights,
        origin=origin and locate,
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


def ending_flags(flags: Bools, lengths: Ints, column: str) -> Bools:
    """Each episode's flag, from flags by row. Only a last row may be flagged."""
    last_rows = np.cumsum(lengths) - 1
    early = flags.copy()
    early[last_rows] = False
    problem = "more rows follow in this episode; start a new episode after it, or remove them"
    refuse(early, flags, column, problem)
    return flags[last_rows]


def _n_actions(actions: Array, labels: tuple[str, ...] | None, behavior: Array | None) -> int:
    """0 if they are continuous."""
    if actions.ndim == 2:
        return 0
    if behavior is not None and behavior.ndim == 2:
        return behavior.shape[1]
    check_size(0, n_actions := len(labels) if labels else int(actions.max(initial=0)) + 1)
    return n_actions


def as_floats(probs: Array) -> Array:
    # The widest array keeps its precision: a copy could double the memory.
    return probs if probs.dtype == np.float32 else probs.astype(np.float64, copy=False)
