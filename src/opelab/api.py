"""`evaluate` and `compare`, whose results can also show themselves."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from opelab.data import DataError, Trajectories
from opelab.evaluation.candidates import candidate_problems, check_baseline, named_baseline
from opelab.evaluation.decision import BEHAVIOR, TARGET
from opelab.evaluation.evaluating import Estimators, Track, run
from opelab.evaluation.loading import Columns, with_outcomes
from opelab.evaluation.question import check_risk
from opelab.function_classes import FunctionClass
from opelab.inference import Range
from opelab.report.logs.results import Evaluation, Ranking


def evaluate(
    data: Trajectories,
    gamma: float = 1.0,
    *,
    estimators: Estimators = None,
    intervals: bool = True,
    level: float = 0.95,
    target: Any = None,
    baseline: Any = BEHAVIOR,
    metric: Columns = None,
    by: Columns = None,
    cluster: str | None = None,
    risk: float | None = None,
    q: ArrayLike | None = None,
    reward_range: Range | None = None,
    return_range: Range | None = None,
    function_class: str | FunctionClass = "auto",
    history: int = 0,
    seed: int = 0,
    track: Track = iter,
) -> Evaluation:
    """Estimate the target's expected discounted return within the data's horizon, and its lift.

    `estimators` are names or instances; by default, those that the data allows. `target` replaces
    the data's own, and `metric`, `by` and `cluster` name more columns, all as in `read_logs`.
    `baseline` is "behavior" or another target. `risk` is the share of worst episodes to describe.
    `q` is your Q function, for each step and action, for `dr`, `wdr` and `magic`. `reward_range`
    promises bounds on a reward, and adds a guaranteed lower bound; `return_range` promises them on
    an episode's return. `history` adds past steps to each state. `track` wraps the loop over
    estimators, for a progress bar.
    """
    data = _checked(data, metric, by, cluster, risk)
    problems = candidate_problems(
        data,
        {TARGET: data if target is None else target} | named_baseline(baseline),
        gamma,
        function_class=function_class,
        history=history,
        seed=seed,
        reward_range=reward_range,
        return_range=return_range,
        level=level,
    )
    own, *other = problems.items()
    found = run(*own, estimators=estimators, intervals=intervals, q=q, track=track)
    return Evaluation(found, found.alike(*other[0]) if other else None, risk=risk)


def compare(
    data: Trajectories,
    targets: Mapping[str, Any],
    gamma: float = 1.0,
    *,
    baseline: str = BEHAVIOR,
    metric: Columns = None,
    by: Columns = None,
    cluster: str | None = None,
    risk: float | None = None,
    **options: Any,
) -> Ranking:
    """Rank candidates, with a paired interval for each gap and each one's lift over the baseline.

    A target is anything that `read_logs` takes as one, or the same log read with other target
    columns. `baseline` is "behavior" or one of their names. `options` are those of `evaluate`.
    """
    data = _checked(data, metric, by, cluster, risk)
    if not targets or BEHAVIOR in targets:
        raise DataError(f"give at least one candidate, and none named '{BEHAVIOR}'")
    baseline = check_baseline(baseline, list(targets))
    running = {x: options.pop(x) for x in ("estimators", "intervals", "q", "track") if x in options}
    problems = candidate_problems(data, targets, gamma, **options)
    runs = {name: run(name, problem, **running) for name, problem in problems.items()}
    base = runs[baseline].appraiser if baseline in runs else None
    asked: dict[str, Any] = {"risk": risk, "n_candidates": len(runs) - (baseline in runs)}
    found = {name: Evaluation(one, base, **asked) for name, one in runs.items()}
    return Ranking(found, baseline)


def _checked(
    data: object, metric: Columns, by: Columns, cluster: str | None, risk: float | None
) -> Trajectories:
    if not isinstance(data, Trajectories):
        raise DataError("this takes Trajectories; read a file or a frame with read_logs first")
    check_risk(risk)
    return with_outcomes(data, metric, by, cluster)
