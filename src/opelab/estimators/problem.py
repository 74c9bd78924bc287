"""A question put to the estimators, and the work on it that they share."""

import inspect
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Concatenate, Protocol, cast

import numpy as np

from opelab.data import MissingData, Trajectories
from opelab.data.arrays import Array, Floats, Ints, compiled, frozen, unit_of
from opelab.data.cells import Cells
from opelab.data.outcomes import REWARD
from opelab.data.target import Target
from opelab.estimators.bandwidth import with_bandwidth
from opelab.estimators.results import Estimate, QFunction, RowValues
from opelab.estimators.status import Kind, NoEstimate, Status
from opelab.estimators.weights import RowWeights, StepWeights
from opelab.function_classes import FunctionClass, Tabular
from opelab.function_classes.representation import Representation
from opelab.inference import Bounds, Range, Samples, Scores, interval


class Estimates(Protocol):
    def estimate(self, problem: Problem) -> Estimate: ...

    def scores(self, problem: Problem, value: float) -> Scores: ...


class FitsQ(Protocol):
    def fit(self, problem: Problem) -> QFunction: ...


def shared[AnyProblem: Problem, **Arguments, Result](
    work: Callable[Concatenate[AnyProblem, Arguments], Result],
) -> Callable[Concatenate[AnyProblem, Arguments], Result]:
    """Do `work(problem, ...)` once for each problem and arguments. A refusal is kept too."""

    @wraps(work)
    def once(problem: AnyProblem, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        key = (work, *map(_identity, args), *kwargs.items())
        if key not in problem.done:
            try:
                with np.errstate(over="ignore", invalid="ignore", under="ignore"):
                    outcome: object = work(problem, *args, **kwargs)
            except NoEstimate as reason:
                outcome = NoEstimate(*reason.args)  # its traceback would hold memory
            problem.done[key] = outcome, args  # the arguments live on, so that no id is reused
        if isinstance(outcome := problem.done[key][0], NoEstimate):
            raise NoEstimate(*outcome.args)
        return cast(Result, outcome)

    return once


def shared_by_metrics[**Arguments, Result](
    work: Callable[Concatenate[Problem, Arguments], Result],
) -> Callable[Concatenate[Problem, Arguments], Result]:
    """The same, for work that does not depend on the rewards."""
    once = shared(work)

    @wraps(work)
    def on_main(problem: Problem, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return once(problem.main or problem, *args, **kwargs)

    return on_main


def _identity(argument: object) -> Hashable:
    """Equal for objects of one class with equal settings, where those can be compared."""
    settings = (type(argument), *getattr(argument, "__dict__", {"": argument}).items())
    try:
        hash(settings)
    except TypeError:
        return id(argument)
    return cast(Hashable, settings)


@dataclass(eq=False, repr=False)
class Problem:
    """What is the target policy worth, given this data and this discount?"""

    data: Trajectories
    gamma: float = 1.0
    function_class: FunctionClass = field(default_factory=Tabular)
    seed: int = 0
    reward_range: Range | None = None  # promises, which only intervals use
    return_range: Range | None = None
    level: float = 0.95
    features: Representation | None = None  # if they were learned already, on the same rows
    sibling: Problem | None = None  # on the same log, whose work serves any target
    candidates: tuple[Target, ...] = ()  # the targets of those that it is a sibling to
    main: Problem | None = None  # the same question about the reward, if this is of another metric
    metric: str = REWARD
    done: dict[Hashable, tuple[object, object]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not 0 <= self.gamma <= 1:
            raise ValueError(f"gamma must be from 0 to 1, not {self.gamma}")
        self.gamma = float(self.gamma)
        with np.errstate(over="ignore", invalid="ignore"):
            self.data = with_bandwidth(self.data, self.gamma)

    @shared
    def evaluate(self, estimator: Estimates) -> Estimate:
        """The estimate: a finite number, or no number and the reason."""
        try:
            if self.data.sample_weights is not None and not _knows_weights(estimator):
                raise MissingData("it does not say that it honours sample weights")
            estimate = estimator.estimate(self)
        except NoEstimate as reason:
            return Estimate(None, Status(reason))
        except MissingData as lack:
            return Estimate(None, Kind.UNAVAILABLE.because(lack))
        if not isinstance(estimate, Estimate):
            raise TypeError(f"{type(estimator).__name__}.estimate must return an Estimate")
        if estimate.value is not None and not math.isfinite(estimate.value):
            return Estimate(None, Kind.UNDEFINED.because("the result is not a finite float"))
        return estimate

    @shared
    def scores(self, estimator: Estimates) -> Scores:
        """Raises NoEstimate if there is no number."""
        estimate = self.evaluate(estimator)
        if estimate.value is None:
            raise NoEstimate(estimate.status)
        try:
            return estimate.scores or estimator.scores(self, estimate.value)
        except NoEstimate:
            return Scores.unknown(estimate.value, self.data.n_episodes)

    def report(self, estimator: Estimates, *, with_interval: bool) -> Estimate:
        """The estimate as a user sees it: within any stated range of returns."""
        estimate = self.evaluate(estimator)
        if (value := estimate.value) is None:
            return estimate
        if with_interval and estimate.lower is None:
            scores = self.scores(estimator)
            lower, upper = interval(scores, self.level, self.bounds)
            estimate = replace(estimate, lower=lower, upper=upper, scores=scores)
        if self.return_range is None:
            return estimate
        low, high = self.return_range
        inside, least, most = (
            x if x is None else min(max(x, low), high)
            for x in (value, estimate.lower, estimate.upper)
        )
        status = estimate.status
        if inside is not None and not math.isclose(inside, value):
            status = Kind.CLIPPED.because(f"it gave {value:.4g}, outside the range of returns")
        return replace(estimate, value=inside, status=status, lower=least, upper=most)

    def has_done(self, work: Callable[[Problem], object]) -> bool:
        """Whether this `shared` function has been called."""
        return (inspect.unwrap(work),) in self.done

    @property
    def settings(self) -> dict[str, Any]:
        """The question, without any work on it."""
        names = ("data", "gamma", "function_class", "seed", "reward_range", "return_range", "level")
        return {name: getattr(self, name) for name in names}

    def variant(self, **changes: Any) -> Problem:
        return Problem(**self.settings | changes)

    def for_metric(self, name: str) -> Problem:
        """The same question about another metric, for which no range was stated."""
        return self.variant(
            data=self.data.with_rewards(self.data.metrics[name].values),
            reward_range=None,
            return_range=None,
            main=self,
            metric=name,
        )

    def for_each_metric(self) -> list[Problem]:
        """This one, and then those of its further metrics."""
        return [self, *map(self.for_metric, self.data.further_metrics)]

    def q_function(self, method: FitsQ) -> QFunction:
        """The method's Q function, fitted once."""
        return _fitted(self, method)

    def latest[Result](self, work: Callable[[Problem, QFunction], Result], q: QFunction) -> Result:
        """`work(self, q)`, kept until the next Q function asks: for what is as long as the log."""
        if self.done.get(work, (None, None))[1] is not q:
            self.done[work] = work(self, q), q
        return cast(Result, self.done[work][0])

    def row_values(self, q: QFunction) -> RowValues:
        if isinstance(q.values, RowValues):
            return q.values
        data, places = self.data, None if q.by_row else self.cells.of_row
        expected = data.target.expectation(q.values, places)
        taken = _taken(frozen(q.values), places, data.actions, np.empty(data.n_rows))
        return RowValues(taken, expected)

    def start_values(self, q: QFunction) -> Floats:
        """(episodes,) V at each episode's first state."""
        first = self.data.first_rows
        if isinstance(q.values, RowValues):
            return q.values.expected[first]
        places = first if q.by_row else self.cells.of_row[first]
        return self.data.target[first].expectation(q.values, places)

    def describe(self, q: QFunction) -> dict[str, Array]:
        """What was learned: the fit's own parameters, or the table."""
        if isinstance(q.values, RowValues) or q.by_row:
            return q.fit
        states = self.data.numbered_states()[0].observations(self.cells.state)
        return {"step": self.cells.step, "state": states, "q": q.values, **q.fit}

    def rng(self, purpose: str) -> np.random.Generator:
        """Randomness that depends on the seed and the purpose, and not on what ran before."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    @shared_by_metrics
    def folds(self, n_folds: int) -> Ints:
        """(episodes,) a random split into groups with nearly one number of units."""
        return self.data.folds(n_folds, self.rng("folds"))

    @property
    def is_sequential(self) -> bool:
        """Whether anything counts beyond the first reward."""
        return self.gamma > 0 and self.data.horizon > 1

    def duration(self, n_steps: Any) -> Any:
        """The sum of gamma ** t over `n_steps` steps."""
        return n_steps if self.gamma == 1 else (1 - self.gamma**n_steps) / (1 - self.gamma)

    @property
    @shared_by_metrics
    def cells(self) -> Cells:
        return Cells(self.data)

    @cached_property
    def discounts(self) -> Floats:
        """(steps,) gamma ** t."""
        return np.power(self.gamma, np.arange(self.data.longest), dtype=np.float64)

    @cached_property
    def mean_reward(self) -> float:
        data = self.data
        return float(data.weighted_rows(data.rewards).sum() / data.reaching.sum())

    @cached_property
    def largest_reward(self) -> float:
        return float(max(self.data.rewards.max(), -self.data.rewards.min()))

    @property
    def reward_unit(self) -> float:
        return unit_of(np.array(self.largest_reward))

    @cached_property
    def returns(self) -> Floats:
        """(episodes,) the sum of gamma ** t * r_t."""
        return _discounted_sums(self.data.offsets, self.data.rewards, self.discounts)

    @cached_property
    def bounds(self) -> Bounds:
        ranges = self.reward_range, self.return_range
        return Bounds.of(self.data, self.returns, self.duration(self.data.horizon), *ranges)

    @property
    @shared_by_metrics
    def whole_sample(self) -> Samples:
        return Samples.whole(self.data)

    @property
    @shared_by_metrics
    def row_weights(self) -> RowWeights:
        return RowWeights.of(self.data)

    @property
    @shared_by_metrics
    def step_weights(self) -> StepWeights:
        return StepWeights(self.data, self.row_weights, self.whole_sample)


def _knows_weights(estimator: Estimates) -> bool:
    """A user's own would otherwise give the value of the subsample, and no sign of it."""
    is_built_in = type(estimator).__module__.startswith("opelab.")
    return getattr(estimator, "honours_sample_weights", is_built_in)


@shared
def _fitted(problem: Problem, method: FitsQ) -> QFunction:
    q = method.fit(problem)
    tables = q.values if isinstance(q.values, RowValues) else [q.values]
    if not all(np.isfinite([table.min(), table.max()]).all() for table in tables):
        raise NoEstimate(Kind.DIVERGED.because("the Q function is not finite"))
    return q


@compiled
def _taken(table: Floats, places: Ints | None, actions: Ints, values: Floats) -> Floats:
    for row in range(len(actions)):
        values[row] = table[row if places is None else places[row], actions[row]]
    return values


@compiled
def _discounted_sums(offsets: Ints, rewards: Floats, discounts: Floats) -> Floats:
    totals = np.empty(len(offsets) - 1)
    for episode in range(len(totals)):
        first, total = offsets[episode], 0.0
        for row in range(first, offsets[episode + 1]):
            total += discounts[row - first] * rewards[row]
        totals[episode] = total
    return totals
