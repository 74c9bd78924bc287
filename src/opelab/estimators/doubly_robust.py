"""DR and WDR (Thomas and Brunskill, 2016), which is also SDR (Jiang and Li, 2016)."""

from dataclasses import dataclass

import numpy as np

from opelab.data.arrays import Floats
from opelab.estimators.base import DirectMethod, Estimator
from opelab.estimators.cross_fitting import nuisances
from opelab.estimators.fqe import FQE
from opelab.estimators.influence import stepwise_influence
from opelab.estimators.model_scores import with_doubts_of_model
from opelab.estimators.problem import Problem, shared
from opelab.estimators.results import Estimate, QFunction, RowValues
from opelab.estimators.status import OK, Kind, Status
from opelab.estimators.weighted_scores import allowing_for_smoothing, overlap_of, weighted_scores
from opelab.estimators.weights import StepWeights
from opelab.inference import Margins, Scores


class Residuals:
    """How far a Q function is from agreeing with each logged step."""

    def __init__(self, problem: Problem, values: RowValues, *, overwrite: bool = False) -> None:
        data, self._gamma = problem.data, problem.gamma
        self.start_values = values.expected[data.first_rows]  # (episodes,)
        # (rows,) r + gamma V(s') - Q(s, a), and its middle term, which only censoring needs.
        self.ahead = values.ahead(data, problem.gamma) if data.censored.any() else None
        self._advantages = values.advantages(data, problem.gamma) if data.needs_kernel else None
        self.errors = values.errors(data, problem.gamma, values.taken if overwrite else None)

    @staticmethod
    def of(problem: Problem, method: DirectMethod) -> Residuals:
        return problem.latest(Residuals._of_q, problem.q_function(method))

    @staticmethod
    def _of_q(problem: Problem, q: QFunction) -> Residuals:
        values = problem.row_values(q)
        return Residuals(problem, values, overwrite=values is not q.values)

    def partial_estimates(self, weights: StepWeights, *, normalise: bool) -> Floats:
        """(steps + 1, samples). Row j + 1 corrects Q with steps 0 to j; row 0 is Q alone."""
        corrections = weights.discounted_means(self.errors, self._gamma, normalise=normalise)
        if self.ahead is not None:
            # A cut row has no V(s'): the rows that inherit its weight supply theirs.
            ahead = weights.discounted_means(self.ahead, self._gamma, normalise=normalise)
            corrections += weights.inherited * ahead
        corrections = np.where(weights.exhausted, 0.0, corrections)
        return np.vstack([weights.samples.mean(self.start_values), corrections]).cumsum(axis=0)

    def wdr_scores(self, problem: Problem) -> Scores:
        weights, starts = problem.step_weights, problem.data.terms_of_mean(self.start_values)
        value = self._wdr(weights)
        influence = stepwise_influence(
            weights, self.errors, self._gamma, normalise=True, ahead=self.ahead
        )
        influence += starts - starts.mean()
        surprise = Margins(-self.errors.min(), self.errors.max())
        surprise = surprise.at_least(Margins(*[problem.bounds.reward_spread] * 2))
        surprise = surprise.at_most(problem.bounds.likely_room(value))
        overlap = overlap_of(problem, weights, True)
        scores = weighted_scores(problem, value, influence, overlap, surprise)
        if self._advantages is None:
            return scores
        return allowing_for_smoothing(problem, scores, self._wdr, self._advantages, self._gamma)

    def _wdr(self, weights: StepWeights) -> float:
        return float(self.partial_estimates(weights, normalise=True)[-1, 0])


def hybrid_status(problem: Problem, of_q: Status = OK) -> Status:
    failure = problem.step_weights.failure(first_step_only=problem.gamma == 0)
    return of_q if failure is None else Kind.RESTS_ON_Q.because(failure)


@dataclass(frozen=True)
class DoublyRobust(Estimator):
    """mean V(s_0) + sum_t gamma^t w_t (r_t + gamma V(s_t+1) - Q(s_t, a_t)).

    The weights w_t are rho_0:t / n, or with `normalise` (WDR) they sum to 1 at each step.
    """

    q: DirectMethod = FQE()  # noqa: RUF009 (it is frozen)
    normalise: bool = False

    def estimate(self, problem: Problem) -> Estimate:
        weights, residuals = problem.step_weights, Residuals.of(problem, self.q)
        value = float(residuals.partial_estimates(weights, normalise=self.normalise)[-1, 0])
        q = problem.q_function(self.q)
        return Estimate(value, hybrid_status(problem, q.status), q.diagnostics, problem.describe(q))

    def scores(self, problem: Problem, value: float) -> Scores:
        if not self.normalise:
            return problem.scores(DoublyRobust(self.q, normalise=True)).centred_on(value)
        own = Residuals.of(problem, self.q).wdr_scores(problem)
        has_fit = self.q.is_fitted_to_log or problem.data.behavior_is_estimated
        if not has_fit or problem.data.space is None:
            return own
        # A fit's errors on its own rows are too small, and to first order any consistent Q's serve.
        held_out = cross_fitted_wdr(problem)
        if held_out.standard_error > own.standard_error:
            return held_out.centred_on(value)
        return own.checked_against(held_out)


@shared
def cross_fitted_wdr(problem: Problem) -> Scores:
    scores = Residuals(problem, nuisances(problem).values).wdr_scores(problem)
    return with_doubts_of_model(problem, scores)
