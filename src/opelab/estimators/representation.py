"""Learning a problem's features from a bounded sample of its rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Array, Bools, Floats, Ints, divide, stable_order
from opelab.data.states import UNKNOWN
from opelab.data.target import Everywhere, Target
from opelab.estimators.bandwidth import spread_about_target
from opelab.estimators.bellman import Bellman
from opelab.estimators.moments import moments, reward_moments
from opelab.estimators.occupancy import Occupancy
from opelab.estimators.problem import Problem, shared, shared_by_metrics
from opelab.estimators.transitions import states_of_points, transitions
from opelab.function_classes import BestHeldOut, Linear
from opelab.function_classes.action_inputs import (
    ActionEncoder,
    Amounts,
    Effects,
    JointInputs,
    are_inputs,
)
from opelab.function_classes.base import Examples
from opelab.function_classes.basis import Basis
from opelab.function_classes.features import FEW_INPUTS, PLANE, Fourier
from opelab.function_classes.inputs import N_FOLDS, Inputs, Signal, rows_of_frequent_actions
from opelab.function_classes.multivariate import Fit
from opelab.function_classes.periods import by_period, find_periods
from opelab.function_classes.representation import Periods, Representation
from opelab.function_classes.tabular import Table

MAX_EXAMPLES = 40_000
N_HORIZONS, N_TARGET_LABELS, N_STATE_WAVES = 3, 4, 32
# Iterated least squares contracts under the target's own distribution, and under the log's it need
# not. The rest of the weight stays on the log, so that no row is lost.
TARGET_SHARE = 0.9
MANY_STEPS, SMOOTH = 20, 0.25  # the second is the share of the next state that a line leaves
NEAR_TARGET, HEAVIEST = 0.5, 10.0  # a kernel, as a share of the log's spread; and a ratio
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
    if problem.sibling is not None and not are_inputs(data):  # or they must suit each target
        return representation(problem.sibling)
    features = _learned(problem)
    features.basis.keep_design(len(problem.candidates) or 1)
    return features


def _plain(data: Trajectories, basis: Basis) -> Representation:
    return Representation(basis, sample_weights=data.unequal_row_weights)


def _learned(problem: Problem) -> Representation:
    data, kind = problem.data, problem.function_class
    rng, examples = problem.rng("features"), _with_metrics(problem)
    target, inputs = target_summary(data.target, examples.points), encoded(problem)
    if not problem.is_sequential:
        return _plain(data, kind.learn(inputs, examples, rng))

    # A rough FQE on features that need no teaching says what better ones must predict.
    is_plane = inputs.width <= PLANE and not are_inputs(data)
    teacher = Linear("local", 1024, 0.1) if is_plane else Linear("raw")
    features = _plain(data, teacher.learn(inputs, examples, rng))
    if errors_compound(problem):
        examples = replace(examples, errors_compound=True)
        if data.is_continuous:
            features = _emphasised_by_ratios(problem, features.basis, examples, rng)
        else:
            guide = features.basis if is_plane else GUIDE.learn(inputs, examples, rng)
            features = _emphasised(problem, features.basis, guide, examples.points)
    features = features._replace(periods=periods(problem))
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


@shared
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
        1 if are_inputs(data) else data.n_actions,
        is_sequential=problem.is_sequential,
    )


def _with_metrics(problem: Problem) -> Examples:
    examples = reward_examples(problem)
    metrics = [values[examples.points] for values in problem.data.further_metrics.values()]
    labels = np.column_stack([examples.labels, *metrics])
    return replace(examples, labels=labels, n_of_metrics=len(metrics))


def by_action(data: Trajectories, rows: Ints) -> Ints:
    """In the order of their actions, where each one's products are taken apart."""
    return rows if are_inputs(data) else rows[stable_order(data.actions[rows])]


def target_summary(target: Target, sample: Ints) -> Array:
    """(rows, few) what tells most of how the target differs between the rows of the sample."""
    return target.summary(sample[:: len(sample) // 2000 + 1], N_TARGET_LABELS)


def _action_encoder(problem: Problem, inputs: Inputs, examples: Examples) -> ActionEncoder:
    """One of many actions is known by what it adds to each metric, and to the rest of a return."""
    data = problem.data
    if data.is_continuous:
        return Amounts.of(data.actions, examples.points)
    signals = [data.rewards, *data.further_metrics.values()]
    if problem.is_sequential:
        paid = data.rewards.cumsum()
        signals.append(paid[data.last_rows].repeat(data.lengths) - paid)
    residuals = np.column_stack(signals)
    ignoring = replace(examples, actions=0 * examples.actions, labels=residuals[examples.points])
    basis = Linear("raw").learn(inputs, ignoring, problem.rng("baseline"))
    residuals -= Fit.on(basis, ignoring).at(np.arange(data.n_rows), 0 * data.actions)
    return Effects.of(inputs, data.actions, data.n_actions, residuals)


@shared_by_metrics
def encoded(problem: Problem) -> Inputs:
    """The log's points as inputs, with their actions if those are inputs too."""
    if problem.sibling is not None:
        return encoded(problem.sibling)
    examples, data = reward_examples(problem), problem.data
    inputs = _of_states(problem, examples)
    if not are_inputs(data):
        return inputs
    encoder = _action_encoder(problem, inputs, examples)
    waves = Fourier.draw(inputs.width, N_STATE_WAVES * problem.is_sequential, problem.rng("waves"))
    return JointInputs.about(inputs, data.actions, encoder, waves)


def _of_states(problem: Problem, examples: Examples) -> Inputs:
    data, rows = problem.data, np.arange(problem.data.n_rows)
    probs = target_summary(data.target, examples.points)
    folds = problem.folds(N_FOLDS).astype(np.int8)
    signals = [Signal(rows, data.rewards), *(Signal(rows, column) for column in probs.T)]
    signals += [Signal(rows, values) for values in data.further_metrics.values()]
    if data.is_continuous:  # an input may matter only through what it does to the action's effect
        paid, acting = (x - x.mean(axis=0) for x in (data.rewards, data.actions))
        signals += [Signal(rows, paid * x) for x in acting.T[:N_TARGET_LABELS]]
    else:
        signals += [Signal(at, data.rewards[at]) for at in rows_of_frequent_actions(data.actions)]
    space, folds = data.numbered_states()[0], np.append(folds.repeat(data.lengths), folds)
    return Inputs.of(space, states_of_points(data), folds, examples.points, signals)


@shared_by_metrics
def errors_compound(problem: Problem) -> bool:
    """They do over many steps of smooth motion, as in control: in few dimensions, or under
    continuous actions. Noise in the moves would average them away."""
    data = problem.data
    if problem.duration(data.horizon) <= MANY_STEPS:
        return False
    examples, inputs = reward_examples(problem), encoded(problem).of_states
    following = transitions(problem).following[examples.points]
    if not data.is_continuous and (are_inputs(data) or inputs.width > FEW_INPUTS):
        return False
    if not (leads_on := following != UNKNOWN).any() or not inputs.width:
        return False
    before, after = inputs[examples.points[leads_on]], inputs[following[leads_on]]
    before = np.column_stack([before, np.ones(len(before)), examples.actions[leads_on]])
    return bool(np.mean((after - before @ np.linalg.lstsq(before, after)[0]) ** 2) < SMOOTH)


@shared_by_metrics
def periods(problem: Problem) -> Periods:
    """What follows a step depends on the chance of ending, and on what the target does next."""
    inputs, examples = encoded(problem), _with_metrics(problem)
    log, rows = transitions(problem), examples.points
    endings = log.weights[rows] * (log.following[rows] == UNKNOWN)
    # Each candidate counts alone, since opposite schedules cancel in their mean.
    targets = problem.candidates or (problem.data.target,)
    may_follow_step = targets if problem.data.target_policy is None else ()
    probs = (target_summary(target, rows)[rows] for target in may_follow_step)
    labels = np.column_stack([examples.labels, endings, *probs])
    steps, rng = problem.data.steps, problem.rng("periods")
    return find_periods(inputs, steps, replace(examples, labels=labels), rng)


def _fits_to_sample(problem: Problem, features: Representation, rows: Ints) -> Iterator[Bellman]:
    """Of the reward, and then of each further metric."""
    data, log = problem.data, transitions(problem)
    rows = by_action(data, rows)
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
    data = problem.data
    of_states = _visits(problem, _plain(data, guide), sample)
    features = _plain(data, basis)._replace(state_emphasis=of_states)
    if data.behavior_probs is None:
        return features
    # Capped, since a regression gains nothing from one row that outweighs the rest.
    ratios = np.minimum(data.ratios, 2 * data.n_actions)
    return features._replace(action_emphasis=toward_target(ratios))


def _emphasised_by_ratios(
    problem: Problem, basis: Basis, examples: Examples, rng: np.random.Generator
) -> Representation:
    """For continuous actions the guide sees states alone, and the ratios make its moves the
    target's."""
    data, features = problem.data, _plain(problem.data, basis)
    if data.behavior_probs is None:
        return features
    ratios = np.minimum(data.fresh_ratios(NEAR_TARGET * spread_about_target(data)), HEAVIEST)
    one_action = {
        "actions": np.zeros_like(data.steps),
        "target": Everywhere(np.ones(1), data.n_rows),
    }
    unused = dict.fromkeys(("behavior_probs", "logged_target_probs", "target_policy"))
    chain = problem.variant(data=replace(data, **one_action, **unused))  # type: ignore[arg-type]
    guide = GUIDE.learn(encoded(problem).of_states, examples, rng)
    of_states = _visits(
        chain, _plain(data, guide)._replace(action_emphasis=ratios + 1e-9), examples.points
    )
    return features._replace(state_emphasis=of_states, action_emphasis=toward_target(ratios))


def _visits(problem: Problem, guide: Representation, sample: Ints) -> Floats:
    """(rows,) emphasis on the target's, according to the weighted averages of local features."""
    data, occupancy = problem.data, Occupancy(next(_fits_to_sample(problem, guide, sample)))
    theta = occupancy.reward_solvers[0].state_ratio(occupancy.by_period[0])
    chunks = guide.basis.in_chunks(np.arange(data.n_rows))
    visits = np.concatenate([rows.at(theta, data.actions[at]) for at, rows in chunks])
    return toward_target(divide(visits, visits.mean(), 1.0))


def toward_target(ratios: Floats) -> Floats:
    return 1 - TARGET_SHARE + TARGET_SHARE * ratios
