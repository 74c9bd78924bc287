"""The model-based method: fit rewards, moves and termination, then solve the fitted MDP."""

from dataclasses import dataclass, replace

import numpy as np

from opelab.data import StateSpace
from opelab.data.arrays import Floats, Ints, divide
from opelab.data.outcomes import REWARD
from opelab.data.states import UNKNOWN
from opelab.data.target import probabilities
from opelab.estimators.base import DirectMethod
from opelab.estimators.bellman import Bellman
from opelab.estimators.fqe import FQE, q_function_of
from opelab.estimators.model_scores import model_scores, with_structural_doubt
from opelab.estimators.moments import moments, reward_moments
from opelab.estimators.problem import Problem
from opelab.estimators.representation import (
    TARGET_SHARE,
    modelled,
    representation,
    reward_examples,
    toward_target,
)
from opelab.estimators.results import QFunction, RowValues
from opelab.estimators.rollouts import has_rollouts, rests_on_rollouts, rollout_scores, start_values
from opelab.estimators.transitions import Transitions, transitions
from opelab.function_classes import FunctionClass, Linear
from opelab.function_classes.action_inputs import are_inputs
from opelab.function_classes.base import Examples
from opelab.function_classes.inputs import N_FOLDS, Inputs
from opelab.function_classes.learned import LearnedBasis
from opelab.function_classes.multivariate import Fit
from opelab.inference import Scores
from opelab.policies.classifiers import Labelled, classifier

MAX_IMAGINED, MAX_IMAGINED_ENTRIES = 60_000, 10**7  # transitions, and their features
MAX_LEARNED_MOVES = 12  # features whose moves the function class learns its own features from


@dataclass(frozen=True)
class MDP(DirectMethod):
    """Few states: the counts of moves are the model, and dynamic programming on it is FQE.

    Otherwise: a regression of the move, and Q fitted to the transitions that it imagines. Each
    keeps the noise of the row that it starts from (Buesing et al., 2019), so neither that noise's
    shape nor what the regression missed there is lost. With continuous actions: rollouts.
    """

    def fit(self, problem: Problem) -> QFunction:
        data, problem = problem.data, modelled(problem)
        if has_rollouts(problem):
            return _starting_as_rollouts(problem, problem.q_function(FQE()))
        features = representation(problem)
        leads_on = problem.is_sequential and (transitions(problem).following != UNKNOWN).any()
        # An imagined state has no step, so where moves depend on it the logged ones must serve.
        can_imagine = leads_on and not features.periods.moves_differ and not are_inputs(data)
        if not (isinstance(features.basis, LearnedBasis) and can_imagine):
            return problem.q_function(FQE())
        imagined, inputs = _imagine(problem, features.basis.inputs)
        # The imagined actions are not the logged ones, and their weights have the emphasis on them.
        features = features._replace(basis=features.basis.on(inputs), action_emphasis=None)
        rows, chosen = np.arange(data.n_rows), np.arange(len(imagined.points))
        sums = moments(
            problem,
            features,
            reward_moments(problem, features, rows)[REWARD],
            data.first_rows,
            imagined,
            chosen,
        )
        return q_function_of(Bellman(problem, features, imagined, sums))

    def scores(self, problem: Problem, value: float) -> Scores:
        if not has_rollouts(problem):
            return super().scores(problem, value)
        own = with_structural_doubt(problem, rollout_scores(problem))
        return own if rests_on_rollouts(problem) else own.checked_against(model_scores(problem))


def _starting_as_rollouts(problem: Problem, q: QFunction) -> QFunction:
    """Rollouts value the first states alone, so they set only the level of those rows."""
    first, (taken, expected) = problem.data.first_rows, map(np.copy, problem.row_values(q))
    shifts = start_values(problem) - expected[first]
    taken[first] += shifts
    expected[first] += shifts
    return QFunction(RowValues(taken, expected))


def _imagine(problem: Problem, inputs: Inputs) -> tuple[Transitions, Inputs]:
    """One step from each logged transition, for each action that either policy takes there. The
    states that these reach take the place of the points after the log's rows."""
    data, log, space = problem.data, transitions(problem), inputs.space
    assert space.features is not None
    examples = reward_examples(problem)
    compounds = representation(problem).state_emphasis is not None
    examples = replace(examples, weights=log.weights[examples.points], errors_compound=compounds)
    points, actions = _pairs_to_try(problem, examples.points[examples.weights > 0])

    reached = _next_features(problem, inputs, examples, points, actions)
    reached = reached.reshape(-1, *space.shape).astype(np.result_type(space.features, np.float32))
    wider = Inputs(
        StateSpace(
            space.size + len(points), np.vstack([space.features, reached]), None, space.columns
        ),
        np.append(inputs.states[: data.n_rows], space.size + np.arange(len(points))),
        np.append(inputs.folds[: data.n_rows], np.full(len(points), N_FOLDS)),
        inputs.encoder,
    )
    following = data.n_rows + np.arange(len(points))
    if data.target_policy is not None:
        probs = data.target_policy(reached).table
    else:
        logged = replace(examples, labels=data.target[examples.points].table, n_actions=1)
        logged = replace(logged, actions=0 * logged.actions, weights=np.ones(len(logged.points)))
        probs = _predict(problem, wider, logged, following, 0 * actions).clip(0)
    probs = divide(probs, probs.sum(axis=1, keepdims=True), 1 / data.n_actions)
    emphasis = toward_target(data.target[points].at(actions))
    weights = emphasis * log.weights[points]
    both = np.tile(points, 2), np.append(actions, data.actions[points])
    chances, as_logged = np.split(_chances_of_going_on(problem, inputs, examples, *both), 2)
    chances += (log.following[points] != UNKNOWN) - as_logged
    return Transitions(
        points, actions, following, weights, chances, data.target, probabilities(probs)
    ), wider


def _chances_of_going_on(
    problem: Problem, inputs: Inputs, examples: Examples, points: Ints, actions: Ints
) -> Floats:
    """A regression's noise, clipped at 1, would end episodes where none ever ends. So it is only
    one of a classifier's predictors."""
    going_on = transitions(problem).following[examples.points] != UNKNOWN
    # Rows weigh more where the target goes: there a small false chance adds up over the steps.
    emphasis = representation(problem).weights(examples.points, of_states=True)
    weights = examples.weights * emphasis / max(emphasis.min(), 1 - TARGET_SHARE)
    kept = weights > 0
    known, goes_on = examples.where(kept), going_on[kept]
    if goes_on.all() or not goes_on.any():
        return np.full(len(points), goes_on.all(), dtype=np.float64)
    points, actions = np.append(known.points, points), np.append(known.actions, actions)
    labelled = replace(examples, labels=1.0 * going_on[:, None], is_rough=True)
    rough = _predict(problem, inputs, labelled, points, actions)
    rough = divide(rough - rough.mean(), rough.std())
    x = np.column_stack([inputs[points], rough]).astype(np.float32)
    n, folds = len(goes_on), inputs.folds[points]
    _, predict = classifier(Labelled(x[:n], goes_on.astype(np.int64), weights[kept]), folds[:n], 2)
    return predict(x[n:], folds[n:])[:, 1]


def _pairs_to_try(problem: Problem, rows: Ints) -> tuple[Ints, Ints]:
    data, rng = problem.data, problem.rng("mdp")
    most = min(MAX_IMAGINED, MAX_IMAGINED_ENTRIES // len(data.numbered_states()[0].flat_columns))
    rows = rng.permutation(rows)[: max(10 * most // data.n_actions, 1)]
    wanted = data.target[rows].table > 0
    wanted[np.arange(len(rows)), data.actions[rows]] = True
    places, actions = np.divmod(rng.permutation(np.flatnonzero(wanted))[:most], data.n_actions)
    return rows[places], actions


def _next_features(
    problem: Problem, inputs: Inputs, examples: Examples, points: Ints, actions: Ints
) -> Floats:
    """The state, plus the predicted move, plus the error of the row's logged move. A row that ended
    its episode takes a random one's."""
    space, log = inputs.space, transitions(problem)
    emphasis = representation(problem).weights(examples.points)
    weighed = replace(examples, weights=examples.weights * emphasis, is_rough=True)
    leading = weighed.where(log.following[examples.points] != UNKNOWN)

    def features_at(at: Ints) -> Floats:
        return space.observations(inputs.states[at]).reshape(len(at), -1).astype(np.float64)

    before, after = features_at(leading.points), features_at(log.following[leading.points])
    is_number = np.array([not column.categories for column in space.flat_columns])
    left, predicted = (
        np.nan_to_num(after - before) * is_number,
        np.zeros((len(points), before.shape[1])),
    )
    asked = np.append(points, leading.points), np.append(actions, leading.actions)
    # Most of a move is a linear trend, which other features would only approximate.
    for kind in (Linear("raw", ridge=1e-8), problem.function_class):
        fitted = _predict(problem, inputs, replace(leading, labels=left), *asked, kind)
        predicted, left = predicted + fitted[: len(points)], left - fitted[len(points) :]
    donor_of_row = problem.rng("noise").integers(len(left), size=problem.data.n_rows)
    donor_of_row[leading.points] = np.arange(len(left))
    donors = donor_of_row[points]
    reached = features_at(points) + predicted + left[donors]
    reached = reached.clip(np.fmin.reduce(after), np.fmax.reduce(after))
    # A category changes, and a value goes missing or returns, when the donor's did.
    changes = np.where(is_number, np.isnan(before) != np.isnan(after), before != after)[donors]
    return np.where(changes, after[donors], np.where(is_number, reached, features_at(points)))


def _predict(
    problem: Problem,
    inputs: Inputs,
    examples: Examples,
    points: Ints,
    actions: Ints,
    kind: FunctionClass | None = None,
) -> Floats:
    """(points, labels) each label's regression, on features learned for these labels."""
    means, labels = examples.labels.mean(axis=0), examples.labels
    scaled = divide(labels - means, np.ptp(labels, axis=0))
    if not scaled.any():
        return np.tile(means, (len(points), 1))
    taught = scaled[:, np.argsort(-scaled.var(axis=0))[:MAX_LEARNED_MOVES]]
    taught_examples = replace(examples, labels=taught, is_sequential=False, taught_by=None)
    basis = (kind or problem.function_class).learn(inputs, taught_examples, problem.rng("model"))
    return Fit.on(basis, examples).at(points, actions)
