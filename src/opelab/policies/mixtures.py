"""The density of one amount given some predictors: a mixture of normal regressions, and an even
spread over its range. An amount at a bound is censored: only that it got so far is known."""

import math
from typing import Any, NamedTuple

import numpy as np

from opelab.data.arrays import Array, Floats

LOG_ROOT_TAU = math.log(2 * math.pi) / 2
LEAST_LOG_SCALE = -4.0  # of the residuals' own, or a component would shrink onto a repeated amount
PENALTY = 1.0  # in rows' worth


class Observed(NamedTuple):
    amounts: Floats  # (rows,) about standard
    sides: Floats  # 1 at a lower bound, -1 at an upper one, and otherwise 0
    of_mean: Floats  # (rows, predictors), the first being 1
    of_scale: Floats
    weights: Floats
    log_width: float  # of the range

    def where(self, rows: Array) -> Observed:
        by_row: dict[str, Any] = {name: getattr(self, name)[rows] for name in self._fields[:-1]}
        return self._replace(**by_row)


class Mixture(NamedTuple):
    logits: Floats  # (components + 1,) the last is the even spread's
    means: Floats  # (predictors, components)
    log_scales: Floats

    @classmethod
    def fit(cls, rows: Observed, n_components: int) -> Mixture:
        """By maximum likelihood."""
        from scipy.optimize import minimize

        means, log_scales = (np.zeros((x.shape[1], n_components)) for x in rows[2:4])
        means[0] = np.quantile(rows.amounts, (np.arange(n_components) + 0.5) / n_components)
        log_scales[0] = -np.log(n_components) * np.linspace(0.2, 0.8, n_components)
        start = cls(np.append(np.zeros(n_components), -3.0), means, log_scales)
        first, edges = _flat(start), np.cumsum([x.size for x in start])[:-1]

        def shaped(flat: Floats) -> Mixture:
            parts = zip(np.split(flat, edges), start, strict=True)
            return cls(*(part.reshape(like.shape) for part, like in parts))

        def loss(flat: Floats) -> tuple[float, Floats]:
            (logs, slope), pull = shaped(flat)._with_slope(rows), PENALTY * (flat - first)
            pull[: len(start.logits)] /= 10
            total = rows.weights.sum()
            cost = float(pull @ (flat - first) / 2 - rows.weights @ logs)
            return cost / total, (pull - slope) / total

        stop = {"maxiter": 80, "ftol": 1e-6}
        return shaped(minimize(loss, first, jac=True, method="L-BFGS-B", options=stop).x)

    def log_density(self, rows: Observed) -> Floats:
        return self._parts(rows)[0]

    def _parts(self, rows: Observed) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The log-density; and (components, rows) each one's share of it, and its slopes in its
        mean and its log-scale; and the components' chances."""
        log_scales = self.log_scales.T @ rows.of_scale.T
        is_free, log_scales = log_scales > LEAST_LOG_SCALE, log_scales.clip(LEAST_LOG_SCALE, 20)
        precisions = np.exp(-log_scales)
        z = (rows.amounts - self.means.T @ rows.of_mean.T) * precisions
        logs, in_mean, in_scale = -z * z / 2 - LOG_ROOT_TAU - log_scales, z.copy(), z * z - 1
        if len(at := np.flatnonzero(rows.sides)):
            logs[:, at], in_mean[:, at] = censored_terms(z[:, at], rows.sides[at])
            in_scale[:, at] = in_mean[:, at] * z[:, at]
        chances = np.exp(self.logits - np.logaddexp.reduce(self.logits))
        logs = np.vstack([logs, np.where(rows.sides, -np.inf, -rows.log_width)])
        logs += np.log(chances + 1e-300)[:, None]
        shares = np.exp(logs - (peak := logs.max(axis=0)))
        totals = shares.sum(axis=0)
        return (
            peak + np.log(totals),
            shares / totals,
            in_mean * precisions,
            in_scale * is_free,
            chances,
        )

    def _with_slope(self, rows: Observed) -> tuple[Floats, Floats]:
        logs, shares, in_mean, in_scale, chances = self._parts(rows)
        shares *= rows.weights
        slope = Mixture(
            shares.sum(axis=1) - chances * rows.weights.sum(),
            rows.of_mean.T @ (shares[:-1] * in_mean).T,
            rows.of_scale.T @ (shares[:-1] * in_scale).T,
        )
        return logs, _flat(slope)


def censored_terms(z: Floats, sides: Floats) -> tuple[Floats, Floats]:
    """For a standard normal that is past z on these sides: the log of that chance, and its mean."""
    from scipy.special import log_ndtr

    logs = log_ndtr(sides * z)
    return logs, -sides * np.exp(-z * z / 2 - LOG_ROOT_TAU - logs)


def _flat(mixture: Mixture) -> Floats:
    return np.concatenate([part.ravel() for part in mixture])
