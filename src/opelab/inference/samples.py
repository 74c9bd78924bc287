"""Sums over episodes, for the data as logged or for many resamples of it at once.

An estimator written in terms of these sums gives its estimate and its bootstrap, which MAGIC
needs, with one formula. Whatever it normalises is renormalised in each resample.
"""

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Floats, Ints, compiled, frozen, offsets_of, sum_by

# Beyond this many episodes, random groups of them are drawn. Groups are independent as
# episodes are, and a resample then costs the same however long the log is.
MAX_GROUPS = 1024


class Samples:
    """Episodes fall into groups, and `draws` (groups, samples) counts each group in each sample."""

    def __init__(self, data: Trajectories, group: Ints, draws: Floats) -> None:
        self._data = data
        longest = np.zeros(len(draws), dtype=np.int64)
        np.maximum.at(longest, group, data.lengths)
        order = np.argsort(-longest, kind="stable")
        self._group = frozen(np.argsort(order)[group])
        self._draws = draws[order]
        self.n_episodes = sum_by(self._group, data.sample_weights, len(draws)) @ self._draws

        # Sums by step and group are stored in dense bands of steps, each as wide as the groups
        # that reach it. So one long episode does not cost longest * groups.
        reaching = len(draws) - np.cumsum(np.bincount(longest))[:-1]
        band = np.ceil(np.log2(reaching))
        firsts = np.flatnonzero(np.diff(band, prepend=-1))
        stops = np.append(firsts[1:], data.longest)
        self._bands = list(zip(firsts, stops, reaching[firsts], strict=True))
        self._step_offsets = frozen(offsets_of(np.repeat(reaching[firsts], stops - firsts)))

    @classmethod
    def whole(cls, data: Trajectories) -> Samples:
        """One sample: the data as logged."""
        return cls(data, np.zeros(data.n_episodes, dtype=np.int64), np.ones((1, 1)))

    @classmethod
    def bootstrap(cls, data: Trajectories, n_samples: int, rng: np.random.Generator) -> Samples:
        n_groups = min(data.n_units, MAX_GROUPS)
        picks = rng.integers(n_groups, size=(n_groups, n_samples)) * n_samples
        draws = np.bincount((picks + np.arange(n_samples)).ravel(), minlength=picks.size)
        return cls(data, data.folds(n_groups, rng), draws.reshape(picks.shape).astype(np.float64))

    def mean(self, by_episode: Floats) -> Floats:
        """(samples,) the mean over episodes."""
        sums = sum_by(self._group, self._data.weighted(by_episode), len(self._draws))
        return sums @ self._draws / self.n_episodes

    def step_sums(
        self, weights: Floats, values: Floats | None = None, *, skip_last: bool = False
    ) -> Floats:
        """(steps, samples) the sum of weights * values over the rows at each step."""
        return self._resample(
            _sum_by_step_and_group(
                self._data.offsets,
                self._group,
                self._step_offsets,
                frozen(weights),
                None if values is None else frozen(values),
                int(skip_last),
            )
        )

    def end_sums(self, by_episode: Floats) -> Floats:
        """(steps, samples) the sum over the episodes whose last step is each step."""
        places = self._step_offsets[self._data.lengths - 1] + self._group
        return self._resample(sum_by(places, by_episode, self._step_offsets[-1]))

    def _resample(self, sums: Floats) -> Floats:
        offsets = self._step_offsets
        return np.concatenate(
            [
                sums[offsets[first] : offsets[stop]].reshape(-1, width) @ self._draws[:width]
                for first, stop, width in self._bands
            ]
        )


@compiled
def _sum_by_step_and_group(
    offsets: Ints,
    group: Ints,
    step_offsets: Ints,
    weights: Floats,
    values: Floats | None,
    skipped: int,
) -> Floats:
    sums = np.zeros(step_offsets[-1])
    for episode in range(len(group)):
        first = offsets[episode]
        for row in range(first, offsets[episode + 1] - skipped):
            term = weights[row] if values is None else weights[row] * values[row]
            sums[step_offsets[row - first] + group[episode]] += term
    return sums
