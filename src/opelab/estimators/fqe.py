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
from opelab.estimators.unseen import unseen_in_table
from opelab.function_classes.fitted import as_arrays
from opelab.function_classes.tabular import Table
from opelab.inference import Scores


@dataclass(frozen=True)
class FQE(DirectMethod):
    """Q_t is the regression of r + gamma V_t+1(s') over the transitions of all steps, from Q_H = 0.

    The recursion is `Bellman.q`.
    """

    def fit(self, problem: Problem) -> QFunction:
        return replace(q_function_of(whole_fit(problem)), diagnostics=unseen_in_table(problem))

    def scores(self, problem: Problem, value: float) -> Scores:
        return checked_model_scores(problem).centred_on(value)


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
