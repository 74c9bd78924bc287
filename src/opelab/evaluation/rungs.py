"""The estimates on `auto`'s ladder, from the one that assumes most to those that assume least."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from opelab.data.history import with_history
from opelab.estimators import FQE, DirectMethod, DoublyRobust, ImportanceSampling, NoEstimate
from opelab.estimators.cross_fitting import nuisances
from opelab.estimators.doubly_robust import Residuals, cross_fitted_wdr, hybrid_status
from opelab.estimators.model_scores import model_scores, with_doubts_of_model, with_structural_doubt
from opelab.estimators.multistep import FEWEST_EFFECTIVE, multistep_scores
from opelab.estimators.problem import Problem, shared
from opelab.estimators.representation import modelled, representation
from opelab.estimators.rollouts import rests_on_rollouts, rollout_scores
from opelab.estimators.shrinkage import DoublyRobustShrinkage, Switch
from opelab.estimators.status import OK
from opelab.estimators.weighted_scores import overlap_of
from opelab.evaluation.markov import Memory, missing_memory, policies_know_more
from opelab.evaluation.question import as_labels
from opelab.function_classes import Linear, Neural, Tabular
from opelab.inference import Scores
from opelab.inference.ladder import Rung, mixture
from opelab.inference.scores import effective_size

ROWS_PER_STATE = 10  # with fewer, a table with memory is too thin to use
MAX_WINDOW, MOSTLY = 4, 0.9
HEAVY = 0.05  # the effective share of the rows, from which weights are worth shrinking
SHRUNK = 0.7  # of the error, the most that shrinking may leave if it is to be worth its bias
LEAST_SPREAD = 0.75  # of the model's; two standard errors of one log differ by less


@shared
def rungs(problem: Problem, given: DirectMethod | None) -> list[Rung]:
    """`given` is a Q function of the user's, for WDR."""
    found: list[Rung] = []
    if has_model(problem):
        with suppress(NoEstimate):
            for rung in _on_a_model(modelled(problem)):
                found.append(rung)
    weighted = [("WDR on the given Q", DoublyRobust(given, normalise=True))] if given else []
    for name, estimator in [
        *weighted,
        ("step WIS", ImportanceSampling(stepwise=True, normalise=True)),
        *[("WIS", ImportanceSampling(normalise=True))] * (problem.data.longest > 1),
    ]:
        if problem.evaluate(estimator).status == OK:
            found.append(_weighted(problem, name, problem.scores(estimator)))
    return found


@shared
def has_model(problem: Problem) -> bool:
    """A table whose states are hardly ever seen again predicts nothing."""
    data = problem.data
    if data.space is None or not problem.function_class.is_table_for(data):
        return data.space is not None
    seen_once = np.count_nonzero(np.bincount(data.numbered_states()[1]) == 1)
    return data.n_rows < FEWEST_EFFECTIVE**2 or bool(seen_once < MOSTLY * data.n_rows)


def _on_a_model(problem: Problem) -> Iterator[Rung]:
    if rests_on_rollouts(problem):  # all that rests on Q would err by more than its scores show
        scores = with_structural_doubt(problem, rollout_scores(problem))
        yield Rung("rollouts in a learned simulator", scores, is_model=True)
        return
    if problem.function_class.is_table_for(problem.data):
        models = list(_tables(problem))
    else:
        models = [Rung("the debiased model", _debiased_model(problem), is_model=True)]
    yield from _shrunk(problem, models[0].scores)
    yield from models
    if problem.data.behavior_probs is None:
        return
    if (by_state := nuisances(problem).debiased_by_state) and not models[0].is_rejected:
        # A thin table's steps have too few rows each to check it. Pooled, they have enough.
        yield Rung("the debiased model", with_doubts_of_model(problem, by_state))
    elif problem.data.longest > 1:
        yield from _multistep(problem, models)
    if hybrid_status(problem) == OK:
        yield _weighted(problem, "WDR", cross_fitted_wdr(problem))


def _shrunk(problem: Problem, model: Scores) -> Iterator[Rung]:
    """Where one step's weights are heavy."""
    data = problem.data
    if data.horizon > 1 or data.behavior_probs is None or problem.function_class.is_table_for(data):
        return
    if not FEWEST_EFFECTIVE <= model.effective_size <= HEAVY * data.n_episodes:
        return
    residuals = Residuals(problem, nuisances(problem).values)
    for name, estimator in (("DR with shrinkage", DoublyRobustShrinkage()), ("Switch", Switch())):
        found = estimator.on(problem, residuals)
        own = Scores.of(found.terms, effective_size(found.weights), groups=data.clusters)
        if math.hypot(own.standard_error, own.value - model.value) < SHRUNK * model.standard_error:
            scores = replace(
                own, bias=model.bias, extreme=model.extreme, structural=model.structural
            )
            yield Rung(name, scores, depth=0, is_model=True)


def _multistep(problem: Problem, models: list[Rung]) -> Iterator[Rung]:
    # Where a state needs memory, weights on k steps mend about as much as k / 2 steps of it.
    has_memory = len(models) > 1
    for k, scores in multistep_scores(problem):
        if has_memory and k / 2 <= models[-1].depth:
            continue
        yield Rung(
            f"the model with {k} step{'s' * (k > 1)} of weights",
            with_doubts_of_model(problem, scores),
            depth=k,
            has_given_out=_has_given_out(scores, models[0].scores),
        )


def _has_given_out(scores: Scores, model: Scores) -> bool:
    """Nothing varies less than the model, so weights that seem to must have missed the target."""
    is_too_steady = scores.standard_error < LEAST_SPREAD * model.standard_error
    return scores.effective_size < FEWEST_EFFECTIVE or is_too_steady


def _weighted(problem: Problem, name: str, scores: Scores) -> Rung:
    is_missing = overlap_of(problem, problem.step_weights, True).missing > 0
    is_sound = scores.effective_size >= FEWEST_EFFECTIVE and not is_missing
    # A kernel on every step may have to be so wide that it weighs for another policy.
    is_smoothed = problem.data.needs_kernel
    is_sound &= not (is_smoothed and np.ptp(scores.bias) > scores.standard_error)
    return Rung(name, scores, math.inf, has_given_out=not is_sound, is_smoothed=is_smoothed)


def _model_scores(problem: Problem) -> Scores:
    """One episode cannot be split into folds, and still gives a model."""
    try:
        return model_scores(problem)
    except NoEstimate:
        return problem.scores(FQE())


def _debiased_model(problem: Problem) -> Scores:
    """Over many steps of smooth motion the features' errors compound, and no weights reach far
    enough to show it. A class of another kind errs otherwise, so their gap stands in."""
    own, features = _model_scores(problem), representation(problem)
    if features.state_emphasis is None:
        return own
    other_class = Linear() if features.basis.name == "neural" else Neural()
    try:
        return mixture(own, model_scores(problem.variant(function_class=other_class)))
    except NoEstimate:
        return own


def _tables(problem: Problem) -> Iterator[Rung]:
    """FQE, then with ever more memory for as long as its errors show that it is needed."""
    data, memory, was_rejected = as_labels(problem.data), Memory(0, False), False
    while True:
        scores, needed = _model_scores(problem), missing_memory(problem, data, memory)
        is_hopeless = needed is None and policies_know_more(problem)  # memory would not mend that
        is_rejected = is_hopeless or needed is not None
        yield Rung(
            f"FQE{memory}", scores, memory.window + 1, is_model=True, is_rejected=is_rejected
        )
        if is_hopeless or not (is_rejected or was_rejected):
            return
        # What was hidden fades with memory and need not vanish, so one more step checks it.
        memory, was_rejected = needed or Memory(memory.window + 1, memory.has_step), is_rejected
        wider = with_history(data, memory.window, with_step=memory.has_step)
        if (
            memory.window > MAX_WINDOW
            or (memory.has_step and data.chance_of_outlasting_log > 0)
            or wider.numbered_states()[0].size * ROWS_PER_STATE > data.n_rows
        ):
            return
        problem = problem.variant(data=wider, function_class=Tabular())
