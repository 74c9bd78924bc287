"""Which estimators a log can afford by default."""

from opelab.estimators import Problem

N_REFITS = 10  # for an interval by the jackknife
ON_FQE = ("fqe", "dr_fqe", "wdr_fqe", "magic_fqe")


def obstacle(problem: Problem, name: str, intervals: bool = True) -> str | None:
    """Why not, if not. Costs are rough seconds from sizes alone, the same on any machine."""
    data = problem.data
    if data.space is None:
        return "it needs a 'state' column or 'obs_*' columns"
    if name == "mrdr" and data.behavior_dist is None:
        return "it needs 'behavior_prob_<action>' for every action"
    continuous, n_pairs = data.space.features is not None, data.space.size * data.n_actions
    n_moves = min(data.n_rows, n_pairs * data.space.size)
    n_rounds = problem.steps_that_matter(1e-5 if continuous else 1e-13)
    fit = n_rounds * (1e-4 + 4e-8 * n_pairs + 1e-8 * n_moves)
    budget = 1 + 1e-6 * data.n_rows
    if fit > budget + 30 * continuous or n_pairs > (4e6 if continuous else 5e7):
        return f"{n_rounds:,} rounds over {data.space.size:,} states cost far more than the rows do"
    if name in ON_FQE:
        return None
    one = fit + 1e-7 * data.n_rows + 6e-5 * data.longest + 3.0 * continuous
    one += 1e-8 * data.n_rows * data.n_actions ** (2 if name == "mrdr" else 1)
    if name in ("sa_ratio", "drl"):
        return "it refits what FQE has fitted, which is slow at this size" if 3 * one > 1 else None
    if intervals and one * (N_REFITS + 1) > min(budget / 2, 1):
        return f"its interval takes {N_REFITS} more fits"
    return "its fit is slow at this size" if one > min(budget, 2) else None
