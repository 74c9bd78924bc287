"""IH on features: carrying the target's mass from step to step, through moves pooled over time."""

from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, Ints, divide, offsets_of
from opelab.data.states import UNKNOWN
from opelab.estimators.back_off import backed_off
from opelab.estimators.batch_size import BatchSize, kernel_of_size
from opelab.estimators.kernel_weights import KernelWeights, Moves
from opelab.estimators.kernels import Features, Kernel, Mass
from opelab.estimators.problem import Problem
from opelab.estimators.status import Kind, NoEstimate
from opelab.estimators.step_effects import step_share
from opelab.estimators.transitions import outcome_weights, transitions

# Factors on the ridge. The last leaves plain averages, which are always stable.
STIFFNESSES = 4.0 ** np.arange(20)
# Of one episode's mass: how far its total may stray outside 0 to 1, how large its positive and
# negative parts may be together, and how little is not worth carrying on.
SLACK, MOST_VARIATION, NEGLIGIBLE = 0.1, 2.0, 1e-7
SLIGHT_EFFECT = 0.1  # of a step, as a share of the noise in its mean: too little to be fitted
# A stationary flow ends by chance, once a horizon, and so is negligible after this many.
N_HORIZONS = 17


class Flow(NamedTuple):
    """Of the mass of all episodes, through the pooled moves alone."""

    stiffness: float
    visits: Mass  # discounted, over all steps


def target_visits(problem: Problem, batch_size: BatchSize) -> tuple[Kernel, Floats]:
    """(rows,) how many of the target's discounted steps each row stands for, in one episode.

    At each step, that step's own rows take what they can of the target's mass. The rest goes to
    the rows of all steps. Where both lead is the next step's mass.
    """
    data, log, counts = problem.data, transitions(problem), problem.data.row_sample_weights
    paying, moves = _pooled(problem, batch_size, counts, log.weights, log.following)
    kernel, share = paying.kernel, step_share(problem, paying, moves.source)
    stiffness, mass = _stable_flow(problem, moves, data.horizon).stiffness, _starts(problem, kernel)
    inverse, places = moves.source.inverse(stiffness), offsets_of(data.running)
    visits, pooled, ratios = np.zeros(data.n_rows), mass.times(0), backed_off(problem).ratios
    for step in range(data.horizon):
        at = min(step, data.longest)  # past the log, a step has no rows
        rows, discount = data.rows_by_step[places[at] : places[at + 1]], problem.gamma**step
        here, following = kernel.at(rows), log.following[rows]
        own = _own_weights(here, counts[rows], ratios[rows], mass, share)
        visits[rows] = discount * own
        pooled = pooled.plus(mass.plus(here.mass(own), -1), discount)
        # Rows that were cut hand their weight to the step's others.
        own *= log.weights[rows] * divide(counts[rows].sum(), counts[rows] @ log.weights[rows])
        mass = moves.arrivals(mass.plus(here.mass(own), -1), inverse)
        mass = mass.plus(kernel.at(following).mass(own * (following != UNKNOWN)))
        if discount * kernel.variation(mass) < NEGLIGIBLE * data.n_episodes:
            break
    visits[paying.rows] += paying.of(pooled, paying.inverse(stiffness))
    return kernel, visits / data.n_episodes


def stationary_visits(problem: Problem, batch_size: BatchSize) -> tuple[Kernel, Floats]:
    """The same by one ratio for all steps, to which the horizon is only a chance of ending."""
    data, following = problem.data, np.arange(1, problem.data.n_rows + 1)
    following[data.last_rows] = UNKNOWN
    counts = data.weighted_rows(problem.discounts[data.steps])
    telling = outcome_weights(data, data.censored)
    paying, moves = _pooled(problem, batch_size, counts, telling, following)
    flow, visits = _stable_flow(problem, moves, N_HORIZONS * data.horizon), np.zeros(data.n_rows)
    visits[paying.rows] = paying.of(flow.visits, paying.inverse(flow.stiffness))
    absorbing = data.terminated * problem.gamma * problem.duration(data.horizon - data.lengths)
    n_steps = visits.sum() + visits[data.last_rows] @ absorbing
    return paying.kernel, visits * problem.duration(data.horizon) / n_steps


def _pooled(
    problem: Problem, batch_size: BatchSize, counts: Floats, telling: Floats, following: Ints
) -> tuple[KernelWeights, Moves]:
    """Weights for rewards, and the moves. A cut row has a reward, and is not `telling` of more."""
    ratios = backed_off(problem).ratios
    if not (weights := counts * telling * ratios).any():
        raise NoEstimate(Kind.UNDEFINED.because("no row with any weight says what came next"))
    kernel = kernel_of_size(problem, batch_size, weights)
    moving = KernelWeights(kernel, counts * telling, ratios)
    return KernelWeights(kernel, counts, ratios), Moves(moving, following[moving.rows])


def _starts(problem: Problem, kernel: Kernel) -> Mass:
    first_rows = problem.data.first_rows
    return kernel.at(first_rows).mass(problem.data.row_sample_weights[first_rows])


def _stable_flow(problem: Problem, moves: Moves, n_steps: int) -> Flow:
    """With the least ridge under which the mass stays close to a probability. The regression's
    weights take both signs, so iterated it can run away."""
    kernel, n = moves.source.kernel, problem.data.n_episodes
    starts = _starts(problem, kernel)
    for stiffness in STIFFNESSES:
        inverse, mass, visits = moves.source.inverse(stiffness), starts, starts
        for step in range(1, n_steps):
            mass = moves.arrivals(mass, inverse).times(problem.gamma)
            visits = visits.plus(mass)
            total, variation = mass.local.sum() / n, kernel.variation(mass) / n
            if variation < NEGLIGIBLE:
                return Flow(stiffness, visits)
            if not -SLACK <= total <= problem.gamma**step + SLACK or variation > MOST_VARIATION:
                break
        else:
            return Flow(stiffness, visits)
    raise NoEstimate(Kind.DIVERGED.because("no ridge makes the iteration stable"))


def _own_weights(
    here: Features, counts: Floats, ratios: Floats, mass: Mass, share: float
) -> Floats:
    """w_t(s) rho at one step's rows: the ratio of the target's mass to theirs, up to 1.

    As far as the step matters, by its `share` of the variance, no other step's rows will do.
    Then a ridge regression stretches these toward the whole mass.
    """
    by_landmark = divide(mass.local, here.by_landmark(counts)).clip(0, 1)
    base, total = counts * ratios, max(float(mass.local.sum()), 0.0)
    weights = base * np.sum(by_landmark[here.nearest] * here.shares, axis=1)
    if share * len(counts) > SLIGHT_EFFECT:
        # The smooth features together vary as much as the constant.
        scale = np.linalg.norm(here.smooth) / len(counts) ** 0.5
        design = np.column_stack([np.ones(len(counts)), here.smooth / scale])
        lacking = np.append(total, mass.smooth / scale) - weights @ design
        gram = (design.T * base) @ design + np.eye(len(lacking)) / share
        weights += base * (design @ np.linalg.solve(gram, lacking))
    # Any weights will do, since the pooled rows make up the difference. These cannot run away.
    return weights * min(float(divide(MOST_VARIATION * total, np.abs(weights).sum())), 1.0)
