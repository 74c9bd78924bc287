"""The scores of the fitted model's value, and what is said of where it has no data."""

from dataclasses import replace

import numpy as np

from opelab.data.arrays import divide
from opelab.estimators.bellman import Bellman
from opelab.estimators.calibration import calibrated
from opelab.estimators.cross_fitting import in_sample, nuisances, unseen_steps
from opelab.estimators.fits import whole_fit, whole_occupancy
from opelab.estimators.multistep import Kernel, kernel_for_errors, multistep_scores
from opelab.estimators.problem import Problem, shared
from opelab.estimators.representation import MAX_EXAMPLES, representation
from opelab.estimators.rollouts import rests_on_rollouts, rollout_scores
from opelab.estimators.support import unsupported
from opelab.estimators.transitions import transitions
from opelab.estimators.unseen import bias_of_guesses
from opelab.function_classes.dense import DenseBasis
from opelab.inference import Scores
from opelab.inference.ladder import suggested_bias, what_corrections_leave


@shared
def model_scores(problem: Problem) -> Scores:
    """A table's FQE, or on features the debiased estimate. Both need a Markov state."""
    data, found = problem.data, nuisances(problem)
    scores = found.debiased
    if problem.function_class.is_table_for(data):
        if data.behavior_is_estimated:
            scores = replace(scores, bias=bias_of_guesses(problem))
        return with_structural_doubt(problem, replace(scores, value=whole_fit(problem).value))
    scores = calibrated(problem, scores)
    # Only one step with its true propensities has a ratio that is known, and so no bias.
    is_known = data.behavior_probs is not None and not data.behavior_is_estimated
    if problem.is_sequential or not is_known:
        plug_in = Scores.of(found.values.start_terms(data), data.n_episodes)
        gains = scores.minus(plug_in), _gain_over_a_line(problem)
        scores = replace(scores, bias=what_corrections_leave(*gains, data.n_rows / MAX_EXAMPLES))
    if data.needs_kernel and data.behavior_probs is not None:
        scores = _with_own_kernel(scores, kernel_for_errors(problem))
    if representation(problem).state_emphasis is not None:
        scores = _toward_in_sample(scores, in_sample(problem).debiased)
    return with_structural_doubt(problem, scores)


def _with_own_kernel(scores: Scores, kernel: Kernel) -> Scores:
    """The model was corrected by the widest, before its errors were known."""
    change = kernel.narrowing
    return replace(
        scores,
        value=scores.value + change.value,
        influence=scores.influence + change.influence,
        unwidened=None if scores.unwidened is None else scores.unwidened + change.influence,
        extreme=scores.extreme.at_least(change.extreme),
        bias=scores.bias.at_least(kernel.bias),
    )


def _gain_over_a_line(problem: Problem) -> float:
    """FQE's value, less what the inputs alone would give. The same sums serve."""
    fit = whole_fit(problem)
    if not isinstance(fit.basis, DenseBasis) or fit.features.state_emphasis is not None:
        return 0.0
    features = fit.features._replace(basis=fit.basis.without_features())
    return fit.value - Bellman(problem, features, transitions(problem), fit.sums).value


def _toward_in_sample(held_out: Scores, own: Scores) -> Scores:
    """Where the target keeps to a few of the rows, a fold that lacks some of them can be far off.
    So the two estimates are weighed by the noise that each brings. The interval is still the
    held-out one's."""
    errors = np.array([own.standard_error, held_out.minus(own).standard_error])
    share = float(divide(errors[0], np.hypot(*errors), 1.0) ** 2)
    return held_out.centred_on(own.value + share * (held_out.value - own.value))


@shared
def checked_model_scores(problem: Problem) -> Scores:
    """Allowing for the bias of a table's guess at pairs that it never saw, or for that which
    rollouts show."""
    scores, data = model_scores(problem), problem.data
    if rests_on_rollouts(problem):
        return scores.checked_against(rollout_scores(problem))
    is_table = problem.function_class.is_table_for(data)
    if not is_table or data.behavior_probs is None or not unseen_steps(whole_occupancy(problem)):
        return scores
    weighted = nuisances(problem).debiased_by_state or next(multistep_scores(problem))[1]
    return replace(scores, bias=scores.bias.at_least(suggested_bias(scores, weighted)))


def with_doubts_of_model(problem: Problem, scores: Scores) -> Scores:
    """For the model corrected by weights. Weights that are fitted too may miss what it does."""
    if problem.data.behavior_is_estimated:
        scores = replace(scores, bias=scores.bias.at_least(model_scores(problem).bias))
    return with_structural_doubt(problem, scores)


def with_structural_doubt(problem: Problem, scores: Scores) -> Scores:
    margins = unsupported(problem).margins(problem, scores.value)
    return replace(scores, structural=scores.structural.at_least(margins))
