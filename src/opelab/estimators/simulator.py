"""A simulator learned from the log, for continuous actions.

Over many steps of smooth motion Q is jagged, and a fit to it errs at every step. The moves
themselves are smooth, so it is far more accurate to fit those and roll the target out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from opelab.data.arrays import Array, Bools, Floats, Ints, divide
from opelab.data.continuous import Normal
from opelab.data.states import UNKNOWN
from opelab.data.target import Target
from opelab.data.threads import side_by_side
from opelab.estimators.problem import Problem, shared_by_metrics
from opelab.estimators.representation import encoded, reward_examples
from opelab.estimators.transitions import transitions
from opelab.function_classes import BestHeldOut, FunctionClass, Neural
from opelab.function_classes.base import Examples
from opelab.function_classes.inputs import N_FOLDS
from opelab.function_classes.multivariate import Fit, mean_of
from opelab.policies.classifiers import Labelled, classifier

MAX_FEATURES, MAX_ROWS, MAX_NOISES = 200, 200_000, 20_000
N_JUDGES = 2000  # held-out rows, by which a fit is stopped and its ridge chosen
N_NEAR_ENDS, OTHERS_PER_END = 4, 20  # the rows that the chance of ending is learned from
NETWORK = Neural(depth=3, budget=6000, learning_rate=0.008)
ERROR_OF_DISAGREEMENT = 3.0  # in variance: fits of one class share most of their error
IMITABLE = 0.05  # of the variance of a target's actions, the most that a fit may miss


@dataclass(frozen=True, eq=False)
class Simulator:
    """Of one step. It takes the mean of its fits."""

    moves: list[Fit]
    rewards: list[Fit]  # with a column for each metric
    going_on: Callable[[Floats], Floats] | None  # its chance, given the features that were reached
    noises: Floats  # (many, features)
    ends: Floats  # (2, features) the least and the greatest in the log

    def step(
        self, features: Floats, actions: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats | float]:
        """Where it leads, what it pays, and the chance that the episode goes on."""
        reached = features + mean_of(self.moves, features, actions)
        chances = 1.0 if self.going_on is None else self.going_on(reached)
        reached += self.noises[rng.integers(len(self.noises), size=len(reached))]
        return reached.clip(*self.ends), mean_of(self.rewards, features, actions), chances

    @property
    def members(self) -> list[Simulator]:
        """Each fitted without one fold."""
        pairs = zip(self.moves, self.rewards, strict=True)
        return [replace(self, moves=[moves], rewards=[rewards]) for moves, rewards in pairs]


def can_simulate(problem: Problem) -> bool:
    """The features must be numbers, or categories that stay the same within an episode."""
    data, space = problem.data, problem.data.space
    if not (data.is_continuous and problem.is_sequential and data.n_units >= 2 * N_FOLDS):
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
def simulator(problem: Problem) -> Simulator:
    """It serves any target."""
    if problem.sibling is not None:
        return simulator(problem.sibling)
    data, inputs, log = problem.data, encoded(problem), transitions(problem)
    rows = problem.rng("simulator").permutation(data.n_rows)[:MAX_ROWS]
    folds = problem.folds(N_FOLDS).repeat(data.lengths)
    leading = rows[log.following[rows] != UNKNOWN]
    changes = features_at(problem, log.following[leading]) - features_at(problem, leading)

    def moves_without(fold: int) -> Fit:
        own = folds[leading] != fold
        examples = _examples(problem, leading[own], changes[own])
        return Fit.learned(
            _class_for_motion(problem), inputs, examples, problem.rng(f"moves {fold}")
        )

    moves = side_by_side(moves_without, range(N_FOLDS), data.n_rows)
    paid = np.column_stack(
        [values[rows] for values in (data.rewards, *data.further_metrics.values())]
    )
    examples = _examples(problem, rows, paid)
    basis = Fit.learned(problem.function_class, inputs, examples, problem.rng("rewards")).basis
    rewards = [Fit.on(basis, examples.where(folds[rows] != fold)) for fold in range(N_FOLDS)]
    noises = _noises(problem, moves, leading[:MAX_NOISES], changes[:MAX_NOISES])
    logged = inputs.space.observations(np.arange(inputs.space.size))
    ends = np.array([logged.min(axis=0), logged.max(axis=0)])
    return Simulator(moves, rewards, _going_on(problem, moves, rows), noises, ends)


def _class_for_motion(problem: Problem) -> FunctionClass:
    return NETWORK if isinstance(problem.function_class, BestHeldOut) else problem.function_class


def _noises(problem: Problem, moves: list[Fit], rows: Ints, changes: Floats) -> Floats:
    """What the fits leave of these moves, less the share that is their own error. Where they
    disagree they err, and to add that to a move as noise would shake what is steady."""
    fitted = np.array(
        [fit(features_at(problem, rows), problem.data.actions[rows]) for fit in moves]
    )
    left = changes - fitted.mean(axis=0)
    of_error = divide(
        ERROR_OF_DISAGREEMENT * fitted.var(axis=0, ddof=1).mean(axis=0), left.var(axis=0)
    )
    return left * np.sqrt((1 - of_error).clip(0))


def _examples(problem: Problem, rows: Ints, labels: Floats) -> Examples:
    """`rows` come in a random order."""
    data, held_out = problem.data, np.arange(len(rows)) < min(N_JUDGES, len(rows) // N_FOLDS)
    return Examples(rows, data.actions[rows], labels, data.row_sample_weights[rows], held_out, 1)


def _going_on(problem: Problem, moves: list[Fit], rows: Ints) -> Callable[[Floats], Floats] | None:
    """An episode ends by where it gets to, as when a body falls. The rows just before an end tell
    most, so only a sample of the others is kept."""
    data, log = problem.data, transitions(problem)
    rows = rows[log.weights[rows] > 0]
    if not (has_ended := log.following[rows] == UNKNOWN).any():
        return None
    steps_left = (data.lengths + data.horizon * ~data.terminated).repeat(data.lengths) - data.steps
    is_near: Bools = steps_left[rows] <= N_NEAR_ENDS
    stride = int(max(np.count_nonzero(~is_near) // (OTHERS_PER_END * has_ended.sum()), 1))
    kept = is_near | (np.arange(len(rows)) % stride == 0)
    weights = (np.where(is_near, 1.0, stride) * data.row_sample_weights[rows] * log.weights[rows])[
        kept
    ]
    before = features_at(problem, rows[kept])
    reached = before + mean_of(moves, before, data.actions[rows[kept]])
    centre, scale = reached.mean(axis=0), reached.std(axis=0)

    def standardised(features: Floats) -> Array:
        return divide(features - centre, scale).astype(np.float32)

    examples = Labelled(standardised(reached), 1 * ~has_ended[kept], weights)
    _, predict = classifier(examples, np.arange(len(weights)) % N_FOLDS, 2)
    return lambda features: predict(standardised(features), np.ones(len(features), np.int64))[:, 1]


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
