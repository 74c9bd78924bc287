"""Estimating the behaviour policy where the log does not record it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from opelab.data import Trajectories
from opelab.data.arrays import Array, Floats, Ints, chunks, factorize, log, sum_by
from opelab.data.states import number_states
from opelab.function_classes import BestHeldOut
from opelab.function_classes.action_inputs import are_inputs
from opelab.function_classes.inputs import N_FOLDS, Inputs, Signal, rows_of_frequent_actions
from opelab.policies.classifiers import Labelled, classifier
from opelab.policies.density import Density
from opelab.policies.many_actions import logged_propensities

MAX_ROWS, MAX_PROBABILITIES = 100_000, 10**7  # that a model learns from
MAX_KEPT_PROBABILITIES = 3 * 10**7  # past this only the logged action's is kept
MAX_OPTIONS = 100  # actions whose being allowed is a predictor
DETERMINISTIC = 0.97  # the mean probability of the logged actions; a rule's edges are blurred
TELLING_ODDS = 20  # a likelihood ratio that held-out rows reach by chance at most once in as many
SLIGHT = 0.02  # the mean departure of ratios from 1, as when sixths have two decimals
STRENGTHS = 2.0 ** np.arange(-6, 13)  # of a prior on counts, in rows
LIKENESSES = (0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97)  # the target's share in it

Model = Callable[[Ints], Array]  # from rows to probabilities (rows, actions)
Estimated = tuple[str, dict[str, Any]]  # the method in words, and fields of Trajectories


def with_estimated_behavior(data: Trajectories, seed: int = 0) -> Trajectories:
    rng = np.random.default_rng([seed, 4])
    estimate = _density if data.is_continuous else _probabilities
    method, found = estimate(data, folds_of_rows(data, rng), rng)
    what = "densities for its actions" if data.is_continuous else "propensities"
    note = (
        f"The log has no {what}, so they were estimated from {method}. That is right only if the "
        "logged states hold all that the actions depended on."
    )
    return replace(data, notes=(*data.notes, note), behavior_is_estimated=True, **found)


def folds_of_rows(data: Trajectories, rng: np.random.Generator) -> Ints:
    folds = rng.permutation(data.n_rows) % N_FOLDS
    return data.folds(N_FOLDS, rng).repeat(data.lengths) if data.n_units >= N_FOLDS else folds


def _density(data: Trajectories, folds: Ints, rng: np.random.Generator) -> Estimated:
    model = Density(data, folds, rng)
    logged = np.exp(model.log_densities(np.arange(data.n_rows)).clip(-700, 700))
    method = "a mixture of normal regressions" + " that allows for clipping" * bool(
        model.sides.any()
    )
    return method, {"behavior_probs": logged, "behavior_reach": model.reach}


def _probabilities(data: Trajectories, folds: Ints, rng: np.random.Generator) -> Estimated:
    is_kept = data.n_rows * data.n_actions <= MAX_KEPT_PROBABILITIES
    if are_inputs(data) and not is_kept and data.allowed is None:
        method, logged = logged_propensities(data, folds, rng)
        return method, {"behavior_probs": logged}
    n_sampled = min(data.n_rows, MAX_ROWS, MAX_PROBABILITIES // data.n_actions)
    sample = np.sort(rng.choice(data.n_rows, n_sampled, replace=False))
    if data.space is None or BestHeldOut().is_table_for(data):
        method = "cross-fitted action counts" + (" by state" if data.space else "")
        model = _counts(data, folds, sample)
    else:
        inputs, progress = _inputs(data, folds, sample), data.steps / data.longest

        def predictors(rows: Ints) -> Array:
            options = [] if data.allowed is None else [data.allowed[rows, :MAX_OPTIONS] - 0.5]
            others = np.column_stack([3 * progress[rows] - 1.5, *options])
            return np.hstack([inputs[rows], others.astype(np.float32)])

        examples = Labelled(
            predictors(sample), data.actions[sample], data.row_sample_weights[sample]
        )
        method, classify = classifier(examples, folds[sample], data.n_actions)

        def model(rows: Ints) -> Array:
            return _among_allowed(data, rows, classify(predictors(rows), folds[rows]))

    logged, kept = np.empty(data.n_rows), []
    for at in chunks(data.n_rows, max(data.n_actions, 32)):
        probs = model(np.arange(at.start, at.stop))
        logged[at] = np.take_along_axis(probs, data.actions[at, None], axis=1)[:, 0]
        kept += [probs] * is_kept
    # A model that rules out an action which was taken is wrong, and one row must not pay for it.
    np.maximum(logged, 1 / (data.n_actions * data.n_rows**0.5), out=logged)
    full = np.concatenate(kept) if is_kept else None
    return method, {"behavior_probs": logged, "behavior_dist": full}


def is_deterministic(data: Trajectories) -> bool:
    """Whether the log was made by a rule that left nothing to chance."""
    probs, least = data.behavior_probs, DETERMINISTIC if data.behavior_is_estimated else 1 - 1e-6
    if probs is None or data.is_continuous:
        return False
    return data.n_actions > 1 and bool(probs.mean() >= least)


def may_be_the_target(data: Trajectories) -> bool:
    """Whether the log cannot tell the two policies apart: they differ only by rounding, or the
    target predicts the logged actions nearly as well as estimated propensities do."""
    if (logged := data.behavior_probs) is None or data.needs_kernel:
        return False
    if data.behavior_is_estimated:
        return bool(data.row_sample_weights @ log(data.ratios) >= -np.log(TELLING_ODDS))
    if data.is_continuous:  # a density's digits depend on its units
        return bool(np.abs(data.ratios - 1).mean() < SLIGHT / 10)
    wanted = data.ratios * logged
    if (gap := np.abs(wanted - logged).max()) > 0.5e-2 or np.abs(data.ratios - 1).mean() > SLIGHT:
        return False
    digits = int(-np.log10(2 * gap + 1e-12))  # to which they agree
    return digits >= 6 or any(np.allclose(x, x.round(digits), 0, 1e-7) for x in (logged, wanted))


def _among_allowed(data: Trajectories, rows: Ints, probs: Array) -> Array:
    if data.allowed is None:
        return probs
    probs = probs * data.allowed[rows]
    return probs / probs.sum(axis=1, keepdims=True)


def _inputs(data: Trajectories, folds: Ints, sample: Ints) -> Inputs:
    space, states = data.numbered_states()
    rows = np.arange(data.n_rows)
    frequent = (data.actions[at[0]] for at in rows_of_frequent_actions(data.actions) if len(at))
    signals = [Signal(rows, (data.actions == action) * 1.0) for action in frequent]
    return Inputs.of(space, states, folds, sample, signals)


def _popularity(data: Trajectories, sample: Ints) -> Floats:
    """Each action's share of the rows, were all of them allowed: Luce's choice model."""
    counts = sum_by(data.actions, data.row_sample_weights, data.n_actions) + 0.5
    shares = counts
    if data.allowed is not None:
        allowed, weights = data.allowed[sample] * 1.0, data.row_sample_weights[sample]
        for _ in range(20):
            shares = counts / ((weights / (allowed @ shares)) @ allowed + 1 / shares.sum())
    return shares / shares.sum()


def _counts(data: Trajectories, folds: Ints, sample: Ints) -> Model:
    """A state's counts in the other folds, plus some actions spread as they are overall and as the
    target spreads them. A target is often a variant of the behaviour policy, and if that went
    unnoticed, an action that both favour would weigh far too much wherever it is unseen."""
    states = np.zeros(data.n_rows, dtype=np.int64) if data.states is None else data.states
    weights = np.array(data.row_sample_weights)
    if data.allowed is not None:  # each set of options has counts of its own
        options = number_states(np.packbits(data.allowed, axis=1))[1]
        states = factorize(states * (options.max() + 1) + options)[1]
    own = sparse.csr_array(
        (weights, (states * N_FOLDS + folds, data.actions)),
        shape=((states.max() + 1) * N_FOLDS, data.n_actions),
    )
    totals = sum((own[fold::N_FOLDS] for fold in range(1, N_FOLDS)), own[::N_FOLDS])
    overall = _popularity(data, sample)

    def counts_at(rows: Ints) -> Floats:
        return (totals[states[rows]] - own[states[rows] * N_FOLDS + folds[rows]]).toarray()

    def prior_at(rows: Ints, likeness: float) -> Floats:
        target = data.target[rows].table if likeness else np.zeros((len(rows), 1))
        return _among_allowed(data, rows, (1 - likeness) * overall + likeness * target)

    sampled, logged = counts_at(sample), (np.arange(len(sample)), data.actions[sample])
    taken, sizes = sampled[logged], sampled.sum(axis=1)
    likenesses = LIKENESSES if data.states is not None and data.has_whole_target else (0.0,)
    priors = {likeness: prior_at(sample, likeness)[logged] for likeness in likenesses}

    def likelihood(setting: tuple[float, float]) -> float:
        strength, likeness = setting
        probs = (taken + strength * priors[likeness]) / (sizes + strength)
        return float(weights[sample] @ np.log(probs))

    def model(rows: Ints) -> Floats:
        counts = counts_at(rows) + strength * prior_at(rows, likeness)
        return counts / counts.sum(axis=1, keepdims=True)

    strength, likeness = max(product(STRENGTHS, likenesses), key=likelihood)
    return model
