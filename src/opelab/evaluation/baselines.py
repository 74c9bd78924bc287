"""Two published ways to choose among estimators, as baselines for `auto`."""

from dataclasses import dataclass, replace

import numpy as np

from opelab.data.arrays import Floats, norm
from opelab.estimators import FQE, DoublyRobust, Estimate, Estimator, NoEstimate, Problem
from opelab.estimators.doubly_robust import Residuals, hybrid_status
from opelab.estimators.importance import ImportanceSampling
from opelab.estimators.magic import lepski_step
from opelab.estimators.problem import shared
from opelab.estimators.status import Kind
from opelab.inference import Scores

SAMPLERS = [ImportanceSampling(step, norm) for step in (False, True) for norm in (False, True)]
WDR = DoublyRobust(normalise=True)
# Of each member's variance. Two may agree to first order, and their gap then get any weight.
UNSHARED = 0.01


@dataclass(frozen=True)
class OPERA(Estimator):
    """The weights, summing to 1, with the least bootstrapped error (Nie et al., 2024).

    Each member's error is measured from its own estimate, so a steady bias goes unnoticed. The
    bootstrap is taken to first order, as the covariance of the members' influences.
    """

    def estimate(self, problem: Problem) -> Estimate:
        values, _, weights = _opera_blend(problem)
        return Estimate(float(weights @ values), learned={"blend": weights})

    def scores(self, problem: Problem, value: float) -> Scores:
        _, influences, weights = _opera_blend(problem)
        first = next(x for x in (FQE(), SAMPLERS[-1]) if problem.evaluate(x).value is not None)
        reference = problem.scores(first)
        own = replace(reference, value=value, influence=weights @ influences, weights=None)
        return own.checked_against(reference)


@shared
def _opera_blend(problem: Problem) -> tuple[Floats, Floats, Floats]:
    """The members' values, influences and weights."""
    members = [x for x in (FQE(), WDR, *SAMPLERS) if problem.evaluate(x).value is not None]
    influences = np.array(
        [
            x.influence(problem)
            if isinstance(x, ImportanceSampling)
            else problem.scores(x).influence
            for x in members
        ]
    ).reshape(len(members), problem.data.n_episodes)
    if not (usable := np.isfinite(influences).all(axis=1)).any():
        raise NoEstimate(Kind.UNDEFINED.because("none of its members has a number and an error"))
    values, influences = (
        np.array([problem.evaluate(x).value for x in members])[usable],
        influences[usable],
    )
    sizes = np.array([norm(one) for one in influences])
    sizes += 1e-12 * (sizes.max() or 1)
    scaled = influences / sizes[:, None]
    correlations = scaled @ scaled.T + UNSHARED * np.eye(len(sizes))
    weights = np.linalg.solve(correlations, sizes.min() / sizes)
    weights *= sizes.min() / sizes
    return values, influences, weights / weights.sum()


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

    def scores(self, problem: Problem, value: float) -> Scores:
        return problem.scores(WDR).centred_on(value)
