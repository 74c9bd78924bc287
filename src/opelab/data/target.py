"""The target policy at each of some rows, and what estimators ask of it.

Above all they ask for a ratio and an expectation. Only `Probabilities` holds rows x actions.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from opelab.data import validation
from opelab.data.arrays import Array, Bools, Floats, Ints, compiled, frozen, sum_by
from opelab.errors import MissingData

type Selection = Ints | Bools | slice

N_DRAWS = 4  # that stand for a row's distribution where its actions cannot be listed
NEEDS_DISCRETE = "it needs discrete actions"
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread most evenly between 0 and 1


class Target(ABC):
    """Rounding leaves a row's probabilities a little off 1, so results are divided by their sum."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: Selection) -> Target: ...

    @property
    def n_actions(self) -> int:
        raise MissingData(NEEDS_DISCRETE)

    @property
    def table(self) -> Array:
        """(rows, actions) of probabilities."""
        raise MissingData(NEEDS_DISCRETE)

    @property
    def width(self) -> int:
        """Numbers that a row takes while it is worked on."""
        return 1

    def check(self, actions: Array) -> None:  # noqa: B027
        """Raise DataError unless it is a policy for rows with these logged actions."""

    def totals(self) -> Floats | float:
        """Of each row's probabilities."""
        return self.table.sum(axis=1, dtype=np.float64)

    def concentration(self) -> Floats | float:
        """sum_a pi(a|s)^2 at each row."""
        return np.einsum("na,na->n", self.table, self.table, dtype=np.float64) / self.totals() ** 2

    def at(self, actions: Array) -> Floats:
        """(rows,) the probability of each row's action."""
        return self.table[np.arange(len(self)), actions].astype(np.float64)

    def ratios(self, actions: Array, behavior_probs: Floats) -> Floats:
        """(rows,) pi(a|s) / b(a|s)."""
        return _ratios(self.table, behavior_probs, actions, np.empty(len(actions)))

    def draws(self, keys: Ints) -> Array:
        """(rows, few, ...) actions whose mean outcome has the row's expectation. One key always
        gives the same, and different keys err independently."""
        sums = self.table.cumsum(axis=1)
        levels = strata(keys) * sums[:, -1:]
        return np.stack([(sums[:, :-1] <= x[:, None]).sum(axis=1) for x in levels.T], axis=1)

    def expectation(self, q: Floats, q_row: Ints | None = None) -> Floats:
        """sum_a pi(a | row i) q[q_row[i], a] for each i. By default q has a row for each i."""
        q_row = None if q_row is None else frozen(q_row)
        # By numpy, which unlike numba asks the system for huge pages.
        return _expectation(frozen(self.table), frozen(q), q_row, np.empty(len(self)))

    def sums_by(self, groups: Ints, n_groups: int, weights: Floats | None) -> Floats:
        """(groups, actions) of the weighted probabilities."""
        table = self.table if weights is None else self.table * weights[:, None]
        return sum_by(groups, table, n_groups)

    def varies_within(self, groups: Ints, tolerance: float) -> bool:
        """Whether any row's probabilities differ from those of the first row of its group."""
        return _varies_within(self.table, groups, tolerance)

    def summary(self, sample: Ints, most: int) -> Array:
        """(rows, up to `most`) numbers that tell most of how it differs between these rows."""
        variances = self[sample].table.var(axis=0)
        return self.table[:, np.argsort(-variances)[: min(self.n_actions - 1, most)]]

    def among(self, places: Ints, n_actions: int) -> Target:
        """With its actions at these places among more."""
        return probabilities(widened(self.table, places, n_actions))


def probabilities(table: Array) -> Target:
    """From (rows, actions)."""
    is_repeated = table.ndim == 2 and table.strides[0] == 0 and len(table) > 0
    return Everywhere(table[0], len(table)) if is_repeated else Probabilities(frozen(table))


@dataclass(frozen=True, eq=False)
class Probabilities(Target):
    probs: Array  # (rows, actions)

    def __len__(self) -> int:
        return len(self.probs)

    def __getitem__(self, rows: Selection) -> Probabilities:
        is_gather = isinstance(rows, np.ndarray) and rows.dtype != bool
        return Probabilities(self.probs.take(rows, axis=0) if is_gather else self.probs[rows])  # type: ignore[arg-type]

    @property
    def n_actions(self) -> int:
        return self.probs.shape[-1]

    @property
    def table(self) -> Array:
        return self.probs

    @property
    def width(self) -> int:
        return self.n_actions

    def check(self, actions: Array) -> None:
        validation.check_shape("target_probs", self.probs, (len(actions), self.n_actions))
        validation.check_distributions(self.probs, "target_prob")


@dataclass(frozen=True, eq=False)
class Everywhere(Target):
    """The same probabilities at every row."""

    probs: Array  # (actions,)
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, rows: Selection) -> Everywhere:
        return Everywhere(self.probs, _n_selected(self, rows))

    @property
    def n_actions(self) -> int:
        return len(self.probs)

    @property
    def table(self) -> Array:
        return np.broadcast_to(self.probs, (self.n_rows, self.n_actions))

    def check(self, actions: Array) -> None:
        validation.check_shape("target_probs", self.table, (len(actions), self.n_actions))
        validation.check_distributions(frozen(self.probs[None]), "target_prob")

    def totals(self) -> float:
        return float(self.probs.sum(dtype=np.float64))

    def concentration(self) -> float:
        return float(np.sum((self.probs / self.totals()) ** 2))

    def ratios(self, actions: Array, behavior_probs: Floats) -> Floats:
        wanted, total = self.probs[actions], self.totals()
        return np.where(wanted == behavior_probs, 1.0, wanted / (behavior_probs * total))

    def draws(self, keys: Ints) -> Array:
        sums = self.probs.cumsum(dtype=np.float64)
        return sums[:-1].searchsorted(strata(keys) * sums[-1], side="right")

    def expectation(self, q: Floats, q_row: Ints | None = None) -> Floats:
        if q_row is None or len(q_row) < len(q):
            return super().expectation(q, q_row)
        return Everywhere(self.probs, len(q)).expectation(q)[q_row]

    def sums_by(self, groups: Ints, n_groups: int, weights: Floats | None) -> Floats:
        return np.outer(sum_by(groups, weights, n_groups), self.probs)

    def varies_within(self, groups: Ints, tolerance: float) -> bool:
        return False

    def summary(self, sample: Ints, most: int) -> Array:
        return self.table[:, : min(self.n_actions - 1, most)]


@dataclass(frozen=True, eq=False)
class Choices(Target):
    """One action at each row."""

    chosen: Ints  # (rows,)
    size: int  # the number of actions

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, rows: Selection) -> Choices:
        return Choices(self.chosen[rows], self.size)

    @property
    def n_actions(self) -> int:
        return self.size

    @property
    def table(self) -> Array:
        if len(self) * self.size > validation.MAX_PROBABILITIES:
            raise MissingData("it needs a probability for each row and action, which is too many")
        return (self.chosen[:, None] == np.arange(self.size)) * 1.0

    def check(self, actions: Array) -> None:
        validation.check_shape("target_actions", self.chosen, (len(actions),))
        validation.refuse(self.chosen < 0, self.chosen, "target_action", "actions count from 0")

    def totals(self) -> float:
        return 1.0

    def concentration(self) -> float:
        return 1.0

    def at(self, actions: Array) -> Floats:
        return (self.chosen == actions) * 1.0

    def ratios(self, actions: Array, behavior_probs: Floats) -> Floats:
        return (self.chosen == actions) / behavior_probs

    def draws(self, keys: Ints) -> Array:
        return self.chosen[:, None]

    def expectation(self, q: Floats, q_row: Ints | None = None) -> Floats:
        return q[np.arange(len(self)) if q_row is None else q_row, self.chosen]

    def sums_by(self, groups: Ints, n_groups: int, weights: Floats | None) -> Floats:
        pairs = groups * self.size + self.chosen
        return sum_by(pairs, weights, n_groups * self.size).reshape(n_groups, self.size)

    def varies_within(self, groups: Ints, tolerance: float) -> bool:
        of_group = np.empty(groups.max() + 1, dtype=np.int64)
        of_group[groups] = self.chosen
        return bool((of_group[groups] != self.chosen).any())

    def summary(self, sample: Ints, most: int) -> Array:
        shares = np.bincount(self.chosen[sample], minlength=self.size) / len(sample)
        telling = np.argsort(shares * (shares - 1))[: min(self.size - 1, most)]
        return (self.chosen[:, None] == telling) * 1.0

    def among(self, places: Ints, n_actions: int) -> Choices:
        return Choices(places[self.chosen], n_actions)


@dataclass(frozen=True, eq=False)
class Unknown(Target):
    """It holds the place of a target that is not given, or only at the logged actions."""

    n_rows: int
    size: int  # the number of actions, or 0 if they are continuous

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, rows: Selection) -> Unknown:
        return replace(self, n_rows=_n_selected(self, rows))

    @property
    def n_actions(self) -> int:
        return self.size or super().n_actions

    @property
    def table(self) -> Array:
        return np.broadcast_to(np.nan, (self.n_rows, self.n_actions))

    def among(self, places: Ints, n_actions: int) -> Unknown:
        return replace(self, size=n_actions)


@dataclass(frozen=True, eq=False)
class Spliced(Target):
    """The rows of one target, with those that are `is_other` from another."""

    one: Target
    is_other: Bools
    other: Target  # a row for each of those

    def __len__(self) -> int:
        return len(self.one)

    def __getitem__(self, rows: Selection) -> Spliced:
        is_other, places = self.is_other[rows], self.is_other.cumsum()[rows] - 1
        return Spliced(self.one[rows], is_other, self.other[places[is_other]])

    @property
    def table(self) -> Array:
        table = np.array(self.one.table)
        table[self.is_other] = self.other.table
        return table

    def draws(self, keys: Ints) -> Array:
        own, others = self.one.draws(keys), self.other.draws(keys[self.is_other])
        draws = own.repeat(max(others.shape[1] // own.shape[1], 1), axis=1)
        draws[self.is_other] = others
        return draws


def strata(keys: Ints) -> Floats:
    """(rows, draws) one level from each equal part of 0 to 1, in mirrored pairs."""
    lower = (np.arange(N_DRAWS // 2) + (keys[:, None] + 0.5) * _GOLDEN % 1) / N_DRAWS
    return np.hstack([lower, 1 - lower])


def widened(by_action: Array, places: Ints, n_actions: int) -> Array:
    """(rows, n_actions) with these columns at `places`, and zeros for the other actions."""
    distinct = by_action[:1] if by_action.strides[0] == 0 else by_action
    validation.check_size(len(distinct), n_actions)
    result = np.zeros((len(distinct), n_actions), by_action.dtype)
    result[:, places] = distinct
    return frozen(np.broadcast_to(result, (len(by_action), n_actions)))


def _n_selected(target: Target, rows: Selection) -> int:
    return len(np.broadcast_to(False, len(target))[rows])


@compiled
def _ratios(probs: Array, behavior_probs: Floats, actions: Ints, result: Floats) -> Floats:
    for row in range(len(actions)):
        total = 0.0
        for action in range(probs.shape[1]):
            total += probs[row, action]
        target, behavior = probs[row, actions[row]], behavior_probs[row]
        # Equal figures were rounded alike, and a ratio of 1.0001 would compound.
        result[row] = 1.0 if target == behavior else target / (behavior * total)
    return result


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
def _varies_within(probs: Array, groups: Ints, tolerance: float) -> bool:
    first_rows = np.full(groups.max() + 1, -1)
    for row in range(len(groups)):
        if first_rows[groups[row]] < 0:
            first_rows[groups[row]] = row
        for action in range(probs.shape[1]):
            if abs(probs[row, action] - probs[first_rows[groups[row]], action]) > tolerance:
                return True
    return False
