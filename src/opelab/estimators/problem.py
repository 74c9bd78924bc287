"""A question put to the estimators, and the work on it that they share."""

import math
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from opelab.data import MissingData, StateSpace, Trajectories
from opelab.data.arrays import Array, Bools, Floats, Ints
from opelab.data.cells import Cells
from opelab.data.target import expectation
from opelab.estimators.base import DirectMethod, Estimate, Estimator, NoEstimate, QFunction
from opelab.estimators.weights import RowWeights, StepWeights
from opelab.function_classes import Approximator, FunctionClass, Tabular
from opelab.function_classes.fitted import as_arrays
from opelab.inference import Samples

Shared = TypeVar("Shared")


class Problem:
    """What is the target policy worth, given this data and this discount?"""

    def __init__(
        self,
        data: Trajectories,
        gamma: float = 1.0,
        function_class: FunctionClass | None = None,
        seed: int = 0,
        reward_range: tuple[float, float] | None = None,
    ) -> None:
        if not 0 <= gamma <= 1:
            raise ValueError(f"gamma must be from 0 to 1, not {gamma}")
        self.data, self.gamma, self.seed = data, float(gamma), seed
        self.function_class = function_class or Tabular()
        self.reward_range = reward_range  # a promise, which only intervals use
        self._shared: dict[Any, Any] = {}

    def evaluate(self, estimator: Estimator) -> Estimate:
        """The estimate: a finite number, or no number and the reason."""
        try:
            with np.errstate(over="ignore", invalid="ignore", under="ignore"):
                estimate = estimator.estimate(self)
        except NoEstimate as reason:
            return Estimate(None, str(reason))
        except MissingData as lack:
            return Estimate(None, f"unavailable: {lack}")
        if not isinstance(estimate, Estimate):
            raise TypeError(f"{type(estimator).__name__}.estimate must return an Estimate")
        if estimate.value is not None and not math.isfinite(estimate.value):
            return Estimate(None, "undefined: the result is not a finite float")
        return estimate

    def on(self, episodes: Bools) -> "Problem":
        """The same question, of some of the episodes."""
        data = self.data.select(episodes)
        return Problem(data, self.gamma, self.function_class, self.seed, self.reward_range)

    def shared(self, key: Any, build: Callable[[], Shared]) -> Shared:
        """`build()`, computed once for this problem. So is its refusal."""
        if key not in self._shared:
            try:
                self._shared[key] = build()
            except NoEstimate as reason:
                self._shared[key] = NoEstimate(*reason.args)  # its traceback would hold memory
        if isinstance(self._shared[key], NoEstimate):
            raise NoEstimate(*self._shared[key].args)
        return self._shared[key]

    def latest(
        self, kind: str, q: QFunction, build: Callable[["Problem", QFunction], Shared]
    ) -> Shared:
        """`build(self, q)`, kept until the next Q function asks: for what is as long as the log."""
        if self._shared.get(kind, (None,))[0] is not q:
            self._shared[kind] = (q, build(self, q))
        return self._shared[kind][1]

    def key(self, estimator: Estimator) -> Hashable:
        """Equal for estimators of one class with equal settings, where those can be compared."""
        settings = (type(estimator), *vars(estimator).items())
        try:
            hash(settings)
        except TypeError:
            self._shared["alive", id(estimator)] = estimator  # so that its id is not reused
            return id(estimator)
        return settings

    def q_function(self, method: DirectMethod) -> QFunction:
        """The method's Q function, fitted once."""
        return self.shared(("q", self.key(method)), lambda: self.fit(method))

    def fit(self, method: DirectMethod) -> QFunction:
        q = method.fit(self)
        if not np.isfinite(q.values.sum()):
            raise NoEstimate("diverged: the Q function is not finite")
        return q

    def approximator(
        self, space: StateSpace | None = None, function_class: FunctionClass | None = None
    ) -> Approximator:
        """A fresh function: of this problem's class and on the logged states, unless told."""
        space, kind = space or self.data.numbered_states()[0], function_class or self.function_class
        kind.check(space.shape)
        if not kind.has_fixed_features:
            return kind.on(space, self.seed)
        return self.shared((kind, space), lambda: kind.on(space, self.seed)).fresh()

    def rng(self, purpose: str) -> np.random.Generator:
        """Randomness that depends on the seed and the purpose, and not on what ran before."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    @cached_property
    def cells(self) -> Cells:
        return Cells(self.data)

    @cached_property
    def discounts(self) -> Floats:
        """(steps,) gamma ** t."""
        return np.power(self.gamma, np.arange(self.data.longest), dtype=np.float64)

    @property
    def can_terminate(self) -> bool:
        """Bounds that are promised must allow for it, whether or not the log shows it."""
        return self.reward_range is not None or bool(self.data.terminated.any())

    def steps_that_matter(self, tolerance: float) -> int:
        """The horizon, or the step from which the discount is below `tolerance`."""
        if self.gamma in (0, 1):
            return self.data.horizon if self.gamma else 1
        return min(self.data.horizon, math.ceil(math.log(tolerance, self.gamma)))

    def duration(self, n_steps: Any) -> Any:
        """The sum of gamma ** t over `n_steps` steps."""
        return n_steps if self.gamma == 1 else (1 - self.gamma**n_steps) / (1 - self.gamma)

    @cached_property
    def whole_sample(self) -> Samples:
        return Samples.whole(self.data)

    @cached_property
    def row_weights(self) -> RowWeights:
        return RowWeights.of(self.data)

    @cached_property
    def step_weights(self) -> StepWeights:
        return StepWeights(self.data, self.row_weights, self.whole_sample)

    def q_rows(self, q: QFunction) -> Ints | None:
        """Which row of `q.values` each logged row reads, or None for its own."""
        return None if q.by_row else self.cells.of_row

    def start_values(self, q: QFunction) -> Floats:
        """(episodes,) V at each episode's first state."""
        first = self.data.first_rows
        q_rows = first if q.by_row else self.cells.of_row[first]
        return expectation(self.data.target_probs[first], q.values, q_rows)

    def describe(self, q: QFunction) -> dict[str, Array]:
        """What was learned: the fit's own parameters and, for discrete states, the Q table."""
        space = self.data.space
        if q.by_row or space is None or space.features is not None:
            return as_arrays(q.terms)
        states = space.observations(self.cells.state)
        return {"step": self.cells.step, "state": states, "q": q.values, **as_arrays(q.terms)}
