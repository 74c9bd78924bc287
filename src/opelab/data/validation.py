"""The checks that every Trajectories passes, once."""

from collections.abc import Mapping

import numpy as np

from opelab.data.arrays import Array, Bools, Floats, Ints, compiled
from opelab.data.outcomes import MAX_SEGMENTS, Metric, Segments
from opelab.errors import DataError

MAX_HORIZON = 10**7
MAX_ACTIONS, MAX_DIMENSIONS = 10**5, 256
MAX_PROBABILITIES = 10**9  # rows times actions, where each has one
FLOAT32_SLACK = 1e-6


def check_rewards(rewards: Floats) -> None:
    if not np.isfinite(rewards).all():
        problem = "the reward is missing or not finite; give a number, 0 if nothing was paid"
        refuse(~np.isfinite(rewards), rewards, "reward", problem)


def check_actions(actions: Ints, n_actions: int) -> None:
    if actions.min() < 0 or actions.max() >= n_actions:
        problem = (
            f"the action is not among the target's 0 to {n_actions - 1}; "
            "if it pads a short episode, remove it or give the episodes' lengths"
        )
        refuse((actions < 0) | (actions >= n_actions), actions, "action", problem)


def check_amounts(amounts: Floats, family: str) -> None:
    """(rows, dimensions) of continuous actions."""
    if not 1 <= amounts.shape[1] <= MAX_DIMENSIONS:
        problem = f"an action has from 1 to {MAX_DIMENSIONS} dimensions, not {amounts.shape[1]:,}"
        raise DataError(problem, column=family)
    refuse_any(~np.isfinite(amounts), amounts, family, "a finite number is needed here; fill it in")


def check_size(n_rows: int, n_actions: int, place: str = "") -> None:
    """`n_rows` are those that have a number for every action."""
    problem = f"{n_actions:,} actions is past the limit of {MAX_ACTIONS:,}; give fewer"
    if n_actions > MAX_ACTIONS:
        raise DataError(problem, column="action", place=place)
    if n_rows * n_actions > MAX_PROBABILITIES:
        problem = (
            f"a number for each of {n_actions:,} actions in {n_rows:,} rows is past the limit of "
            f"{MAX_PROBABILITIES:,}; give the target as 'target_action' or 'target_prob'"
        )
        raise DataError(problem, column="action", place=place)


def refuse(bad: Bools, values: Array, column: str, problem: str) -> None:
    """Raise for the first bad row, if there is one."""
    if bad.any():
        row = int(bad.argmax())
        raise DataError(f"found {values[row]}: {problem}", column=column, row=row)


def refuse_any(bad: Bools, values: Array, family: str, problem: str) -> None:
    """The same for (rows, dimensions), which are the columns FAMILY_0, FAMILY_1 and so on."""
    if bad.any():
        at = int(bad.argmax()) % bad.shape[1]
        refuse(bad[:, at], values[:, at], f"{family}_{at}", problem)


def check_distributions(probs: Array, column: str) -> None:
    """Each row of `probs` (rows, actions) must be a distribution, up to rounding."""
    row = _first_improper_row(
        probs[:1] if probs.strides[0] == 0 else probs, _rounding_slack(probs.shape[1])
    )
    if row < 0:
        return
    found = probs[row]
    if np.isnan(found).any():
        problem = "a probability is missing; give one for every action, 0 if it is never taken"
    elif found.max() <= 0 and found.min() < 0:
        problem = "these look like log-probabilities; exponentiate them"
    elif found.min() < 0 or found.max() > 1 + FLOAT32_SLACK:
        problem = "probabilities lie between 0 and 1; convert scores and percentages first"
    else:
        problem = f"these sum to {found.sum():.6g}, not 1; include every action, and normalise"
    shown = np.array2string(found, threshold=8, separator=", ", precision=6)
    raise DataError(f"found {shown}: {problem}", column=column, row=row)


def _rounding_slack(n_actions: int) -> float:
    """Enough for thirds written with two decimals, or many actions written with three."""
    return min(max(0.0101, 0.0005 * n_actions), 0.05)


@compiled
def _first_improper_row(probs: Array, slack: float) -> int:
    for row in range(len(probs)):
        total, in_range = 0.0, True
        for action in range(probs.shape[1]):
            total += probs[row, action]
            in_range &= 0 <= probs[row, action] <= 1 + FLOAT32_SLACK
        if not (in_range and abs(total - 1) <= slack):
            return row
    return -1


def check_propensities(probs: Array) -> None:
    if probs.min() > 0 and probs.max() <= 1 + FLOAT32_SLACK:
        return
    negative = "is negative; if these are log-probabilities, exponentiate them"
    for bad, problem in [
        (np.isnan(probs), "is missing; fill it in, or drop the column to have it estimated"),
        (probs < 0, negative),
        (probs > 1 + FLOAT32_SLACK, "is above 1; give a probability, not a percentage or weight"),
        (probs == 0, "is 0, yet the action was taken; log it with more digits"),
    ]:
        refuse(bad, probs, "behavior_prob", f"the logged action's probability {problem}")


def check_densities(densities: Floats, column: str, *, may_be_zero: bool) -> None:
    for bad, problem in [
        (np.isnan(densities), "is missing; fill it in"),
        (densities < 0, "is negative; if these are log-densities, exponentiate them"),
        (np.isinf(densities), "is infinite; a deterministic policy has none, so drop the column"),
        ((densities == 0) & (not may_be_zero), "is 0, yet it was taken; log it with more digits"),
    ]:
        refuse(bad, densities, column, f"the density at the logged action {problem}")


def check_logged_target(probs: Floats) -> None:
    problem = "a probability lies between 0 and 1; convert logarithms and percentages first"
    refuse(~((probs >= 0) & (probs <= 1 + FLOAT32_SLACK)), probs, "target_prob", problem)


def check_weights(weights: Floats, n_episodes: int) -> None:
    check_shape("weights", weights, (n_episodes,))
    if (bad := ~((weights > 0) & (weights < np.inf))).any():
        found = f"found {weights[bad][0]}: a weight is above 0 and finite"
        raise DataError(found, column="weight", place=f"episode {bad.argmax()}")


def check_outcomes(
    metrics: Mapping[str, Metric], segments: Mapping[str, Segments], n_episodes: int
) -> None:
    for name, (values, _) in metrics.items():
        refuse(~np.isfinite(values), values, name, "a metric must be a finite number")
    for name, (codes, labels) in segments.items():
        check_shape(name, codes, (n_episodes,))
        if len(labels) > MAX_SEGMENTS:
            problem = (
                f"its {len(labels):,} values are past the limit of {MAX_SEGMENTS:,} segments; "
                "group them into fewer"
            )
            raise DataError(problem, column=name)


def check_offsets(offsets: Ints, n_rows: int) -> None:
    if n_rows == 0:
        raise DataError("there are no steps; give at least one episode")
    if offsets[0] != 0 or offsets[-1] != n_rows or (offsets[1:] <= offsets[:-1]).any():
        raise DataError(f"episodes must have at least one step each, and {n_rows} in all")


def check_shape(name: str, array: Array | None, shape: tuple[int, ...]) -> None:
    if array is not None and array.shape != shape:
        raise DataError(f"{name} has shape {array.shape}, where {shape} is needed")


def check_horizon(horizon: int, longest: int) -> None:
    if not 1 <= horizon <= MAX_HORIZON:
        raise DataError(f"the horizon must be from 1 to {MAX_HORIZON:,}, not {horizon}")
    if longest > horizon:
        raise DataError(f"an episode has {longest} steps, beyond the horizon {horizon}")
