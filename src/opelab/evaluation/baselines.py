"""Two published ways to choose among estimators, as baselines for `auto`."""

from dataclasses import dataclass

import numpy as np

from opelab.estimators import FQE, DoublyRobust, Estimate, Estimator, NoEstimate, Problem
from opelab.estimators.doubly_robust import Residuals, hybrid_status
from opelab.estimators.importance import ImportanceSampling
from opelab.estimators.magic import lepski_step
from opelab.evaluation.uncertainty import Uncertainty

MEMBERS = (
    FQE(),
    DoublyRobust(normalise=True),
    *(ImportanceSampling(step, normalise) for step in (False, True) for normalise in (False, True)),
)


@dataclass(frozen=True)
class OPERA(Estimator):
    """The weights, summing to 1, with the least bootstrapped error (Nie et al., 2024).

    Each member's error is measured from its own estimate, so a steady bias goes unnoticed.
    """

    def estimate(self, problem: Problem) -> Estimate:
        uncertainty = Uncertainty(problem)
        found = {member: uncertainty.estimate(member).value for member in MEMBERS}
        members = {member: value for member, value in found.items() if value is not None}
        if not members:
            raise NoEstimate("undefined: none of its members has a number")
        errors = np.array([uncertainty.spread(m).resampled - value for m, value in members.items()])
        sizes = np.sqrt((errors**2).mean(axis=1)) + 1e-12 * np.abs(errors).max() + 1e-150
        scaled = errors / sizes[:, None]
        correlation = scaled @ scaled.T / errors.shape[1] + 1e-6 * np.eye(len(members))
        weights = np.linalg.solve(correlation, sizes.min() / sizes) / sizes
        weights /= weights.sum()
        return Estimate(float(weights @ list(members.values())), learned={"blend": weights})


@dataclass(frozen=True)
class SLOPE(Estimator):
    """Lepski's choice of the step at which WDR hands over to FQE (Su et al., 2020)."""

    def estimate(self, problem: Problem) -> Estimate:
        residuals = Residuals.of(problem, FQE())
        step = lepski_step(problem, residuals)
        value = residuals.partial_estimates(problem.step_weights, normalise=True)[step + 1, 0]
        return Estimate(
            float(value), hybrid_status(problem), learned={"switch_step": np.array(step)}
        )
