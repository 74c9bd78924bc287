"""Which estimators run when none is named: `auto`, and those beside it that the log can afford."""

from opelab.data.target import NEEDS_DISCRETE
from opelab.estimators import Problem
from opelab.estimators.base import N_REFITS
from opelab.evaluation.rungs import has_model
from opelab.function_classes.action_inputs import are_inputs

ALWAYS = ("auto", "naive", "is", "step_is", "wis", "step_wis")
ON_GIVEN_Q = ("direct", "dr", "wdr", "magic")
ON_FQE = ("fqe", "dr_fqe", "wdr_fqe", "magic_fqe")  # `auto` has done most of their work
WITH_FQES_SCORES = ("sa_ratio", "drl")
REFITTED = ("ih", "mdp", "reg", "mrdr", "retrace", "q_lambda", "tree")
MAX_PAIRS_SEEN_ONCE, MAX_RESAMPLED_STEPS = 10**5, 20_000


def default_names(
    problem: Problem, *, has_q: bool, intervals: bool
) -> tuple[list[str], dict[str, str]]:
    """The names to run, and the reason for each that is left out."""
    optional = (*ON_FQE, *WITH_FQES_SCORES, *REFITTED)
    reasons = {name: _reason_to_skip(problem, name, intervals) for name in optional}
    names = [*ALWAYS, *ON_GIVEN_Q * has_q, *(name for name in optional if not reasons[name])]
    return names, {name: reason for name, reason in reasons.items() if reason}


def _reason_to_skip(problem: Problem, name: str, intervals: bool) -> str | None:
    """Costs are rough seconds from sizes alone, and so the same on any machine."""
    data = problem.data
    if data.space is None:
        return data.why_no_model
    if name == "mrdr" and data.behavior_dist is None:
        return data.why_no_behavior_dist
    if name == "tree" and data.is_continuous:
        return NEEDS_DISCRETE
    # Actions that are inputs cost as one does.
    is_table = problem.function_class.is_table_for(data)
    n_actions = data.n_actions if is_table or not are_inputs(data) else 1
    n_pairs = data.space.size * n_actions
    if not has_model(problem) and n_pairs > MAX_PAIRS_SEEN_ONCE:
        return "nearly every state is seen only once, so a table of them predicts nothing"
    if name == "magic_fqe" and data.longest > MAX_RESAMPLED_STEPS:
        return "it resamples every step, and the episodes are too long for that"
    if name in ON_FQE:
        return None
    n_moves = min(data.n_rows, n_pairs * data.space.size)
    n_rounds = min(data.horizon, 30 / (1 - problem.gamma + 1e-9))
    one = n_rounds * (1e-4 + 4e-8 * n_pairs + 1e-8 * n_moves) + 6e-5 * data.longest
    one += data.n_rows * (1e-7 + 1e-8 * n_actions ** (2 if name == "mrdr" else 1))
    one += 0 if is_table else 3
    budget = 1 + 1e-6 * data.n_rows
    if name in WITH_FQES_SCORES:
        return "it would take time, and say much what FQE does" if 3 * one > 1 else None
    if intervals and one * (N_REFITS + 1) > min(budget / 2, 1):
        return f"its interval takes {N_REFITS} more fits"
    return "its fit is slow at this size" if one > min(budget, 2) else None
