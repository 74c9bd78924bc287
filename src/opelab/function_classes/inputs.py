"""From observations, with their categories and missing values, to standardised numbers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from opelab.data import StateSpace
from opelab.data.arrays import Array, Floats, Ints, compiled, divide, frozen, sum_by, unit_of
from opelab.function_classes.basis import Points

NUMBER, LOGARITHM, IS_MISSING, IS_LEVEL, LEVEL_MEAN = range(5)
SKEWED = 2.0  # the skewness from which a number also enters by its logarithm
FARTHEST = 8.0  # standard deviations at which an outlier is held, or it would own its fit
MAX_INPUTS = 512  # the most relevant are kept
MAX_INDICATORS = 32  # levels of one category among other features; the rest act by their means
N_FOLDS, N_ACTION_SIGNALS = 4, 8


class Signal(NamedTuple):
    """Something observed at some points, which inputs should help to predict."""

    points: Ints
    values: Floats


def rows_of_frequent_actions(actions: Ints) -> list[Ints]:
    """The rows of each of the most frequent actions, which may have signals of their own."""
    frequent = np.argsort(-np.bincount(actions), kind="stable")[:N_ACTION_SIGNALS]
    return [np.flatnonzero(actions == action) for action in frequent]


@dataclass(frozen=True, eq=False)
class Encoder:
    """Input j reads column `source[j]`, as its `kind[j]` says."""

    labels: Array  # of states that have no features, sorted
    source: Ints
    kind: Ints
    level: Ints  # the level to indicate, or the row of `level_means` where the input's own begin
    origin: Floats  # that a logarithm counts from
    level_means: Floats  # (rows, folds + 1), each fold's without its own points, and then of all
    centre: Floats
    scale: Floats
    low: Floats
    high: Floats

    def __call__(self, observations: Array, folds: Array) -> Array:
        """(rows, inputs) float32. A missing value is the centre."""
        if len(self.labels):
            observations = np.searchsorted(self.labels, observations)
        flat = observations.reshape(len(observations), -1).astype(np.float64, copy=False)
        settings = (self.source, self.kind, self.level, self.level_means)
        scaling = np.stack([self.centre, 1 / self.scale, self.low, self.high, self.origin])
        arrays = (flat, folds.astype(np.int64), *settings, scaling)
        return _encode(*map(frozen, arrays))

    def select(self, inputs: Ints) -> Encoder:
        by_input = ("source", "kind", "level", "origin", "centre", "scale", "low", "high")
        return replace(self, **{name: getattr(self, name)[inputs] for name in by_input})


@dataclass(frozen=True, eq=False)
class Inputs:
    """An encoder, on numbered points."""

    space: StateSpace
    states: Ints
    folds: Array  # from 0 to N_FOLDS - 1; or N_FOLDS for a point that no signal was observed at
    encoder: Encoder

    def __getitem__(self, points: Points) -> Array:
        observations = self.space.observations(self.states[points])
        return self.encoder(observations, self.folds[points])

    def __len__(self) -> int:
        return len(self.states)

    @property
    def width(self) -> int:
        return len(self.encoder.source)

    @property
    def depend_on_state_alone(self) -> bool:
        return not len(self.encoder.level_means)

    @property
    def n_distinct(self) -> int:
        """About how many different inputs the points have."""
        return self.space.size

    @property
    def of_states(self) -> Inputs:
        return self

    def off_the_log(self, features: Array, actions: Array) -> Inputs:
        """On other points, which have these features and take these actions."""
        space, n = replace(self.space, size=len(features), features=features), len(features)
        return replace(self, space=space, states=np.arange(n), folds=np.full(n, N_FOLDS))

    def select(self, points: Ints) -> Inputs:
        return replace(self, states=self.states[points], folds=self.folds[points])

    @classmethod
    def of(
        cls,
        space: StateSpace,
        states: Ints,
        folds: Array,
        sample: Ints,
        signals: Iterable[Signal],
    ) -> Inputs:
        """Scales come from the `sample` points.

        Inputs come in the order of their relevance to the signals, but for the pixels of images.
        """
        signals = [Signal(at, x / unit_of(x)) for at, x in signals if len(x) and np.ptp(x) > 0]
        inputs = cls(space, states, folds, _unscaled(space, states, folds, sample, signals))
        inputs = replace(inputs, encoder=_scaled(inputs, sample))
        if len(space.shape) > 1:
            return inputs
        order = np.argsort(-_relevance(inputs, signals), kind="stable")
        order = order[np.isfinite(inputs.encoder.scale[order])][:MAX_INPUTS]
        return replace(inputs, encoder=inputs.encoder.select(order))


class _Spec(NamedTuple):
    """One input. Its first centre and scale are rough, and only keep float32 from losing digits."""

    source: int
    kind: int
    level: int = 0
    origin: float = 0.0
    centre: float = 0.0
    scale: float = 1.0


def _unscaled(
    space: StateSpace, states: Ints, folds: Array, sample: Ints, signals: list[Signal]
) -> Encoder:
    """The inputs that each column gives."""
    is_label, is_image = space.features is None, len(space.shape) > 1
    labels = space.observations(np.arange(space.size)) if is_label else np.empty(0)
    table = np.arange(space.size) if space.features is None else space.features
    table = table.reshape(space.size, -1)
    seen = np.array(table[states[sample]].T, dtype=np.float64, order="C")
    specs: list[_Spec] = []
    means, n_means = [np.empty((0, N_FOLDS + 1))], 0
    for source, (column, values) in enumerate(zip(space.flat_columns, seen, strict=True)):
        known = values[~np.isnan(values)]
        specs += [_Spec(source, IS_MISSING)] * (len(known) < len(values) and not is_image)
        if not (is_label or column.categories):
            specs += _of_numbers(source, known)[: 1 if is_image else None]
            continue
        counts = np.bincount(known.astype(np.int64), minlength=1)
        n_indicators = MAX_INPUTS if len(seen) == 1 else MAX_INDICATORS
        frequent = np.argsort(-counts, kind="stable")[: min(n_indicators, np.count_nonzero(counts))]
        specs += [_Spec(source, IS_LEVEL, level) for level in frequent]
        if (n_levels := len(column.categories) or space.size) > n_indicators:
            for found in _level_means(table[states, source], n_levels, folds, signals):
                specs.append(_Spec(source, LEVEL_MEAN, n_means))
                means.append(found)
                n_means += n_levels
    source_of, kind, level, origin, centre, scale = map(np.array, zip(*specs, strict=True))
    wide = np.full(len(specs), np.inf)
    return Encoder(
        labels, source_of, kind, level, origin, np.vstack(means), centre, scale, -wide, wide
    )


def _of_numbers(source: int, values: Floats) -> list[_Spec]:
    if not len(values):
        return [_Spec(source, NUMBER)]
    least, excess = values.min(), values - values.min()
    specs = [_Spec(source, NUMBER, centre=least, scale=unit_of(excess))]
    deviations = (excess - excess.mean()) / unit_of(excess)
    squares = deviations * deviations
    is_skewed = squares @ deviations / len(values) > SKEWED * squares.mean() ** 1.5
    if is_skewed and (excess[excess > 0] < excess.max()).any():
        shift = np.median(excess[excess > 0]) / 10
        specs.append(_Spec(source, LOGARITHM, origin=least - shift))
    return specs


def _level_means(
    codes: Array, n_levels: int, folds: Array, signals: list[Signal]
) -> Iterator[Floats]:
    """Each signal's mean by level, shrunk as far as the levels' variance calls for.

    A point reads the means of the other folds, so its own outcome is never among its inputs.
    """
    for points, values in signals:
        known = ~np.isnan(codes[points])
        points, values = points[known], values[known] - values.mean()
        slots = codes[points].astype(np.int64) * (N_FOLDS + 1) + folds[points]
        sums, counts = (
            sum_by(slots, x, n_levels * (N_FOLDS + 1)).reshape(n_levels, -1) for x in (values, None)
        )
        total, size = sums.sum(axis=1, keepdims=True), counts.sum(axis=1, keepdims=True)
        # The mean product of two values of one level is the variance between levels.
        between = (np.sum(total**2) - values @ values) / max(np.sum(size * (size - 1)), 1)
        if between > 0:
            prior_size = max(float(np.mean(values**2) / between) - 1, 1e-6)
            yield (total - sums) / (size - counts + prior_size)


def _scaled(inputs: Inputs, sample: Ints) -> Encoder:
    """Numbers get mean 0 and variance 1, and stay within the sample's range.

    A two-valued input is scaled by its range, or a rare one would rule. Pixels share one scale.
    """
    own = inputs.encoder
    values = inputs[sample].astype(np.float64)
    if inputs.space.features is not None:
        gaps = np.isnan(inputs.space.observations(inputs.states[sample]).reshape(len(sample), -1))
        values[gaps[:, own.source] & np.isin(own.kind, [NUMBER, LOGARITHM])] = np.nan
    known = ~np.isnan(values)
    low, high = np.nan_to_num(np.fmin.reduce(values)), np.nan_to_num(np.fmax.reduce(values))
    mean = divide(np.nansum(values, axis=0), known.sum(axis=0))
    spread = np.sqrt(divide(np.nansum((values - mean) ** 2, axis=0), known.sum(axis=0)))
    two_valued = ((values == low) | (values == high) | ~known).all(axis=0)
    spread = np.where(two_valued, (high - low) * np.where(own.kind == NUMBER, 0.5, 1), spread)
    spread = np.where(high > low, spread, np.inf)
    farthest = np.inf if len(inputs.space.shape) > 1 else FARTHEST
    if len(inputs.space.shape) > 1:
        in_one_unit = np.sqrt(np.nanmean(((values - mean) * own.scale) ** 2))
        spread = (in_one_unit or 1.0) / own.scale
    return replace(
        own,
        centre=own.centre + mean * own.scale,
        scale=spread * own.scale,
        low=np.maximum((low - mean) / spread, -farthest),
        high=np.minimum((high - mean) / spread, farthest),
    )


def _relevance(inputs: Inputs, signals: list[Signal], most_points: int = 20_000) -> Floats:
    """Each input's largest standard score against a signal: in a line, or by its size."""
    scores = np.zeros(inputs.width)
    for points, values in signals:
        stride = len(points) // most_points + 1
        z, values = inputs[points[::stride]], values[::stride] - values[::stride].mean()
        unit = divide(values, float(np.linalg.norm(values))).astype(np.float32)
        scores = np.maximum(scores, np.hypot(unit @ z, unit @ np.abs(z)))
    return scores


@compiled
def _encode(
    observations: Floats,
    folds: Ints,
    source: Ints,
    kind: Ints,
    level: Ints,
    level_means: Floats,
    scaling: Floats,
) -> Array:
    centre, inverse_scale, low, high, origin = scaling
    encoded = np.empty((len(observations), len(source)), dtype=np.float32)
    for row in range(len(encoded)):
        for j in range(len(source)):
            value = observations[row, source[j]]
            if kind[j] == IS_MISSING:
                value = np.isnan(value) * 1.0
            elif kind[j] == IS_LEVEL:
                value = (value == level[j]) * 1.0
            elif np.isnan(value):
                value = centre[j]
            elif kind[j] == LOGARITHM:
                value = np.log(max(value - origin[j], 1e-300))
            elif kind[j] == LEVEL_MEAN:
                value = level_means[level[j] + int(value), folds[row]]
            encoded[row, j] = min(max((value - centre[j]) * inverse_scale[j], low[j]), high[j])
    return encoded
