"""Whether an environment's own steps agree with the table that it declares."""

import numpy as np
from scipy.special import bdtr, bdtrc

from opelab.data.arrays import Array, Floats, Ints
from opelab.envs.finite import FiniteModel
from opelab.envs.rollouts import Step

# Rejecting a true table costs only precision, and these make even that rare.
FALSE_ALARM = 1e-5  # the chance of it from the counts
STANDARD_ERRORS = 4.5  # the same from the mean return
UNSEEN_REWARDS = 12  # a reward that is due this often goes unseen with about that chance


class Agreement:
    """One step that the table rules out refutes it. So do counts, or returns, that it makes
    too unlikely."""

    def __init__(self, model: FiniteModel, first_state: int) -> None:
        self._model, self._first_state = model, first_state
        self._is_refuted = False
        self._starts = np.zeros(len(model.start_probs), dtype=np.int64)
        # An outcome that several branches share is kept under the first of them.
        self._counts = np.zeros(model.probs.shape, dtype=np.int64)
        self._probs = np.zeros(model.probs.shape)

    def add(self, step: Step, reached: Array) -> None:
        """`reached` has the observation that follows each of the step's."""
        model, (_, rewards, terminated, _) = self._model, step.outcomes
        states = step.observations.astype(np.int64) - self._first_state
        self._is_refuted |= bool(states.min() < 0 or states.max() >= len(self._starts))
        if self._is_refuted:
            return
        if step.t == 0:
            np.add.at(self._starts, states, 1)
        pairs = states, step.actions
        arrives = model.next_states[pairs] + self._first_state == reached[:, None]
        fits = (
            (model.terminal[pairs] == terminated[:, None])
            & (arrives | terminated[:, None])
            & np.isclose(model.rewards[pairs], rewards[:, None], rtol=1e-6, atol=0)
        )
        probs = model.probs[pairs] * fits
        outcomes = (*pairs, (probs > 0).argmax(axis=1))
        np.add.at(self._counts, outcomes, 1)
        self._probs[outcomes] = probs.sum(axis=1)
        self._is_refuted = not probs.any(axis=1).all()

    def holds(self) -> bool:
        """For the steps so far."""
        if self._is_refuted:
            return False
        seen = np.nonzero(self._counts)
        chances = np.append(
            _tail(self._counts[seen], self._counts.sum(axis=2)[seen[:2]], self._probs[seen]),
            _tail(self._starts, int(self._starts.sum()), self._model.start_probs),
        )
        self._is_refuted = bool(chances.min() < FALSE_ALARM / len(chances))
        return not self._is_refuted

    def allows(self, value: float, mean_return: float, standard_error: float) -> bool:
        """Steps that depend on the past can have the table's frequencies and another value."""
        unseen = UNSEEN_REWARDS * np.abs(self._model.rewards).max() / self._starts.sum()
        return abs(value - mean_return) <= STANDARD_ERRORS * standard_error + unseen


def _tail(counts: Ints, trials: Ints | int, probs: Floats) -> Floats:
    """The binomial chance of a count this far out, on its own side."""
    probs = probs.clip(max=1)
    return np.minimum(bdtr(counts, trials, probs), bdtrc(counts - 1, trials, probs))
