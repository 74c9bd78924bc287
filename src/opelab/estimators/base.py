"""What an estimator is."""

from abc import ABC, abstractmethod

import numpy as np

from opelab.estimators.model_scores import checked_model_scores
from opelab.estimators.problem import Problem, shared
from opelab.estimators.representation import on_episodes
from opelab.estimators.results import Estimate, QFunction
from opelab.inference import Margins, Scores
from opelab.inference.ladder import Rung

N_REFITS = 10


class Estimator(ABC):
    """An instance holds settings only. Run it with `Problem.evaluate`."""

    @abstractmethod
    def estimate(self, problem: Problem) -> Estimate:
        """The target's expected discounted return within the horizon; may raise NoEstimate."""

    def scores(self, problem: Problem, value: float) -> Scores:
        """Where no formula gives the influence, the jackknife does: pseudo-values from refits,
        each without one group of episodes."""
        n, parts = problem.data.n_episodes, _without_each_group(problem)
        refits = np.array([part.evaluate(self).value for part in parts], dtype=np.float64)
        if len(parts) < 2 or np.isnan(refits).any():
            return Scores.unknown(value, n)
        groups, extreme = problem.folds(len(parts)), Margins(*[problem.bounds.reward_spread] * 2)
        pseudo_values = (len(parts) - 1) * (refits.mean() - refits)
        influence = (pseudo_values * n / (len(parts) * np.bincount(groups)))[groups]
        return Scores(value, influence, n, extreme, groups=groups, is_by_episode=False)

    def ladder(self, problem: Problem) -> list[Rung]:
        """The estimates that this one was chosen from."""
        return [Rung(type(self).__name__, problem.scores(self))]


class DirectMethod(Estimator):
    """Fits a Q function, which gives an estimate of its own and serves any hybrid."""

    is_fitted_to_log = True

    @abstractmethod
    def fit(self, problem: Problem) -> QFunction: ...

    def estimate(self, problem: Problem) -> Estimate:
        q = problem.q_function(self)
        return Estimate(
            float(problem.data.weighted(problem.start_values(q)).mean()),
            q.status,
            diagnostics=q.diagnostics,
            learned=problem.describe(q),
            curves=q.curves,
        )

    def scores(self, problem: Problem, value: float) -> Scores:
        """Refits cannot show a fit's bias. Its gap from the debiased model does."""
        own = super().scores(problem, value)
        has_model = problem.data.space is not None
        return own.checked_against(checked_model_scores(problem)) if has_model else own


@shared
def _without_each_group(problem: Problem) -> list[Problem]:
    n_groups = min(N_REFITS, problem.data.n_units)
    groups = problem.folds(n_groups)
    return [
        on_episodes(problem, groups != left_out) for left_out in range(n_groups) if n_groups > 1
    ]
