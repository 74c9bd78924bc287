"""Tuning a one-step model to the target, so that its doubly robust estimate varies least.

Adding any g(s, a) to Q adds E_pi g - rho g to each score, and nothing in expectation. A few such g
are weighed by least squares, as in MRDR: a constant, Q itself, and the target's own probability,
which often knows better than a fit to the log which actions are good.
"""

from dataclasses import replace

import numpy as np

from opelab.data.arrays import Floats, divide, norm
from opelab.estimators.cross_fitting import nuisances
from opelab.estimators.problem import Problem
from opelab.estimators.support import ROUNDING, unsupported
from opelab.inference import Scores
from opelab.inference.scores import WORTHWHILE

SIGNIFICANT = 4.0  # standard errors
FEWEST_EFFECTIVE = 50  # with fewer, the least squares would fit single rows


def calibrated(problem: Problem, scores: Scores) -> Scores:
    data = problem.data
    is_exact = data.behavior_probs is not None and not (
        data.behavior_is_estimated or data.is_continuous
    )
    if data.horizon > 1 or not is_exact or scores.effective_units < FEWEST_EFFECTIVE:
        return scores
    if unsupported(problem).share:
        return scores
    taken, expected = (x - problem.mean_reward for x in nuisances(problem).values)
    own = data.target.at(data.actions) / data.target.totals()
    pairs: list[tuple[Floats | float, Floats | float]] = [
        (1.0, 1.0),
        (expected, taken),
        (data.target.concentration(), own),
    ]
    controls = [data.terms_of_mean(under - data.ratios * at) for under, at in pairs]
    centred = np.column_stack([x - x.mean() for x in controls])
    units = np.array([norm(x) for x in centred.T])
    if abs(controls[0].sum()) > SIGNIFICANT * units[0] + ROUNDING * data.n_rows:
        return scores  # the ratios do not average 1, so no control has mean 0
    slopes = divide(
        np.linalg.lstsq(divide(centred, units), -scores.exact_influence, 1e-6)[0], units
    )
    influence = scores.exact_influence + centred @ slopes
    if not norm(influence) < WORTHWHILE * norm(scores.exact_influence):
        return scores
    value = scores.value + float(slopes @ np.mean(controls, axis=1))
    return replace(scores, value=value, influence=influence, unwidened=None)
