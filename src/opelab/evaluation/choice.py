"""Which of the estimates to recommend."""

from collections.abc import Mapping

from opelab.estimators import Estimate, Estimator, Problem
from opelab.evaluation.uncertainty import Uncertainty


def recommend(
    problem: Problem, estimators: Mapping[str, Estimator], estimates: Mapping[str, Estimate]
) -> tuple[str | None, str]:
    """A name, and the reason."""
    if "auto" in estimates and estimates["auto"].value is not None:
        return "auto", estimates["auto"].reason
    usable = [name for name, x in estimates.items() if x.value is not None and name != "naive"]
    if not usable:
        return None, "No estimator gives a number for the target."
    uncertainty = Uncertainty(problem)
    widths = {name: sum(uncertainty.spread(estimators[name]).margins()) for name in usable}
    best = min(usable, key=widths.__getitem__)
    if len(usable) == 1:
        return best, "It is the only estimate of the target's value."
    return best, "It has the narrowest interval of the estimators that were run."
