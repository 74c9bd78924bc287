"""Between the debiased model and WDR: each Bellman error weighed by its last k action ratios.

    mean V(s_0) + sum_t gamma^t mean(w(s_t-k+1) rho_t-k+1:t (r_t + gamma V(s_t+1) - Q(s_t, a_t)))

The state ratio w answers only for what came before those k steps. So as k grows, less rests on the
model and on the state being Markov (Yuan, Chandak, Giguere, Thomas and Niekum, 2021).
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, Ints, compiled, divide, norm
from opelab.estimators.bandwidth import (
    WIDER,
    best_bandwidth,
    jumps_near,
    smoothing_bias,
    widest_bandwidth,
)
from opelab.estimators.correction import extreme_influence
from opelab.estimators.cross_fitting import nuisances
from opelab.estimators.problem import Problem, shared
from opelab.estimators.transitions import outcome_weights
from opelab.function_classes.inputs import N_FOLDS
from opelab.inference import Margins, Scores

FEWEST_EFFECTIVE = 10  # episodes: with fewer, the weights have given out


class Corrector:
    """The cross-fitted model, corrected by any weights on the last k actions."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._found = problem, nuisances(problem)
        data, values = problem.data, self._found.values
        self.starts, self._errors = values.start_terms(data), values.errors(data, problem.gamma)
        self._known = data.weighted_rows(outcome_weights(data, data.censored))
        self._state_ratios, self._weights = self._found.state_ratios, np.empty(data.n_rows)
        if data.sample_weights is not None:
            self._state_ratios = self._state_ratios / data.row_sample_weights

    def __call__(self, products: Floats, k: int = 1) -> Scores:
        data, running, weights = self._problem.data, self._found.running.clip(0), self._weights
        sums, squares = _weigh(data.offsets, k, products, self._state_ratios, self._known, weights)
        # Each step's weights sum to the chance that the target takes that step.
        scales = divide(running, sums) * data.n_episodes
        size = float(divide(running.sum(), running @ divide(squares, sums**2, 1.0), 1.0))
        typical = float(scales**2 @ squares / (scales @ sums or 1))
        extreme = extreme_influence(self._problem, typical, self._found.reward_errors)
        terms = self.starts + _corrections(data.offsets, weights, scales, self._errors)
        return Scores.of(terms, size, extreme, data.clusters)


def multistep_scores(problem: Problem) -> Iterator[tuple[int, Scores]]:
    """For k = 1, 2, 4, ... short of the longest episode, until the weights give out."""
    data, corrected = problem.data, Corrector(problem)
    bandwidth, smoothing = (
        kernel_for_errors(problem)[:2] if data.needs_kernel else (None, Margins())
    )
    products, k = data.fresh_ratios(bandwidth), 1
    while k == 1 or k < data.longest:
        scores = corrected(products, k)
        if not (scores.effective_size >= FEWEST_EFFECTIVE or k == 1):
            return
        # Where large errors are rare, the heavy rows may all have missed them and so look steady.
        # One step's weights are even enough to show the errors' spread.
        deviations = scores.influence - (corrected.starts - corrected.starts.mean())
        spread = norm(deviations) * math.sqrt(scores.effective_size)
        if k == 1:
            least_spread = spread
        elif 0 < spread < least_spread:
            scores = scores.widened(scores.influence + (least_spread / spread - 1) * deviations)
        yield k, replace(scores, bias=smoothing).allowing_for(problem.folds(N_FOLDS))
        _double(data.offsets, k, products)
        k *= 2


class Kernel(NamedTuple):
    """About a deterministic target. It smooths only the model's errors, so has its own width."""

    bandwidth: Floats
    bias: Margins
    narrowing: Scores  # what it adds to a correction by the widest


@shared
def kernel_for_errors(problem: Problem) -> Kernel:
    data, corrected = problem.data, Corrector(problem)

    def at(bandwidth: Floats) -> Scores:
        return corrected(data.fresh_ratios(bandwidth))

    jumps = jumps_near(
        data, nuisances(problem).values.advantages(data, problem.gamma), problem.gamma
    )
    bandwidth = best_bandwidth(widest := widest_bandwidth(data), at, jumps)
    own = at(bandwidth)
    bias = smoothing_bias(own, at(WIDER * bandwidth).value, bandwidth, jumps)
    return Kernel(bandwidth, bias, replace(own.minus(at(widest)), extreme=own.extreme))


@compiled
def _weigh(
    offsets: Ints, k: int, products: Floats, state_ratios: Floats, known: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Fills `weights`, and returns their sums and squares by step."""
    sums, squares = np.zeros((2, np.diff(offsets).max()))
    for episode in range(len(offsets) - 1):
        first = offsets[episode]
        for row in range(first, offsets[episode + 1]):
            before = max(state_ratios[row - k + 1], 0.0) if row - k + 1 > first else 1.0
            weights[row] = before * products[row] * known[row]
            sums[row - first] += weights[row]
            squares[row - first] += weights[row] ** 2
    return sums, squares


@compiled
def _corrections(offsets: Ints, weights: Floats, scales: Floats, errors: Floats) -> Floats:
    totals = np.zeros(len(offsets) - 1)
    for episode in range(len(totals)):
        for row in range(offsets[episode], offsets[episode + 1]):
            totals[episode] += scales[row - offsets[episode]] * weights[row] * errors[row]
    return totals


@compiled
def _double(offsets: Ints, k: int, products: Floats) -> None:
    """From products of the last k ratios to those of the last 2k."""
    for episode in range(len(offsets) - 1):
        for row in range(offsets[episode + 1] - 1, offsets[episode] + k - 1, -1):
            products[row] *= products[row - k]
