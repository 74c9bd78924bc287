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
from opelab.estimators.problem import Problem, shared_by_metrics
from opelab.estimators.representation import encoded, reward_examples
from opelab.estimators.transitions import transitions
from opelab.function_classes import BestHeldOut, FunctionClass, Linear, Neural
from opelab.function_classes.base import Examples
from opelab.function_classes.basis import Basis, Regression
from opelab.function_classes.inputs import N_FOLDS, Inputs
from opelab.function_classes.learned import LearnedBasis
from opelab.policies.classifiers import Labelled, classifier

MAX_FEATURES, MAX_ROWS, MAX_NOISES = 200, 200_000, 20_000
N_JUDGES = 2000  # held-out rows, by which a fit is stopped and its ridge chosen
N_NEAR_ENDS, OTHERS_PER_END = 4, 20  # the rows that the chance of ending is learned from
IMITABLE = 0.05  # of the variance of a target's actions, the most that a fit may miss


class Fit(NamedTuple):
    """A regression of some labels, which can be asked at states off the log."""

    basis: Basis
    thetas: Floats
    residuals: Floats  # of some of its rows

    @classmethod
    def of(
        cls, kind: FunctionClass, inputs: Inputs, examples: Examples, rng: np.random.Generator
    ) -> Fit:
        """Features are learned for what a plainer fit leaves."""
        judged = replace(examples, n_of_metrics=examples.labels.shape[1] - 1, is_sequential=False)
        plain = cls._on(Linear("raw").learn(inputs, judged, rng), examples)
        left = plain.residuals / (examples.labels.std(axis=0) + 1e-300)
        left *= left.std(axis=0) > 1e-5  # rounding is nothing to learn
        found = (
            cls._on(kind.learn(inputs, replace(judged, labels=left), rng), examples)
            if left.any()
            else plain
        )
        return found._replace(residuals=found.residuals[:: len(left) // MAX_NOISES + 1])

    @classmethod
    def _on(cls, basis: Basis, examples: Examples) -> Fit:
        regression = Regression(basis, examples.points, examples.actions, examples.weights)
        solve, means = basis.solver(regression.gram, basis.reward_ridge), examples.labels.mean(0)
        thetas = np.column_stack([solve(regression.sums(x)) for x in (examples.labels - means).T])
        thetas += np.outer(basis.constant, means)
        return cls(basis, thetas, examples.labels - regression.at(thetas))

    def __call__(self, features: Floats, actions: Array) -> Floats:
        basis = self.basis
        assert isinstance(basis, LearnedBasis)
        elsewhere = basis.on(basis.inputs.off_the_log(features, actions))
        return elsewhere.rows(slice(None)).at(self.thetas, actions)


@dataclass(frozen=True, eq=False)
class Model:
    """Of one step, fitted without one fold."""

    moves: Fit
    rewards: Fit  # a column for each metric
    going_on: Callable[[Floats], Floats] | None  # its chance, given the features that were reached
    ends: Floats  # (2, features) the least and the greatest in the log

    def step(
        self, features: Floats, actions: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats | float]:
        """Where it leads, with the noise of a logged move; what it pays; and whether it goes on."""
        reached = features + self.moves(features, actions)
        chances = 1.0 if self.going_on is None else self.going_on(reached)
        noises = self.moves.residuals
        reached += noises[(rng.random(len(reached)) * len(noises)).astype(np.int64)]
        return reached.clip(*self.ends), self.rewards(features, actions), chances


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
def models(problem: Problem) -> list[Model]:
    """One without each fold. They serve any target."""
    if problem.sibling is not None:
        return models(problem.sibling)
    data, inputs, log = problem.data, encoded(problem), transitions(problem)
    is_chosen = isinstance(kind := problem.function_class, BestHeldOut)
    paid = np.column_stack([data.rewards, *data.further_metrics.values()])
    logged = inputs.space.observations(np.arange(inputs.space.size))

    def without(fold: int) -> Model:
        rng = problem.rng(f"simulator {fold}")
        rows = np.flatnonzero((problem.folds(N_FOLDS) != fold).repeat(data.lengths))
        rows = rng.permutation(rows)[:MAX_ROWS]
        leading = rows[log.following[rows] != UNKNOWN]
        changes = features_at(problem, log.following[leading]) - features_at(problem, leading)
        moves = Fit.of(
            Neural() if is_chosen else kind, inputs, _examples(problem, leading, changes), rng
        )
        rewards = Fit.of(kind, inputs, _examples(problem, rows, paid[rows]), rng)
        ends = np.array([logged.min(axis=0), logged.max(axis=0)])
        return Model(moves, rewards, _going_on(problem, moves, rows), ends)

    return side_by_side(without, range(N_FOLDS), data.n_rows)


def _examples(problem: Problem, rows: Ints, labels: Floats) -> Examples:
    """`rows` come in a random order."""
    data, held_out = problem.data, np.arange(len(rows)) < min(N_JUDGES, len(rows) // N_FOLDS)
    return Examples(rows, data.actions[rows], labels, data.row_sample_weights[rows], held_out, 1)


def _going_on(problem: Problem, moves: Fit, rows: Ints) -> Callable[[Floats], Floats] | None:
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
    reached = before + moves(before, data.actions[rows[kept]])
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
    kind = Neural() if isinstance(problem.function_class, BestHeldOut) else problem.function_class
    fit = Fit.of(kind, encoded(problem).of_states, examples, problem.rng("imitation"))
    if (
        fit.residuals.var(axis=0) > IMITABLE * labels.var(axis=0) + 1e-12 * labels.max(0) ** 2
    ).any():
        return None

    def imitation(features: Floats) -> Normal:
        mean, std = np.split(fit(features, np.zeros(len(features), np.int64)), [size], axis=1)
        return Normal(mean, std.clip(0), target.squashed_to)

    return imitation
