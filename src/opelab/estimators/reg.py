"""Direct model regression (Farajtabar, Chow and Ghavamzadeh, 2018)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats, divide, sum_by
from opelab.estimators.base import DirectMethod
from opelab.estimators.fqe import FQE
from opelab.estimators.problem import Problem, shared
from opelab.estimators.representation import representation
from opelab.estimators.results import QFunction, RowValues
from opelab.estimators.returns import (
    n_weighted_steps,
    normalised_returns,
    printed_returns,
    status_of_returns,
)
from opelab.estimators.status import Kind, NoEstimate
from opelab.estimators.step_blocks import Block, Correction, corrected, step_blocks, timeless
from opelab.estimators.unseen import unseen_in_table
from opelab.function_classes.basis import RATIO_RIDGE, Regression


@dataclass(frozen=True)
class Reg(DirectMethod):
    """Minimises sum gamma^t rho_0:t (R_t - Q_t(s_t, a_t))^2, R_t being the corrected return.

    Its products of ratios are heavy-tailed, so each is divided by its mean, as in step WIS. Without
    `normalise_returns` they are as the paper prints them.

    Q is each step's mean, plus a fit pooled over steps, plus a correction for each block of
    steps. In a table the last is free, so the first two matter only for unseen pairs.
    """

    normalise_returns: bool = True

    def fit(self, problem: Problem) -> QFunction:
        basis, terms = representation(problem).basis, reg_terms(problem, self.normalise_returns)
        q = timeless(problem, basis, terms.pooled, terms.means)
        q = corrected(problem, basis, q, terms.corrections)
        if terms.n_steps < problem.data.longest:
            q = _with_fqe_from(terms.n_steps, problem, q)
        status = status_of_returns(problem, normalise=self.normalise_returns)
        return replace(q, status=status, diagnostics=unseen_in_table(problem))


class RegTerms(NamedTuple):
    n_steps: int  # that are fitted
    returns: Floats  # (rows,)
    means: Floats  # (steps,)
    pooled: Floats
    corrections: list[tuple[Block, Floats]]


@shared
def reg_terms(problem: Problem, normalise: bool) -> RegTerms:
    data, basis = problem.data, representation(problem).basis
    n_steps = n_weighted_steps(problem) if normalise else data.longest
    scaled = problem.row_weights.scaled * (data.steps < n_steps)
    weights = scaled * step_factors(problem)[data.steps]
    weights *= weights.sum() / (weights @ weights or 1)  # in rows' worth, for the ridge's sake
    for each in (scaled, weights):
        each[each < np.finfo(float).tiny] = 0  # a table would divide by these, and overflow

    def by_block() -> Iterator[tuple[Block, Correction]]:
        for block in step_blocks(problem, basis.rows_per_fit):
            # Within one step the discount does not matter, and it may have underflowed.
            own = weights if block.stop - block.first > 1 else scaled
            yield block, Correction(problem, basis, block, own[block.rows])

    returns = (
        _shrunk_returns(problem, scaled, by_block()) if normalise else printed_returns(problem)
    )
    if not np.isfinite(paid := np.where(scaled > 0, scaled * returns, 0)).all():
        raise NoEstimate(Kind.UNDEFINED.because("the corrected returns overflow a float"))
    totals, sums, unweighted = (
        sum_by(data.steps, x, data.longest) for x in (scaled, paid, data.weighted_rows(returns))
    )
    means = divide(sums, totals, unweighted / data.reaching)
    errors = returns - means[data.steps]
    regression = Regression(basis, np.arange(data.n_rows), data.actions, weights)
    pooled = basis.solver(regression.gram, RATIO_RIDGE)(regression.sums(errors))
    errors -= regression.at(pooled)
    corrections = [(block, correction.fit(errors[block.rows])) for block, correction in by_block()]
    return RegTerms(n_steps, returns, means, pooled, corrections)


def _shrunk_returns(
    problem: Problem, weights: Floats, by_block: Iterator[tuple[Block, Correction]]
) -> Floats:
    """Later departures count as far as a pair keeps its share of the weight. Where a few episodes
    trade all of it, they say only who won, and a hybrid would add up that error at every step."""
    data, (first, later, excess) = problem.data, normalised_returns(problem)
    for block, correction in by_block:
        later[block.rows] /= 1 + correction.at(correction.fit(excess[block.rows])) ** 2
    # They summed to 0 over each step before they were shrunk.
    means = divide(*(sum_by(data.steps, x, data.longest) for x in (weights * later, weights)))
    return first + later - means[data.steps]


def _with_fqe_from(step: int, problem: Problem, q: QFunction) -> QFunction:
    """The loss says nothing of steps that have no weight."""
    fqe = problem.q_function(FQE())
    if isinstance(q.values, RowValues):
        is_own = problem.data.steps < step
        values = (np.where(is_own, *both) for both in zip(q.values, fqe.values, strict=True))
        return QFunction(RowValues(*values), fit=q.fit if step else fqe.fit)
    return QFunction(np.where(problem.cells.step[:, None] < step, q.values, fqe.values))


def step_factors(problem: Problem) -> Floats:
    """(steps,) from scaled row weights to gamma^t times the normalised weight."""
    return problem.step_weights.factors(problem.gamma, normalise=True)[:, 0]
