"""What `evaluate` returns."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from opelab.estimators import Estimate, Estimator, Problem
from opelab.evaluation import diagnostics
from opelab.evaluation.choice import recommend


class Evaluation(Mapping[str, Estimate]):
    """Estimates by name. The diagnostics and the recommendation are worked out on first use."""

    def __init__(
        self,
        problem: Problem,
        estimators: dict[str, Estimator],
        estimates: dict[str, Estimate],
        left_out: dict[str, str],
    ) -> None:
        self.problem, self.estimators, self.left_out = problem, estimators, left_out
        self._estimates = estimates

    def __getitem__(self, name: str) -> Estimate:
        return self._estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def __repr__(self) -> str:
        return f"Evaluation({', '.join(f'{name}={x.value}' for name, x in self.items())})"

    @cached_property
    def _recommendation(self) -> tuple[str | None, str]:
        return recommend(self.problem, self.estimators, self._estimates)

    @property
    def recommended(self) -> str | None:
        return self._recommendation[0]

    @property
    def reason(self) -> str:
        return self._recommendation[1]

    @cached_property
    def diagnostics(self) -> dict[str, Any]:
        figures = diagnostics.diagnose(self.problem, self)
        return figures | {"reason": self.reason, "left_out": self.left_out}

    @cached_property
    def warnings(self) -> list[str]:
        return diagnostics.warn(self.problem, self.diagnostics, self)

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it: plain types, and None where there is no number."""
        keys = ("value", "lower", "upper", "status")
        return plain(
            {
                "estimates": {name: {k: getattr(x, k) for k in keys} for name, x in self.items()},
                "recommended": self.recommended,
                "diagnostics": self.diagnostics,
                "warnings": self.warnings,
            }
        )


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
