"""A regression of several labels, which can be asked at states off the log."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from opelab.data.arrays import Array, Floats, Ints, divide
from opelab.function_classes.base import Examples, FunctionClass
from opelab.function_classes.basis import Basis, Moment, Regression
from opelab.function_classes.dense import DenseBasis
from opelab.function_classes.held_out import RIDGES
from opelab.function_classes.inputs import Inputs
from opelab.function_classes.joint import JointBasis, values_of
from opelab.function_classes.learned import LearnedBasis
from opelab.function_classes.linear import Linear

ROUNDING = 1e-5  # of a label's spread, in single precision
LEFT_IF_CURVED = 0.1  # of the variance that a line leaves


class Fit(NamedTuple):
    basis: Basis
    thetas: Floats  # (size, labels)
    is_about_trend: bool  # its ridge draws it toward the fit without features, not the mean

    @classmethod
    def learned(
        cls, kind: FunctionClass, inputs: Inputs, examples: Examples, rng: np.random.Generator
    ) -> Fit:
        """Its features and their ridge are chosen for what a trend leaves."""
        judged = replace(examples, n_of_metrics=examples.labels.shape[1] - 1, is_sequential=False)
        plain = cls.on(Linear("raw").learn(inputs, judged, rng), examples, is_about_trend=True)
        left = divide(_left_by_trend(plain, inputs, examples), examples.labels.std(axis=0))
        if not (left := left * (left.std(axis=0) > ROUNDING)).any():
            return plain
        basis = kind.learn(inputs, replace(judged, labels=left), rng)
        return cls.on(basis, examples, is_about_trend=True)

    @classmethod
    def on(cls, basis: Basis, examples: Examples, *, is_about_trend: bool = False) -> Fit:
        means = examples.labels.mean(axis=0)
        return _solved(basis, *_moments(basis, examples, means), means, is_about_trend)

    def without_each(self, examples: Examples, groups: Ints) -> list[Fit]:
        """On the same features, without each group of the examples in turn."""
        means = examples.labels.mean(axis=0)
        parts = [
            _moments(self.basis, examples.where(groups == x), means)
            for x in range(groups.max() + 1)
        ]
        gram, sums = map(sum, zip(*parts, strict=True))
        return [
            _solved(self.basis, gram - own[0], sums - own[1], means, self.is_about_trend)
            for own in parts
        ]

    def at(self, points: Ints, actions: Array) -> Floats:
        """(points, labels)."""
        chunks = self.basis.in_chunks(points)
        return np.vstack([rows.at(self.thetas, actions[at]) for at, rows in chunks])

    def residuals(self, examples: Examples) -> Floats:
        return examples.labels - self.at(examples.points, examples.actions)

    def __call__(self, features: Floats, actions: Array) -> Floats:
        """The same at other states."""
        assert isinstance(self.basis, LearnedBasis)
        elsewhere = self.basis.on(self.basis.inputs.off_the_log(features, actions))
        return elsewhere.rows(slice(None)).at(self.thetas, actions)


def _left_by_trend(plain: Fit, inputs: Inputs, examples: Examples) -> Floats:
    """Of a line, or of the inputs' products too where they tell nearly all. Elsewhere they swing
    widely at rare states, and the features would be spent on undoing that."""
    design = np.column_stack([inputs[examples.points], np.ones(len(examples.points))])
    slopes = np.linalg.lstsq(design.T @ design, design.T @ examples.labels)[0]
    straight, curved = examples.labels - design @ slopes, plain.residuals(examples)
    return np.where(curved.var(axis=0) < LEFT_IF_CURVED * straight.var(axis=0), curved, straight)


def _moments(basis: Basis, examples: Examples, means: Floats) -> tuple[Moment, Floats]:
    regression = Regression(basis, examples.points, examples.actions, examples.weights)
    return regression.gram, np.array([regression.sums(x) for x in (examples.labels - means).T])


def _solved(basis: Basis, gram: Moment, sums: Floats, means: Floats, is_about_trend: bool) -> Fit:
    solve = basis.solver(gram, basis.reward_ridge)
    columns = map(solve, sums)
    if is_about_trend and isinstance(basis, DenseBasis):
        trends = map(basis.without_features().solver(gram, RIDGES[0]), sums)
        columns = map(solve.near, trends, sums, strict=True)
    thetas = np.column_stack(list(columns)) + np.outer(basis.constant, means)
    return Fit(basis, thetas, is_about_trend)


def each_on_own_rows(
    fits: list[list[Fit]], features: Floats, actions: Floats
) -> list[list[Floats]]:
    """Group k of the fits at features[k] and actions[k]. All have the same joint inputs, and those
    with one basis share the work on it."""
    bases = {id(fit.basis): cast(JointBasis, fit.basis) for group in fits for fit in group}
    inputs = next(iter(bases.values())).inputs
    encoded = inputs.off_the_log(np.concatenate(features), np.concatenate(actions))[:]
    encoded, designs = encoded.reshape(*features.shape[:2], -1), {}
    for key, basis in bases.items():
        own = [k for k, group in enumerate(fits) if any(fit.basis is basis for fit in group)]
        design = basis.design_of(np.concatenate(encoded[own]))
        designs[key] = dict(zip(own, np.split(design, len(own)), strict=True))
    return [
        [values_of(designs[id(fit.basis)][k], fit.thetas) for fit in group]
        for k, group in enumerate(fits)
    ]
