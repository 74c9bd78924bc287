"""Running the estimators on one target, and recommending one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

from numpy.typing import ArrayLike

from opelab.data import DataError
from opelab.estimators import Estimate, Estimator, Naive, Problem
from opelab.evaluation.appraisal import Appraiser
from opelab.evaluation.auto import Auto
from opelab.evaluation.catalogue import estimator_named, name_of
from opelab.evaluation.defaults import default_names
from opelab.evaluation.given_q import GivenQ

Track = Callable[[Sequence[str]], Iterable[str]]
Estimators = str | Sequence[str | Estimator] | None

# With no intervals to tell them apart, the first of these that ran is recommended.
USUALLY_BEST = ("drl", "fqe", "mdp", "magic", "wdr", "step_wis", "wis")


@dataclass(frozen=True, eq=False)
class Run:
    name: str  # of the target
    problem: Problem
    estimators: dict[str, Estimator]
    estimates: dict[str, Estimate]
    with_intervals: bool
    left_out: dict[str, str] = field(default_factory=dict)
    has_q: bool = False

    @cached_property
    def recommendation(self) -> tuple[str | None, str]:
        """An estimator's name, and the reason."""
        usable = {
            name: estimate
            for name, estimate in self.estimates.items()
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

    @cached_property
    def appraiser(self) -> Appraiser:
        own = self.estimators.get(self.recommendation[0] or "")
        of_others = Auto() if self.has_q else own
        return Appraiser(self.name, self.problem, own, of_others, self.with_intervals)

    def alike(self, name: str, problem: Problem) -> Appraiser:
        """For another policy, by the same estimator."""
        own = self.appraiser
        return replace(own, name=name, problem=problem, estimator=own.of_other_metrics)


def run(
    name: str,
    problem: Problem,
    *,
    estimators: Estimators = None,
    intervals: bool = True,
    q: ArrayLike | None = None,
    track: Track = iter,
) -> Run:
    given = None if q is None else GivenQ.of(q, problem.data)
    left_out: dict[str, str] = {}
    if estimators is None:
        estimators, left_out = default_names(problem, has_q=q is not None, intervals=intervals)
    chosen = _by_name(
        [estimators] if isinstance(estimators, str | Estimator) else estimators, given
    )
    estimates = {x: problem.report(chosen[x], with_interval=intervals) for x in track(list(chosen))}
    return Run(name, problem, chosen, estimates, intervals, left_out, q is not None)


def _by_name(wanted: Sequence[str | Estimator], given: GivenQ | None) -> dict[str, Estimator]:
    """An instance has its name in the catalogue, or its class's; numbered, if that is taken."""
    chosen: dict[str, Estimator] = {}
    for one in wanted or [""]:
        if isinstance(one, str):
            name = one.strip().lower().replace("-", "_")
            chosen[name] = estimator_named(name, given)
        elif isinstance(one, Estimator):
            stem = name_of(one)
            names = (stem if n == 1 else f"{stem}_{n}" for n in count(1))
            chosen[next(name for name in names if name not in chosen and name not in wanted)] = one
        else:
            raise DataError(f"an estimator is a name or an Estimator instance, not {one!r}")
    return chosen
