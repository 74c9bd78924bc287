"""The model-based method: fit rewards, moves and termination, then solve the fitted MDP."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from opelab.estimators.base import DirectMethod, QFunction
from opelab.estimators.fqe import backward_induction
from opelab.estimators.problem import Problem
from opelab.estimators.transitions import Transitions
from opelab.function_classes.losses import CrossEntropy
from opelab.function_classes.tabular import Table


@dataclass(frozen=True)
class MDP(DirectMethod):
    """Dynamic programming on a model fitted by maximum likelihood."""

    def fit(self, problem: Problem) -> QFunction:
        seen = Transitions.of(problem)
        rewards = problem.approximator().regression(seen.counts)(seen.rewards)
        return backward_induction(problem, _discrete_model(problem, seen), rewards, Table())


def _discrete_model(problem: Problem, seen: Transitions) -> Transitions:
    """A classifier of the next state, with termination as one more class."""
    ending = (1 - seen.successors.sum(axis=1)).clip(0)
    outcomes = sparse.hstack([seen.successors, sparse.csr_array(ending[:, None])], format="csr")
    counts = sparse.diags_array(seen.weights.ravel()) @ outcomes
    probs = problem.approximator().classify(CrossEntropy(counts))
    modelled = (probs.sum(axis=1) > 0).reshape(seen.weights.shape)
    weights = np.where(seen.weights > 0, seen.weights, modelled)
    return replace(seen, weights=weights, successors=probs[:, :-1])
