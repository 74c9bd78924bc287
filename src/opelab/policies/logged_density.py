"""Checking the densities that a log gives for its continuous actions."""

from dataclasses import replace

import numpy as np

from opelab.data import DataError, Trajectories
from opelab.data.arrays import Floats
from opelab.data.continuous import Normal
from opelab.data.target import Unknown
from opelab.data.validation import FLOAT32_SLACK
from opelab.policies.attachment import with_policy
from opelab.policies.behavior import folds_of_rows
from opelab.policies.density import Density

COLUMN, MAX_CHECKED, FEWEST = "behavior_density", 5000, 30
TOO_SMALL = 1.5  # a density is always at least e times its own logarithm
CLOSE = 0.25  # in logarithms
HEAVIEST = 10.0
SIGNIFICANT = 4.0  # standard errors


def with_checked_densities(logs: list[Trajectories], seed: int) -> list[Trajectories]:
    """Of one log with several targets."""
    logs = list(map(_with_draws_checked, logs))
    data = given = max(logs, key=lambda log: log.logged_target_probs is not None)
    is_given = data.behavior_probs is not None and not data.behavior_is_estimated
    if not (data.is_continuous and is_given and data.n_rows >= FEWEST):
        return logs
    rng = np.random.default_rng([seed, 4])
    folds = folds_of_rows(data, rng)
    rows = rng.permutation(np.flatnonzero(folds == 0))[:MAX_CHECKED]
    rough = Density(data, folds, rng, is_rough=True)
    if rough.sides.any():
        data = _with_masses(data, Density(data, folds, rng))
    assert data.behavior_probs is not None
    _check_size(rough.log_densities(rows) - np.log(data.behavior_probs[rows]))
    if data is given:
        return logs
    probs, note = data.behavior_probs, data.notes[-1]
    return [replace(log, behavior_probs=probs, notes=(*log.notes, note)) for log in logs]


def _with_draws_checked(data: Trajectories) -> Trajectories:
    """Beside its density, a target's action must be a draw: Q at its mean is not V. A density that
    falls away from a centre cannot fill a box about it with a mass above 1, and about a draw it
    often does."""
    densities, target = data.logged_target_probs, data.target
    if densities is None or not isinstance(target, Normal) or data.n_rows < FEWEST:
        return data
    assert data.clipped_at is not None
    is_inner = (data.actions > data.clipped_at[0]) & (data.actions < data.clipped_at[1])
    is_inner &= np.ptp(data.actions, axis=0) > 0
    boxes = np.prod(2 * np.abs(data.actions - target.centre), axis=1, where=is_inner)
    if (densities * boxes > 1 + FLOAT32_SLACK).any():
        return data
    note = (
        "The target's actions look like its means, not draws from it, so only its density was "
        "used. If it is normal, give 'target_std' too, which lets a model be fitted."
    )
    data = with_policy(data, Unknown(data.n_rows, 0), None)
    return replace(data, logged_target_probs=densities, notes=(*data.notes, note))


def _check_size(log_ratios: Floats) -> None:
    if _averages_above(log_ratios, TOO_SMALL):
        problem = (
            f"these are too small to be the density of the logged actions, by a factor of about "
            f"{np.exp(np.median(log_ratios)):.2g}. If they are log-densities, exponentiate them; "
            "and they must be in the actions' own units"
        )
        raise DataError(problem, column=COLUMN)


def _averages_above(log_ratios: Floats, level: float) -> bool:
    """Over the true density, that of any model averages at most 1, however poor the model is."""
    ratios = np.exp(np.minimum(log_ratios, np.log(HEAVIEST)))
    return bool(ratios.mean() > level + SIGNIFICANT * ratios.std() / len(ratios) ** 0.5)


def _with_masses(data: Trajectories, model: Density) -> Trajectories:
    """A clipped action has a mass. Loggers often write the density of the unclipped policy
    instead, at the bound or at the action first drawn. A model that matches the other rows shows
    which was done."""
    assert data.behavior_probs is not None
    is_clipped, given = model.sides.any(axis=1), np.log(data.behavior_probs)
    rows, inner = np.flatnonzero(is_clipped), np.flatnonzero(~is_clipped)[:MAX_CHECKED]
    masses, densities = (model.log_densities(rows, is_censored=x) for x in (True, False))
    of_mass, of_density = (float(np.median(np.abs(given[rows] - x))) for x in (masses, densities))
    usual = np.median(np.abs(given[inner] - model.log_densities(inner))) if len(inner) else np.inf
    noise = 0.05 + SIGNIFICANT / data.n_rows**0.5  # in the model's tails
    is_density = of_density <= 2 * usual + noise and max(2 * of_density, noise) < of_mass
    is_too_small = _averages_above(masses - given[rows], 1 + noise)
    is_impossible = (data.behavior_probs[model.sides.all(axis=1)] > 1 + FLOAT32_SLACK).any()
    if not (
        is_impossible or (usual <= CLOSE and len(rows) >= FEWEST and (is_density or is_too_small))
    ):
        return data
    problem = (
        f"{len(rows):,} actions were clipped to a bound, where a policy has a probability and not "
        f"a density, but '{COLUMN}' gives no such probability there"
    )
    if data.logged_target_probs is not None:
        remedy = "give both policies' chance of reaching the bound, or the target's mean and spread"
        raise DataError(f"{problem}; {remedy}", column=COLUMN, place=data.locate(int(rows[0])))
    # The ratio of a tail to its density hardly depends on the model.
    given[rows] = masses + (given[rows] - densities) * is_density
    note = f"{problem}. Those probabilities were estimated."
    return replace(data, behavior_probs=np.exp(given), notes=(*data.notes, note))
