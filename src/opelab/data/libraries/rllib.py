"""RLlib's offline JSON: a batch of steps on each line, with a list for each field.

A batch holds fragments of several episodes, which go on in later lines and files.
"""

import warnings
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from opelab.data.arrays import Array, Ints
from opelab.data.libraries import json_lines, layout
from opelab.data.libraries.json_lines import Record
from opelab.data.libraries.layout import Columns, entry
from opelab.data.libraries.rllib_episodes import join_fragments
from opelab.errors import DataError

FILE_PATTERN = "output-*_worker-*"
OBSERVATIONS = {"obs": "", "new_obs": "next_"}
PLAIN_EXPORT = (
    "to have them, record with output_compress_columns=[], or read the files with RLlib's "
    "JsonReader and write them with JsonWriter(folder, compress_columns=[])"
)


def is_batch(record: Any) -> bool:
    return isinstance(record, dict) and record.get("type") in ("SampleBatch", "MultiAgentBatch")


def from_files(files: Sequence[Path]) -> Columns:
    batches = Batches()
    json_lines.read_each(files, batches.add)
    return batches.columns()


class Batches:
    def __init__(self) -> None:
        self._sizes: list[int] = []
        self._fields: dict[str, list[Any]] = {}  # an entry for each step
        self._observations: dict[str, list[Any]] = {key: [] for key in OBSERVATIONS}  # each batch
        self._logits: list[Any] = []
        self._policies: set[str] = set()
        self._is_compressed = False

    def add(self, record: Any) -> None:
        if not is_batch(record):
            raise DataError("this is not a SampleBatch, as the first line is; move it elsewhere")
        batches = [record]
        if record["type"] == "MultiAgentBatch":
            if not isinstance(by_policy := entry(record, "policy_batches"), dict):
                raise DataError("'policy_batches' is not an object; write the batch again")
            # Ray Data gives every line all the policies' names, with null for those that it lacks.
            batches = [batch for batch in by_policy.values() if batch]
            self._policies.update(name for name, batch in by_policy.items() if batch)
        if len(self._policies) > 1:
            raise DataError(
                f"the batches are of several policies ({', '.join(sorted(self._policies))}), and "
                "a target stands in for one; write that one's policy_batches to files of their own"
            )
        for batch in batches:
            self._add_batch(batch)

    def _add_batch(self, batch: Record) -> None:
        fields = _fields(batch)
        if not (size := len(fields["actions"])):
            return
        if self._sizes and fields.keys() != self._fields.keys():
            odd = ", ".join(sorted(fields.keys() ^ self._fields.keys()))
            raise DataError(f"only some batches have {odd}; give all the same fields")
        self._sizes.append(size)
        for key, values in fields.items():
            self._fields.setdefault(key, []).extend(values)
        for key, kept in self._observations.items():
            if isinstance(seen := batch.get(key), str):
                self._is_compressed = True
            elif seen is not None:
                kept.append(seen)
        if isinstance(logits := batch.get("action_dist_inputs"), list):
            self._logits.extend(logits)

    def columns(self) -> Columns:
        if not self._sizes:
            raise layout.no_steps()
        actions = layout.discrete_actions(self._fields["actions"], "actions")
        rewards = layout.numbers(self._fields["rewards"], "rewards")
        order, lengths, terminated = join_fragments(self._fields, len(actions))
        others = self._propensities(actions) | self._features()
        columns = layout.steps(lengths, terminated, actions[order], rewards[order])
        return columns | {name: column[order] for name, column in others.items()}

    def _propensities(self, actions: Ints) -> Columns:
        if "action_prob" in self._fields:
            probs = layout.numbers(self._fields["action_prob"], "action_prob")
        elif "action_logp" in self._fields:
            with np.errstate(over="ignore"):  # validation names the row
                probs = np.exp(layout.numbers(self._fields["action_logp"], "action_logp"))
        else:
            return {}
        if (probs == 1).all():
            warnings.warn(
                "every action has probability 1, which RLlib also writes where it does not know, "
                "as for DQN's random actions, so the probabilities are estimated instead",
                stacklevel=2,
            )
            return {}
        return layout.propensities(probs, self._softmax(), actions)

    def _softmax(self) -> Array | None:
        if len(self._logits) != sum(self._sizes):
            return None
        logits = layout.unmasked(self._logits, "action_dist_inputs")
        if logits.ndim != 2 or logits.dtype.kind != "f" or not logits.size:
            return None
        with np.errstate(invalid="ignore"):  # NaN agrees with no logged probability
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def _features(self) -> Columns:
        found = {}
        for key, batches in self._observations.items():
            if len(batches) != len(self._sizes):
                break
            found[key] = layout.parts(_stacked(batches, self._sizes, key), key, sum(self._sizes))
        if "new_obs" in found:
            layout.check_alike(found["obs"], found["new_obs"], "new_obs")
        elif self._is_compressed:
            lost = "the states after cuts" if found else "states"
            warnings.warn(
                "the observations are compressed pickles, which could run code if opened, so "
                f"this goes on without {lost}; {PLAIN_EXPORT}",
                stacklevel=2,
            )
        elif not found and self._observations["obs"]:
            raise DataError("only some batches have obs; give all the same fields")
        columns: Columns = {}
        for key, parts in found.items():
            columns |= layout.features(parts, OBSERVATIONS[key])
        return columns


def _fields(batch: Record) -> dict[str, list[Any]]:
    """Those with one value for each step, under today's names."""

    def first_of(*keys: str) -> list[str]:
        return [key for key in keys if batch.get(key) is not None][:1]

    if not isinstance(batch, dict):
        raise DataError("a policy's batch is not an object; write the batch again")
    keys = ["actions", "rewards", *first_of("action_prob", "action_logp")]
    keys += first_of("terminateds", "dones")
    keys += [k for k in ("truncateds", "eps_id", "agent_index", "t") if batch.get(k) is not None]
    fields = {}
    for key in keys:
        values = fields[key] = entry(batch, key)
        if isinstance(values, str):
            raise DataError(f"the '{key}' are a compressed pickle, never opened; {PLAIN_EXPORT}")
        if key == "actions" and isinstance(values, dict):
            raise layout.continuous_actions("'actions' has several parts")
        if not isinstance(values, list):
            raise DataError(f"'{key}' is not a list; give it an entry for each step")
        if len(values) != len(fields["actions"]):
            raise DataError(
                f"'{key}' has {len(values)} entries and 'actions' has {len(fields['actions'])}; "
                "give each step one reward and one whole number for its action"
            )
    if (dones := fields.pop("dones", None)) is not None:
        # Gym set `done` at a time limit too, and said so in the step's info.
        infos = batch.get("infos")
        if not isinstance(infos, list) or len(infos) != len(dones):
            infos = [None] * len(dones)
        cuts = [isinstance(info, dict) and bool(info.get("TimeLimit.truncated")) for info in infos]
        fields["terminateds"] = [done and not cut for done, cut in zip(dones, cuts, strict=True)]
        fields.setdefault("truncateds", cuts)
    return fields


def _stacked(batches: list[Any], sizes: list[int], name: str) -> Any:
    """The batches' observations as one. Without RLlib's preprocessor, a Dict or a Tuple space has
    a list of steps for each of its parts, and only its length tells a tuple from such a list."""
    first = batches[0]
    if any(type(batch) is not type(first) for batch in batches):
        raise DataError(f"'{name}' differs in form between batches; make them alike")
    if isinstance(first, dict):
        return {key: _stacked([entry(b, key) for b in batches], sizes, name) for key in first}
    if not isinstance(first, list):
        raise DataError(f"'{name}' is not a list; give it an entry for each step")
    if list(map(len, batches)) == sizes:
        steps = list(chain.from_iterable(batches))
        if not all(isinstance(step, dict) for step in steps):
            return steps
        # SampleBatchBuilder keeps a dict for each step.
        return {
            key: _stacked([[entry(s, key) for s in steps]], [len(steps)], name) for key in steps[0]
        }
    if any(len(batch) != len(first) for batch in batches):
        raise DataError(f"'{name}' and 'actions' differ in length in a batch; write it again")
    return tuple(_stacked(list(part), sizes, name) for part in zip(*batches, strict=True))
