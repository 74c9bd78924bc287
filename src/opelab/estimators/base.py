"""What an estimator is, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from opelab.data.arrays import Array, Floats
from opelab.function_classes.fitted import Term
from opelab.inference import Spread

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
    lower: float | None = None  # of the 95% interval
    upper: float | None = None
    spread: Spread | None = field(default=None, repr=False)  # if the estimator knows its own
    reason: str = ""  # for a choice that the estimator made


@dataclass(frozen=True)
class Sensitivity:
    """How a direct estimate depends on the data."""

    influence: Floats  # (episodes,) resampling the mean of these mimics refitting
    corrections: Floats  # (episodes,) the sum of density ratio * Bellman residual
    extra_variance: float  # what that misses where rows are few
    effective_episodes: float
    at_stake: Floats  # (2,) below and above: the future of unseen actions, and the fit's blur
    unseen_steps: float  # discounted, in an episode
    unseen_reward: float  # what such a step is assumed to pay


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
    diagnostics: dict[str, float] = field(default_factory=dict)
    sensitivity: Sensitivity | None = None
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
            diagnostics=q.diagnostics,
            learned=problem.describe(q),
            curves=q.curves,
        )
