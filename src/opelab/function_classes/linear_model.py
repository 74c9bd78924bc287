"""Closed-form fits on given features: the linear class, and the neural class's last layer."""

import copy
from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse

from opelab.data.arrays import Array, Floats, Ints, divide
from opelab.function_classes.base import Approximator, Regression
from opelab.function_classes.features import Design, Features
from opelab.function_classes.fitted import Term
from opelab.function_classes.losses import CrossEntropy, Moments, Quadratic, Squares

Solve = Callable[[Floats], Floats]
ROWS_PER_COEFFICIENT = 10


class LinearModel(Approximator):
    """Least squares with a ridge, which is `ridge` times the features' own curvature."""

    tolerance = 1e-5
    has_limited_capacity = True

    def __init__(self, observations: Array, features: Features, ridge: float) -> None:
        super().__init__()
        self._observations, self._ridge = observations, ridge
        self.use(features)

    def use(self, features: Features) -> None:
        self._features, self._design = features, features(self._observations)

    def fresh(self) -> Approximator:
        other = copy.copy(self)
        Approximator.__init__(other)
        return other

    def block_rows(self, n_outputs: int) -> int:
        return ROWS_PER_COEFFICIENT * min(self._design.shape) * n_outputs

    def regression(self, weights: Floats) -> Regression:
        """The mean, plus a first fit that is safe where data is thin, plus each output's rest.

        A conditional mean lies within the range of the targets, so the result is held there.
        """
        design, seen = self._design, np.flatnonzero(weights)
        weights = divide(weights, weights.sum())
        grams = [_gram(design, column) for column in weights.T]
        first_fit = self._first_fit(weights, grams)
        solvers = [self._solver(gram) for gram in grams]

        def fit(targets: Floats) -> Floats:
            known = targets.take(seen) if len(seen) else np.zeros(1)
            mean, low, high = float(np.vdot(weights, targets)), known.min(), known.max()
            moments = _times(design.T, weights * (targets - mean))
            coefficients = first_fit(moments)
            for k, (gram, solve) in enumerate(zip(grams, solvers, strict=True)):
                coefficients[:, k] += solve(moments[:, k] - gram @ coefficients[:, k])
            self.terms = [Term(self._features, coefficients, mean, low, high)]
            free = _times(design, coefficients) + mean
            outputs = free.clip(low, high)
            self.overshoot = np.vdot(weights, np.abs(free - outputs))
            self.losses.append(np.vdot(weights, (outputs - targets) ** 2))
            return outputs

        return fit

    def fit(self, loss: Squares) -> Floats:
        known = loss.targets[loss.weights > 0]
        if not len(known) or known.min() < known.max():
            return super().fit(loss)
        # Many problems pay the same at every step, and that needs no factorisation.
        constant, shape = float(known[0]), (self._design.shape[1], loss.targets.shape[1])
        self.terms = [Term(self._features, np.zeros(shape), constant)]
        return np.full(loss.targets.shape, constant)

    def correction(self, weights: Floats, states: Ints) -> Regression:
        design = self._design[states]
        solvers = [self._solver(_gram(design, column)) for column in weights.T]

        def fit(targets: Floats) -> Floats:
            moments = _times(design.T, weights * targets)
            coefficients = [solve(m) for solve, m in zip(solvers, moments.T, strict=True)]
            return self._keep(design, np.column_stack(coefficients))

        return fit

    def minimise(self, loss: Quadratic | Moments, states: Ints) -> Floats:
        design = self._design[states]
        if isinstance(loss, Moments):
            mixed = loss.matrix @ design
            mixed = mixed.toarray() if sparse.issparse(mixed) else mixed
            fitted = self._keep(
                design, _ridge_solution(mixed, loss.targets, self._ridge / 100)[:, None]
            )
            return np.maximum(fitted, loss.floor)
        outputs = range(loss.slope.shape[1])
        blocks = [[_gram(design, loss.hessian[:, a, b]) for b in outputs] for a in outputs]
        gram = sparse.block_array(blocks) if sparse.issparse(design) else np.block(blocks)
        solution = self._solver(gram)((design.T @ loss.slope).T.ravel())
        return self._keep(design, solution.reshape(len(outputs), -1).T)

    def classify(self, loss: CrossEntropy) -> sparse.csr_array:
        """Softmax regression for each action, with a normal prior of scale 10."""
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        design = self._design
        counts = loss.counts.toarray().reshape(design.shape[0], -1, loss.counts.shape[1])
        totals, base = counts.sum(axis=2, keepdims=True), np.log(counts.sum(axis=(0, 1)) + 1e-9)

        def log_probs(flat: Floats) -> Floats:
            scores = design @ flat.reshape(design.shape[1], -1)
            return log_softmax(scores.reshape(counts.shape) + base, axis=2)

        def cost(flat: Floats) -> tuple[float, Floats]:
            logs = log_probs(flat)
            slope = design.T @ (totals * np.exp(logs) - counts).reshape(len(counts), -1)
            return flat @ flat / 200 - np.vdot(counts, logs), slope.ravel() + flat / 100

        start = np.zeros(design.shape[1] * counts[0].size)
        best = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 60}).x
        return sparse.csr_array(np.exp(log_probs(best)).reshape(loss.counts.shape))

    def density_ratio(self, weights: Floats) -> Regression:
        design = self._design
        solvers = [self._solver(_gram(design, column)) for column in weights.T]

        def ratio(wanted: Floats) -> Floats:
            totals = _times(design.T, wanted).T
            coefficients = [solve(total) for solve, total in zip(solvers, totals, strict=True)]
            ratios = _times(design, np.column_stack(coefficients))
            ratios = ratios.clip(0, ratios.max(where=weights > 0, initial=0))
            return ratios * (wanted.sum() / (np.vdot(weights, ratios) or 1))  # mass is conserved

        return ratio

    def _keep(self, design: Design, coefficients: Floats) -> Floats:
        self.terms = [Term(self._features, coefficients)]
        return _times(design, coefficients)

    def _first_fit(self, weights: Floats, grams: list[Design]) -> Solve:
        """One fit for all outputs: what the data says of the state."""
        solve = self._solver(sum(grams[1:], grams[0]))
        return lambda moments: np.tile(solve(moments.sum(axis=1))[:, None], len(grams))

    def _solver(self, gram: Design) -> Solve:
        size = np.trace(gram) / len(gram)
        if not size > 0:
            return np.zeros_like
        factor = linalg.cho_factor(gram / size + self._ridge * np.eye(len(gram)))
        return lambda moments: linalg.cho_solve(factor, moments / size, check_finite=False)


def _gram(design: Design, weights: Floats) -> Design:
    used = np.flatnonzero(weights)
    rows = design[used].astype(np.float64, copy=False)
    if sparse.issparse(rows) or weights.min() < 0:
        return rows.T @ (rows * weights[used, None])
    rows *= np.sqrt(weights[used, None])
    return rows.T @ rows  # BLAS knows that this is symmetric


def _times(design: Design, columns: Floats) -> Floats:
    """The product, in the design's own precision whatever the scale of `columns`."""
    if design.dtype == np.float64:
        return design @ columns
    unit = max(columns.max(), -columns.min()) or 1.0
    return (design @ (columns / unit).astype(np.float32)).astype(np.float64) * unit


def _ridge_solution(matrix: Floats, targets: Floats, ridge: float) -> Floats:
    """Of |matrix x - targets|^2, through whichever Gram matrix is smaller."""
    wide = matrix.shape[0] < matrix.shape[1]
    gram = matrix @ matrix.T if wide else matrix.T @ matrix
    gram[np.diag_indices_from(gram)] += ridge * np.trace(gram) / len(gram) + 1e-300
    factor = linalg.cho_factor(gram)
    if wide:
        return matrix.T @ linalg.cho_solve(factor, targets)
    return linalg.cho_solve(factor, matrix.T @ targets)
