"""What an estimator is, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from opelab.data.arrays import Array, Floats
from opelab.function_classes.fitted import Term

if TYPE_CHECKING:
    from opelab.estimators.problem import Problem

OK = "ok"


class NoEstimate(Exception):
    """The estimate does not exist. The message says why, and becomes the status."""


@dataclass(frozen=True)
class Estimate:
    """`value` is None if there is no number; `status` is "ok" or says what happened."""

    value: float | None
    status: str = OK
    diagnostics: dict[str, float] = field(default_factory=dict)
    learned: dict[str, Array] = field(default_factory=dict, repr=False)
    curves: dict[str, Floats] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class QFunction:
    """The target's action values at the logged rows.

    `values` is (cells, actions), a row for each of `problem.cells`, or (rows, actions). The
    sum of `terms`, where there are any, is Q at step 0 for any observation.
    """

    values: Floats
    by_row: bool = False
    terms: Sequence[Term] = ()
    status: str = OK
    curves: dict[str, Floats] = field(default_factory=dict, repr=False)


class Estimator(ABC):
    """An instance holds settings only. Run it with `Problem.evaluate`."""

    @abstractmethod
    def estimate(self, problem: "Problem") -> Estimate:
        """The target's expected discounted return within the horizon; may raise NoEstimate."""


class DirectMethod(Estimator):
    """Fits a Q function, which gives an estimate of its own and serves any hybrid."""

    @abstractmethod
    def fit(self, problem: "Problem") -> QFunction: ...

    def estimate(self, problem: "Problem") -> Estimate:
        q = problem.q_function(self)
        return Estimate(
            float(problem.start_values(q).mean()),
            q.status,
            diagnostics=problem.coverage,
            learned=problem.describe(q),
            curves=q.curves,
        )
