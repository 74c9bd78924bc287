"""How low and how high a value can be."""

from dataclasses import dataclass

import numpy as np

from opelab.data.arrays import Floats
from opelab.estimators import Problem
from opelab.estimators.importance import episode_returns
from opelab.estimators.weights import StepWeights
from opelab.inference import Margins, betting
from opelab.inference.spread import LEVEL

Range = tuple[float, float]
FEW_EPISODES = 20


@dataclass(frozen=True)
class Bounds:
    """From the stated range of rewards, which makes them `certain`, or else from the log."""

    rewards: Range
    value: Range
    returns: Range  # of single episodes like those logged
    certain: bool

    @classmethod
    def of(cls, problem: Problem) -> "Bounds":
        data, returns = problem.data, episode_returns(problem)
        returns = returns if data.censored.all() else returns[~data.censored]
        varies = not data.censored.all() and np.ptp(returns) > 1e-9 * np.abs(returns).max()
        rewards = steps = problem.reward_range or (data.rewards.min(), data.rewards.max())
        if problem.reward_range is None and rewards[0] == rewards[1] and not varies:
            unit = max(abs(rewards[0]), 1.0)  # a log of one value shows no scale
            rewards = steps = (rewards[0] - unit, rewards[0] + unit)
        elif problem.reward_range is None and data.n_rows > data.terminated.sum():
            # A reward that is paid only on termination is paid once.
            going_on = np.ones(data.n_rows, dtype=bool)
            going_on[data.last_rows] = ~data.terminated
            paid = data.rewards[going_on]
            steps = (paid.min(), paid.max())
        rest = problem.duration(data.horizon) - 1
        can_end = problem.can_terminate
        low = rewards[0] + rest * (min(steps[0], 0) if can_end else steps[0])
        high = rewards[1] + rest * (max(steps[1], 0) if can_end else steps[1])
        value = float(low), float(high)
        usual = varies and len(returns) >= FEW_EPISODES
        seen = (returns.min(), returns.max()) if usual else value
        return cls(rewards, value, seen, problem.reward_range is not None)

    def room(self, value: float) -> Margins:
        """How far the truth can be from `value`."""
        return Margins(max(value - self.value[0], 0.0), max(self.value[1] - value, 0.0))

    def rare(self, value: float, share: float) -> Margins:
        """How far the estimate would move if this share of episodes were extreme ones."""
        low, high = self.returns
        reach = np.maximum([value - low, high - value], (high - low) / 2)
        return Margins(*(share * np.minimum(reach, self.room(value))))


def guaranteed_lower_bound(problem: Problem) -> float | None:
    """The value is at least this with 95% confidence, if the episodes are independent and the
    propensities are true. It bets on step-wise IS of rewards less their floor."""
    data = problem.data
    if problem.reward_range is None or data.behavior_probs is None or data.behavior_is_estimated:
        return None
    floor, rows = min(problem.reward_range[0], 0.0), problem.row_weights
    with np.errstate(over="ignore", invalid="ignore"):
        weights: Floats = np.nan_to_num(
            rows.scaled * (np.exp(rows.log_scale) * problem.discounts)[data.steps]
        )
        terms = np.add.reduceat(weights * (data.rewards - floor), data.first_rows)
        # An absorbed step pays 0, which is above the floor. A censored one counts as the floor.
        absorbed = problem.gamma * problem.duration(data.horizon - data.lengths) * data.terminated
        terms += np.nan_to_num(weights[data.last_rows] * absorbed * -floor)
    bound = floor * problem.duration(data.horizon) + betting.lower_bound(terms, LEVEL)
    return max(bound, problem.reward_range[0]) if floor == 0 else bound


def mean_weights(weights: StepWeights) -> Floats:
    """(steps,) 1 in expectation."""
    with np.errstate(over="ignore"):
        return np.exp(weights.log_total[:, 0]) / weights.data.n_episodes
