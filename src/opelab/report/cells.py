"""A cell: one estimator in one setting, over several seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

Settings = dict[str, Any]

# Errors below this share of the true value are rounding, and are shown as exact.
ROUNDING = 1e-10


@dataclass(frozen=True)
class Trial:
    """One seed. `estimate` is None where the status says why there is no number."""

    seed: int
    estimate: float | None
    status: str
    runtime_s: float
    diagnostics: dict[str, float] = field(default_factory=dict)
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True)
class Cell:
    """`settings` are flat, as in "env.horizon". A hybrid's include "estimator.q"."""

    name: str
    settings: Settings
    is_direct: bool = False
    truth: float | None = None
    truth_error: float = 0.0
    trials: list[Trial] = field(default_factory=list)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    traceback: str | None = None
    was_killed: bool = False  # by a signal from outside, so that it may succeed another time
    warnings: list[str] = field(default_factory=list)  # about a user's logs
    verdict: str = ""  # on a user's log, by the first seed
    # The status and metrics of a cell that was read from MLflow, which has no whole trials.
    summary: tuple[str, dict[str, float]] | None = None

    @property
    def estimates(self) -> list[float]:
        return [trial.estimate for trial in self.trials if trial.estimate is not None]

    @property
    def estimates_by_seed(self) -> dict[int, float]:
        """Those that the metrics count, so none of a cell that failed."""
        trials = self.trials if self.metrics else []
        return {trial.seed: trial.estimate for trial in trials if trial.estimate is not None}

    @property
    def status(self) -> str:
        """Why the cell failed, or the first status that is not "ok"."""
        if self.summary:
            return self.summary[0]
        if self.traceback is not None:
            return "failed: " + self.traceback.strip().rpartition("\n")[2]
        return next((trial.status for trial in self.trials if trial.status != "ok"), "ok")

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Summaries over the seeds that have a number. One that does not exist is left out."""
        if self.summary:
            return self.summary[1]
        if self.traceback is not None or not self.trials:
            return {}
        metrics = {"runtime_s": fmean(trial.runtime_s for trial in self.trials)}
        for name in {name for trial in self.trials for name in trial.diagnostics}:
            metrics[name] = fmean(t.diagnostics[name] for t in self.trials if name in t.diagnostics)
        metrics["n_estimates"] = len(self.estimates)
        if self.estimates:
            metrics["mean_estimate"] = fmean(self.estimates)
        ends = [
            (t.lower, t.upper) for t in self.trials if t.lower is not None and t.upper is not None
        ]
        if ends:
            metrics |= {
                "lower": fmean(low for low, _ in ends),
                "upper": fmean(high for _, high in ends),
            }
            metrics["n_intervals"] = len(ends)
            metrics |= _mean_metrics("width", [high - low for low, high in ends])
        if ends and self.truth is not None:
            metrics |= _mean_metrics("coverage", [low <= self.truth <= high for low, high in ends])
        if self.truth is not None:
            metrics |= {"truth": self.truth, "truth_se": self.truth_error}
            metrics |= _error_metrics([estimate - self.truth for estimate in self.estimates])
        return {name: value for name, value in metrics.items() if math.isfinite(value)}

    @property
    def is_complete(self) -> bool:
        """Whether every seed has a number."""
        return self.metrics.get("n_estimates") == self.settings["n_seeds"]

    @property
    def is_exact(self) -> bool:
        return self.is_rounding(self.metrics.get("mse", math.inf))

    def is_rounding(self, squared_error: float) -> bool:
        return math.sqrt(squared_error) <= ROUNDING * abs(self.truth or 1)

    @cached_property
    def problem(self) -> Settings:
        """The settings that are not the estimator's."""
        return {key: value for key, value in self.settings.items() if not is_estimator_key(key)}


def is_estimator_key(key: str) -> bool:
    return key.split(".")[0] == "estimator"


def _error_metrics(errors: list[float]) -> dict[str, float]:
    squares = [error * error for error in errors]
    if not errors or not math.isfinite(sum(squares)):
        return {}
    bias = fmean(errors)
    variance = fmean((x - bias) ** 2 for x in errors)
    return _mean_metrics("mse", squares) | {"bias": bias, "variance": variance}


def _mean_metrics(name: str, values: Sequence[float]) -> dict[str, float]:
    mean, error = mean_and_error(values)
    return {name: mean} | ({} if error is None else {f"{name}_se": error})


def mean_and_error(values: Sequence[float]) -> tuple[float, float | None]:
    """One value has no standard error."""
    mean, n = fmean(values), len(values)
    return mean, math.dist(values, [mean] * n) / math.sqrt(n * (n - 1)) if n > 1 else None


def varying(settings: list[Settings]) -> list[str]:
    """The keys that take more than one value among the settings that have them."""
    if len(settings) < 2:
        return []
    keys = dict.fromkeys(key for one in settings for key in one)
    return [key for key in keys if len({str(one[key]) for one in settings if key in one}) > 1]
