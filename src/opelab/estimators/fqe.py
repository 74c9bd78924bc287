"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), over a finite horizon."""

from dataclasses import dataclass, replace

import numpy as np

from opelab.estimators.base import DirectMethod
from opelab.estimators.bellman import Bellman
from opelab.estimators.fits import whole_fit
from opelab.estimators.model_scores import checked_model_scores
from opelab.estimators.problem import Problem
from opelab.estimators.results import QFunction
from opelab.estimators.row_values import fill, unfilled
from opelab.estimators.status import OK, Kind, Status
from opelab.estimators.unseen import unseen_in_table
from opelab.function_classes.fitted import as_arrays
from opelab.function_classes.tabular import Table
from opelab.inference import Scores

SLACK = 0.01


@dataclass(frozen=True)
class FQE(DirectMethod):
    """Q_t is the regression of r + gamma V_t+1(s') over the transitions of all steps, from Q_H = 0.

    The recursion is `Bellman.q`.
    """

    def fit(self, problem: Problem) -> QFunction:
        fit = whole_fit(problem)
        return replace(
            q_function_of(fit), status=_status(fit), diagnostics=unseen_in_table(problem)
        )

    def scores(self, problem: Problem, value: float) -> Scores:
        return checked_model_scores(problem).centred_on(value)


def _status(fit: Bellman) -> Status:
    """Where actions are continuous, V is an extrapolation at every step, and may drift."""
    if not fit.problem.data.is_continuous:
        return OK
    low, high = fit.problem.bounds.possible
    if max(low - fit.value, fit.value - high) <= SLACK * (high - low):
        return OK
    return Kind.UNTRUSTED.because("it did not settle within what the logged rewards can add up to")


def q_function_of(fit: Bellman) -> QFunction:
    basis, path = fit.basis, fit.q
    curves = {"value": np.array(path.value_curve)}
    if isinstance(basis, Table):
        return QFunction(path.table(basis), curves=curves)
    n_rows = fit.problem.data.n_rows
    values = unfilled(n_rows)
    fill([values], [path], fit.problem, basis, np.arange(n_rows))
    curves["loss"] = fit.losses()
    return QFunction(values, fit=as_arrays(basis, path.first), curves=curves)
