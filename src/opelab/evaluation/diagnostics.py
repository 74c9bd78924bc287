"""Reasons to trust the estimates or not, as figures and in plain words."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from opelab.estimators import Estimate, NoEstimate, Problem
from opelab.estimators.problem import shared
from opelab.estimators.representation import modelled, representation
from opelab.estimators.rollouts import rests_on_rollouts
from opelab.estimators.simulator import simulators
from opelab.estimators.status import Kind
from opelab.estimators.support import ROUNDING, unsupported, unsupported_share
from opelab.estimators.unseen import unseen_in_table
from opelab.evaluation.guarantee import guaranteed_lower_bound
from opelab.evaluation.markov import target_knows_more
from opelab.evaluation.rungs import has_model
from opelab.policies.behavior import is_deterministic

MAX_STEPS_LISTED = 1000
FEW_EFFECTIVE = 30


def support_figures(problem: Problem) -> dict[str, float]:
    """Shares of the target's steps: those that the behaviour policy never takes, and those that a
    model has no row for. Only a table can lack one by chance."""
    if has_model(problem):
        with suppress(NoEstimate):
            found = unsupported(modelled(problem))
            on_features = {"unseen_mass": found.share, "unseen_steps": found.steps}
            return (unseen_in_table(modelled(problem)) or on_features) | {
                "unsupported_mass": found.share
            }
    return _support_in_logged_states(problem)


@shared
def _support_in_logged_states(problem: Problem) -> dict[str, float]:
    data = problem.data
    if data.behavior_probs is None:
        return {}
    visits = data.row_sample_weights / data.reaching.sum()
    return {"unsupported_mass": unsupported_share(data, visits)[0]}


def diagnose(problem: Problem, estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """A model is examined only if an estimator has fitted one."""
    data = problem.data
    is_fitted = problem.has_done(representation) or ("auto" in estimates and has_model(problem))
    figures: dict[str, Any] = {
        "gamma": problem.gamma,
        "horizon": data.horizon,
        "n_episodes": data.n_episodes,
        "n_clusters": None if data.clusters is None else data.n_units,
        "n_steps": data.n_rows,
        "n_actions": None if data.is_continuous else data.n_actions,
        "action_dimensions": data.actions.shape[1] if data.is_continuous else None,
        "bandwidth": data.bandwidth.tolist() if data.bandwidth is not None else None,
        "n_states": data.space and data.space.size,
        "n_censored": int(data.censored.sum()),
        "function_class": _class_name(modelled(problem)) if is_fitted else None,
        "level": problem.level,
        "propensities": "estimated" if data.behavior_is_estimated else "logged",
    }
    if data.behavior_probs is not None:
        weights = problem.step_weights
        steps = np.unique(np.linspace(0, data.longest - 1, MAX_STEPS_LISTED).round().astype(int))
        figures |= {
            "ess": weights.effective_sample_size(),
            "max_weight_share": float(weights.final_shares().max()),
            "mean_weight": float(weights.means[-1]),
            "steps": steps.tolist(),
            "ess_by_step": weights.effective_sizes[steps].tolist(),
            "mean_weight_by_step": weights.means[steps].tolist(),
        }
    found = {name: x for estimate in estimates.values() for name, x in estimate.diagnostics.items()}
    if is_fitted and any(x.lower is not None for x in estimates.values()):
        found |= support_figures(problem)
    elif "unsupported_mass" not in found:  # the target's own states would take another fit
        found |= _support_in_logged_states(problem)
    figures |= {
        name: found.get(name) for name in ("unseen_mass", "unseen_steps", "unsupported_mass")
    }
    values = [x.value for name, x in estimates.items() if name != "naive" and x.value is not None]
    figures["disagreement"] = max(values) - min(values) if values else None
    figures["guaranteed_lower"] = guaranteed_lower_bound(problem)
    return figures


def _class_name(problem: Problem) -> str | None:
    if rests_on_rollouts(problem) and not problem.has_done(representation):
        return simulators(problem).whole.moves[0].basis.name
    with suppress(NoEstimate):
        return representation(problem).basis.name
    return None


def describe(figures: Mapping[str, Any]) -> list[str]:
    """What the figures say, whether good or bad."""
    lines = []
    if "ess" in figures:
        sizes, steps = figures["ess_by_step"], figures["steps"]
        shown = dict.fromkeys(np.linspace(0, len(steps) - 1, 5).round().astype(int))
        by_step = ", ".join(f"{sizes[i]:,.0f} at step {steps[i]:,}" for i in shown)
        lines += [
            f"The weights make {figures['n_episodes']:,} episodes worth {figures['ess']:,.1f}"
            + (f" ({by_step})." if len(shown) > 1 else "."),
            f"The heaviest episode has {figures['max_weight_share']:.1%} of the weight. The mean "
            f"weight is {figures['mean_weight']:.3g}, and should be near 1.",
        ]
    if figures["bandwidth"]:
        lines.append(
            "The target is deterministic, so its weights come from a kernel about its actions, of "
            f"bandwidth {', '.join(f'{x:.3g}' for x in figures['bandwidth'][:6])}."
        )
    if figures["unseen_mass"] == 0 and figures["function_class"] == "tabular":
        lines.append("Every action that the target takes was logged in its state.")
    elif figures["unseen_mass"] == 0:
        lines.append("Nothing shows that the target takes an action where the log never does.")
    elif figures["unseen_mass"] is not None:
        lines.append(
            f"{figures['unseen_mass']:.1%} of the target's steps take an action never logged there."
        )
    if figures["disagreement"]:
        lines.append(f"The estimates of the target's value span {figures['disagreement']:.3g}.")
    return lines


def warn(
    problem: Problem, figures: Mapping[str, Any], estimates: Mapping[str, Estimate]
) -> list[str]:
    warnings = list(problem.data.notes)
    if is_deterministic(problem.data):  # the cause of all that the overlap would show
        warnings.append(
            "The log was made by a deterministic rule. It says nothing of what other actions would "
            "have done, so wherever the target departs from that rule a value is an extrapolation."
        )
    else:
        warnings += _of_overlap(figures)
    if figures["n_episodes"] < FEW_EFFECTIVE:
        warnings.append(f"There are few episodes: {figures['n_episodes']}.")
    elif problem.data.n_units < FEW_EFFECTIVE:
        warnings.append(f"There are few clusters: {problem.data.n_units}.")
    if figures["function_class"] and target_knows_more(problem):
        warnings.append(
            "The target differs between rows with one state and step, so it acts on something "
            "that the state lacks. Direct methods cannot see that: add it to the state."
        )
    if figures["n_censored"]:
        warnings.append(
            f"{figures['n_censored']:,} episodes were cut before the horizon. "
            "The estimates assume that cuts do not depend on the state."
        )
    if problem.reward_range is not None and figures["guaranteed_lower"] is None:
        warnings.append(
            "There is no guaranteed lower bound: that needs logged propensities, a target that has "
            "a ratio, and neither --weight nor --cluster."
        )
    if "auto" in estimates and estimates["auto"].status.kind is Kind.UNTRUSTED:
        warnings.append("This log cannot pin the value down. Read the interval, not the number.")
    return warnings + conflicts(estimates)


def _of_overlap(figures: Mapping[str, Any]) -> Iterator[str]:
    ess, n = figures.get("ess"), figures["n_episodes"]
    if ess == 0:
        yield (
            "No logged episode is one that the target could have played to its end. "
            "Only a fitted model can give a number."
        )
    elif ess is not None and ess < min(FEW_EFFECTIVE, n / 2):
        yield (
            f"Overlap is poor: the weights leave {ess:.1f} effective episodes of {n:,}. "
            "Estimates that use them rest on a few episodes."
        )
    if ess and abs((mean := figures["mean_weight"]) - 1) > max(0.1, 3 * min(mean, 1) / ess**0.5):
        yield (
            f"The mean weight is {mean:.3g}, not 1. Either the log lacks much of what the target "
            "would do, or the propensities are wrong."
        )
    if (figures["unseen_steps"] or 0) > 0.05:
        yield (
            f"The target takes actions that were never logged in their state, "
            f"{figures['unseen_steps']:.2g} an episode. What direct methods say of these is an "
            "extrapolation."
        )
    elif figures["unseen_steps"] is None and (figures["unsupported_mass"] or 0) > ROUNDING:
        yield (
            f"In the logged states, {figures['unsupported_mass']:.0%} of the target's actions are "
            "ones that the behaviour never takes. Any value for these is an extrapolation."
        )


def conflicts(estimates: Mapping[str, Estimate]) -> list[str]:
    lowers = {name: x.lower for name, x in estimates.items() if x.lower is not None}
    uppers = {name: x.upper for name, x in estimates.items() if x.upper is not None}
    for intervals in (lowers, uppers):
        intervals.pop("naive", None)
    if not lowers:
        return []
    high, low = max(lowers, key=lowers.__getitem__), min(uppers, key=uppers.__getitem__)
    if lowers[high] <= uppers[low]:
        return []
    return [
        f"The intervals of {high} and {low} do not meet, so an assumption fails: the state may "
        "hide something that matters, or the propensities may be wrong."
    ]
