"""From a log and a user's settings to a Problem: checked, and with what the log lacks filled in."""

import math
from dataclasses import replace

import numpy as np

from opelab.data import DataError, StateSpace, Trajectories
from opelab.data.arrays import Bools, Floats, Ints
from opelab.data.history import MAX_WINDOW, with_history
from opelab.data.validation import FLOAT32_SLACK
from opelab.estimators import Problem
from opelab.evaluation.catalogue import function_class_named
from opelab.function_classes import FunctionClass, Tabular
from opelab.inference import Range
from opelab.policies.behavior import with_estimated_behavior


def make_problem(
    data: Trajectories,
    gamma: float = 1.0,
    *,
    function_class: str | FunctionClass = "auto",
    history: int = 0,
    seed: int = 0,
    reward_range: Range | None = None,
    return_range: Range | None = None,
    level: float = 0.95,
) -> Problem:
    check_question(data, reward_range, level)
    if not 0 <= gamma <= 1:
        raise DataError(f"gamma must be from 0 to 1, not {gamma}")
    if not 0 <= history <= MAX_WINDOW:
        raise DataError(f"history must be from 0 to {MAX_WINDOW} steps, not {history}")
    data = with_history(data, history)
    if isinstance(function_class, str):
        data = as_labels(data) if function_class == "tabular" else data
        function_class = function_class_named(function_class)
    if isinstance(function_class, Tabular) and data.is_continuous:
        raise DataError("a table needs discrete actions; use the function class auto")
    if data.behavior_probs is None:
        data = with_estimated_behavior(data, seed)
    data = as_far_as_target_is_known(data)
    problem = Problem(data, gamma, function_class, seed, reward_range, return_range, level)
    if return_range is not None:
        whole, rounding = ~data.censored, 1e-9 * max(map(abs, return_range))
        returns = problem.returns[whole]
        _check_range(data, "return", return_range, returns, data.last_rows[whole], rounding)
    return problem


def as_far_as_target_is_known(data: Trajectories) -> Trajectories:
    """The logged action's probability gives weights. A model needs those of all actions."""
    if data.has_whole_target:
        return data
    return replace(data, space=None, states=None, final_states=None, behavior_dist=None)


def check_question(data: Trajectories, reward_range: Range | None, level: float = 0.95) -> None:
    if not data.has_whole_target and data.logged_target_probs is None:
        column, each = "target_prob_<action>", "action, or 'target_action'"
        if data.is_continuous:
            column, each = "target_action_0", "dimension, or 'target_density'"
        problem = f"there is no target policy; add such a column for every {each}, or give --target"
        raise DataError(problem, column=column)
    if data.allowed is not None and data.has_whole_target:
        _check_available(data, data.allowed)
    if not 0.5 <= level < 1:
        raise DataError(f"the level must be from 0.5 to below 1, such as 0.95, not {level}")
    if reward_range is not None:
        _check_range(data, "reward", reward_range, data.rewards, np.arange(data.n_rows), 0.0)


def _check_available(data: Trajectories, allowed: Bools) -> None:
    if (is_taken := ~allowed & ((probs := data.target_probs) > FLOAT32_SLACK)).any():
        row, action = divmod(int(is_taken.argmax()), data.n_actions)
        label, chance = data.labels[action], probs[row, action]
        problem = (
            f"the target takes '{label}' with probability {chance:.3g}, but it was not available "
            f"here (rows like this: {is_taken.any(axis=1).sum():,}); make the target choose among "
            "the allowed actions"
        )
        raise DataError(problem, column=f"allowed_{label}", place=data.locate(row))


def _check_range(
    data: Trajectories, name: str, stated: Range, values: Floats, rows: Ints, rounding: float
) -> None:
    low, high = stated
    if not -math.inf < low <= high < math.inf:
        raise DataError(f"the {name} range must be finite, low then high, not {low},{high}")
    if (outside := (values < low - rounding) | (values > high + rounding)).any():
        first = int(outside.argmax())
        found = f"found {'a return of ' * (name == 'return')}{values[first]:.10g}"
        problem = f"{found}, outside the stated {low} to {high}; widen the range"
        raise DataError(problem, column="reward", place=data.locate(int(rows[first])))


def as_labels(data: Trajectories) -> Trajectories:
    """Each distinct set of features as a state of its own."""
    if data.space is None or data.space.features is None:
        return data
    return replace(data, space=StateSpace(data.space.size), target_policy=None)


def check_risk(share: float | None) -> None:
    if share is not None and not 0 < share < 1:
        raise DataError(f"the risk must be a share between 0 and 1, such as 0.1, not {share}")
