"""One free value for each state and output."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from opelab.data import StateSpace
from opelab.data.arrays import Floats, Ints, divide
from opelab.function_classes.base import Approximator, FunctionClass, Regression
from opelab.function_classes.losses import CrossEntropy, Moments, Quadratic

DENSE_LIMIT = 256  # unknowns up to which a dense solver beats a sparse one


@dataclass(frozen=True)
class Tabular(FunctionClass):
    """A table. An unseen action gets its state's mean, and an unseen state the overall mean."""

    def on(self, space: StateSpace, seed: int) -> Approximator:
        return Table()

    def check(self, shape: tuple[int, ...]) -> None:
        if shape:
            raise ValueError(
                "function_class=tabular needs discrete states; use function_class=linear or nn"
            )


class Table(Approximator):
    is_local = True

    def fresh(self) -> Approximator:
        return Table()

    def regression(self, weights: Floats) -> Regression:
        seen = weights > 0
        if seen.all():
            return lambda targets: targets
        action_shares, state_shares = _shares(weights)

        def fit(targets: Floats) -> Floats:
            means = np.einsum("sa,sa->s", action_shares, targets)
            means[state_shares == 0] = state_shares @ means
            return np.where(seen, targets, means[:, None])

        return fit

    def density_ratio(self, weights: Floats) -> Regression:
        """Mass on an unseen pair moves to the rows that its value backs off to."""
        unit, unseen = divide(1.0, weights), weights == 0
        if not unseen.any():
            return lambda mass: mass * unit
        action_shares, state_shares = _shares(weights)

        def ratio(mass: Floats) -> Floats:
            loose = np.einsum("sa,sa->s", mass, unseen)
            loose += loose[state_shares == 0].sum() * state_shares
            return (mass + loose[:, None] * action_shares) * unit

        return ratio

    def unseen(self, weights: Floats) -> Floats:
        return (weights == 0).astype(np.float64)

    def correction(self, weights: Floats, states: Ints) -> Regression:
        return lambda targets: np.where(weights > 0, targets, 0.0)

    def minimise(self, loss: Quadratic | Moments, states: Ints) -> Floats:
        return _solve_each(loss) if isinstance(loss, Quadratic) else _solve_jointly(loss)[:, None]

    def classify(self, loss: CrossEntropy) -> sparse.csr_array:
        return sparse.diags_array(divide(1.0, loss.counts.sum(axis=1))) @ loss.counts


def _shares(weights: Floats) -> tuple[Floats, Floats]:
    """Each action's share of its state's weight, and each state's of the whole."""
    by_state = weights.sum(axis=1)
    return divide(weights, by_state[:, None]), divide(by_state, by_state.sum())


def _solve_each(loss: Quadratic) -> Floats:
    size = np.einsum("sii->s", loss.hessian)[:, None]
    hessian = divide(loss.hessian, size[:, :, None]) + 1e-14 * np.eye(loss.slope.shape[1])
    return np.linalg.solve(hessian, divide(loss.slope, size)[:, :, None])[:, :, 0].astype(float)


def _solve_jointly(loss: Moments) -> Floats:
    if max(loss.matrix.shape) <= DENSE_LIMIT:
        matrix = loss.matrix.toarray()
        solution = np.linalg.lstsq(matrix, loss.targets)[0]
    else:
        from scipy.sparse.linalg import spsolve

        normal = (loss.matrix.T @ loss.matrix).tocsc()
        jitter = sparse.diags_array(1e-14 * normal.diagonal() + 1e-300)
        solution = np.atleast_1d(spsolve(normal + jitter, loss.matrix.T @ loss.targets))
    if solution.min() < loss.floor - 1e-9 * np.abs(solution).max():
        solution = _solve_with_floor(loss)
    return np.maximum(solution, loss.floor)


def _solve_with_floor(loss: Moments) -> Floats:
    import cvxpy

    values = cvxpy.Variable(loss.matrix.shape[1])
    scale = abs(loss.matrix).max()
    cost = cvxpy.sum_squares((loss.matrix / scale) @ values - loss.targets / scale)
    cvxpy.Problem(cvxpy.Minimize(cost), [values >= loss.floor]).solve(solver=cvxpy.CLARABEL)
    return values.value
