"""Estimating the behaviour policy where the log does not record it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Bools, Floats, Ints, sum_by

N_FOLDS = 5
MAX_TRAINING_ROWS = MAX_CALIBRATION_ROWS = 100_000

# From the rows to train on and the rows to predict, probabilities (predicted rows, actions).
Model = Callable[[Bools, Ints], Floats]


def with_estimated_behavior(data: Trajectories, seed: int = 0) -> Trajectories:
    """Each episode's probabilities come from a model that has not seen it."""
    rng = np.random.default_rng([seed, 4])
    if data.n_episodes >= N_FOLDS:
        fold = np.repeat(rng.permutation(data.n_episodes) % N_FOLDS, data.lengths)
    else:
        fold = rng.permutation(data.n_rows) % N_FOLDS
    sample = np.sort(rng.permutation(data.n_rows)[:MAX_CALIBRATION_ROWS])

    def cross_fit(model: Model, rows: Ints) -> Floats:
        probs = np.empty((len(rows), data.n_actions))
        for held_out in range(N_FOLDS):
            if (own := fold[rows] == held_out).any():
                probs[own] = model(fold != held_out, rows[own])
        return probs

    def likelihood(probs: Floats) -> float:
        return float(np.log(probs[np.arange(len(sample)), data.actions[sample]]).mean())

    everything = np.arange(data.n_rows)
    if data.space is None or data.space.features is None:
        method = "action counts" + (" by state" if data.space else "")
        models = [_counts(data, strength) for strength in 4.0 ** np.arange(-2, 7)]
        probs = cross_fit(max(models, key=lambda m: likelihood(cross_fit(m, sample))), everything)
    else:
        method, probs = "gradient-boosted trees", cross_fit(_trees(data, rng), everything)
        settings = [
            (power, mix) for power in (0.6, 0.8, 1, 1.2, 1.5) for mix in (1e-3, 0.03, 0.3, 1)
        ]
        overall = _frequencies(data.actions, data.n_actions)
        best = max(settings, key=lambda s: likelihood(_tempered(probs[sample], overall, *s)))
        probs = _tempered(probs, overall, *best)
    note = (
        f"The log has no propensities, so they were estimated from {method}, cross-fitted and "
        "calibrated. That is right only if the logged states hold all that the actions depended on."
    )
    return replace(data, behavior_dist=probs, behavior_is_estimated=True, notes=(*data.notes, note))


def _frequencies(actions: Ints, n_actions: int) -> Floats:
    counts = sum_by(actions, None, n_actions) + 0.5
    return counts / counts.sum()


def _counts(data: Trajectories, strength: float) -> Model:
    """Each state's counts, plus `strength` actions spread as they are overall."""
    states = np.zeros(data.n_rows, dtype=np.int64) if data.states is None else data.states
    pairs, n_pairs = states * data.n_actions + data.actions, (states.max() + 1) * data.n_actions

    def model(training: Bools, rows: Ints) -> Floats:
        counts = sum_by(pairs, training, n_pairs).reshape(-1, data.n_actions)
        overall = counts.sum(axis=0) + 0.5
        smoothed = counts[states[rows]] + strength * overall / overall.sum()
        return smoothed / smoothed.sum(axis=1, keepdims=True)

    return model


def _trees(data: Trajectories, rng: np.random.Generator) -> Model:
    from sklearn.ensemble import HistGradientBoostingClassifier

    space, states = data.numbered_states()
    features = space.observations(np.arange(space.size)).reshape(space.size, -1)

    def model(training: Bools, rows: Ints) -> Floats:
        chosen = rng.permutation(np.flatnonzero(training))[:MAX_TRAINING_ROWS]
        actions = data.actions[chosen]
        probs = np.zeros((len(rows), data.n_actions))
        if len(np.unique(actions)) < 2:
            return probs + _frequencies(actions, data.n_actions)
        trees = HistGradientBoostingClassifier(
            max_iter=40,
            learning_rate=0.15,
            max_leaf_nodes=int(np.clip(len(chosen) // 500, 4, 31)),
            l2_regularization=5.0,
            early_stopping=False,
            random_state=0,
        ).fit(features[states[chosen]], actions)
        probs[:, trees.classes_] = trees.predict_proba(features[states[rows]])
        return probs

    return model


def _tempered(probs: Floats, overall: Floats, power: float, mix: float) -> Floats:
    sharpened = probs**power
    return (1 - mix) * sharpened / sharpened.sum(axis=1, keepdims=True) + mix * overall
