"""What estimators and direct methods return."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Array, Floats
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
