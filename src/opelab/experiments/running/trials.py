"""What is kept of each estimate: a trial, curves, warnings, and what was learned."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from opelab.data.arrays import Floats, divide
from opelab.estimators import Estimate, Problem
from opelab.estimators.problem import shared
from opelab.estimators.support import target_mass_below
from opelab.evaluation.diagnostics import diagnose, warn
from opelab.files import atomic
from opelab.report.cells import Cell, Trial

CURVE_POINTS = 50


def with_trial(cell: Cell, problem: Problem, estimate: Estimate, seconds: float) -> Cell:
    """As plain data, whatever types a user's estimator chose."""
    value, lower, upper = (
        None if x is None else float(x) for x in (estimate.value, estimate.lower, estimate.upper)
    )
    diagnostics = {str(k): float(x) for k, x in (_overlap(problem) | estimate.diagnostics).items()}
    trial = Trial(problem.seed, value, str(estimate.status), seconds, diagnostics, lower, upper)
    cell = replace(cell, trials=[*cell.trials, trial])
    if problem.seed != cell.settings["seed"]:
        return cell
    curves = {str(name): _thin(curve) for name, curve in estimate.curves.items()}
    found = {cell.name: estimate}
    warnings = warn(problem, diagnose(problem, found), found) if cell.truth is None else []
    return replace(cell, curves=curves, warnings=list(warnings))


def save_learned(path: Path, estimate: Estimate) -> None:
    learned = estimate.learned | ({"reason": np.array(estimate.reason)} if estimate.reason else {})
    # Text labels are Python objects, which numpy would have to pickle.
    learned |= {name: x.astype(str) for name, x in learned.items() if np.asarray(x).dtype == object}
    if learned:
        with atomic(path, binary=True, durable=False) as file:
            np.savez(file, allow_pickle=False, **learned)


@shared
def _overlap(problem: Problem) -> dict[str, float]:
    """The effective sample size, and the paper's M = (max pi / b) ** horizon."""
    data = problem.data
    ratios, overlap = data.ratios, {"ess": problem.step_weights.effective_sample_size()}
    if data.behavior_dist is not None:
        if (masses := target_mass_below(data, 0.0)) is not None and masses.any():
            return overlap | {"unsupported_mass": float(masses.mean())}  # M is infinite
        ratios = divide(data.target_probs, data.behavior_dist)
    log10 = data.horizon * math.log10(max(ratios.max(), 1.0))
    return overlap | {"log10_mismatch": log10} | ({"mismatch": 10**log10} if log10 < 300 else {})


def _thin(curve: Floats) -> list[tuple[int, float]]:
    steps = np.unique(np.linspace(0, len(curve) - 1, min(len(curve), CURVE_POINTS)).astype(int))
    return [(int(step), float(curve[step])) for step in steps if np.isfinite(curve[step])]
