"""The chance of each action given features: a logistic regression, and trees for what it misses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opelab.data.arrays import Array, Floats, Ints
from opelab.data.threads import FEWEST_ROWS
from opelab.function_classes.inputs import N_FOLDS
from opelab.function_classes.trees import PATIENCE, QUIET

PENALTIES = (3000.0, 300.0, 30.0, 3.0, 0.1, 0.003)  # in rows' worth, tried in this order
EXPLORATION = (1e-6, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4)  # shares spread evenly over the actions
SIGNIFICANT = 2.0  # standard errors by which a richer model must do better on held-out rows
MAX_ACTIONS_FOR_TREES, MAX_ROWS_FOR_TREES, MAX_ROUNDS = 32, 50_000, 60


class Labelled(NamedTuple):
    x: Array
    y: Ints
    weights: Floats  # about 1

    def where(self, chosen: Array) -> Labelled:
        return Labelled(self.x[chosen], self.y[chosen], self.weights[chosen])


def classifier(
    rows: Labelled, folds: Ints, n_actions: int
) -> tuple[str, Callable[[Array, Ints], Array]]:
    """Its name, and its probabilities for any predictors and their folds.

    The regression has few parameters, and fitted to all rows it balances them better than the true
    probabilities would. Trees could memorise a row, so each fold has its own.
    """
    held_out = folds == 0
    if held_out.all() or not held_out.any():
        return "the actions' frequencies", lambda x, _: np.full((len(x), n_actions), 1 / n_actions)
    penalty, partial = _best_penalty(
        rows.where(~held_out), checks := rows.where(held_out), n_actions
    )
    weights = _logistic(rows, penalty, partial)
    plain = _scores(checks.x, partial)
    exploration, fit = _best_exploration(plain, checks)

    if 2 <= n_actions <= MAX_ACTIONS_FOR_TREES:
        first = _boost(rows, _scores(rows.x, partial), held_out, None)
        boosted = plain + first.predict(checks.x, raw_score=True, num_threads=1)
        richer_exploration, richer = _best_exploration(boosted, checks)
        if is_better(richer, fit):
            start, n_rounds = _scores(rows.x, weights), first.best_iteration
            others = [_boost(rows, start, folds == fold, n_rounds) for fold in range(1, N_FOLDS)]
            models = [(partial, first), *((weights, trees) for trees in others)]
            return "a logistic regression and cross-fitted boosted trees", lambda x, folds: _mixed(
                _boosted_scores(x, folds, models), richer_exploration
            )
    return "a logistic regression", lambda x, _: _mixed(_scores(x, weights), exploration)


def _scores(x: Array, weights: Floats) -> Array:
    single = weights.astype(np.float32)
    return x @ single[:-1] + single[-1]


def _softmax(scores: Array) -> Array:
    # Sums over few columns are slow, and so is transposing many.
    by_action = np.ascontiguousarray(scores.T) if scores.shape[1] < 32 else scores.T
    odds = np.exp(by_action - by_action.max(axis=0))
    return (odds / odds.sum(axis=0)).T


def _mixed(scores: Array, exploration: float) -> Floats:
    return (1 - exploration) * _softmax(scores.astype(np.float64)) + exploration / scores.shape[1]


def _logistic(examples: Labelled, penalty: float, start: Floats) -> Floats:
    """(inputs + 1, actions) the weights, with the intercepts last."""
    from scipy.optimize import minimize

    x, y, importance = examples
    rows, counts = np.arange(len(y)), np.bincount(y, importance, start.shape[1])
    penalties = np.append(np.full(x.shape[1], penalty), 1e-3)[:, None]
    # Each weight is measured in its standard error, which makes the loss nearly round.
    units = 1 / np.sqrt(counts * (1 - counts / counts.sum()) + 1 + penalties)

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(start.shape) * units
        errors = _softmax(_scores(x, weights))
        cost = -importance @ np.log(errors[rows, y] + 1e-30)
        errors[rows, y] -= 1
        errors *= importance[:, None]
        slope = np.vstack([x.T @ errors, errors.sum(axis=0)]) + penalties * weights
        return cost + np.sum(penalties * weights**2) / 2, (slope * units).ravel()

    stop = {"maxiter": 60, "gtol": 0.02, "ftol": 1e-7}
    best = minimize(loss, (start / units).ravel(), jac=True, method="L-BFGS-B", options=stop).x
    return best.reshape(start.shape) * units


def _best_penalty(training: Labelled, held_out: Labelled, n_actions: int) -> tuple[float, Floats]:
    """It is lowered for as long as held-out rows gain. Also the fit without those rows."""
    weights = np.zeros((training.x.shape[1] + 1, n_actions))
    weights[-1] = np.log(np.bincount(training.y, training.weights, n_actions) + 0.5)
    best = -np.inf, PENALTIES[0], weights
    for penalty in PENALTIES:
        weights = _logistic(training, penalty, weights)
        likelihood = _best_exploration(_scores(held_out.x, weights), held_out)[1].sum()
        if likelihood <= best[0]:
            break
        best = likelihood, penalty, weights
    return best[1:]


def _best_exploration(scores: Array, rows: Labelled) -> tuple[float, Floats]:
    """The least share, unless a greater one is clearly better; and each row's log-likelihood."""
    logged = _softmax(scores)[np.arange(len(rows.y)), rows.y].astype(np.float64)
    fits = {
        share: rows.weights * np.log((1 - share) * logged + share / scores.shape[1])
        for share in EXPLORATION
    }
    best = max(EXPLORATION, key=lambda share: fits[share].sum())
    # Twice the gain in log-likelihood is a squared standard score.
    is_clear = 2 * (fits[best] - fits[EXPLORATION[0]]).sum() > SIGNIFICANT**2
    share = best if is_clear else EXPLORATION[0]
    return share, fits[share]


def is_better(fit: Floats, other: Floats) -> bool:
    gains = fit - other
    return bool(gains.sum() > SIGNIFICANT * gains.std() * len(gains) ** 0.5 + 1)


def _boost(examples: Labelled, start: Array, held_out: Array, n_rounds: int | None) -> Any:
    """Without `n_rounds`, until the held-out rows gain no more."""
    import lightgbm

    settings = {"objective": "multiclass", "num_class": start.shape[1], "learning_rate": 0.4}
    settings |= {"num_leaves": 6, "lambda_l2": 1.0, "max_delta_step": 4.0, **QUIET}

    def rows(chosen: Array, like: Any = None) -> Any:
        at = np.flatnonzero(chosen)[:MAX_ROWS_FOR_TREES]
        x, y, weights = examples.where(at)
        return lightgbm.Dataset(x, y, like, weights, init_score=start[at], params=settings)

    training = rows(~held_out)
    if n_rounds is not None:
        return lightgbm.train(settings, training, n_rounds)
    settings |= {"early_stopping_round": PATIENCE}
    return lightgbm.train(settings, training, MAX_ROUNDS, valid_sets=[rows(held_out, training)])


def _boosted_scores(x: Array, folds: Array, models: list[tuple[Floats, Any]]) -> Array:
    scores = np.empty((len(x), models[0][0].shape[1]))
    n_threads = 1 if len(x) < FEWEST_ROWS else 0  # 0 is all, and they spin between small calls
    for fold, (weights, trees) in enumerate(models):
        if (own := folds == fold).any():
            boosts = trees.predict(x[own], raw_score=True, num_threads=n_threads)
            scores[own] = _scores(x[own], weights) + boosts
    return scores
