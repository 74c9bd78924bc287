"""`auto`: the most precise estimate on its ladder that the log does not contradict."""

from dataclasses import dataclass, replace

import numpy as np

from opelab.data import Trajectories
from opelab.data.continuous import Normal
from opelab.estimators import DirectMethod, Estimate, Estimator, Problem
from opelab.estimators.status import OK, Kind, Status
from opelab.evaluation.diagnostics import support_figures
from opelab.evaluation.rungs import has_model, rungs
from opelab.inference import Scores, interval
from opelab.inference.ladder import Choice, Rung, climb
from opelab.policies.behavior import is_deterministic

NOTABLE_MASS, MOST_MASS_TO_CHECK = 0.001, 0.05


@dataclass(frozen=True)
class Auto(Estimator):
    """See `rungs` for the ladder, and `climb` for the choice. `given` is a Q function of the
    user's, for WDR."""

    given: DirectMethod | None = None

    def ladder(self, problem: Problem) -> list[Rung]:
        data = problem.data
        logged_mean = Scores.unknown(float(data.weighted(problem.returns).mean()), data.n_episodes)
        return rungs(problem, self.given) or [Rung("the logged mean", logged_mean)]

    def estimate(self, problem: Problem) -> Estimate:
        ladder, bounds = self.ladder(problem), problem.bounds
        choice = climb(ladder)
        lower, upper = interval(choice.scores, problem.level, bounds)
        # A correction can carry an estimate past what any return could be.
        lower, value, upper = np.clip([lower, choice.scores.value, upper], *bounds.limits).tolist()
        figures = support_figures(problem)
        unsupported = figures.get("unsupported_mass", 0.0)
        status, reason = OK, _reason(problem, ladder, choice, unsupported)
        if problem.data.behavior_is_estimated and not problem.data.has_whole_target:
            cause = "it rests on estimated propensities alone, and no model can check them"
            status = Kind.UNTRUSTED.because(cause)
        elif problem.data.behavior_is_estimated and not has_model(problem):
            cause = "with neither states nor propensities, confounding cannot be seen"
            status = Kind.UNTRUSTED.because(cause)
            reason += " It holds only if actions were chosen without regard to the state."
        if not upper - lower <= np.ptp(bounds.likely) / 2 + 1e-9 * abs(value):
            status, reason = _too_wide(unsupported), f"Nothing here can be trusted far. {reason}"
        learned = {
            "rungs": np.array([rung.name for rung in ladder]),
            "values": np.array([rung.scores.value for rung in ladder]),
            "standard_errors": np.array([rung.scores.standard_error for rung in ladder]),
            "chosen": np.array(choice.rung.name),
        }
        scores = replace(choice.scores, value=value)
        return Estimate(value, status, figures, learned, {}, lower, upper, scores, reason)


def _too_wide(unsupported: float) -> Status:
    cause = "the interval spans much of what the value could be"
    return Kind.UNTRUSTED.because(f"an extrapolation, and {cause}" if unsupported else cause)


def _reason(problem: Problem, ladder: list[Rung], choice: Choice, unsupported: float) -> str:
    first, rung = ladder[0], choice.rung
    checks = [x for x in ladder if x.depth >= rung.depth and x is not rung and not x.has_given_out]
    if not problem.data.has_whole_target:
        why = "the target is known only at the logged actions, which is too little for a model"
    elif not first.is_model:
        why = "the states are missing, or repeat too seldom for a table"
    elif rung.depth == 0:
        why = "a few heavy weights add much noise, and shrinking them changes little else"
    elif first.is_rejected:
        why = "the log shows that its state hides something"
    elif choice.is_forced:
        why = (
            f"{first.name} differs from it by more than chance: the fit is poor, or the state "
            "hides something"
        )
    elif rung is not first:
        why = "it assumes less than the model, at little cost in precision"
    elif unsupported > MOST_MASS_TO_CHECK:
        why = "no weights can check what the log never does"
    elif not checks:
        why = "the weights are useless, so it rests on the state holding all that matters"
    elif max(x.depth for x in checks) >= problem.data.longest:
        why = "it is the most precise, and the weighted estimates agree with it"
    else:
        depth = int(max(x.depth for x in checks))
        why = (
            f"it is the most precise, and weights on the last {depth} step{'s' * (depth > 1)} "
            "agree with it. Further back they give out, so the state must hold what matters"
        )
    reason = f"It is {rung.name}, because {why}."
    if unsupported > NOTABLE_MASS:
        maker = "a deterministic rule" if is_deterministic(problem.data) else "the behaviour policy"
        reason += (
            f" {unsupported:.1%} of the target's steps take an action that {maker} never takes "
            "there. The value is an extrapolation, and the interval lets those episodes have any "
            "return in the logged or stated range."
        )
        if _passes_a_bound(problem.data):
            reason += " The log's actions were clipped: if the target's would be too, clip them."
    return reason


def _passes_a_bound(data: Trajectories) -> bool:
    if not isinstance(data.target, Normal) or data.clipped_at is None:
        return False
    wanted = data.target.centre
    return bool(np.any((wanted != wanted.clip(*data.clipped_at)) & (data.target.std == 0)))
