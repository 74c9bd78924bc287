"""Learning a problem's features from a bounded sample of its rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Array, Bools, Floats, Ints, divide, stable_order
from opelab.data.states import UNKNOWN
from opelab.estimators.bellman import Bellman
from opelab.estimators.moments import moments, reward_moments
from opelab.estimators.occupancy import Occupancy
from opelab.estimators.problem import Problem, shared, shared_by_metrics
from opelab.estimators.transitions import states_of_points, transitions
from opelab.function_classes import BestHeldOut, Linear
from opelab.function_classes.base import Examples
from opelab.function_classes.basis import Basis
from opelab.function_classes.features import FEW_INPUTS, PLANE
from opelab.function_classes.inputs import N_FOLDS, Inputs, Signal, rows_of_frequent_actions
from opelab.function_classes.periods import by_period, find_periods
from opelab.function_classes.representation import Periods, Representation
from opelab.function_classes.tabular import Table

MAX_EXAMPLES = 40_000
N_HORIZONS, N_TARGET_LABELS = 3, 4
# Iterated least squares contracts under the target's own distribution, and under the log's it need
# not. The rest of the weight stays on the log, so that no row is lost.
TARGET_SHARE = 0.9
MANY_STEPS, SMOOTH = 20, 0.25  # the second is the share of the next state that a line leaves
GUIDE = Linear("local", 512)


@shared_by_metrics
def representation(problem: Problem) -> Representation:
    data, kind = problem.data, problem.function_class
    space, _ = data.numbered_states()
    kind.check(space.shape)
    if kind.is_table_for(data):
        return _plain(data, Table(states_of_points(data), space.size, data.n_actions))
    if problem.features is not None:
        return problem.features
    if problem.sibling is not None:
        return representation(problem.sibling)
    features = _learned(problem)
    features.basis.keep_design(len(problem.candidates) or 1)
    return features


def _plain(data: Trajectories, basis: Basis) -> Representation:
    weights = None if data.sample_weights is None else data.row_sample_weights
    return Representation(basis, sample_weights=weights)


def _learned(problem: Problem) -> Representation:
    data, kind = problem.data, problem.function_class
    rng, examples = problem.rng("features"), reward_examples(problem)
    metrics = [values[examples.points] for values in data.further_metrics.values()]
    labels = np.column_stack([examples.labels, *metrics])
    examples = replace(examples, labels=labels, n_of_metrics=len(metrics))
    target = _telling_probabilities(data.target_probs, examples)
    inputs = _inputs(problem, examples, target)
    if not problem.is_sequential:
        return _plain(data, kind.learn(inputs, examples, rng))

    # A rough FQE on features that need no teaching says what better ones must predict.
    teacher = Linear("local", 1024, 0.1) if inputs.width <= PLANE else Linear("raw")
    features = _plain(data, teacher.learn(inputs, examples, rng))
    if _errors_compound(problem, inputs, examples):
        examples = replace(examples, errors_compound=True)
        guide = features.basis if inputs.width <= PLANE else GUIDE.learn(inputs, examples, rng)
        features = _emphasised(problem, features.basis, guide, examples.points)
    features = features._replace(periods=_periods(problem, inputs, examples))
    if len(features.periods.starts) > 1:
        examples = by_period(examples, features.periods.of(data.steps[examples.points]))
    weights = features.weights(examples.points) * transitions(problem).weights[examples.points]
    weighed = replace(examples, weights=divide(weights, weights.mean(), 1.0))

    hints = target[examples.points]
    if data.behavior_probs is not None and not examples.errors_compound:
        hints = np.column_stack(
            [hints, *(_tempered_ratios(data, examples.points, k) for k in (4, 8))]
        )

    def taught_by(basis: Basis) -> Examples:
        fits = _fits_to_sample(problem, features._replace(basis=basis), examples.points)
        values, *of_metrics = (_values(fit, examples.points) for fit in fits)
        labels = np.column_stack([examples.labels, hints, *(x[:, -1] for x in of_metrics), values])
        return replace(weighed, labels=labels, taught_by=taught_by)

    return features._replace(basis=kind.learn(inputs, taught_by(features.basis), rng))


def modelled(problem: Problem) -> Problem:
    """Features that take few distinct values are a table, whatever the function class."""
    data = problem.data
    is_table = problem.function_class.is_table_for(data)
    return _as_table(problem) if BestHeldOut().is_table_for(data) and not is_table else problem


@shared
def _as_table(problem: Problem) -> Problem:
    return problem.variant(function_class=BestHeldOut())


def on_episodes(problem: Problem, episodes: Bools) -> Problem:
    """The same question, of some of the episodes. The features stay as they were learned."""
    data, features = problem.data, None
    if data.space is not None and not problem.function_class.is_table_for(data):
        rows = np.flatnonzero(episodes.repeat(data.lengths))
        points = np.append(rows, data.n_rows + np.flatnonzero(episodes))
        features = representation(problem).select(rows, points)
    return problem.variant(data=data.select(episodes), features=features)


def _tempered_ratios(data: Trajectories, rows: Ints, n_steps: int) -> Floats:
    """A noisy sign of how much more the target visits each row's state than the log did: the
    product of the last action ratios, to the power that leaves it the variance of about one."""
    products = np.ones(len(rows))
    for lag in range(1, min(n_steps + 1, data.longest)):
        products *= np.where(data.steps[rows] >= lag, data.ratios[rows - lag], 1)
    tempered = products ** (2 / n_steps)
    return np.minimum(tempered, np.quantile(tempered, 0.998))


def reward_examples(problem: Problem) -> Examples:
    """In a large log they lean toward where the target goes, whose few rows matter most."""
    data, rng = problem.data, problem.rng("examples")
    rows = rng.choice(data.n_rows, min(data.n_rows, 10 * MAX_EXAMPLES), replace=False)
    if data.behavior_probs is not None and len(rows) > MAX_EXAMPLES:
        ratios = _tempered_ratios(data, rows, 4)
        rows = rows[
            np.argsort(rng.exponential(size=len(rows)) / (ratios + ratios.mean() / 3 + 1e-9))
        ]
    rows = np.sort(rows[:MAX_EXAMPLES])
    held_out = problem.folds(N_FOLDS).repeat(data.lengths)[rows] == 0
    if data.n_units < N_FOLDS:
        held_out = rows % N_FOLDS == 0
    return Examples(
        rows,
        data.actions[rows],
        data.rewards[rows, None],
        data.row_sample_weights[rows],
        held_out,
        data.n_actions,
        is_sequential=problem.is_sequential,
    )


def _telling_probabilities(probs: Array, examples: Examples) -> Array:
    """(rows, few) those of a target's that vary most."""
    variances = probs[examples.points[:: len(examples.points) // 2000 + 1]].var(axis=0)
    return probs[:, np.argsort(-variances)[: min(probs.shape[1] - 1, N_TARGET_LABELS)]]


def _inputs(problem: Problem, examples: Examples, probs: Array) -> Inputs:
    data, rows = problem.data, np.arange(problem.data.n_rows)
    folds = problem.folds(N_FOLDS).astype(np.int8)
    signals = [Signal(rows, data.rewards), *(Signal(rows, column) for column in probs.T)]
    signals += [Signal(rows, values) for values in data.further_metrics.values()]
    signals += [Signal(at, data.rewards[at]) for at in rows_of_frequent_actions(data.actions)]
    space, folds = data.numbered_states()[0], np.append(folds.repeat(data.lengths), folds)
    return Inputs.of(space, states_of_points(data), folds, examples.points, signals)


def _errors_compound(problem: Problem, inputs: Inputs, examples: Examples) -> bool:
    """They do over many steps of smooth motion in few dimensions, as in control. Noise in the moves
    would average them away."""
    following = transitions(problem).following[examples.points]
    if inputs.width > FEW_INPUTS or problem.duration(problem.data.horizon) <= MANY_STEPS:
        return False
    if not (leads_on := following != UNKNOWN).any() or not inputs.width:
        return False
    before, after = inputs[examples.points[leads_on]], inputs[following[leads_on]]
    before = np.column_stack([before, np.ones(len(before)), examples.actions[leads_on]])
    return bool(np.mean((after - before @ np.linalg.lstsq(before, after)[0]) ** 2) < SMOOTH)


def _periods(problem: Problem, inputs: Inputs, examples: Examples) -> Periods:
    """What follows a step depends on the chance of ending, and on what the target does next."""
    log, rows = transitions(problem), examples.points
    endings = log.weights[rows] * (log.following[rows] == UNKNOWN)
    # Each candidate counts alone, since opposite schedules cancel in their mean.
    targets = problem.candidates or (problem.data.target_probs,)
    may_follow_step = targets if problem.data.target_policy is None else ()
    probs = (_telling_probabilities(target, examples)[rows] for target in may_follow_step)
    labels = np.column_stack([examples.labels, endings, *probs])
    steps, rng = problem.data.steps, problem.rng("periods")
    return find_periods(inputs, steps, replace(examples, labels=labels), rng)


def _fits_to_sample(problem: Problem, features: Representation, rows: Ints) -> Iterator[Bellman]:
    """Of the reward, and then of each further metric."""
    data, log = problem.data, transitions(problem)
    rows = rows[stable_order(data.actions[rows])]
    starts = data.first_rows[:: data.n_episodes // MAX_EXAMPLES + 1]
    rewards = reward_moments(problem, features, rows)
    sums = moments(problem, features, rewards.pop(problem.metric), starts, log, rows)
    yield (fit := Bellman(problem, features, log, sums))
    for name, own in rewards.items():
        other = problem.for_metric(name)  # a fit does not keep it
        yield fit.with_rewards(other, own)


def _values(fit: Bellman, rows: Ints) -> Floats:
    """gamma V(s') at a few horizons, with V(s) itself before the last, since it has no noise."""
    problem, data = fit.problem, fit.problem.data
    steps_left = np.geomspace(1, data.horizon - 1, N_HORIZONS + 1)[1:].round().astype(np.int64)
    thetas = np.column_stack(fit.q.at(data.horizon - np.unique(steps_left)))
    following = transitions(problem).following[rows]
    values = problem.gamma * fit.lookahead.values(thetas, following.clip(0))
    values[following == UNKNOWN] = 0
    return np.insert(values, -1, fit.lookahead.values(thetas[:, -1], rows), axis=1)


def _emphasised(problem: Problem, basis: Basis, guide: Basis, sample: Ints) -> Representation:
    """The target's visits, according to the weighted averages of a local `guide`."""
    data, fit = problem.data, next(_fits_to_sample(problem, _plain(problem.data, guide), sample))
    occupancy = Occupancy(fit)
    theta = occupancy.reward_solvers[0].state_ratio(occupancy.by_period[0])
    chunks = guide.in_chunks(np.arange(data.n_rows))
    visits = np.concatenate([rows.at(theta, data.actions[at]) for at, rows in chunks])
    of_states = 1 - TARGET_SHARE + TARGET_SHARE * divide(visits, visits.mean(), 1.0)
    features = _plain(data, basis)._replace(state_emphasis=of_states)
    if data.behavior_probs is None:
        return features
    # Capped, since a regression gains nothing from one row that outweighs the rest.
    ratios = np.minimum(data.ratios, 2 * data.n_actions)
    return features._replace(action_emphasis=1 - TARGET_SHARE + TARGET_SHARE * ratios)
