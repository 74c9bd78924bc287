"""Reading (episodes, steps) arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opelab.data.arrays import Array, Bools, Ints, offsets_of, unmasked
from opelab.data.assembly import as_floats, assemble, ending_flags
from opelab.data.continuous import Normal
from opelab.data.outcomes import Metric, Segments, parse_metric
from opelab.data.target import Choices, Target, probabilities
from opelab.data.validation import check_size, refuse
from opelab.errors import DataError


def unpad(
    *,
    actions: ArrayLike,
    rewards: ArrayLike,
    target_probs: ArrayLike | None,
    behavior_probs: ArrayLike | None,
    target_actions: ArrayLike | None,
    target_std: ArrayLike | None,
    target_density: ArrayLike | None,
    behavior_density: ArrayLike | None,
    states: ArrayLike | None,
    final_states: ArrayLike | None,
    lengths: ArrayLike | None,
    terminated: ArrayLike | None,
    truncated: ArrayLike | None,
    weights: ArrayLike | None,
    metrics: Mapping[str, ArrayLike],
    segments: Mapping[str, ArrayLike],
    clusters: ArrayLike | None,
    horizon: int | None,
) -> dict[str, Any]:
    """The fields that `Trajectories.from_arrays` describes."""
    grid = _Grid(
        np.shape(rewards), _unmasked_lengths(actions, rewards) if lengths is None else lengths
    )
    groups = {
        "segments": {name: grid.groups(name, labels) for name, labels in segments.items()},
        "clusters": None if clusters is None else grid.groups("clusters", clusters).codes,
    }
    of_amounts = target_std, target_density, behavior_density
    try:
        if np.ndim(actions) == 3 or any(x is not None for x in of_amounts):
            if target_probs is not None or behavior_probs is not None:
                raise DataError(
                    "continuous actions have no probabilities; give behavior_density, and "
                    "target_actions or target_density"
                )
            policies = _continuous(grid, actions, target_actions, *of_amounts)
        else:
            policies = _discrete(grid, actions, target_actions, target_probs, behavior_probs)
        return groups | assemble(
            **policies,
            lengths=grid.lengths,
            rewards=grid.rows("rewards", rewards, (2,)),
            metrics={
                name: Metric(grid.rows(name, values, (2,)).astype(np.float64), is_lower)
                for (name, is_lower), values in zip(
                    map(parse_metric, metrics), metrics.values(), strict=True
                )
            },
            observations=None if states is None else _labels_or_features(grid, states),
            final_observations=None if final_states is None else _finals(grid, final_states),
            terminated=None if terminated is None else grid.endings("terminated", terminated),
            truncated=None if truncated is None else grid.endings("truncated", truncated),
            has_final=None if final_states is None else ~_is_masked(final_states, 1),
            weights=None if weights is None else unmasked(weights),
            horizon=horizon,
        )
    except DataError as error:
        if error.row is None or error.place:
            raise
        raise error.at(grid.locate(error.row)) from None


def _discrete(
    grid: _Grid,
    actions: ArrayLike,
    chosen: ArrayLike | None,
    target_probs: ArrayLike | None,
    behavior_probs: ArrayLike | None,
) -> dict[str, Any]:
    taken = _whole_actions(grid.rows("actions", actions, (2,)), "action")
    probs = grid.optional_rows("target_probs", target_probs, (2, 3))
    behavior = grid.optional_rows("behavior_probs", behavior_probs, (2, 3))
    target: Target | None = None
    if chosen is not None and probs is not None:
        raise DataError("target_actions and target_probs both give the target; drop one")
    if chosen is not None:
        choices = _whole_actions(grid.rows("target_actions", chosen, (2,)), "target_action")
        size = max(int(taken.max()), int(choices.max()), 0) + 1
        check_size(0, size)
        if behavior is not None and behavior.ndim == 2:
            size = max(size, behavior.shape[1])
        target = Choices(choices, size)
    elif probs is not None and probs.ndim == 2:
        target, probs = probabilities(as_floats(probs)), None
    return {
        "actions": taken,
        "target": target,
        "logged_target_probs": None if probs is None else probs.astype(np.float64),
        "behavior_probs": behavior,
    }


def _continuous(
    grid: _Grid,
    actions: ArrayLike,
    means: ArrayLike | None,
    std: ArrayLike | None,
    target_density: ArrayLike | None,
    behavior_density: ArrayLike | None,
) -> dict[str, Any]:
    def amounts(name: str, values: ArrayLike) -> Array:
        rows = grid.rows(name, values, (2, 3))
        return rows.reshape(len(rows), -1).astype(np.float64, copy=False)

    target = None if means is None else Normal.of(amounts("target_actions", means))
    if std is not None:
        if target is None:
            raise DataError("target_std is a spread about target_actions; give those too")
        spread = amounts("target_std", std) if np.ndim(std) > 1 else unmasked(std)
        if spread.shape[-1:] not in ((), (1,), target.mean.shape[1:]):
            raise DataError(f"target_std has shape {np.shape(std)}; give one for each dimension")
        target = Normal.of(target.mean, spread)
    logged = grid.optional_rows("target_density", target_density, (2,))
    return {
        "actions": amounts("actions", actions),
        "target": target,
        "logged_target_probs": None if logged is None else logged.astype(np.float64),
        "behavior_probs": grid.optional_rows("behavior_density", behavior_density, (2,)),
    }


def _is_masked(values: ArrayLike, ndim: int) -> Bools:
    """Along the first `ndim` axes, where all is masked."""
    mask = (
        np.ma.getmaskarray(values)
        if np.ma.is_masked(values)
        else np.zeros(np.shape(values)[:ndim], bool)
    )
    return mask.all(axis=tuple(range(ndim, mask.ndim)))


def _unmasked_lengths(actions: ArrayLike, rewards: ArrayLike) -> Ints | None:
    """The steps at an episode's end are padding if every masked array of these two masks them."""
    masks = [_is_masked(x, 2) for x in (actions, rewards) if np.ma.is_masked(x)]
    if not masks or any(mask.ndim != 2 or mask.shape != masks[0].shape for mask in masks):
        return None
    is_padding = np.logical_and.accumulate(np.all(masks, axis=0)[:, ::-1], axis=1)
    return np.count_nonzero(~is_padding, axis=1)


def _whole_actions(actions: Array, name: str) -> Ints:
    if actions.dtype.kind == "f":
        problem = "a discrete action is a whole number; give continuous ones a last axis"
        refuse(actions != np.round(actions), actions, name, problem)
    return actions.astype(np.int64, copy=False)


class _Grid:
    """The cells of an (episodes, steps) array that hold real steps."""

    def __init__(self, shape: tuple[int, ...], lengths: ArrayLike | None) -> None:
        if len(shape) != 2 or 0 in shape:
            raise DataError(f"rewards must be a non-empty (episodes, steps) array, not {shape}")
        self.shape = shape
        given = np.full(shape[0], shape[1]) if lengths is None else np.asarray(lengths)
        self.lengths = given.astype(np.int64)
        in_range = (self.lengths == given) & (given >= 1) & (given <= shape[1])
        if given.shape != shape[:1] or not in_range.all():
            raise DataError(f"lengths must be {shape[0]} whole numbers from 1 to {shape[1]}")
        ragged = self.lengths.min() < shape[1]
        self._real = np.arange(shape[1]) < self.lengths[:, None] if ragged else None

    def rows(self, name: str, values: ArrayLike, ndims: tuple[int, ...] | None = None) -> Array:
        array = np.asarray(values)
        if array.shape[:2] != self.shape or (ndims is not None and array.ndim not in ndims):
            layout = "(episodes, steps)" + ", maybe with one more axis" * (ndims == (2, 3))
            raise DataError(
                f"{name} has shape {array.shape}; it must be {layout}, and rewards has {self.shape}"
            )
        if ndims is not None and array.dtype.kind not in "biuf":
            raise DataError(f"{name} must hold numbers, not {array.dtype}")
        rows = self._flat(array)
        if not (
            np.ma.is_masked(values) and (masked := self._flat(np.ma.getmaskarray(values))).any()
        ):
            return rows
        if name == "states" and rows.ndim > 1:
            return np.where(masked, np.nan, rows)  # a missing feature
        row = int(masked.reshape(len(rows), -1).any(axis=1).argmax())
        raise DataError("it is masked within its episode; fill it in", column=name, row=row)

    def optional_rows(
        self, name: str, values: ArrayLike | None, ndims: tuple[int, ...]
    ) -> Array | None:
        return None if values is None else self.rows(name, values, ndims)

    def _flat(self, array: Array) -> Array:
        return array.reshape(-1, *array.shape[2:]) if self._real is None else array[self._real]

    def endings(self, name: str, flags: ArrayLike) -> Bools:
        if np.shape(flags) == self.shape[:1]:
            return np.ma.filled(np.ma.asarray(flags).astype(bool), False)
        return ending_flags(self.rows(name, flags, (2,)).astype(bool), self.lengths, name)

    def groups(self, name: str, labels: ArrayLike) -> Segments:
        if np.shape(labels) != self.shape[:1]:
            raise DataError(f"{name} has shape {np.shape(labels)}; give one for each episode")
        given = np.asarray(labels)
        distinct, codes = np.unique(
            given.astype(str) if given.dtype == object else given, return_inverse=True
        )
        return Segments(codes, tuple(map(str, distinct)))

    def locate(self, row: int) -> str:
        offsets = offsets_of(self.lengths)
        episode = int(np.searchsorted(offsets, row, side="right")) - 1
        return f"episode {episode}, step {row - offsets[episode]}"


def _labels_or_features(grid: _Grid, states: ArrayLike) -> Array:
    rows = grid.rows("states", states)
    if rows.ndim == 1 and rows.dtype.kind == "f":
        problem = "a state label must be a whole number; for a feature, add a last axis"
        refuse(rows != np.round(rows), rows, "state", problem)
    return rows


def _finals(grid: _Grid, final_states: ArrayLike) -> Array:
    is_partial = np.ndim(final_states) > 1 and np.ma.is_masked(final_states)
    finals = unmasked(final_states) if is_partial else np.asarray(final_states)
    if finals.shape[:1] != grid.shape[:1]:
        raise DataError(f"final_states has shape {finals.shape}; give one for each episode")
    return finals
