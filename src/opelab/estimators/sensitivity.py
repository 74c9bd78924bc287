"""How FQE's estimate depends on each logged row, and on what was never logged.

To first order, a row moves the estimate by its Bellman residual times the target's mass on its
pair, over the pair's row count. That costs one more pass, where a bootstrap would cost hundreds.
"""

import numpy as np

from opelab.data.arrays import Floats, divide, sum_by
from opelab.data.trajectories import UNKNOWN
from opelab.estimators.base import Sensitivity
from opelab.estimators.occupancy import Visits
from opelab.estimators.problem import Problem
from opelab.estimators.transitions import Transitions


class Ledger:
    """Follows a backward induction on the logged transitions."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._model, self._visits = (
            problem,
            Transitions.of(problem),
            Visits.of(problem),
        )
        moves = self._model.successors
        self._pair_of_move = np.repeat(np.arange(moves.shape[0]), np.diff(moves.indptr))
        self._reached = np.zeros(moves.nnz)  # sum over steps of mass * V(s'), for each move
        self._expected = np.zeros(moves.shape[0])  # and of mass * the fitted mean of V(s')
        self._mass = np.zeros(moves.shape[0])
        self._at_stake = np.zeros(2)  # below and above, if unseen actions led to extreme states
        self._ending = [0.0] if problem.data.terminated.any() else []

    def record(self, first: int, stop: int, next_values: Floats, futures: Floats) -> None:
        """Steps `first` to `stop - 1` led to `next_values`, and expected `futures` of them."""
        stretches = self._visits.stretches
        for step in [first] if stop == first + 1 else [t for t in stretches if first <= t < stop]:
            if stretch := stretches.get(step):
                mass = stretch.carried.ravel()
                self._mass += mass
                self._reached += (
                    mass[self._pair_of_move] * next_values[self._model.successors.indices]
                )
                self._expected += mass * futures.ravel()
                if unseen := stretch.unseen.sum():
                    assumed = np.vdot(stretch.unseen, futures)
                    extremes = [next_values.min(), next_values.max(), *self._ending]
                    self._at_stake += (
                        assumed - unseen * min(extremes),
                        unseen * max(extremes) - assumed,
                    )

    def close(self, rewards: Floats, start_values: Floats) -> Sensitivity:
        data, model, rewarded = self._problem.data, self._model, self._visits.rewarded
        assert model.rows is not None
        pairs, next_states, outcome_weights = model.rows
        gamma, counts = self._problem.gamma, model.counts.ravel()

        reached, moved = model.successors.copy(), next_states != UNKNOWN
        reached.data = self._reached
        terms = -self._expected[pairs]
        if moved.any():
            terms[moved] += reached[pairs[moved], next_states[moved]]
        terms *= outcome_weights * divide(gamma, model.weights.ravel())[pairs]
        row_weights = divide(rewarded.carried.ravel(), counts)
        terms += row_weights[pairs] * (data.rewards - rewards.ravel()[pairs])
        leftover = float(terms.sum())
        # A mean of n rows lies closer to them than the truth does.
        terms *= np.sqrt(divide(counts, counts - 1, 1.0).clip(0))[pairs]
        by_episode = np.add.reduceat(terms, data.first_rows)
        episode_weights = np.add.reduceat(row_weights[pairs], data.first_rows)

        # Within one long episode the residuals cancel by construction, but not row by row.
        variance = max(terms @ terms - by_episode @ by_episode, 0.0)
        smoothing = 0.0
        if model.space.features is None:
            # A pair with few rows may look certain by luck: give each one more typical row.
            squares, repeated = sum_by(pairs, terms**2, len(counts)), counts > 1
            typical = divide(squares[repeated].sum(), (counts * row_weights**2)[repeated].sum())
            variance += float(typical * np.sum(row_weights**2 * counts / (counts + 1)))
        else:
            # An averaging fit blurs values far more than this one; their gap bounds the blur.
            averaged = np.vdot(rewarded.carried, model.rewards)
            smoothing = abs(averaged - start_values.mean()) / 2 + abs(leftover)

        unseen = float(rewarded.unseen.sum())
        return Sensitivity(
            influence=start_values + data.n_episodes * by_episode,
            extra_variance=variance,
            effective_episodes=float(
                episode_weights.sum() ** 2 / (episode_weights @ episode_weights)
            ),
            at_stake=gamma * self._at_stake.clip(0) + smoothing,
            unseen_steps=unseen,
            unseen_reward=float(np.vdot(rewarded.unseen, rewards) / (unseen or 1)),
        )
