"""A simulator learned from the log, for continuous actions.

Over many steps of smooth motion Q is jagged, and a fit to it errs at every step. The moves
themselves are smooth, so it is far more accurate to fit those and roll the target out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Array, Bools, Floats, Ints, divide
from opelab.data.continuous import Normal
from opelab.data.states import UNKNOWN
from opelab.data.target import Target
from opelab.data.threads import side_by_side
from opelab.estimators.extent import Extent
from opelab.estimators.problem import Problem, shared_by_metrics
from opelab.estimators.representation import encoded, reward_examples
from opelab.estimators.transitions import transitions
from opelab.function_classes import BestHeldOut, FunctionClass, Neural
from opelab.function_classes.base import Examples
from opelab.function_classes.inputs import N_FOLDS
from opelab.function_classes.multivariate import Fit, each_on_own_rows
from opelab.policies.classifiers import Labelled, classifier

MAX_FEATURES, MAX_ROWS, N_NOISES = 200, 200_000, 20_000
N_GROUPS = 10  # of the jackknife
N_JUDGES = 2000  # held-out rows, by which a fit is stopped and its ridge chosen
N_NEAR_ENDS, OTHERS_PER_END = 4, 20  # the rows that the chance of ending is learned from
# An impact is a large error in any fit, and must not blur the smooth motion between impacts.
NETWORK = Neural(depth=3, budget=6000, learning_rate=0.008, weight_decay=0.01, robust=True)
ROWS_PER_STEP = 8  # of its training, beyond which a small log would only be learned by heart
ERROR_OF_DISAGREEMENT = 3.0  # in variance: fits of one class share most of their error
IMITABLE = 0.05  # of the variance of a target's actions, the most that a fit may miss


@dataclass(frozen=True, eq=False)
class Simulator:
    """Of one step."""

    moves: list[Fit]  # it takes their mean
    rewards: Fit  # with a column for each metric
    going_on: Callable[[Floats], Floats] | None  # its chance, given the features that were reached
    noises: Floats  # (many, features)


class Step(NamedTuple):
    """Each array starts with (simulators, rows)."""

    reached: Floats
    rewards: Floats
    going_on: Floats  # its chance


def step(
    models: list[Simulator], features: Floats, actions: Floats, rng: np.random.Generator
) -> Step:
    """Of simulators from one log, each on its own rows and all with the same luck. Together they
    take far less time than in turn."""
    fitted = each_on_own_rows([[*x.moves, x.rewards] for x in models], features, actions)
    reached = features + np.array([np.mean(own[:-1], axis=0) for own in fitted])
    chances, luck = np.ones(features.shape[:2]), rng.integers(N_NOISES, size=features.shape[1])
    for index, model in enumerate(models):
        if model.going_on is not None:
            chances[index] = model.going_on(reached[index])
        reached[index] += model.noises[luck]
    return Step(reached, np.array([own[-1] for own in fitted]), chances)


class Learned(NamedTuple):
    whole: Simulator
    refits: list[Simulator]  # on one set of features, each without a group of episodes
    extent: Extent

    @property
    def members(self) -> list[Simulator]:
        """Each with one of the whole's fits of the moves."""
        return [replace(self.whole, moves=[moves]) for moves in self.whole.moves]


def can_simulate(problem: Problem) -> bool:
    """The features must be numbers, or categories that stay the same within an episode."""
    data, space = problem.data, problem.data.space
    if not (data.is_continuous and problem.is_sequential and data.n_units >= N_GROUPS):
        return False
    if space is None or space.features is None or not 1 <= len(space.flat_columns) <= MAX_FEATURES:
        return False
    following = transitions(problem).following
    rows = np.flatnonzero(following != UNKNOWN)[:MAX_ROWS]
    if (
        len(space.shape) > 1
        or len(np.unique(problem.folds(N_FOLDS).repeat(data.lengths)[rows])) < 2
    ):
        return False
    is_category = [bool(column.categories) for column in space.flat_columns]
    before, after = (features_at(problem, at)[:, is_category] for at in (rows, following[rows]))
    return np.array_equal(before, after) and not np.isnan(space.features).any()


def features_at(problem: Problem, points: Ints) -> Floats:
    inputs = encoded(problem)
    return inputs.space.observations(inputs.states[points]).astype(np.float64)


@shared_by_metrics
def simulators(problem: Problem) -> Learned:
    """They serve any target."""
    if problem.sibling is not None:
        return simulators(problem.sibling)
    data, inputs, log = problem.data, encoded(problem), transitions(problem)
    rows = problem.rng("simulator").permutation(data.n_rows)[:MAX_ROWS]
    leading = rows[log.following[rows] != UNKNOWN]
    following = features_at(problem, log.following[leading])
    changes = following - features_at(problem, leading)
    paid = np.column_stack([x[rows] for x in (data.rewards, *data.further_metrics.values())])
    folds, groups = (problem.folds(n).repeat(data.lengths) for n in (N_FOLDS, N_GROUPS))

    def moves_without(fold: int) -> Fit:
        own, rng = folds[leading] != fold, problem.rng(f"moves {fold}")
        examples = _examples(problem, leading[own], changes[own])
        return Fit.learned(_class_for_motion(problem), inputs, examples, rng)

    moves = side_by_side(moves_without, range(N_FOLDS), data.n_rows)
    paying, moving = _examples(problem, rows, paid), _examples(problem, leading, changes)
    rewards = Fit.learned(problem.function_class, inputs, paying, problem.rng("rewards"))
    noisy, noises = _noises(problem, moves, moving)
    endings = _endings(problem, moves, rows)
    whole = Simulator(moves, rewards, endings(np.ones(data.n_rows, bool)), noises)
    refitted = (
        moves[0].without_each(moving, groups[leading]),
        rewards.without_each(paying, groups[rows]),
    )
    refits = [
        Simulator([own], pays, endings(groups != group), _without(noises, groups[noisy] == group))
        for group, (own, pays) in enumerate(zip(*refitted, strict=False))
    ]
    extent = Extent.of(features_at(problem, rows), following, changes.any(axis=0))
    return Learned(whole, refits, extent)


def _class_for_motion(problem: Problem) -> FunctionClass:
    if not isinstance(problem.function_class, BestHeldOut):
        return problem.function_class
    return replace(NETWORK, budget=min(NETWORK.budget, 500 + problem.data.n_rows // ROWS_PER_STEP))


def _noises(problem: Problem, moves: list[Fit], examples: Examples) -> tuple[Ints, Floats]:
    """Some rows, and what the fits leave of their moves, less the share that is their own
    error. Where they disagree they err, and to add that as noise would shake what is steady."""
    chances = examples.weights / examples.weights.sum()
    examples = examples.where(problem.rng("noises").choice(len(chances), N_NOISES, p=chances))
    fitted = np.array([fit.at(examples.points, examples.actions) for fit in moves])
    left = _centred(examples.labels - fitted.mean(axis=0))
    disagreement = fitted.var(axis=0, ddof=1).mean(axis=0)
    of_error = divide(ERROR_OF_DISAGREEMENT * disagreement, left.var(axis=0))
    return examples.points, left * np.sqrt((1 - of_error).clip(0))


def _without(noises: Floats, is_dropped: Bools) -> Floats:
    """Others take those places, so that one draw gives every refit nearly the same noise."""
    kept = noises.copy()
    if not is_dropped.all():
        kept[is_dropped] = np.resize(noises[~is_dropped], kept[is_dropped].shape)
    return _centred(kept)


def _centred(noises: Floats) -> Floats:
    """Their mean would add up over the steps."""
    return noises - noises.mean(axis=0)


def _examples(problem: Problem, rows: Ints, labels: Floats) -> Examples:
    """`rows` come in a random order."""
    data, held_out = problem.data, np.arange(len(rows)) < min(N_JUDGES, len(rows) // N_FOLDS)
    return Examples(rows, data.actions[rows], labels, data.row_sample_weights[rows], held_out, 1)


def _endings(
    problem: Problem, moves: list[Fit], rows: Ints
) -> Callable[[Bools], Callable[[Floats], Floats] | None]:
    """From the rows to use to the chance of going on. An episode ends by where it gets to, as when
    a body falls. The rows just before an end tell most, so only a sample of the others is kept."""
    data, log = problem.data, transitions(problem)
    rows = rows[log.weights[rows] > 0]
    if not (n_ends := np.count_nonzero(log.following[rows] == UNKNOWN)):
        return lambda usable: None
    steps_left = (data.lengths + N_NEAR_ENDS * ~data.terminated).repeat(data.lengths) - data.steps
    is_near = steps_left[rows] <= N_NEAR_ENDS
    stride = max(int(np.count_nonzero(~is_near) // (OTHERS_PER_END * n_ends)), 1)
    kept = is_near | (np.arange(len(rows)) % stride == 0)
    rows, weights = rows[kept], np.where(is_near, 1.0, stride)[kept]
    weights *= data.row_sample_weights[rows] * log.weights[rows]
    reached = features_at(problem, rows) + np.mean(
        [x.at(rows, data.actions[rows]) for x in moves], 0
    )
    centre, scale = reached.mean(axis=0), reached.std(axis=0)

    def standardised(features: Floats) -> Array:
        """With their sizes, since an episode may end on either side."""
        scores = divide(features - centre, scale)
        return np.concatenate([scores, np.abs(scores)], axis=1, dtype=np.float32)

    examples = Labelled(standardised(reached), 1 * (log.following[rows] != UNKNOWN), weights)

    def fitted_to(usable: Bools) -> Callable[[Floats], Floats]:
        own = usable[rows]
        _, predict = classifier(examples.where(own), (np.arange(len(rows)) % N_FOLDS)[own], 2)
        return lambda features: predict(standardised(features), np.ones(len(features), int))[:, 1]

    return fitted_to


@shared_by_metrics
def acting(problem: Problem) -> Callable[[Floats], Target] | None:
    """The target at any state: itself, or else a fit to its columns, if that is close."""
    data = problem.data
    if data.target_policy is not None:
        return data.target_policy
    target = data.target
    assert isinstance(target, Normal)
    examples, size = reward_examples(problem), target.mean.shape[1]
    labels = np.hstack([target.mean[examples.points], target.std[examples.points]])
    examples = replace(examples, actions=0 * examples.points, labels=labels)
    fit = Fit.learned(
        _class_for_motion(problem), encoded(problem).of_states, examples, problem.rng("imitation")
    )
    if (
        fit.residuals(examples).var(axis=0)
        > IMITABLE * labels.var(axis=0) + 1e-12 * labels.max(0) ** 2
    ).any():
        return None

    def imitation(features: Floats) -> Normal:
        mean, std = np.split(fit(features, np.zeros(len(features), np.int64)), [size], axis=1)
        return Normal(mean, std.clip(0), target.squashed_to)

    return imitation
