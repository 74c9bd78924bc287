"""What estimators and direct methods return."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Array, Floats, Ints, compiled
from opelab.estimators.status import OK, Status
from opelab.inference import Scores


@dataclass(frozen=True)
class Estimate:
    """`value` is None if there is no number; `status` is "ok" or says what happened."""

    value: float | None
    status: Status = OK
    diagnostics: dict[str, float] = field(default_factory=dict)
    learned: dict[str, Array] = field(default_factory=dict, repr=False)
    curves: dict[str, Floats] = field(default_factory=dict, repr=False)
    lower: float | None = None
    upper: float | None = None
    scores: Scores | None = field(default=None, repr=False)  # what the interval came from
    reason: str = ""  # for a choice that the estimator made

    def __post_init__(self) -> None:
        object.__setattr__(self, "status", Status(self.status))


class RowValues(NamedTuple):
    """A Q function, as far as any estimator needs it."""

    taken: Floats  # (rows,) Q(s, a) at the logged action
    expected: Floats  # (rows,) V(s), its expectation under the target

    def ahead(self, data: Trajectories, gamma: float) -> Floats:
        """(rows,) gamma V(s'), which counts as 0 at an episode's last row."""
        ahead = np.empty(data.n_rows)
        np.multiply(self.expected[1:], gamma, out=ahead[:-1])
        ahead[data.last_rows] = 0
        return ahead

    def start_terms(self, data: Trajectories) -> Floats:
        """(episodes,) of the mean of V(s_0)."""
        return data.terms_of_mean(self.expected[data.first_rows])

    def errors(self, data: Trajectories, gamma: float, out: Floats | None = None) -> Floats:
        """(rows,) r + gamma V(s') - Q(s, a)."""
        out = np.empty(data.n_rows) if out is None else out
        return _errors(data.offsets, data.rewards, self.taken, self.expected, gamma, out)

    def advantages(self, data: Trajectories, gamma: float) -> Floats:
        """(rows,) r + gamma V(s') - V(s): all that the action did, and little of the state."""
        return self._replace(taken=self.expected).errors(data, gamma)


@compiled
def _errors(
    offsets: Ints, rewards: Floats, taken: Floats, expected: Floats, gamma: float, out: Floats
) -> Floats:
    for episode in range(len(offsets) - 1):
        last = offsets[episode + 1] - 1
        for row in range(offsets[episode], last + 1):
            ahead = 0.0 if row == last else gamma * expected[row + 1]
            out[row] = rewards[row] + ahead - taken[row]
    return out


@dataclass(frozen=True, eq=False)
class QFunction:
    """The target's action values at the logged rows.

    `values` is RowValues, or a table: (cells, actions) with a row for each of `problem.cells`, or
    with `by_row` (rows, actions). `fit` is Q at step 0 as arrays, for `load_function`.
    """

    values: Floats | RowValues
    by_row: bool = False
    fit: dict[str, Array] = field(default_factory=dict, repr=False)
    status: Status = OK
    diagnostics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, Floats] = field(default_factory=dict, repr=False)
