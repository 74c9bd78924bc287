"""A user's own Q function, as a direct method."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from opelab.data import DataError, Trajectories
from opelab.data.arrays import Floats, unmasked
from opelab.estimators import DirectMethod, DoublyRobust, Problem, QFunction
from opelab.inference import Scores


@dataclass(frozen=True, eq=False)
class GivenQ(DirectMethod):
    values: Floats  # (rows, actions)
    is_fitted_to_log = False

    @classmethod
    def of(cls, q: ArrayLike, data: Trajectories) -> GivenQ:
        if not data.has_whole_target:
            raise DataError(f"q cannot be used: {data.why_no_model}")
        if data.is_continuous:
            raise DataError("q has a value for each action, so it needs discrete actions")
        values = unmasked(q)
        if values.ndim == 3 and len(values) == data.n_episodes and values.shape[1] >= data.longest:
            full = len(values) * values.shape[1] == data.n_rows
            real = None if full else np.arange(values.shape[1]) < data.lengths[:, None]
            values = values.reshape(data.n_rows, -1) if real is None else values[real]
        if values.shape != (data.n_rows, data.n_actions):
            shape = (data.n_episodes, data.longest, data.n_actions)
            raise DataError(f"q has shape {np.shape(q)}; give {shape}, or a row for each step")
        return cls(values)

    def fit(self, problem: Problem) -> QFunction:
        return QFunction(self.values, by_row=True)

    def scores(self, problem: Problem, value: float) -> Scores:
        """Nothing is known of its error but what the weights reveal."""
        return problem.scores(DoublyRobust(self, normalise=True)).centred_on(value)
