"""Importance weights that neither overflow nor forget how episodes ended."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Bools, Floats, Ints, compiled, divide, frozen, log
from opelab.inference import Samples


@dataclass(frozen=True)
class RowWeights:
    """Row i, at step t, weighs scaled[i] * exp(log_scale[t]). None is above 1."""

    scaled: Floats  # (rows,)
    log_scale: Floats  # (steps,)

    @classmethod
    def of(cls, data: Trajectories, bandwidth: Floats | None = None) -> RowWeights:
        """The products rho_0 ... rho_t along each episode, times its sample weight."""
        ratios = data.fresh_ratios(bandwidth)
        if data.sample_weights is not None:
            ratios[data.first_rows] *= data.sample_weights
        return cls.from_logs(data, log(ratios, out=ratios), accumulate=True)

    @classmethod
    def from_logs(cls, data: Trajectories, logs: Floats, *, accumulate: bool) -> RowWeights:
        """Takes over `logs` (rows,) as its own memory."""
        log_scale = _subtract_step_maxima(data.offsets, logs, data.longest, accumulate)
        return cls(frozen(np.exp(logs, out=logs)), log_scale)

    @classmethod
    def as_logged(cls, data: Trajectories) -> RowWeights:
        """The sample weights alone."""
        largest = data.row_sample_weights.max()
        return cls(
            frozen(data.row_sample_weights / largest), np.full(data.longest, np.log(largest))
        )


class StepWeights:
    """What a row's scaled weight is multiplied by, at each step and in each sample.

    A terminated episode keeps its weight, which counts in every later total. A censored one
    hands its weight to the episodes that go on, in proportion to theirs (Kaplan-Meier). All
    arrays are (steps, samples).
    """

    def __init__(self, data: Trajectories, rows: RowWeights, samples: Samples) -> None:
        self.data, self.rows, self.samples = data, rows, samples
        last = rows.scaled[data.last_rows]
        self.finishing = last * ~data.censored
        self.going_on = going_on = samples.step_sums(rows.scaled, skip_last=True)
        finishing = samples.end_sums(self.finishing)
        cut = samples.end_sums(last * data.censored)
        self.running = going_on + finishing + cut

        # The share by which the weights that go on grow after each step.
        self.inherited = divide(cut, going_on)
        # From a step where weight is cut and nobody can inherit it, the future is unknown.
        self._is_unfollowed = np.logical_or.accumulate((cut > 0) & (going_on == 0))

        growth = np.log1p(self.inherited)
        self._log_unit = rows.log_scale[:, None] + growth.cumsum(axis=0) - growth
        log_finished = np.logaddexp.accumulate(self._log_unit + log(finishing))
        self._has_finishers, self._log_final = finishing > 0, log_finished[-1]
        self.log_total = self._log_unit + log(self.running)
        self.log_total[1:] = np.logaddexp(self.log_total[1:], log_finished[:-1])

    def factors(self, gamma: float = 1.0, *, normalise: bool) -> Floats:
        """With `normalise` each step's weights sum to gamma ** t; without, they do on average."""
        log_discounts = np.zeros((len(self.running), 1))
        log_discounts[1:, 0] = np.arange(1, len(self.running)) * log(np.asarray(gamma))
        divisor = self.log_total if normalise else np.log(self.samples.n_episodes)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(self.running > 0, np.exp(self._log_unit - divisor + log_discounts), 0.0)

    def discounted_means(self, values: Floats, gamma: float, *, normalise: bool) -> Floats:
        """(steps, samples) gamma ** t times the mean of `values` (rows,), 0 once episodes end."""
        sums = self.samples.step_sums(self.rows.scaled, values)
        return np.where(sums == 0, 0.0, self.factors(gamma, normalise=normalise) * sums)

    def mean_at_end(self, values: Floats, *, normalise: bool) -> Floats:
        """(samples,) the mean of `values` (episodes,) under the episodes' final weights."""
        sums = self.samples.end_sums(self.finishing * values)
        return (self._final_factors(normalise) * sums).sum(axis=0)

    def final_shares(self, *, normalise: bool = True) -> Floats:
        """(episodes,) the final weights in the first sample, summing to 1 unless all are zero."""
        return self.finishing * self._final_factors(normalise)[self.data.lengths - 1, 0]

    def effective_sample_size(self) -> float:
        """(sum w) ** 2 / sum w ** 2 of the final weights."""
        shares = self.final_shares()
        return float(divide(shares.sum() ** 2, np.asarray(shares @ shares)))

    @cached_property
    def effective_sizes(self) -> Floats:
        """(steps,) the same at each step, in the first sample."""
        scaled, log_unit = self.rows.scaled, 2 * self._log_unit[:, 0]
        log_squares = log_unit + log(self.samples.step_sums(scaled, scaled)[:, 0])
        finished = log_unit + log(self.samples.end_sums(self.finishing**2)[:, 0])
        log_squares[1:] = np.logaddexp(log_squares[1:], np.logaddexp.accumulate(finished)[:-1])
        with np.errstate(invalid="ignore", over="ignore"):
            sizes = np.exp(2 * self.log_total[:, 0] - log_squares)
        return np.where(self.exhausted[:, 0], 0.0, sizes.clip(1, self.data.n_episodes))

    @property
    def means(self) -> Floats:
        """(steps,) the mean weight in the first sample: 1 in expectation."""
        with np.errstate(over="ignore"):
            return np.exp(self.log_total[:, 0]) / self.data.n_episodes

    def _final_factors(self, normalise: bool) -> Floats:
        divisor = self._log_final if normalise else np.log(self.samples.n_episodes)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(self._has_finishers, np.exp(self._log_unit - divisor), 0.0)

    @property
    def exhausted(self) -> Bools:
        """(steps, samples) where the weights no longer say anything about the target."""
        return self._is_unfollowed | np.isneginf(self.log_total)

    def failure(self, *, first_step_only: bool = False) -> str | None:
        """Where and why the weights give out in the first sample, if they do."""
        if not (np.isneginf(self.log_total[0, 0]) if first_step_only else self.exhausted[-1, 0]):
            return None
        step = int(self.exhausted[:, 0].argmax())
        if self._is_unfollowed[step, 0]:
            return f"no episode with any weight runs past step {step}, short of the horizon"
        return f"all importance weights are zero from step {step}"


@compiled
def _subtract_step_maxima(offsets: Ints, logs: Floats, n_steps: int, accumulate: bool) -> Floats:
    maxima = np.full(n_steps, -np.inf)
    for episode in range(len(offsets) - 1):
        first, total = offsets[episode], 0.0
        for row in range(first, offsets[episode + 1]):
            total = total + logs[row] if accumulate else logs[row]
            logs[row] = total
            maxima[row - first] = max(maxima[row - first], total)
    for step in range(n_steps):
        if maxima[step] == -np.inf:
            maxima[step] = 0.0
    for episode in range(len(offsets) - 1):
        first = offsets[episode]
        for row in range(first, offsets[episode + 1]):
            logs[row] -= maxima[row - first]
    return maxima
