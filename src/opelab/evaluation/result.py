"""Every estimate of one target's value, and what they say of a decision."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any

from opelab.estimators import Estimate, Problem
from opelab.evaluation import diagnostics
from opelab.evaluation.appraisal import Appraiser
from opelab.evaluation.deciding import decide
from opelab.evaluation.decision import Decision, Interval, Lift, Outcome, Risk, Segment
from opelab.evaluation.evaluating import Run


class Decided:
    """The parts of a decision, by their keys in the JSON."""

    decision: Decision

    @property
    def lift(self) -> Lift:
        return self.decision.main.lift

    @property
    def metrics(self) -> dict[str, Outcome]:
        return self.decision.metrics

    @property
    def segments(self) -> dict[str, dict[str, Segment]]:
        return self.decision.segments

    @property
    def risk(self) -> Risk | None:
        return self.decision.risk

    def _decided(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("lift", "metrics", "segments", "risk")}


class Evaluation(Decided, Mapping[str, Estimate]):
    """Estimates by name. The diagnostics and the decision are worked out on first use.

    The baseline is the behaviour policy, unless one is given. The target is one of `n_candidates`.
    """

    # What a pickle keeps, and so works out first. It leaves out the log.
    _KEPT: tuple[str, ...] = (
        *("_estimates", "name", "left_out", "recommended", "reason"),
        *("diagnostics", "warnings", "decision"),
    )

    def __init__(
        self,
        run: Run,
        baseline: Appraiser | None = None,
        *,
        risk: float | None = None,
        n_candidates: int = 1,
    ) -> None:
        self.problem: Problem = run.problem
        self.name, self.left_out, self._estimates = run.name, run.left_out, run.estimates
        self.recommended, self.reason = run.recommendation
        self.appraiser: Appraiser = run.appraiser
        self._question = baseline, risk, n_candidates

    def __getitem__(self, name: str) -> Estimate:
        return self._estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def __repr__(self) -> str:
        return f"Evaluation({', '.join(f'{name}={x.value}' for name, x in self.items())})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._KEPT}

    @cached_property
    def decision(self) -> Decision:  # type: ignore[override]
        return decide(self.appraiser, *self._question)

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
                **self._decided(),
            }
        )


def plain(value: Any) -> Any:
    if isinstance(value, Interval):
        return plain(value._asdict())
    if is_dataclass(value):
        return {x.name: plain(getattr(value, x.name)) for x in fields(value) if x.repr}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return str(value) if isinstance(value, str) else value
