"""Estimators by name, and the default choice of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from opelab import estimators as e
from opelab.data import DataError, Trajectories
from opelab.data.arrays import Floats
from opelab.evaluation.auto import Auto
from opelab.evaluation.baselines import OPERA, SLOPE
from opelab.evaluation.costs import ON_FQE, obstacle

SAMPLING: dict[str, e.Estimator] = {
    "naive": e.Naive(),
    "is": e.ImportanceSampling(),
    "step_is": e.ImportanceSampling(stepwise=True),
    "wis": e.ImportanceSampling(normalise=True),
    "step_wis": e.ImportanceSampling(stepwise=True, normalise=True),
}
DIRECT: dict[str, e.DirectMethod] = {
    "fqe": e.FQE(),
    "mdp": e.MDP(),
    "reg": e.Reg(),
    "mrdr": e.MRDR(),
    "retrace": e.Retrace(),
    "q_lambda": e.QLambda(),
    "tree": e.TreeBackup(),
}
REFITTED = ("sa_ratio", "drl", "ih", *list(DIRECT)[1:])


@dataclass(frozen=True, eq=False)
class GivenQ(e.DirectMethod):
    values: Floats  # (rows, actions)

    @classmethod
    def of(cls, q: ArrayLike, data: Trajectories) -> "GivenQ":
        values = np.asarray(q, dtype=np.float64)
        if values.ndim == 3 and len(values) == data.n_episodes and values.shape[1] >= data.longest:
            full = len(values) * values.shape[1] == data.n_rows
            real = None if full else np.arange(values.shape[1]) < data.lengths[:, None]
            values = values.reshape(data.n_rows, -1) if real is None else values[real]
        if values.shape != (data.n_rows, data.n_actions):
            shape = (data.n_episodes, data.longest, data.n_actions)
            raise DataError(f"q has shape {np.shape(q)}; give {shape}, or a row for each step")
        return cls(values)

    def fit(self, problem: e.Problem) -> e.QFunction:
        return e.QFunction(self.values, by_row=True)


def catalogue(given: GivenQ | None) -> dict[str, e.Estimator]:
    """A hybrid with no suffix rests on the given Q, or else on FQE's."""
    named: dict[str, e.Estimator] = {"auto": Auto(given), **SAMPLING, "ih": e.IH(), **DIRECT}
    named |= {
        "sa_ratio": e.StateActionRatio(),
        "drl": e.DoubleRL(),
        "opera": OPERA(),
        "slope": SLOPE(),
    }
    named |= {"direct": given} if given else {}
    for suffix, q in {"": given or e.FQE(), **{f"_{n}": q for n, q in DIRECT.items()}}.items():
        named[f"sdr{suffix}"] = named[f"dr{suffix}"] = e.DoublyRobust(q)
        named[f"wdr{suffix}"], named[f"magic{suffix}"] = e.DoublyRobust(q, True), e.MAGIC(q)
    return named


def defaults(
    problem: e.Problem, *, has_q: bool, intervals: bool
) -> tuple[list[str], dict[str, str]]:
    """The names to run, and the reason for each that is left out."""
    names = [
        "auto",
        *SAMPLING,
        *(("direct", "dr", "wdr", "magic") if has_q else ()),
        *ON_FQE,
        *REFITTED,
    ]
    reasons = {name: obstacle(problem, name, intervals) for name in (*ON_FQE, *REFITTED)}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    return [name for name in names if name not in left_out], left_out
