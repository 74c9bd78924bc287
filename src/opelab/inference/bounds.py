"""How low and how high rewards, returns and values can be."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Floats, divide, norm, unit_of
from opelab.inference.scores import Margins

Range = tuple[float, float]
ANYTHING, EVEN = (-np.inf, np.inf), Margins(1.0, 1.0)

FEW_EPISODES = 20  # with fewer, the next return is outside the logged ones one time in ten
REPEATS_OF_A_LIMIT = 5  # a reward that ties for the least or greatest this often is a limit
ORDINARY = 2.5  # standard deviations within which a return is not itself a rare event


@dataclass(frozen=True)
class Bounds:
    """From the stated ranges, and otherwise from the log."""

    rewards: Range
    possible: Range  # returns, if every reward stays within `rewards`
    likely: Range  # returns: those logged, if they are many and nothing is stated
    limits: Range  # what no value passes: the stated range, or the end of a scale, as 0 for clicks
    reward_spread: float  # of an ordinary reward about the mean
    return_spread: float
    n_informative: float  # returns that make most of their variance: the clicks, if those are rare
    # The sample weights of the lowest and the highest returns, relative to the usual ones. A log
    # that keeps every click and few of the rest can lack only a light click.
    tail_weights: Margins = EVEN

    @classmethod
    def of(
        cls,
        data: Trajectories,
        returns: Floats,
        duration: float,
        reward_range: Range | None = None,
        return_range: Range | None = None,
    ) -> Bounds:
        """`returns` are the episodes', and `duration` is the sum of gamma ** t."""
        whole = slice(None) if data.censored.all() else ~data.censored
        returns, weights = returns[whole], data.sample_weights
        row_weights = None if weights is None else data.row_sample_weights
        weights = None if weights is None else weights[whole]
        returns_vary = not data.censored.all() and np.ptp(returns) > 1e-9 * np.abs(returns).max()
        low, high = logged = float(data.rewards.min()), float(data.rewards.max())
        repeats = (int(np.count_nonzero(data.rewards == end)) for end in logged)
        is_limit = [count >= REPEATS_OF_A_LIMIT for count in repeats]
        rewards = repeated = reward_range or logged
        if reward_range is not None:
            is_limit = [True, True]
        elif low == high and not returns_vary:
            unit = abs(low) or 1.0  # a log of one value shows no scale
            rewards = repeated = (low - unit, high + unit)
            is_limit = [False, False]
        elif data.terminated.any() and data.n_rows > data.terminated.sum():
            # A reward that is paid only on termination is paid once.
            going_on = np.delete(data.rewards, data.last_rows[data.terminated])
            repeated = (going_on.min(), going_on.max())
        # A stated range must allow for termination, whether or not the log shows it.
        if reward_range is not None or data.terminated.any():
            repeated = (min(repeated[0], 0), max(repeated[1], 0))
        ends = np.add(rewards, np.multiply(repeated, duration - 1))
        limits = np.where(is_limit, ends, ANYTHING)
        if return_range is not None:
            ends = limits = np.clip(limits if reward_range else ANYTHING, *return_range)

        is_stated = reward_range is not None or return_range is not None
        is_known = returns_vary and len(returns) >= FEW_EPISODES
        is_typical = is_known and data.chance_of_outlasting_log <= 1 / FEW_EPISODES
        seen = (returns.min(), returns.max()) if is_typical and not is_stated else ends
        return cls(
            rewards,
            _as_range(ends),
            _as_range(seen),
            _as_range(limits),
            _spread(data.rewards, row_weights) if low < high else rewards[1] - rewards[0],
            _spread(returns, weights) if is_known else float(np.ptp(ends)),
            _n_informative(returns) if returns_vary else 0.0,
            EVEN if weights is None else _tail_weights(returns, weights),
        )

    def of_a_difference(self) -> Bounds:
        """Between two values."""
        ranges = self.possible, self.likely, self.limits
        possible, likely, limits = ((low - high, high - low) for low, high in ranges)
        return replace(self, possible=possible, likely=likely, limits=limits, tail_weights=EVEN)

    def of_function(
        self, function: Callable[[Floats], Floats], values: Floats, stated: Range | None = None
    ) -> Bounds:
        """Of a monotone function of the return, which has these `values` in the log."""
        ends = [function(np.array(x)) for x in (self.possible, self.likely, self.limits)]
        possible, likely, limits = (stated or _as_range(np.sort(x)) for x in ends)
        first, last = function(np.array(ANYTHING))
        return replace(
            self,
            possible=possible,
            likely=likely,
            limits=limits,
            return_spread=_spread(values, None),
            n_informative=_n_informative(values),
            tail_weights=self.tail_weights if first < last else self.tail_weights.mirrored,
        )

    def room(self, value: float) -> Margins:
        """How far the truth can be from `value`."""
        return _distances(value, self.possible)

    def likely_room(self, value: float) -> Margins:
        return _distances(value, self.likely)


def _distances(value: float, ends: Range) -> Margins:
    return Margins(max(value - ends[0], 0.0), max(ends[1] - value, 0.0))


def _spread(values: Floats, weights: Floats | None) -> float:
    deviations = values - np.average(values, weights=weights)
    if weights is not None:
        deviations = deviations * np.sqrt(weights / weights.mean())
    return min(ORDINARY * norm(deviations) / len(values) ** 0.5, float(np.ptp(values)))


def _n_informative(values: Floats) -> float:
    deviations = values - values.mean()
    squares = (deviations / unit_of(deviations)) ** 2
    return float(divide(squares.sum() ** 2, squares @ squares))


def _tail_weights(returns: Floats, weights: Floats) -> Margins:
    n = min(REPEATS_OF_A_LIMIT, len(returns))
    low, high = np.partition(returns, [n - 1, -n])[[n - 1, -n]]
    below, above, usual = (
        float(x @ x / x.sum()) for x in (weights[returns <= low], weights[returns >= high], weights)
    )
    return Margins(below / usual, above / usual)


def _as_range(ends: Floats | Range) -> Range:
    return float(ends[0]), float(ends[1])
