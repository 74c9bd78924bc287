"""Closed-form fits on local features."""

import numpy as np
from scipy import sparse

from opelab.data.arrays import Floats, divide
from opelab.function_classes.base import Regression
from opelab.function_classes.features import Design
from opelab.function_classes.linear_model import LinearModel, Solve
from opelab.function_classes.tabular import Table


class LocalModel(LinearModel):
    """On local features the first fit is a weighted average, which cannot amplify an error.

    Least squares can, and iterated it diverges. So the ridge draws each coefficient toward its
    average, in proportion to the weight that it carries.
    """

    is_local = True

    def unseen(self, weights: Floats) -> Floats:
        return self._design @ Table().unseen(self._rows_at_centres(weights))

    def density_ratio(self, weights: Floats) -> Regression:
        design, spread = self._design, self._design.T.tocsr()
        at_centres = Table().density_ratio(self._rows_at_centres(weights))
        return lambda wanted: design @ at_centres(spread @ wanted)

    def _rows_at_centres(self, counts: Floats) -> Floats:
        """A sliver of a far-off row says nothing of a centre."""
        rows = self._design.T @ counts
        return rows * (rows >= min(0.75, rows.max()))

    def _first_fit(self, weights: Floats, grams: list[Design]) -> Solve:
        mass = self._design.T @ weights
        pooled_mass = mass.sum(axis=1, keepdims=True)
        trace = 1e-3 * pooled_mass / weights.shape[1]

        def average(moments: Floats) -> Floats:
            pooled = divide(moments.sum(axis=1, keepdims=True), pooled_mass)
            return divide(moments + trace * pooled, mass + trace)

        return average

    def _solver(self, gram: Design) -> Solve:
        from scipy.sparse.linalg import splu

        mass = np.abs(gram).sum(axis=1)
        unit = sparse.diags_array(divide(1.0, np.sqrt(mass * (mass > 1e-200))))
        ridge = self._ridge if gram.nnz > gram.shape[0] else 1e-9
        scaled = unit @ gram @ unit + ridge * sparse.eye_array(len(mass))
        factor = splu(scaled.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        return lambda moments: unit @ factor.solve(unit @ moments)
