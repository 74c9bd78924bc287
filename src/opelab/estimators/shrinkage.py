"""Doubly robust estimates that trade bias for variance by shrinking their heavy weights."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from opelab.data.arrays import Floats, norm
from opelab.estimators.base import DirectMethod, Estimator
from opelab.estimators.doubly_robust import DoublyRobust, Residuals, hybrid_status
from opelab.estimators.fqe import FQE
from opelab.estimators.problem import Problem
from opelab.estimators.results import Estimate
from opelab.inference import Scores

N_THRESHOLDS = 16


class Shrunk(NamedTuple):
    threshold: float
    terms: Floats  # (episodes,) whose mean is the estimate
    weights: Floats  # (episodes,) the sum of each one's


@dataclass(frozen=True)
class ShrunkDoublyRobust(Estimator):
    """DR with f(w_t) in place of each weight w_t = rho_0:t. At an infinite threshold it is DR, and
    at 0 it is Q's own estimate.

    With "auto" the threshold has the least variance plus squared bias, the bias being the gap to DR
    (the direct criterion of Su et al., 2020).
    """

    q: DirectMethod = FQE()  # noqa: RUF009 (it is frozen)
    threshold: float | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        threshold = self.threshold
        if threshold != "auto" and (isinstance(threshold, str) or not threshold >= 0):
            raise ValueError(f"threshold must be auto, or at least 0, not {threshold}")

    @abstractmethod
    def shrink(self, weights: Floats, threshold: float) -> Floats: ...

    def estimate(self, problem: Problem) -> Estimate:
        found, q = self.on(problem, Residuals.of(problem, self.q)), problem.q_function(self.q)
        learned = {"threshold": np.array(found.threshold), **problem.describe(q)}
        status = hybrid_status(problem, q.status)
        return Estimate(float(found.terms.mean()), status, q.diagnostics, learned)

    def scores(self, problem: Problem, value: float) -> Scores:
        """Its bias is known only as well as the whole weights can show it."""
        return problem.scores(DoublyRobust(self.q, normalise=True)).centred_on(value)

    def on(self, problem: Problem, residuals: Residuals) -> Shrunk:
        data, steps = problem.data, problem.step_weights
        factors = np.where(steps.exhausted, 0.0, steps.factors(normalise=False))[:, 0]
        weights = steps.rows.scaled * (data.n_episodes * factors)[data.steps]
        weights = np.nan_to_num(weights / data.row_sample_weights)
        errors = residuals.errors
        if residuals.ahead is not None:
            errors = errors + steps.inherited[data.steps, 0] * residuals.ahead
        errors, starts = errors * problem.discounts[data.steps], residuals.start_values

        def at(threshold: float) -> Shrunk:
            shrunk = weights if threshold == math.inf else self.shrink(weights, threshold)
            terms = data.terms_of_mean(starts + data.episode_sums(shrunk * errors))
            return Shrunk(threshold, terms, data.weighted(data.episode_sums(shrunk)))

        if not isinstance(self.threshold, str):
            return at(self.threshold)
        whole = at(math.inf)

        def error(found: Shrunk) -> float:
            value = float(found.terms.mean())
            noise = norm(found.terms - value) / data.n_episodes
            return float(np.nan_to_num(math.hypot(noise, value - whole.terms.mean()), nan=math.inf))

        thresholds = [math.inf, *np.geomspace(max(weights.max(), 1), 1, N_THRESHOLDS).tolist(), 0.0]
        return min(map(at, thresholds), key=error)


class Switch(ShrunkDoublyRobust):
    """Switch-DR (Wang, Agarwal and Dudik, 2017): a row past the threshold is left to Q."""

    def shrink(self, weights: Floats, threshold: float) -> Floats:
        return np.where(weights <= threshold, weights, 0.0)


class DoublyRobustShrinkage(ShrunkDoublyRobust):
    """Optimistic shrinkage (Su, Dimakopoulou, Krishnamurthy and Dudik, 2020):
    f(w) = lambda w / (w^2 + lambda), with the threshold as the root of lambda."""

    def shrink(self, weights: Floats, threshold: float) -> Floats:
        return weights / (1 + (weights / threshold) ** 2) if threshold else 0 * weights
