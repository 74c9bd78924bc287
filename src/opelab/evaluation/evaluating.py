"""`evaluate`: every estimate that the logs allow."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from opelab.data import DataError, StateSpace, Trajectories
from opelab.data.history import MAX_WINDOW, with_history
from opelab.estimators import Estimator, Problem
from opelab.evaluation.bounds import Range
from opelab.evaluation.catalogue import GivenQ, catalogue, defaults
from opelab.evaluation.result import Evaluation
from opelab.evaluation.uncertainty import Uncertainty
from opelab.function_classes import Convolutional, FunctionClass, Linear, Neural, Tabular
from opelab.policies.behavior import with_estimated_behavior
from opelab.policies.targets import with_target

FUNCTION_CLASSES = {
    "tabular": Tabular(),
    "linear": Linear(),
    "nn": Neural(),
    "cnn": Convolutional(),
}
ROWS_PER_TABLE_STATE = 50

Track = Callable[[Sequence[str]], Iterable[str]]


def evaluate(
    data: Trajectories,
    gamma: float = 1.0,
    *,
    estimators: Sequence[str] | None = None,
    intervals: bool = True,
    target: Any = None,
    q: ArrayLike | None = None,
    reward_range: Range | None = None,
    function_class: str | FunctionClass = "auto",
    history: int = 0,
    seed: int = 0,
    track: Track = iter,
) -> Evaluation:
    """Estimate the target's expected discounted return within the data's horizon.

    By default it runs the estimators that the data allows. `target` replaces the data's own, as
    in `read_logs`. `q` is your Q function, for each step and action, for `dr`, `wdr` and `magic`.
    `reward_range` promises bounds on a reward, and adds a guaranteed lower bound. `history` adds
    past steps to each state. `track` wraps the loop over estimators, for a progress bar.
    """
    if not isinstance(data, Trajectories):
        raise DataError("evaluate takes Trajectories; read a file or a frame with read_logs first")
    data = data if target is None else with_target(data, target)
    problem = pose(data, gamma, function_class, reward_range, history, seed)
    known = catalogue(None if q is None else GivenQ.of(q, data))
    left_out: dict[str, str] = {}
    if estimators is None:
        estimators, left_out = defaults(problem, has_q=q is not None, intervals=intervals)
    chosen = _look_up([estimators] if isinstance(estimators, str) else estimators, known)

    uncertainty = Uncertainty(problem)
    run = uncertainty.with_interval if intervals else uncertainty.estimate
    return Evaluation(
        problem, chosen, {name: run(chosen[name]) for name in track(list(chosen))}, left_out
    )


def pose(
    data: Trajectories,
    gamma: float,
    function_class: str | FunctionClass,
    reward_range: Range | None,
    history: int,
    seed: int,
) -> Problem:
    """The problem, with what the data lacks filled in."""
    check_question(data, gamma, reward_range)
    if not 0 <= history <= MAX_WINDOW:
        raise DataError(f"history must be from 0 to {MAX_WINDOW} steps, not {history}")
    data = with_history(data, history)
    if function_class == "auto":
        function_class = _suited_class(data)
    if isinstance(function_class, str):
        if function_class not in FUNCTION_CLASSES:
            raise DataError(f"the function class must be auto, {', '.join(FUNCTION_CLASSES)}")
        data = _as_labels(data) if function_class == "tabular" else data
        function_class = FUNCTION_CLASSES[function_class]
    if data.behavior_probs is None:
        data = with_estimated_behavior(data, seed)
    return Problem(data, gamma, function_class, seed, reward_range)


def check_question(data: Trajectories, gamma: float, reward_range: Range | None) -> None:
    if not data.has_target:
        problem = "there is no target policy; add such a column for every action, or give --target"
        raise DataError(problem, column="target_prob_<action>")
    if not 0 <= gamma <= 1:
        raise DataError(f"gamma must be from 0 to 1, not {gamma}")
    if reward_range is None:
        return
    low, high = reward_range
    if not -math.inf < low <= high < math.inf:
        raise DataError(f"the reward range must be finite, low then high, not {low},{high}")
    if (outside := (data.rewards < low) | (data.rewards > high)).any():
        row = int(outside.argmax())
        problem = f"found {data.rewards[row]}, outside the stated {low} to {high}; widen the range"
        raise DataError(problem, column="reward", place=data.locate(row))


def _suited_class(data: Trajectories) -> str:
    """A table if features take few distinct values; local features cover a plane, but no more."""
    space = data.space
    if space is None or space.features is None or space.size * ROWS_PER_TABLE_STATE <= data.n_rows:
        return "tabular"
    return "linear" if space.features[0].size <= 2 else "nn"


def _as_labels(data: Trajectories) -> Trajectories:
    if data.space is None or data.space.features is None:
        return data
    return replace(data, space=StateSpace(data.space.size), target_policy=None)


def _look_up(names: Sequence[str], known: dict[str, Estimator]) -> dict[str, Estimator]:
    names = [name.strip().lower().replace("-", "_") for name in names]
    if unknown := [name for name in names if name not in known] or ([""] if not names else []):
        basic = ", ".join(
            name for name in known if not name.startswith(("sdr_", "dr_", "wdr_", "magic_"))
        )
        raise DataError(
            f"there is no estimator '{unknown[0]}'; choose from {basic}, or one like wdr_reg"
        )
    return {name: known[name] for name in names}
