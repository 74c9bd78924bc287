"""What a decision rests on, as plain data. A number that does not exist is None."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

BEHAVIOR = "behavior"
TARGET, BASELINE = "target", "baseline"  # for policies that have no names


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "unclear"


class Interval(NamedTuple):
    value: float | None = None
    lower: float | None = None
    upper: float | None = None

    @property
    def ends(self) -> tuple[float, float]:
        """Of one that has them."""
        assert self.lower is not None
        assert self.upper is not None
        return self.lower, self.upper

    @property
    def negated(self) -> Interval:
        return Interval(*(x and -x for x in (self.value, self.upper, self.lower)))

    def named(self, name: str) -> dict[str, float | None]:
        """As columns of a flat table."""
        return {name: self.value, f"{name}_lower": self.lower, f"{name}_upper": self.upper}


@dataclass(frozen=True)
class Estimated:
    value: float | None
    lower: float | None
    upper: float | None

    @property
    def interval(self) -> Interval:
        return Interval(self.value, self.lower, self.upper)


@dataclass(frozen=True)
class Lift(Estimated):
    """The target's value less the baseline's."""

    baseline: str
    relative: Interval = Interval()  # noqa: RUF009 (as a share of the baseline's size)
    verdict: Verdict = Verdict.UNCLEAR  # it allows for how many lifts were looked at
    # If it is unclear: about how many more would settle it; or that none would.
    episodes_needed: int | None = None
    beyond_log: bool = False


@dataclass(frozen=True)
class Outcome(Estimated):
    """The target's value in one metric."""

    lift: Lift
    baseline: Interval
    lower_is_better: bool


@dataclass(frozen=True)
class Segment(Estimated):
    episodes: int
    lift: Lift
    harmed: bool


@dataclass(frozen=True)
class Tail:
    quantile: Interval = Interval()  # noqa: RUF009 (it is a tuple)
    cvar: Interval = Interval()  # noqa: RUF009
    # Returns, and the chance of one no higher.
    distribution: list[tuple[float, float]] = field(default_factory=list, repr=False)


@dataclass(frozen=True, kw_only=True)
class Risk(Tail):
    """Of the worst `level` of episodes: where they begin, and their mean return."""

    level: float
    baseline: Tail


@dataclass(frozen=True)
class Decision:
    main: Outcome
    metrics: dict[str, Outcome]
    segments: dict[str, dict[str, Segment]]  # by column and label
    risk: Risk | None
    reward_name: str
    rests_on_model: bool  # the lift does, and so on the state holding all that matters
    baseline_leaves_log: bool

    @property
    def guardrails(self) -> dict[str, Outcome]:
        return {name: x for name, x in self.metrics.items() if x is not self.main}

    @property
    def outcomes(self) -> list[tuple[str, Outcome]]:
        """The reward, and then its guardrails."""
        return [(self.reward_name, self.main), *self.guardrails.items()]
