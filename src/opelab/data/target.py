"""What estimators ask of the target policy: above all a ratio, and an expectation.

Both divide by the sum of the target's probabilities, which rounding leaves a little off 1.
Results are allocated by numpy, which unlike numba asks the system for huge pages.
"""

import numpy as np

from opelab.data.arrays import Array, Floats, Ints, compiled, frozen


def ratios(target_probs: Array, behavior_probs: Floats, actions: Ints) -> Floats:
    """pi(a|s) / b(a|s) at each row."""
    return _ratios(target_probs, behavior_probs, actions, np.empty(len(actions)))


@compiled
def _ratios(target_probs: Array, behavior_probs: Floats, actions: Ints, result: Floats) -> Floats:
    for row in range(len(actions)):
        total = 0.0
        for action in range(target_probs.shape[1]):
            total += target_probs[row, action]
        target, behavior = target_probs[row, actions[row]], behavior_probs[row]
        # Equal figures were rounded alike, and a ratio of 1.0001 would compound.
        result[row] = 1.0 if target == behavior else target / (behavior * total)
    return result


def expectation(probs: Array, q: Floats, q_row: Ints | None = None) -> Floats:
    """sum_a probs[i, a] q[q_row[i], a] for each i. By default q has a row for each i."""
    q_row = None if q_row is None else frozen(q_row)
    return _expectation(frozen(probs), frozen(q), q_row, np.empty(len(probs)))


@compiled
def _expectation(probs: Array, q: Floats, q_row: Ints | None, result: Floats) -> Floats:
    for row in range(len(probs)):
        source = row if q_row is None else q_row[row]
        total, mass = 0.0, 0.0
        for action in range(probs.shape[1]):
            total += probs[row, action] * q[source, action]
            mass += probs[row, action]
        result[row] = total / mass
    return result


@compiled
def varies_within(probs: Array, groups: Ints, tolerance: float) -> bool:
    """Whether any row's probabilities differ from those of the first row of its group."""
    first_rows = np.full(groups.max() + 1, -1)
    for row in range(len(groups)):
        if first_rows[groups[row]] < 0:
            first_rows[groups[row]] = row
        for action in range(probs.shape[1]):
            if abs(probs[row, action] - probs[first_rows[groups[row]], action]) > tolerance:
                return True
    return False
