"""What `evaluate` returns."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from opelab.estimators import Estimate, Estimator, Naive, Problem
from opelab.evaluation import diagnostics
from opelab.inference.ladder import Rung

# With no intervals to tell them apart, the first of these that ran is recommended.
USUALLY_BEST = ("drl", "fqe", "mdp", "magic", "wdr", "step_wis", "wis")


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
        usable = {
            name: estimate
            for name, estimate in self.items()
            if estimate.value is not None and self.estimators[name] != Naive()
        }
        if "auto" in usable:
            return "auto", usable["auto"].reason
        if len(usable) < 2:
            what = "It is the only estimate of" if usable else "No estimator gives a number for"
            return next(iter(usable), None), f"{what} the target's value."
        ends = {name: (x.lower, x.upper) for name, x in usable.items()}
        widths = {name: b - a for name, (a, b) in ends.items() if a is not None and b is not None}
        if widths:
            best = min(widths, key=widths.__getitem__)
            return best, "It has the narrowest interval of the estimators that were run."
        ranked = (name for stem in (*USUALLY_BEST, "") for name in usable if name.startswith(stem))
        return next(ranked), "It is usually the best of the estimators that were run."

    @property
    def recommended(self) -> str | None:
        return self._recommendation[0]

    @property
    def reason(self) -> str:
        return self._recommendation[1]

    def ladder(self) -> list[Rung]:
        """What the recommended estimate was chosen from."""
        assert self.recommended is not None
        return self.estimators[self.recommended].ladder(self.problem)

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
    return str(value) if isinstance(value, str) else value
