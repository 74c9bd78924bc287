"""The one type that holds episodes."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from opelab.data import validation
from opelab.data.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    divide,
    factorize,
    frozen,
    offsets_of,
    unit_of,
)
from opelab.data.continuous import Normal, clipping_bounds
from opelab.data.outcomes import REWARD, Metric, Segments
from opelab.data.padded import unpad
from opelab.data.states import StateSpace
from opelab.data.target import NEEDS_DISCRETE, Target, Unknown
from opelab.errors import DataError, MissingData


class Source(Protocol):
    """The table that episodes were read from, which may hold more than was asked for."""

    @property
    def has_named_features(self) -> bool: ...

    def for_target(self, family: str) -> Trajectories:
        """The same episodes without states, and with the target in the columns PREFIX*."""

    def for_outcomes(
        self, metrics: tuple[str, ...], by: tuple[str, ...], cluster: str | None
    ) -> Trajectories:
        """The same episodes without states, and with these columns."""

    def states_frame(self, data: Trajectories, rows: Ints) -> Any:
        """The states at these rows, as a pandas frame of the user's own columns."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trajectories:
    """Episodes laid end to end: episode e owns rows offsets[e] to offsets[e + 1] - 1.

    An episode ends in one of three ways. It *terminates*, and is worth nothing more. It
    reaches the horizon, and nothing more counts. Or it is *censored*: cut earlier, its future
    unknown.
    """

    offsets: Ints  # (episodes + 1,)
    actions: Array  # (rows,) numbers from 0, or (rows, dimensions) of continuous amounts
    rewards: Floats  # (rows,)
    target: Target  # at each row
    terminated: Bools  # (episodes,)
    horizon: int
    behavior_probs: Floats | None = None  # (rows,) of the logged action, or its density
    behavior_dist: Array | None = None  # (rows, actions)
    space: StateSpace | None = None
    states: Ints | None = None  # (rows,) numbers in `space`
    final_states: Ints | None = None  # (episodes,) where the last step led, or UNKNOWN
    target_policy: Callable[[Array], Target] | None = None  # for states off the log
    logged_target_probs: Floats | None = None  # (rows,) likewise, if `target` cannot tell
    allowed: Bools | None = None  # (rows, actions) which were available
    # (episodes,) in proportion to how many each stands for. They are scaled to mean 1, and become
    # None if all are equal.
    sample_weights: Floats | None = None
    # (episodes,) those with one number are not independent. They are numbered from 0, and become
    # None if no two share one.
    clusters: Ints | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)  # the reward too, if it was named
    segments: Mapping[str, Segments] = field(default_factory=dict)  # by column
    reward_name: str = REWARD  # in the user's table
    action_labels: tuple[str, ...] | None = None
    action_spellings: tuple[str, ...] = ()  # of the logged actions, in the user's table
    # Of continuous actions, each (2, ..., dimensions): the bounds that they were clipped to, which
    # the log shows if they are not given; and at each row, the ends of an estimated behaviour's.
    clipped_at: Floats | None = None
    behavior_reach: Floats | None = None
    bandwidth: Floats | None = None  # (dimensions,) of the kernel about a deterministic target
    behavior_is_estimated: bool = False
    origin: Callable[[int], str] | None = None  # where a row stands in the user's file
    source: Source | None = None
    notes: tuple[str, ...] = ()  # what the user should know of how the data was taken

    def __post_init__(self) -> None:
        if self.behavior_probs is None and self.behavior_dist is not None:
            rows = np.arange(len(self.actions))
            logged = self.behavior_dist[rows, self.actions.clip(0, self.behavior_dist.shape[1] - 1)]
            totals = self.behavior_dist.astype(np.float64, copy=False) @ np.ones(
                self.behavior_dist.shape[1]
            )
            object.__setattr__(self, "behavior_probs", divide(logged, totals))
        if (weights := self.sample_weights) is not None:
            validation.check_weights(weights, self.n_episodes)
            object.__setattr__(self, "sample_weights", _with_mean_one(weights))
        if self.clusters is not None:
            distinct, numbers = factorize(self.clusters)
            object.__setattr__(self, "clusters", numbers if len(distinct) < len(numbers) else None)
        if self.is_continuous and self.clipped_at is None:
            object.__setattr__(self, "clipped_at", clipping_bounds(self.actions))
        for name in (one.name for one in fields(self)):
            if isinstance(value := getattr(self, name), np.ndarray):
                object.__setattr__(self, name, frozen(value))
        try:
            self._validate()
        except DataError as error:
            raise error if error.row is None else error.at(self.locate(error.row)) from None

    def _validate(self) -> None:
        validation.check_offsets(self.offsets, self.n_rows)
        by_row = ("rewards", "behavior_probs", "logged_target_probs", "states")
        shapes = dict.fromkeys(by_row, (self.n_rows,))
        shapes |= dict.fromkeys(("terminated", "final_states", "clusters"), (self.n_episodes,))
        for name, shape in shapes.items():
            validation.check_shape(name, getattr(self, name), shape)
        validation.check_horizon(self.horizon, self.longest)
        validation.check_rewards(self.rewards)
        if self.is_continuous:
            self._validate_amounts()
        else:
            self._validate_choices()
        self.target.check(self.actions)
        validation.check_outcomes(self.metrics, self.segments, self.n_episodes)

    def _validate_amounts(self) -> None:
        validation.check_amounts(self.actions, "action")
        if self.logged_target_probs is not None:
            validation.check_densities(self.logged_target_probs, "target_density", may_be_zero=True)
        if self.behavior_probs is not None:
            validation.check_densities(self.behavior_probs, "behavior_density", may_be_zero=False)

    def _validate_choices(self) -> None:
        validation.check_shape("behavior_dist", self.behavior_dist, (self.n_rows, self.n_actions))
        validation.check_actions(self.actions, self.n_actions)
        if self.logged_target_probs is not None:
            validation.check_logged_target(self.logged_target_probs)
        if self.behavior_dist is not None:
            validation.check_distributions(self.behavior_dist, "behavior_prob")
        if self.behavior_probs is not None:
            validation.check_propensities(self.behavior_probs)

    @staticmethod
    def from_arrays(
        *,
        actions: ArrayLike,
        rewards: ArrayLike,
        target_probs: ArrayLike | None = None,
        behavior_probs: ArrayLike | None = None,
        target_actions: ArrayLike | None = None,
        target_std: ArrayLike | None = None,
        target_density: ArrayLike | None = None,
        behavior_density: ArrayLike | None = None,
        states: ArrayLike | None = None,
        final_states: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        metrics: Mapping[str, ArrayLike] | None = None,
        segments: Mapping[str, ArrayLike] | None = None,
        clusters: ArrayLike | None = None,
        horizon: int | None = None,
    ) -> Trajectories:
        """Build from (episodes, steps) arrays; what lies past `lengths` or is masked is padding.

        `target_probs` and `behavior_probs` have a last axis of actions, or are the logged action's
        alone. `target_actions` are a deterministic target's. Continuous `actions` have a last axis
        of dimensions, and the two densities are at those. Then a target with a `target_std` is
        normal about its actions.

        `states` are labels, or have a last axis of features (NaN where missing); `final_states` has
        one for each episode. `terminated` and `truncated` have a flag for each episode or for each
        step. `weights` says how many episodes each stands for. `metrics` are like `rewards`, each
        under NAME or NAME:lower. `clusters`, and each of `segments`, has a label for each episode.
        Arrays are not copied, so do not change them.
        """
        unpadded = unpad(
            actions=actions,
            rewards=rewards,
            target_probs=target_probs,
            behavior_probs=behavior_probs,
            target_actions=target_actions,
            target_std=target_std,
            target_density=target_density,
            behavior_density=behavior_density,
            states=states,
            final_states=final_states,
            lengths=lengths,
            terminated=terminated,
            truncated=truncated,
            weights=weights,
            metrics=metrics or {},
            segments=segments or {},
            clusters=clusters,
            horizon=horizon,
        )
        return Trajectories(**unpadded)

    def select(self, episodes: Bools) -> Trajectories:
        """Some of the episodes, with the same horizon and states, and only the reward."""
        rows = np.repeat(episodes, self.lengths)
        by_row = ("actions", "rewards", "target", "behavior_probs", "behavior_dist", "states")
        masks = dict.fromkeys((*by_row, "logged_target_probs", "allowed"), rows)
        masks |= dict.fromkeys(
            ("terminated", "final_states", "sample_weights", "clusters"), episodes
        )
        arrays: dict[str, Any] = {
            name: array[mask]
            for name, mask in masks.items()
            if (array := getattr(self, name)) is not None
        }
        if self.behavior_reach is not None:
            arrays["behavior_reach"] = self.behavior_reach[:, rows]
        offsets = offsets_of(self.lengths[episodes])
        dropped: dict[str, Any] = {"origin": None, "source": None, "metrics": {}, "segments": {}}
        return replace(self, offsets=offsets, **dropped, **arrays)

    def with_rewards(self, rewards: Floats) -> Trajectories:
        """For one of its metrics. All that has been worked out of the rest is kept."""
        other = copy(self)
        vars(other).update(rewards=frozen(rewards), metrics={})
        return other

    def folds(self, n_folds: int, rng: np.random.Generator) -> Ints:
        """(episodes,) a random split, which keeps each cluster together."""
        of_units = rng.permutation(self.n_units) % n_folds
        return of_units if self.clusters is None else of_units[self.clusters]

    def __repr__(self) -> str:
        count = "continuous" if self.is_continuous else self.n_actions
        return (
            f"Trajectories({self.n_episodes} episodes, {self.n_rows} steps, "
            f"{count} actions, horizon {self.horizon})"
        )

    def locate(self, row: int) -> str:
        if self.origin is not None:
            return self.origin(row)
        episode = int(np.searchsorted(self.offsets, row, side="right")) - 1
        return f"episode {episode}, step {row - self.offsets[episode]}"

    @property
    def n_rows(self) -> int:
        return len(self.actions)

    @property
    def n_episodes(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def n_units(self) -> int:
        """Of what is independent: clusters, or else episodes."""
        return self.n_episodes if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def further_metrics(self) -> dict[str, Floats]:
        return {name: x.values for name, x in self.metrics.items() if name != REWARD}

    def lower_is_better(self, metric: str = REWARD) -> bool:
        return metric in self.metrics and self.metrics[metric].lower_is_better

    @property
    def is_continuous(self) -> bool:
        return self.actions.ndim == 2

    @property
    def n_actions(self) -> int:
        """Raises MissingData if they are continuous, as do `labels` and `target_probs`."""
        return self.target.n_actions

    @property
    def target_probs(self) -> Array:
        """(rows, actions), which may have to be built."""
        return self.target.table

    @property
    def has_whole_target(self) -> bool:
        """Or else it is known only at the logged actions, if at all."""
        return not isinstance(self.target, Unknown)

    @property
    def needs_kernel(self) -> bool:
        """Whether the target has no density, and so no ratio of its own."""
        is_deterministic = isinstance(self.target, Normal) and not self.target.has_density
        return is_deterministic and self.logged_target_probs is None

    @property
    def labels(self) -> tuple[str, ...]:
        """The actions' names."""
        return self.action_labels or tuple(map(str, range(self.n_actions)))

    @property
    def first_rows(self) -> Ints:
        return self.offsets[:-1]

    @cached_property
    def last_rows(self) -> Ints:
        return frozen(self.offsets[1:] - 1)

    @cached_property
    def lengths(self) -> Ints:
        return frozen(np.diff(self.offsets))

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def longest_first(self) -> Ints:
        """Episodes in an order where the first `running[t]` are those that have a step t."""
        return frozen(np.argsort(-self.lengths, kind="stable"))

    @cached_property
    def running(self) -> Ints:
        """(longest + 1,) how many episodes have each step."""
        return frozen(self.n_episodes - np.cumsum(np.bincount(self.lengths)))

    @cached_property
    def reaching(self) -> Floats:
        """(longest,) the same by their sample weights."""
        return frozen(self.ending_at(np.ones(self.n_episodes))[::-1].cumsum()[::-1])

    def ending_at(self, by_episode: Array) -> Floats:
        """(longest,) the weighted sum over the episodes whose last step is each step."""
        return np.bincount(self.lengths - 1, self.weighted(by_episode), self.longest)

    @cached_property
    def row_sample_weights(self) -> Floats:
        """(rows,) their episodes'."""
        if self.sample_weights is None:
            return np.broadcast_to(1.0, self.n_rows)
        return frozen(self.sample_weights.repeat(self.lengths))

    @property
    def unequal_row_weights(self) -> Floats | None:
        return None if self.sample_weights is None else self.row_sample_weights

    def weighted(self, by_episode: Array) -> Array:
        """(episodes, ...) times the sample weights."""
        return by_episode if self.sample_weights is None else (by_episode.T * self.sample_weights).T

    def weighted_rows(self, by_row: Array) -> Array:
        """(rows, ...) times the sample weights."""
        return by_row if self.sample_weights is None else (by_row.T * self.row_sample_weights).T

    def terms_of_mean(self, by_episode: Floats) -> Floats:
        """(episodes,) whose plain mean is the weighted mean, and whose spread is its error."""
        if self.sample_weights is None:
            return by_episode
        mean = self.weighted(by_episode).mean()
        return mean + self.weighted(by_episode - mean)

    @cached_property
    def steps(self) -> Ints:
        """(rows,) each row's step within its episode."""
        return frozen(np.arange(self.n_rows) - np.repeat(self.first_rows, self.lengths))

    @cached_property
    def rows_by_step(self) -> Ints:
        """(rows,) those of step 0, then of step 1, and so on; longest episodes first."""
        running = self.running[:-1]
        steps = np.repeat(np.arange(self.longest), running)
        rank = np.arange(self.n_rows) - offsets_of(running)[steps]
        return frozen(self.first_rows[self.longest_first][rank] + steps)

    @cached_property
    def censored(self) -> Bools:
        """(episodes,) cut before the horizon."""
        return frozen(~self.terminated & (self.lengths < self.horizon))

    @cached_property
    def chance_of_outlasting_log(self) -> float:
        """That an episode runs on past every logged step, by Kaplan-Meier."""
        if self.longest >= self.horizon:
            return 0.0
        return float(np.prod(1 - self.ending_at(self.terminated) / self.reaching))

    @cached_property
    def ratios(self) -> Floats:
        """(rows,) the one-step importance ratio."""
        return frozen(self.fresh_ratios())

    def discounted_length(self, gamma: float) -> float:
        """Of an episode, on average."""
        return float(self.reaching @ gamma ** np.arange(self.longest) / self.reaching[0])

    def fresh_ratios(self, bandwidth: Floats | None = None) -> Floats:
        """The same in new memory, which the caller may overwrite; or with another kernel."""
        if self.behavior_probs is None:
            raise MissingData("it needs the behaviour policy's probabilities")
        if self.logged_target_probs is not None:
            return self.logged_target_probs / self.behavior_probs
        if not isinstance(self.target, Normal):
            return self.target.ratios(self.actions, self.behavior_probs)
        assert self.clipped_at is not None
        if not self.needs_kernel:
            return self.target.density(self.actions, self.clipped_at) / self.behavior_probs
        if (bandwidth := self.bandwidth if bandwidth is None else bandwidth) is None:
            raise MissingData("a deterministic target has no ratio until a Problem smooths it")
        densities = self.target.smoothed_density(self.actions, self.clipped_at, bandwidth)
        return densities / self.behavior_probs

    def episode_sums(self, by_row: Array) -> Floats:
        return np.add.reduceat(by_row, self.first_rows)

    def numbered_states(self) -> tuple[StateSpace, Ints]:
        if self.space is None or self.states is None:
            raise MissingData(self.why_no_model)
        return self.space, self.states

    @property
    def why_no_behavior_dist(self) -> str:
        of_discrete = "it needs 'behavior_prob_<action>' for every action"
        return NEEDS_DISCRETE if self.is_continuous else of_discrete

    @property
    def why_no_model(self) -> str:
        if not self.has_whole_target and self.is_continuous:
            return "it needs 'target_action_0' and so on, not only the target's density"
        if not self.has_whole_target:
            return "it needs 'target_prob_<action>' for every action, not only the logged one's"
        return "it needs states: a 'state' column or 'obs_*' columns"


def _with_mean_one(weights: Floats) -> Floats | None:
    """Weights that have it already stay the same to the last digit."""
    if not np.ptp(weights):
        return None
    shares = weights / unit_of(weights)
    return weights if abs(shares.mean() * unit_of(weights) - 1) < 1e-12 else shares / shares.mean()
