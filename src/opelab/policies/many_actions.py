"""Estimated propensities for more actions than can be scored at every row."""

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Floats, Ints, chunks, factorize, sum_by
from opelab.function_classes import BestHeldOut
from opelab.function_classes.features import LEADING_INPUTS
from opelab.function_classes.inputs import N_FOLDS, Inputs, Signal
from opelab.policies.classifiers import Labelled, classifier

N_GROUPS, N_ROUNDS, MAX_ROWS = 48, 15, 100_000


def logged_propensities(
    data: Trajectories, folds: Ints, rng: np.random.Generator
) -> tuple[str, Floats]:
    """The method in words, and the probability of each logged action. On features that is the
    chance of its group, of actions that are taken in like states, times its share of the group."""
    weights = np.array(data.row_sample_weights)
    if data.space is None or BestHeldOut().is_table_for(data):
        states = np.zeros(data.n_rows, np.int64) if data.states is None else data.states
        pairs = factorize(states * data.n_actions + data.actions)[1]
        method = "action counts" + " by state" * (data.space is not None)
        return method, _shares(pairs, states, weights)
    sample, rows = rng.permutation(data.n_rows)[:MAX_ROWS], np.arange(data.n_rows)
    counts = sum_by(data.actions, weights, data.n_actions)
    space, states = data.numbered_states()
    inputs = Inputs.of(space, states, folds, sample, [Signal(rows, np.log(counts[data.actions]))])
    logged = np.empty(data.n_rows)
    for half in (0, 1):  # a row's own state must have no say in its action's group
        own, others = (np.flatnonzero(folds % 2 == x) for x in (half, 1 - half))
        groups = _groups(inputs.select(others), data.actions[others], data.n_actions, rng)[
            data.actions
        ]
        taught = sample[folds[sample] % 2 == half]
        examples = Labelled(inputs[taught], groups[taught], weights[taught])
        method, classify = classifier(examples, taught % N_FOLDS, N_GROUPS)
        logged[own] = _shares(data.actions, groups, weights)[own]
        for at in (own[run] for run in chunks(len(own), max(N_GROUPS, inputs.width))):
            logged[at] *= classify(inputs[at], at % N_FOLDS)[np.arange(len(at)), groups[at]]
    return f"{method} on {N_GROUPS} groups of actions", logged


def _shares(parts: Ints, wholes: Ints, weights: Floats) -> Floats:
    return np.bincount(parts, weights)[parts] / np.bincount(wholes, weights)[wholes]


def _groups(inputs: Inputs, actions: Ints, n_actions: int, rng: np.random.Generator) -> Ints:
    """(actions,) by k-means on the mean inputs that each was taken at."""
    runs, counts = chunks(len(actions), inputs.width), np.bincount(actions, minlength=n_actions)
    sums = np.sum(
        [sum_by(actions[x], inputs[x][:, :LEADING_INPUTS] * 1.0, n_actions) for x in runs], 0
    )
    means = sums / (counts[:, None] + 1)
    centres = means[rng.choice(n_actions, N_GROUPS, p=counts / counts.sum())]
    for _ in range(N_ROUNDS):
        groups = np.argmin((centres**2).sum(axis=1) - 2 * means @ centres.T, axis=1)
        centres = sum_by(groups, sums, N_GROUPS) / (sum_by(groups, counts, N_GROUPS)[:, None] + 1)
    return groups
