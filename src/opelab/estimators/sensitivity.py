"""How FQE's estimate depends on each logged row, and on what was never logged.

To first order, a row moves the estimate by its Bellman residual times its density ratio. That
costs one more pass, where a bootstrap would cost hundreds.
"""

import numpy as np

from opelab.data.arrays import Floats, divide, sum_by
from opelab.data.trajectories import UNKNOWN
from opelab.estimators.base import Sensitivity
from opelab.estimators.occupancy import Visits
from opelab.estimators.problem import Problem
from opelab.estimators.transitions import Transitions


class Ledger:
    """Follows a backward induction, and weighs each logged row's residual by `visits`."""

    def __init__(self, problem: Problem, visits: Visits) -> None:
        self._problem, self._log, self._visits = problem, Transitions.of(problem), visits
        moves = self._log.successors
        self._pair_of_move = np.repeat(np.arange(moves.shape[0]), np.diff(moves.indptr))
        self._reached = np.zeros(moves.nnz)  # the sum over steps of ratio * V(s'), for each move
        self._expected = np.zeros(moves.shape[0])  # and of ratio * the fitted mean of V(s')
        self._at_stake = np.zeros(2)  # below and above, if unseen actions led to extreme states
        self._ending = [0.0] if problem.can_terminate else []

    def record(self, first: int, stop: int, next_values: Floats, futures: Floats) -> None:
        """Steps `first` to `stop - 1` led to `next_values`, and expected `futures` of them."""
        stretches, reached = self._visits.stretches, self._log.successors.indices
        for step in [first] if stop == first + 1 else [t for t in stretches if first <= t < stop]:
            if stretch := stretches.get(step):
                ratio = stretch.ratio.ravel()
                self._reached += ratio[self._pair_of_move] * next_values[reached]
                self._expected += ratio * futures.ravel()
                if unseen := stretch.unseen.sum():
                    assumed = np.vdot(stretch.unseen, futures)
                    extremes = [next_values.min(), next_values.max(), *self._ending]
                    self._at_stake[0] += assumed - unseen * min(extremes)
                    self._at_stake[1] += unseen * max(extremes) - assumed

    def close(self, rewards: Floats, start_values: Floats) -> Sensitivity:
        data, log, rewarded = self._problem.data, self._log, self._visits.rewarded
        assert log.rows is not None
        pairs, next_states, outcome_weights = log.rows
        gamma, counts, ratios = self._problem.gamma, log.counts.ravel(), rewarded.ratio.ravel()

        reached, moved = log.successors.copy(), next_states != UNKNOWN
        reached.data = self._reached
        terms = -self._expected[pairs]
        if moved.any():
            terms[moved] += reached[pairs[moved], next_states[moved]]
        terms *= gamma * outcome_weights
        terms += ratios[pairs] * (data.rewards - rewards.ravel()[pairs])
        corrections = np.add.reduceat(terms, data.first_rows)
        # A mean of n rows lies closer to them than the truth does.
        terms *= np.sqrt(divide(counts, counts - 1, 1.0).clip(0))[pairs]
        by_episode = np.add.reduceat(terms, data.first_rows)
        episode_weights = np.add.reduceat(ratios[pairs], data.first_rows)

        # Within one long episode the residuals cancel by construction, but not row by row.
        variance, blur = max(terms @ terms - by_episode @ by_episode, 0.0), 0.0
        if log.space.features is None:
            # A pair with few rows may look certain by luck: give each one more typical row.
            squares, repeated = sum_by(pairs, terms**2, len(counts)), counts > 1
            typical = divide(squares[repeated].sum(), (counts * ratios**2)[repeated].sum())
            variance += float(typical * np.sum(ratios**2 * counts / (counts + 1)))
        else:
            # An averaging fit blurs values far more than this one; their gap bounds the blur.
            blur = abs(self._visits.value - start_values.mean()) / 2 + abs(corrections.sum())

        unseen = float(rewarded.unseen.sum())
        return Sensitivity(
            influence=start_values + data.n_episodes * by_episode,
            corrections=corrections,
            extra_variance=variance,
            effective_episodes=float(episode_weights.sum() ** 2 / (episode_weights**2).sum()),
            at_stake=gamma * self._at_stake.clip(0) + blur,
            unseen_steps=unseen,
            unseen_reward=float(np.vdot(rewarded.unseen, rewards) / (unseen or 1)),
        )
