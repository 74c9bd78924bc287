"""The state-action density ratio, alone and doubly robust. Neither needs propensities."""

from dataclasses import dataclass, replace

import numpy as np

from opelab.data.arrays import Floats
from opelab.estimators.base import Estimate, Estimator, NoEstimate, Sensitivity
from opelab.estimators.fqe import backward_induction
from opelab.estimators.occupancy import Visits
from opelab.estimators.problem import Problem
from opelab.estimators.sensitivity import Ledger
from opelab.estimators.transitions import Transitions, pool
from opelab.function_classes.losses import Squares


@dataclass(frozen=True)
class StateActionRatio(Estimator):
    """Minimax weight learning (Uehara, Huang and Jiang, 2020): sum of w(s, a) r over the rows.

    w = sum_t gamma^t w_t. Each w_t weighs the rows of all steps, so that every function f of the
    class has the same total as under the target: sum w_t f(s, a) = sum w_t-1 f(s', pi).
    """

    def estimate(self, problem: Problem) -> Estimate:
        seen = Transitions.of(problem)
        if problem.steps_that_matter(1e-300) > 1 and not seen.weights.any():
            raise NoEstimate("undefined: no row says what came next")
        # A network learns its features from the rougher ratio of local averages.
        function, rough = problem.approximator(), Visits.of(problem)
        targets = np.log1p(rough.rewarded.ratio * problem.data.n_rows / rough.wanted.sum())
        function.learn(Squares(seen.counts, targets), np.arange(seen.space.size))
        visits = Visits(problem, seen, function, negligible=function.tolerance)
        states = seen.space.observations(np.arange(seen.space.size))
        learned = {"state": states, "ratio": visits.rewarded.ratio * problem.data.n_rows}
        return Estimate(visits.value, diagnostics=visits.diagnostics, learned=learned)


@dataclass(frozen=True)
class DoubleRL(Estimator):
    """Double reinforcement learning (Kallus and Uehara, 2020), cross-fitted over episodes:

    mean V(s_0) + sum_t gamma^t w_t(s, a) (r + gamma V_t+1(s') - Q_t(s, a)), over held-out rows.
    Q is FQE's. w is the state-action ratio of a table or of local averages, since that of a
    flexible fit can be huge on rows that it has not seen.
    """

    n_folds: int = 3

    def __post_init__(self) -> None:
        if self.n_folds < 2:
            raise ValueError(f"n_folds must be at least 2, not {self.n_folds}")

    def estimate(self, problem: Problem) -> Estimate:
        terms, _ = self.cross_fit(problem)
        diagnostics = Visits.of(problem).diagnostics
        return Estimate(float(terms.mean()), diagnostics=diagnostics, learned={"terms": terms})

    def cross_fit(self, problem: Problem) -> tuple[Floats, Sensitivity]:
        """Each episode's term, and how their mean depends on the data."""
        return problem.shared(self, lambda: self._cross_fit(problem))

    def _cross_fit(self, problem: Problem) -> tuple[Floats, Sensitivity]:
        n = problem.data.n_episodes
        if n < self.n_folds:
            raise NoEstimate(f"undefined: {self.n_folds} folds need as many episodes")
        fold, terms, found = problem.rng("folds").permutation(n) % self.n_folds, np.empty(n), []
        for held_out in (fold == k for k in range(self.n_folds)):
            model = pool(problem, ~held_out)
            visits = Visits(problem, model)
            ledger = Ledger(problem, visits)
            q = backward_induction(problem, model, problem.approximator(), visits, ledger)
            assert q.sensitivity is not None
            # The ratio spreads the mass over the training episodes, so each stands for them all.
            own = problem.start_values(q) + (~held_out).sum() * q.sensitivity.corrections
            terms[held_out] = own[held_out]
            found.append(q.sensitivity)
        widest = max(found, key=lambda one: one.at_stake.sum())
        return terms, replace(widest, influence=terms, extra_variance=0.0)
