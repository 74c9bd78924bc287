"""Judging a basis, and choosing its ridges, on examples that it did not learn from."""

import numpy as np

from opelab.data.arrays import Floats, divide
from opelab.function_classes.action_inputs import JointInputs
from opelab.function_classes.base import Examples
from opelab.function_classes.basis import Basis, Regression, Ridge
from opelab.function_classes.dense import MAX_OWN, MAX_OWN_IF_ITERATED, DenseBasis
from opelab.function_classes.features import Features
from opelab.function_classes.inputs import Inputs
from opelab.function_classes.joint import JointBasis

# From nearly exact fits to little but means. Actions differ less than states do, so noise takes
# what sets them apart first.
RIDGES = (Ridge(1, 2), Ridge(4, 20), Ridge(20, 250), Ridge(150, 4000), Ridge(1500, 100_000))
# The least ridge that is nearly the best is taken: noise averages out of a value, but not bias.
NEARLY_BEST = 1.01


def held_out_errors(basis: Basis, examples: Examples, ridges: tuple[Ridge, ...]) -> Floats:
    """(ridges, main labels) mean squared errors, as shares of the labels' variances."""
    main = examples.main_labels
    if examples.held_out.all() or not examples.held_out.any():
        return np.zeros((len(ridges), len(main)))
    basis = basis.select(examples.points)
    training, testing = np.flatnonzero(~examples.held_out), np.flatnonzero(examples.held_out)

    def errors(labels: list[int]) -> Floats:
        targets, weights = examples.standardised[:, labels], examples.weights_of(labels[0])
        regression = Regression(basis, training, examples.actions[training], weights[training])
        sums = [regression.sums(column) for column in targets[training].T]
        solvers = (basis.solver(regression.gram, ridge) for ridge in ridges)
        thetas = np.column_stack([solve(one) for solve in solvers for one in sums])
        fitted = basis.rows(testing).at(thetas, examples.actions[testing])
        squares = (fitted.reshape(len(testing), len(ridges), -1) - targets[testing, None]) ** 2
        variances = divide(weights @ targets**2, weights.sum())
        return divide(np.average(squares, axis=0, weights=weights[testing] + 1e-12), variances)

    alike = [main] if examples.reward_weights is None else [main[:1], main[1:]]
    return np.hstack([errors(labels) for labels in alike if labels])


def untuned_basis(name: str, inputs: Inputs, features: Features, examples: Examples) -> DenseBasis:
    if isinstance(inputs, JointInputs):
        return JointBasis(name, inputs, features)
    most_own = MAX_OWN_IF_ITERATED if examples.is_sequential else MAX_OWN
    return DenseBasis(name, inputs, features, examples.n_actions, most_own)


def dense_basis(
    name: str, inputs: Inputs, features: Features, examples: Examples, ridge: float | None = None
) -> DenseBasis:
    """`ridge` is a share of the features' mean square; by default it is the best held out."""
    basis = untuned_basis(name, inputs, features, examples)
    # One step's error says little of what shrinking does over many.
    ridges: tuple[Ridge, ...] = RIDGES[:1] if examples.errors_compound else RIDGES
    if ridge is not None:
        design = basis.design_of(inputs[examples.points[:2000]])
        ridges = (Ridge(1, 1).times(ridge * len(inputs) * float(np.mean(design**2))),)
    errors = held_out_errors(basis, examples, ridges)
    least = (errors <= NEARLY_BEST * errors.min(axis=0)).argmax(axis=0)
    basis.reward_ridge, basis.value_ridge = ridges[least[0]], ridges[least[-1]]
    basis.held_out_error = float(errors.min(axis=0).sum())
    return basis
