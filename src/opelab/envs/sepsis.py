"""ICU-Sepsis (Choudhary, Gupta and Thomas, 2024): 716 states and 25 doses, fitted to patients."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from opelab.data.arrays import Floats
from opelab.envs.finite import FiniteEnv, FiniteModel
from opelab.policies import Table

FIRST_TERMINAL, SURVIVAL = 713, 714


class Sepsis(FiniteEnv):
    """Survival pays 1. The model is read from the `icu-sepsis` package."""

    def __init__(self, horizon: int = 100) -> None:
        super().__init__(_load()[0], horizon)


def clinicians(tilt: float = 0.0) -> Table:
    """The clinicians' policy, times exp(tilt * best Q): it takes no dose that they never gave."""
    model, expert = _load()
    q = model.best_q(gamma=1.0)
    odds = expert * np.exp(tilt * (q - q.max(axis=1, keepdims=True)))
    odds[FIRST_TERMINAL:] = 1
    return Table(odds / odds.sum(axis=1, keepdims=True))


@cache
def _load() -> tuple[FiniteModel, Floats]:
    # Found and not imported, since the package imports the retired gym.
    package = find_spec("icu_sepsis")
    if package is None or package.origin is None:
        raise ValueError("ICU-Sepsis needs the 'sepsis' extra: pip install icu-sepsis")
    with np.load(Path(package.origin).parent / "envs/assets/dynamics.npz") as arrays:
        moves, starts, expert = arrays["tx_mat"], arrays["d_0"], arrays["expert_policy"]
    reached = np.argsort(moves == 0, axis=2, kind="stable")[
        ..., : (moves > 0).sum(axis=2).max()
    ].copy()
    model = FiniteModel(
        start_probs=starts,
        probs=np.take_along_axis(moves, reached, axis=2),
        next_states=reached,
        rewards=(reached == SURVIVAL).astype(np.float64),
        terminal=reached >= FIRST_TERMINAL,
    )
    return model, expert
