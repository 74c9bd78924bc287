"""Asking a user's policy, which may answer with probabilities or with the actions it chooses."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from opelab.data import DataError
from opelab.data.arrays import Array, unmasked
from opelab.data.reading.action_labels import is_whole, matched, value_of
from opelab.data.target import Choices, Probabilities, Target
from opelab.policies.action_sets import places_among, spread
from opelab.policies.basic import Policy


class Answer(NamedTuple):
    values: Array  # probabilities (batch, actions), or choices (batch,) among the names
    names: list[object]  # none, if the probabilities came without any

    def among(self, actions: tuple[str, ...], unnamed: tuple[str, ...]) -> Target:
        """`unnamed` are the labels of probabilities that have no names."""
        labels = tuple(matched(self.names, actions)) or unnamed
        if lacking := set(labels).difference(actions):
            raise DataError(f"the target takes '{min(lacking)}' only in states beyond the log")
        if self.values.ndim == 1:
            return Choices(places_among(labels, actions)[self.values], len(actions))
        return Probabilities(spread(self.values, labels, actions))


def ask(policy: Policy, seen: Any, n_seen: int, actions: tuple[str, ...]) -> Answer:
    try:
        given: Any = policy(seen)
        if isinstance(given, Mapping):
            columns = [x if np.ndim(x) else np.resize(x, n_seen) for x in given.values()]
            answer = Answer(unmasked(np.ma.column_stack(columns)), names_in(given))
        elif np.shape(given) == (n_seen,):
            labels, choices = np.unique(np.asarray(given).astype(str), return_inverse=True)
            return _checked_choices(Answer(choices, labels.tolist()), actions)
        else:
            answer = Answer(unmasked(given), names_in(given))
    except DataError:
        raise
    except Exception as error:
        problem = f"the target policy failed on a batch of {n_seen} observations: {error!r}"
        if isinstance(seen, np.ndarray) and isinstance(error, IndexError | AttributeError):
            problem += ". It was given an array; for a data frame, name the columns in --features"
        raise DataError(problem) from error
    if answer.values.ndim != 2 or len(answer.values) != n_seen:
        raise DataError(
            f"the target policy gave shape {answer.values.shape} for {n_seen} observations; "
            "it must give each an action, or a probability for every action"
        )
    return answer


def _checked_choices(answer: Answer, actions: tuple[str, ...]) -> Answer:
    """A score or a blank would otherwise pass for an action that was never logged."""
    for label in set(matched(answer.names, actions)) - set(actions):
        is_fraction = value_of(label) is not None and not is_whole(label)
        if is_fraction or label in ("", "nan", "none", "<na>"):
            raise DataError(
                f"the target policy gave '{label}', which is no action; it must give each "
                "observation an action, or a probability for every action"
            )
    return answer


def names_in(by_action: Any) -> list[object]:
    """Of a frame, a dict or a pandas series. Its own 0, 1, 2, ... are no names."""
    if not hasattr(by_action, "columns") and hasattr(by_action, "keys"):
        names = by_action.keys()
    else:
        names = getattr(by_action, "columns", ())
    return [] if type(names).__name__ == "RangeIndex" else list(names)
