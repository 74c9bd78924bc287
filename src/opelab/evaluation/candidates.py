"""The estimates that `auto` chooses among, from the most assuming to the least."""

import math
from dataclasses import dataclass, replace

import numpy as np

from opelab.data import StateSpace, Trajectories
from opelab.data.history import with_history
from opelab.estimators import (
    FQE,
    MDP,
    DirectMethod,
    DoublyRobust,
    Estimator,
    ImportanceSampling,
    Problem,
)
from opelab.evaluation.costs import obstacle
from opelab.evaluation.markov import is_explained_by
from opelab.evaluation.uncertainty import Uncertainty
from opelab.function_classes import FunctionClass, Linear, Neural, Tabular
from opelab.inference import Spread

ROWS_PER_STATE = 10  # with fewer, features are not a table, and history is too thin to use
MAX_WINDOW = 4
MAX_STATES_FOR_MANY_FITS = 100_000
LIKELY_SHARE = 0.1  # of the most that unseen actions could cost, as a typical error
LIKELY_SHARE_OF_BLUR = 0.3


@dataclass(frozen=True)
class Candidate:
    name: str
    value: float
    spread: Spread
    hidden_variance: float  # its typical squared error, beyond what resampling shows
    is_model: bool = False
    is_refuted: bool = False  # the log shows that its states hide something


def weighted_candidates(problem: Problem, q: DirectMethod | None) -> list[Candidate]:
    named: dict[str, Estimator] = {"WDR": DoublyRobust(q, normalise=True)} if q else {}
    named |= {"step WIS": ImportanceSampling(True, True), "WIS": ImportanceSampling(False, True)}
    uncertainty, found = Uncertainty(problem), []
    for name, estimator in named.items():
        estimate = uncertainty.estimate(estimator)
        if estimate.value is not None and estimate.status == "ok":
            spread = uncertainty.spread(estimator)
            excess = np.square(sum(spread.margins()) / 4) - spread.variance
            if math.isfinite(excess):
                found.append(Candidate(name, estimate.value, spread, max(excess, 0)))
    return found


def model_candidates(problem: Problem) -> list[Candidate]:
    space = problem.data.space
    if space is None or obstacle(problem, "fqe"):
        return []
    if space.features is not None and space.size * ROWS_PER_STATE > problem.data.n_rows:
        return _fitted_functions(problem)
    if space.features is not None or not isinstance(problem.function_class, Tabular):
        labelled = replace(problem.data, space=StateSpace(space.size), target_policy=None)
        problem = _variant(problem, labelled, Tabular())
    return _tables(problem)


def _tables(problem: Problem) -> list[Candidate]:
    """FQE, then with ever more memory for as long as the errors show that it is needed."""
    found: list[Candidate] = []
    logged, memory = problem.data, (0, False)
    while candidate := _fqe(problem, "FQE" + _described(*memory)):
        needed = _missing_memory(problem, logged, *memory)
        if needed is None and _policies_know_more(problem):
            return [*found, replace(candidate, is_refuted=True)]  # memory would not mend that
        found.append(replace(candidate, is_refuted=needed is not None))
        if not any(one.is_refuted for one in found[-2:]):
            break
        # What was hidden fades with memory and need not vanish, so one more step checks it.
        memory = needed or (memory[0] + 1, memory[1])
        problem = _variant(problem, with_history(logged, memory[0], with_step=memory[1]), Tabular())
        too_thin = problem.data.numbered_states()[0].size * ROWS_PER_STATE > logged.n_rows
        if memory[0] > MAX_WINDOW or too_thin or obstacle(problem, "fqe"):
            break
    return found


def _policies_know_more(problem: Problem) -> bool:
    """Whether either policy acted on something that the state lacks."""
    data = problem.data
    if problem.cells.target_knows_more:
        return True
    if data.behavior_probs is None or data.behavior_is_estimated:
        return False
    twentieths = (data.behavior_probs * 20).round().astype(np.int64)
    return is_explained_by(problem, data.numbered_states()[1] * 21 + twentieths)


def _missing_memory(
    problem: Problem, logged: Trajectories, window: int, with_step: bool
) -> tuple[int, bool] | None:
    """The first wider memory that explains the errors of FQE with this one."""
    options = [
        (window + 1, with_step),
        *[(window, True)] * (not with_step),
        (window + 2, with_step),
    ]
    for option in options if logged.longest > 1 else []:
        if is_explained_by(
            problem, with_history(logged, option[0], with_step=option[1]).numbered_states()[1]
        ):
            return option
    return None


def _fitted_functions(problem: Problem) -> list[Candidate]:
    """One candidate. Local and neural FQE are weighed by how well each fits its own targets.
    A learned model's errors are of another kind, so it gets as much weight as the two."""
    space, own = problem.data.numbered_states()[0], problem.function_class
    linear = problem if isinstance(own, Linear) else _variant(problem, problem.data, Linear())
    neural = problem if isinstance(own, Neural) else _variant(problem, problem.data, Neural())
    affordable = space.size <= MAX_STATES_FOR_MANY_FITS
    classes = {"linear": linear, "neural": neural} if affordable else {"one": problem}
    fits = [(fit, one) for name, one in classes.items() if (fit := _fqe(one, f"{name} FQE"))]
    if len(fits) < 2:
        return [fit for fit, _ in fits]

    losses = np.array([one.q_function(FQE()).curves["loss"].sum() for _, one in fits])
    shares = (losses.min() / losses) ** 2 if losses.min() > 0 else np.ones(2)
    shares /= shares.sum()
    spread = Spread.mixture(shares, [fit.spread for fit, _ in fits])
    hidden = float(shares @ [fit.hidden_variance for fit, _ in fits])
    members = {fit.name: fit.value for fit, _ in fits}
    modeller = linear if math.prod(space.shape) <= 2 else neural
    if problem.data.horizon > 1 and (modelled := modeller.evaluate(MDP()).value) is not None:
        members["learned model"], shares = modelled, np.append(shares / 2, 0.5)
    values = np.array(list(members.values()))
    spread = replace(spread, extra_variance=spread.extra_variance + (np.ptp(values) / 2) ** 2)
    parts = ", ".join(
        f"{x:.0%} {name}" for x, name in zip(shares, members, strict=True) if x >= 0.01
    )
    return [Candidate(f"a mix of fits ({parts})", float(shares @ values), spread, hidden, True)]


def _fqe(problem: Problem, name: str) -> Candidate | None:
    uncertainty = Uncertainty(problem)
    if (value := uncertainty.estimate(FQE()).value) is None:
        return None
    spread = uncertainty.spread(FQE())
    share = LIKELY_SHARE if isinstance(problem.function_class, Tabular) else LIKELY_SHARE_OF_BLUR
    return Candidate(name, value, spread, np.square(share * sum(spread.unknown) / 2), True)


def _variant(problem: Problem, data: Trajectories, function_class: FunctionClass) -> Problem:
    """The same episodes and seed, and so the same resamples."""
    return Problem(data, problem.gamma, function_class, problem.seed, problem.reward_range)


def _described(window: int, with_step: bool) -> str:
    parts = [f"{window} step{'s' * (window > 1)} of history"] if window else []
    parts += ["the step"] if with_step else []
    return f" with {' and '.join(parts)}" if parts else ""
