"""`evaluate`: every estimate that the logs allow."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any

from numpy.typing import ArrayLike

from opelab.data import DataError, Trajectories
from opelab.estimators import Estimator, Problem
from opelab.evaluation.catalogue import estimator_named, name_of
from opelab.evaluation.defaults import default_names
from opelab.evaluation.given_q import GivenQ
from opelab.evaluation.question import make_problem
from opelab.evaluation.result import Evaluation
from opelab.function_classes import FunctionClass
from opelab.inference import Range
from opelab.policies.targets import with_target

Track = Callable[[Sequence[str]], Iterable[str]]
Estimators = str | Sequence[str | Estimator] | None


def evaluate(
    data: Trajectories,
    gamma: float = 1.0,
    *,
    estimators: Estimators = None,
    intervals: bool = True,
    level: float = 0.95,
    target: Any = None,
    q: ArrayLike | None = None,
    reward_range: Range | None = None,
    return_range: Range | None = None,
    function_class: str | FunctionClass = "auto",
    history: int = 0,
    seed: int = 0,
    track: Track = iter,
) -> Evaluation:
    """Estimate the target's expected discounted return within the data's horizon.

    `estimators` are names or instances; by default, those that the data allows. `target` replaces
    the data's own, as in `read_logs`. `q` is your Q function, for each step and action, for `dr`,
    `wdr` and `magic`. `reward_range` promises bounds on a reward, and adds a guaranteed lower
    bound; `return_range` promises them on an episode's return. `history` adds past steps to each
    state. `track` wraps the loop over estimators, for a progress bar.
    """
    require_trajectories(data)
    problem = make_problem(
        data if target is None else with_target(data, target),
        gamma,
        function_class=function_class,
        history=history,
        seed=seed,
        reward_range=reward_range,
        return_range=return_range,
        level=level,
    )
    return run(problem, estimators=estimators, intervals=intervals, q=q, track=track)


def run(
    problem: Problem,
    *,
    estimators: Estimators = None,
    intervals: bool = True,
    q: ArrayLike | None = None,
    track: Track = iter,
) -> Evaluation:
    given = None if q is None else GivenQ.of(q, problem.data)
    left_out: dict[str, str] = {}
    if estimators is None:
        estimators, left_out = default_names(problem, has_q=q is not None, intervals=intervals)
    chosen = _by_name(
        [estimators] if isinstance(estimators, str | Estimator) else estimators, given
    )
    estimates = {
        name: problem.report(chosen[name], with_interval=intervals) for name in track(list(chosen))
    }
    return Evaluation(problem, chosen, estimates, left_out)


def require_trajectories(data: object) -> None:
    if not isinstance(data, Trajectories):
        raise DataError("this takes Trajectories; read a file or a frame with read_logs first")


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
