"""Estimating the density of continuous actions: a regression for where they centre, and then a
mixture for each dimension's departure from that, given the earlier ones'."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from opelab.data import StateSpace, Trajectories
from opelab.data.arrays import Floats, Ints, chunks
from opelab.data.continuous import logged_range, reach
from opelab.function_classes import BestHeldOut, FunctionClass, Linear
from opelab.function_classes.action_inputs import Amounts
from opelab.function_classes.base import Examples
from opelab.function_classes.basis import Basis, Regression
from opelab.function_classes.inputs import Inputs, Signal
from opelab.policies.classifiers import is_better
from opelab.policies.mixtures import Mixture, Observed, censored_terms

MAX_ROWS, MAX_ENTRIES = 40_000, 60_000  # that the centre learns from, and all the mixtures
N_ROUNDS = 30  # of EM, where actions are clipped
N_PREDICTORS = 8  # leading inputs that the spread may depend on, and earlier dimensions likewise
LEAST_SPREAD = 1e-4  # of the actions' own


class Density:
    """With `is_rough` it is normal about a line, which is quick, and it never sees fold 0."""

    def __init__(
        self, data: Trajectories, folds: Ints, rng: np.random.Generator, *, is_rough: bool = False
    ) -> None:
        assert data.clipped_at is not None
        self._data, self._is_rough = data, is_rough
        rows = rng.permutation(np.flatnonzero(folds >= is_rough))
        self._sample = rows[: MAX_ROWS // (8 if is_rough else 1)]
        self._held_out = folds[self._sample] == 1
        self._units = Amounts.of(data.actions, self._sample)
        self._amounts = (data.actions - self._units.centre) / self._units.scale
        self.sides = 1.0 * (data.actions <= data.clipped_at[0]) - (
            data.actions >= data.clipped_at[1]
        )
        self._inputs = self._inputs_of_states(folds)
        self._centres, self._spreads = self._located(rng)

    def log_densities(self, rows: Ints, *, is_censored: bool = True) -> Floats:
        """Without `is_censored`, an action at a bound has the density that it would unclipped."""
        logs = np.zeros(len(rows))
        for at in chunks(len(rows), 8 * N_PREDICTORS):
            for dimension, (mixture, is_plain) in self._mixtures.items():
                seen = self._observed(rows[at], dimension, is_plain)
                seen = seen if is_censored else seen._replace(sides=0 * seen.sides)
                unit = self._spreads[dimension] * self._units.scale[dimension]
                logs[at] += mixture.log_density(seen) - (seen.sides == 0) * np.log(unit)
        return logs

    @property
    def reach(self) -> Floats:
        """(2, rows, dimensions) the ends of what the behaviour does at each row."""
        ends = np.empty((2, *self._amounts.shape))
        for dimension, errors in enumerate((self._amounts - self._centres).T):
            inner = errors[self.sides[:, dimension] == 0]
            own = reach((inner if len(inner) > 1 else errors)[:, None])
            ends[..., dimension] = self._centres[:, dimension] + own
        scale = np.nan_to_num(self._units.scale, posinf=0)
        low, high = ends * scale + self._units.centre
        logged, widest = logged_range(self._data.actions), reach(self._data.actions)
        return np.stack([low.clip(widest[0], logged[1]), high.clip(logged[0], widest[1])])

    def _inputs_of_states(self, folds: Ints) -> Inputs:
        data, rows = self._data, np.arange(self._data.n_rows)
        space, states = data.numbered_states() if data.space else (StateSpace(1), 0 * rows)
        signals = [Signal(rows, amounts) for amounts in self._amounts.T]
        return Inputs.of(space, states, folds, self._sample, signals)

    def _located(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The centres and the spreads about them. They are a line's, unless learned features do
        clearly better on held-out rows."""
        sample, weights = self._sample, self._data.row_sample_weights[self._sample]
        labels, testing = self._amounts[sample], self._held_out
        examples = Examples(sample, 0 * sample, labels, weights, testing, 1)
        examples = replace(examples, n_of_metrics=labels.shape[1] - 1)

        def fit_of(kind: FunctionClass) -> tuple[Basis, Floats]:
            basis = kind.learn(self._inputs, examples, rng)
            return basis, self._censored_regression(basis, weights * ~testing)[2][testing]

        if self._is_rough or not self._inputs.width or testing.all() or not testing.any():
            basis = Linear("raw").learn(self._inputs, examples, rng)
        else:
            (line, plain), (learned, richer) = fit_of(Linear("raw")), fit_of(BestHeldOut())
            basis = learned if is_better(richer, plain) else line
        thetas, spreads, _ = self._censored_regression(basis, weights)
        rows = np.arange(self._data.n_rows)
        return np.vstack([x.at(thetas, 0 * rows[at]) for at, x in basis.in_chunks(rows)]), spreads

    def _censored_regression(self, basis: Basis, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The coefficients, the spreads, and each sampled row's log-likelihood. EM puts each
        clipped action where it would be expected unclipped (Tobin, 1958)."""
        amounts, sides = self._amounts[self._sample], self.sides[self._sample]
        regression = Regression(basis, self._sample, 0 * self._sample, weights)
        solve = basis.solver(regression.gram, basis.reward_ridge)
        filled, unsure, at_bound = amounts.copy(), np.zeros(amounts.shape), sides != 0
        for _ in range(N_ROUNDS if at_bound.any() else 1):
            thetas = np.column_stack([solve(regression.sums(column)) for column in filled.T])
            centres = regression.at(thetas)
            variances = np.average((filled - centres) ** 2 + unsure, axis=0, weights=weights)
            spreads = np.sqrt(variances).clip(LEAST_SPREAD)
            z, scales = (amounts - centres) / spreads, np.broadcast_to(spreads, amounts.shape)
            logs = -z * z / 2 - np.log(spreads * (2 * np.pi) ** 0.5)
            logs[at_bound], beyond = censored_terms(z[at_bound], sides[at_bound])
            filled[at_bound] = centres[at_bound] + scales[at_bound] * beyond
            unsure[at_bound] = scales[at_bound] ** 2 * (1 + beyond * (z[at_bound] - beyond)).clip(0)
        return thetas, spreads, logs.sum(axis=1)

    @cached_property
    def _mixtures(self) -> dict[int, tuple[Mixture, bool]]:
        """For each dimension that varies, and whether it is plain: with no further predictors."""
        varying = np.flatnonzero(np.isfinite(self._units.scale)).tolist()
        most = MAX_ENTRIES // max(len(varying), 3)
        return {x: self._mixture(x, self._sample[:most], self._held_out[:most]) for x in varying}

    def _mixture(self, dimension: int, rows: Ints, testing: Ints) -> tuple[Mixture, bool]:
        chosen, best = (1, True), None
        if not self._is_rough and testing.any() and not testing.all():
            for n_components, is_plain in ((1, True), (1, False), (2, False), (4, False)):
                seen = self._observed(rows, dimension, is_plain)
                logs = Mixture.fit(seen.where(~testing), n_components).log_density(
                    seen.where(testing)
                )
                if best is None or is_better(logs, best):
                    chosen, best = (n_components, is_plain), logs
                elif n_components > 1:
                    break
        return Mixture.fit(self._observed(rows, dimension, chosen[1]), chosen[0]), chosen[1]

    def _observed(self, rows: Ints, dimension: int, is_plain: bool) -> Observed:
        data, ones = self._data, np.ones((len(rows), 1))
        errors = (self._amounts[rows] - self._centres[rows]) / self._spreads
        of_mean = of_scale = ones
        if not is_plain:
            shared = np.column_stack(
                [ones, self._centres[rows, dimension], data.steps[rows] / data.longest]
            )
            inputs = self._inputs[rows][:, :N_PREDICTORS]
            of_mean = np.hstack([shared, errors[:, :dimension][:, -N_PREDICTORS:]])
            of_scale = np.hstack([shared, inputs, np.abs(inputs)])
        width = np.ptp(self._units.ends[:, dimension]) / self._units.scale[dimension]
        log_width = float(np.log(width / self._spreads[dimension]))
        weights, sides = data.row_sample_weights[rows], self.sides[rows, dimension]
        return Observed(errors[:, dimension], sides, of_mean, of_scale, weights, log_width)
