"""Work that the jobs of one sweep do once between them: Q functions, true values, slow logs."""

import time
from collections.abc import Callable
from copy import copy
from dataclasses import fields
from functools import reduce
from hashlib import sha256
from operator import or_
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from filelock import FileLock, Timeout

from opelab.data import StateSpace, Trajectories
from opelab.data.arrays import Array, prefixed, section
from opelab.data.continuous import Normal
from opelab.data.target import Probabilities, Target
from opelab.estimators import Estimator, NoEstimate, Problem, QFunction
from opelab.estimators.problem import FitsQ, shared
from opelab.estimators.results import RowValues
from opelab.estimators.status import Status
from opelab.files import atomic

Arrays = dict[str, Any]
MEMORY_BYTES = 2**26


class Busy(BaseException):
    """Another job is computing this. Not an Exception, so that no estimator swallows it."""


class Store:
    """Arrays under the hash of whatever determines them: in a folder, for the other runners, and
    up to MEMORY_BYTES in memory, for this one's later jobs."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._problem = folder, ""
        self._memory: dict[str, Arrays] = {}
        self._bytes = 0

    def turn_to(self, problem: str) -> None:
        """Jobs go through the seeds in one order, so only another problem is worth making room."""
        if problem != self._problem and self._bytes > MEMORY_BYTES / 2:
            self._memory, self._bytes = {}, 0
        self._problem = problem

    def get(
        self, key: str, compute: Callable[[], Arrays], *, wait: bool = True, on_disk: bool = True
    ) -> Arrays:
        if key in self._memory:
            return _copied(self._memory[key])
        arrays = self._from_disk(key, compute, wait) if on_disk else compute()
        size = sum(getattr(array, "nbytes", 0) + 200 for array in arrays.values())
        if self._bytes + size <= MEMORY_BYTES:
            self._memory[key], self._bytes = _copied(arrays), self._bytes + size
        return arrays

    def _from_disk(self, key: str, compute: Callable[[], Arrays], wait: bool) -> Arrays:
        path = self._folder / f"{sha256(key.encode()).hexdigest()}.npz"
        if not path.exists():
            try:
                lock = FileLock(path.with_suffix(".lock")).acquire(blocking=wait)
            except Timeout:
                raise Busy from None
            with lock:
                if not path.exists():
                    arrays = compute()
                    with atomic(path, binary=True, durable=False) as file:
                        np.savez(file, allow_pickle=False, **arrays)
                    return arrays
        with np.load(path) as stored:
            return {
                name: array.item() if array.ndim == 0 else array for name, array in stored.items()
            }

    def trajectories(
        self,
        key: str,
        compute: Callable[[], Trajectories],
        target: Callable[[Array], Target],
        *,
        on_disk: bool,
    ) -> Trajectories:
        def logged() -> Arrays:
            data = compute()
            labels = {"action_labels": np.array(data.action_labels or (), dtype=str)}
            parts = {"space": data.space, "target": data.target}
            nested = (prefixed(name, _arrays_of(part)) for name, part in parts.items())
            return reduce(or_, nested, _arrays_of(data) | labels)

        arrays = self.get(key, logged, on_disk=on_disk)
        space = section("space", arrays)
        own = {name: value for name, value in arrays.items() if "/" not in name}
        own["action_labels"] = tuple(own["action_labels"].tolist()) or None
        kept = section("target", arrays)
        at_rows = Normal(**kept) if "mean" in kept else Probabilities(**kept)
        return Trajectories(**own, target=at_rows, space=StateSpace(**space), target_policy=target)


class SharedProblem(Problem):
    """A Problem whose Q functions come from the store, and whose clock counts their fits."""

    def __init__(self, alone: Problem, *, store: Store, key: str, wait: bool) -> None:
        super().__init__(**alone.settings, sibling=alone.sibling)
        self._store, self._key, self._wait = store, key, wait
        self._fit_seconds: dict[str, float] = {}
        self._charged: set[str] = set()
        self._clock_offset = 0.0

    def time_to_evaluate(self, estimator: Estimator) -> float:
        """The seconds that it would take with no Q function at hand."""
        self._charged.clear()
        start = self._clock()
        self.evaluate(estimator)
        return self._clock() - start

    def q_function(self, method: FitsQ) -> QFunction:
        name, start = self._name_of(method), self._clock()
        try:
            return self._fetch(method)
        finally:
            cost = 0.0 if name in self._charged else self._fit_seconds.get(name, 0.0)
            self._clock_offset += start + cost - self._clock()
            self._charged.add(name)

    def _clock(self) -> float:
        return time.perf_counter() + self._clock_offset

    @shared
    def _name_of(self, method: FitsQ) -> str:
        kind = type(method)
        return str(joblib.hash((kind.__module__, kind.__qualname__, vars(method))))

    @shared
    def _fetch(self, method: FitsQ) -> QFunction:
        def compute() -> Arrays:
            start = self._clock()
            try:
                arrays = _q_as_arrays(Problem.q_function(self, method))
            except NoEstimate as reason:
                arrays = {"refusal": str(reason)}
            return arrays | {"seconds": self._clock() - start}

        name = self._name_of(method)
        arrays = self._store.get(f"{self._key} {self.seed} {name}", compute, wait=self._wait)
        self._fit_seconds[name] = float(arrays["seconds"])
        if "refusal" in arrays:
            raise NoEstimate(str(arrays["refusal"]))
        return _q_of(arrays)


def _copied(arrays: Arrays) -> Arrays:
    """A user's estimator may write to what it is given."""
    return {name: copy(array) for name, array in arrays.items()}


def _q_as_arrays(q: QFunction) -> Arrays:
    values = q.values._asdict() if isinstance(q.values, RowValues) else {"table": q.values}
    parts = {"values": values, "fit": q.fit, "diagnostics": q.diagnostics, "curves": q.curves}
    arrays = {"by_row": q.by_row, "status": str(q.status)}
    return arrays | {
        key: x for name, part in parts.items() for key, x in prefixed(name, part).items()
    }


def _q_of(arrays: Arrays) -> QFunction:
    values, fit, diagnostics, curves = (
        section(name, arrays) for name in ("values", "fit", "diagnostics", "curves")
    )
    rows = values["table"] if "table" in values else RowValues(**values)
    return QFunction(rows, arrays["by_row"], fit, Status(arrays["status"]), diagnostics, curves)


def _arrays_of(record: Any) -> Arrays:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray | int)}
