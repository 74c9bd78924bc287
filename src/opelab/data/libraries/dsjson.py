"""Vowpal Wabbit's decision logs (DSJSON): a line for each round of a contextual bandit.

`a` lists the actions on offer, the chosen one first, and `p` their probabilities in that order.
An action is a place in the context's `_multi`, counted from 1; `_labelIndex` counts from 0.
"""

import math
import warnings
from array import array
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opelab.data.libraries import json_lines, layout
from opelab.data.libraries.dsjson_context import Contexts
from opelab.data.libraries.json_lines import Record
from opelab.data.libraries.layout import Columns
from opelab.data.validation import FLOAT32_SLACK, check_size
from opelab.errors import DataError

SUFFIX = ".dsjson"
LABEL_KEYS = ("_label_cost", "_label_probability", "_label_Action")


def is_decision(record: Record) -> bool:
    labelled = any(key.startswith(("_label_", "_labelIndex", "_outcomes")) for key in record)
    has_offer = isinstance(record.get("a"), list) or isinstance(record.get("c"), dict)
    return has_offer and (labelled or record.keys() >= {"EventId", "a", "c", "p"})


def is_late_reward(record: Record) -> bool:
    """One that was not joined to its decision. Vowpal Wabbit passes over these."""
    return (
        "c" not in record
        and "EventId" in record
        and not record.keys().isdisjoint(("RewardValue", "Observations", "o", "v"))
        and not any(key == "a" or key.startswith("_label") for key in record)
    )


def from_files(files: Sequence[Path]) -> Columns:
    decisions = Decisions()
    json_lines.read_each(files, decisions.add)
    return decisions.columns()


class Decisions:
    def __init__(self) -> None:
        self._actions, self._costs = array("q"), array("d")
        self._probs, self._drops = array("d"), array("d")
        self._n_offered, self._offered, self._offered_probs = array("q"), array("q"), array("d")
        self._contexts = Contexts()
        self._left_out: Counter[str] = Counter()

    def add(self, record: Any) -> None:
        if isinstance(record, list) and not any(map(_is_nested_decision, record)):
            return  # the joiner's checkpoint
        if not isinstance(record, dict):
            raise DataError("this is not a decision; write each as an object on a line of its own")
        if is_late_reward(record):
            self._left_out["rewards that were not joined to a decision"] += 1
        elif record.get("_skipLearn") is True:
            self._left_out["decisions marked _skipLearn"] += 1
        elif record.get("a") == []:
            self._left_out["decisions among no actions"] += 1
        else:
            self._add_decision(record)

    def _add_decision(self, record: Record) -> None:
        context = record.get("c") or {}
        if not isinstance(context, dict):
            raise DataError("'c' is not an object; write the context as one")
        _check_is_one_choice(record, context)
        cost, prob, action = _label(record)
        drop = record.get("pdrop") or 0
        if not (isinstance(drop, int | float) and 0 <= drop < 1):
            raise DataError(
                f"'pdrop' is {drop!r}, and a line stands for 1 / (1 - pdrop) decisions; "
                "make it at least 0 and below 1, or remove the line"
            )
        try:
            offered, probs = _offer(record, context)
            self._offered.extend(offered)
            self._offered_probs.extend(probs)
            self._actions.append(_chosen(action, record.get("_labelIndex"), offered))
        except TypeError, OverflowError:
            raise DataError(
                "'_label_Action', '_labelIndex' and the list 'a' must hold whole numbers, and "
                "the list 'p' numbers; correct the line"
            ) from None
        self._n_offered.append(len(offered))
        self._costs.append(cost)
        self._probs.append(prob)
        self._drops.append(drop)
        self._contexts.add(context)

    def columns(self) -> Columns:
        left_out = " and ".join(f"{count} {what}" for what, count in self._left_out.items())
        if not self._actions:
            found = f", only {left_out}" if left_out else ""
            raise DataError(f"there are no decisions{found}; give a log with joined rewards")
        if left_out:
            warnings.warn(f"left out {left_out}, as Vowpal Wabbit does", stacklevel=2)
        columns = {"action": np.asarray(self._actions), "reward": 0 - np.asarray(self._costs)}
        if (drops := np.asarray(self._drops)).any():
            columns[layout.WEIGHT] = 1 / (1 - drops)
        return columns | self._offer_columns() | self._contexts.columns()

    def _offer_columns(self) -> Columns:
        logged, n_offered = np.asarray(self._probs), np.asarray(self._n_offered)
        if not n_offered.all():
            return {"behavior_prob": logged}
        labels = np.unique(self._offered)
        check_size(len(logged), len(labels))
        at = np.repeat(np.arange(len(logged)), n_offered), labels.searchsorted(self._offered)
        probs = np.zeros((len(logged), len(labels)))
        allowed = np.zeros(probs.shape, dtype=bool, order="F")
        probs[at], allowed[at] = self._offered_probs, True
        columns = layout.propensities(logged, probs, labels.searchsorted(self._actions), labels)
        return columns | layout.by_action("allowed_", allowed, labels)


def _is_nested_decision(item: Any) -> bool:
    return isinstance(item, dict) and is_decision(item)


def _check_is_one_choice(record: Record, context: Record) -> None:
    if "_label_ca" in record or "pdf" in record:
        raise layout.continuous_actions("the line has '_label_ca' or 'pdf'")
    if "_outcomes" in record or "_slots" in context:
        raise DataError(
            "this decision fills several slots (CCB or slates), and opelab takes one action a "
            "decision; write each slot as a step of an episode, in the layout of an ordinary log"
        )


def _label(record: Record) -> tuple[float, float, Any]:
    """The cost, the probability, and the action if it is named."""
    cost, prob, action = map(record.get, LABEL_KEYS)
    if cost is None or prob is None or action is None:
        # Vowpal Wabbit takes these names in any case, and also inside `_label`.
        fields = {key.lower(): value for key, value in record.items()}
        if isinstance(label := record.get("_label"), dict):
            fields |= {f"_label_{key.lower()}": value for key, value in label.items()}
        cost, prob, action = (fields.get(key.lower()) for key in LABEL_KEYS)
    if not (isinstance(cost, int | float) and abs(cost) < 1e308):
        found = "missing" if cost is None else repr(cost)
        raise DataError(f"'_label_cost' is {found}; give minus the reward, 0 if there was none")
    if not (isinstance(prob, int | float) and 0 < prob <= 1 + FLOAT32_SLACK):
        found = "missing" if prob is None else repr(prob)
        raise DataError(f"'_label_probability' is {found}; give a number above 0, up to 1")
    return cost, prob, action


def _offer(record: Record, context: Record) -> tuple[Sequence[int], Sequence[float]]:
    """The actions, if the line tells them, and their probabilities or NaN."""
    offered, probs = record.get("a") or (), record.get("p") or record.get("_p") or ()
    n_described = len(context.get("_multi") or ())
    # Some loggers list only the first few.
    if len(offered) < n_described and (not offered or 0 < sum(probs) < 1 - layout.ROUNDING):
        offered = range(1, n_described + 1)
    return offered, probs if len(probs) == len(offered) else [math.nan] * len(offered)


def _chosen(action: Any, index: Any, offered: Sequence[int]) -> int:
    if action is None and index is None:
        raise DataError("'_label_Action' is missing; give the action that was taken")
    if action is None:
        action = index + 1
    if offered and action not in offered:
        raise DataError(f"the action taken, {action!r}, is not in 'a'; correct either")
    # Where `a` holds ids of the logger's own, they are not places in `_multi`.
    if index is not None and index + 1 != action and max(offered, default=-1) == len(offered):
        raise DataError(
            f"'_label_Action' is {action} and '_labelIndex' is {index}, which name different "
            "actions; make the index one less"
        )
    return action
