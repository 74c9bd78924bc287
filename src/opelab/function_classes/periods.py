"""Finding out whether the step matters, beyond what the state says."""

from dataclasses import replace

import numpy as np

from opelab.data.arrays import Floats, Ints, divide
from opelab.function_classes.base import Examples
from opelab.function_classes.basis import Basis, Points, Regression, Solver
from opelab.function_classes.features import Fourier
from opelab.function_classes.held_out import NEARLY_BEST, RIDGES, untuned_basis
from opelab.function_classes.inputs import Inputs
from opelab.function_classes.representation import Periods

# As shares of the longest episode. The first and last steps stand alone, since they are the ones
# that are often special.
EDGES = np.array([0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97])
FEWEST_ROWS, MOST_EXAMPLES, N_WAVES = 40, 20_000, 32
SIGNIFICANT = 2.0  # standard errors
OPTIONS = RIDGES[1:4]
# What periods must explain: of the reward's variance; and of what the state leaves unexplained in
# the chance of ending, and in the target. A step also tells of the state, and so stands in for
# what crude features miss: up to a tenth or so of a target that ignores it.
OF_REWARD, OF_ENDING, OF_TARGET = 0.01, 0.05, 0.3


def find_periods(
    inputs: Inputs, steps: Ints, examples: Examples, rng: np.random.Generator
) -> Periods:
    """The labels are the metrics, whether the episode ends, and any target probabilities."""
    examples = examples.where(np.sort(rng.permutation(len(examples.points))[:MOST_EXAMPLES]))
    steps = steps[examples.points]
    periods = Periods(_starts(steps))
    if len(periods.starts) == 1 or examples.held_out.all() or not examples.held_out.any():
        return Periods()
    waves = Fourier.draw(inputs.width, N_WAVES, rng)
    basis = untuned_basis("", inputs.select(examples.points), waves, examples)
    pooled, gains = _gains(basis, examples, periods.split(steps, np.arange(len(steps))))
    needed = np.maximum(OF_TARGET * pooled, OF_REWARD)
    ending = 1 + examples.n_of_metrics
    needed[:ending], needed[ending] = OF_REWARD, max(OF_ENDING * pooled[ending], OF_REWARD)
    if not (matters := gains.max(axis=0) > needed).any():
        return Periods()
    errors = (pooled - gains)[:, matters].sum(axis=1)
    ridge = OPTIONS[int(np.argmax(errors <= NEARLY_BEST * errors.min()))]
    return Periods(periods.starts, ridge, bool(matters[ending:].any()))


def by_period(examples: Examples, periods: Ints) -> Examples:
    """With each reward measured from its period's mean, and weighed by that period's variance. A
    period that always pays the same teaches nothing, and would only blur what the others teach."""
    rewards, counts = examples.standardised[:, 0], np.bincount(periods)
    rewards = rewards - divide(np.bincount(periods, rewards), counts)[periods]
    variances = divide(np.bincount(periods, rewards**2), counts)[periods]
    weights = divide(variances, variances.mean(), 1.0)
    labels = np.column_stack([rewards, examples.labels[:, 1:]])
    return replace(examples, labels=labels, reward_weights=weights)


def _starts(steps: Ints) -> Ints:
    longest = int(steps.max()) + 1
    wanted = np.unique([1, longest - 1, *(EDGES * longest).round()]).astype(np.int64)
    rows_before, starts = np.append(0, np.bincount(steps).cumsum()), [0]
    for start in range(1, longest) if longest <= len(EDGES) + 3 else wanted:
        since, after = rows_before[start] - rows_before[starts[-1]], len(steps) - rows_before[start]
        if min(since, after) >= FEWEST_ROWS:
            starts.append(start)
    return np.array(starts)


def _gains(basis: Basis, examples: Examples, periods: list[Points]) -> tuple[Floats, Floats]:
    """(labels,) the pooled fit's held-out error, and (ridges, labels) by how much each period's own
    correction surely lowers it."""
    rows, actions = np.arange(len(examples.points)), examples.actions
    training = examples.weights * ~examples.held_out
    parts = [Regression(basis, rows[at], actions[at], training[at]) for at in periods]

    def sums(part: Regression, labels: Floats) -> Floats:
        return np.column_stack([part.sums(label) for label in labels.T])

    def fit(solve: Solver, totals: Floats) -> Floats:
        return np.column_stack([solve(column) for column in totals.T])

    labels = [examples.standardised[at] for at in periods]
    pooled = basis.solver(sum(part.gram for part in parts), RIDGES[1])
    thetas = fit(pooled, sum(map(sums, parts, labels, strict=True), np.zeros(1)))
    squares = np.zeros(thetas.shape[1])
    gains: list[list[Floats]] = [[] for _ in OPTIONS]
    for part, own, at in zip(parts, labels, periods, strict=True):
        errors, testing = own - part.at(thetas), examples.held_out[at]
        totals, squares = sums(part, errors), squares + testing @ errors**2
        for gain, ridge in zip(gains, OPTIONS, strict=True):
            left = errors - part.at(fit(basis.solver(part.gram, ridge), totals))
            gain.append((errors**2 - left**2)[testing])
    by_row = np.array([np.vstack(gain) for gain in gains])
    noise = by_row.std(axis=1) / np.sqrt(by_row.shape[1])
    return squares / by_row.shape[1], by_row.mean(axis=1) - SIGNIFICANT * noise
