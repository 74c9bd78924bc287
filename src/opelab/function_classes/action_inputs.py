"""Actions as inputs beside the state's, where they are continuous or too many to list."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, cast

import numpy as np

from opelab.data import Trajectories
from opelab.data.arrays import Array, Floats, Ints, chunks, compiled, divide, frozen
from opelab.data.continuous import logged_range
from opelab.function_classes.basis import Points
from opelab.function_classes.features import Fourier
from opelab.function_classes.inputs import N_FOLDS, Inputs

MANY_ACTIONS = 100  # past this, few of the features could act differently for each
MOST_SLOPES, ROWS_PER_SLOPE, MAX_MOMENTS = 16, 4, 2 * 10**7
N_ROUNDS, MOST_FOR_PRIOR = 12, 2000  # of Fisher scoring, and the actions that it looks at


def are_inputs(data: Trajectories) -> bool:
    return data.is_continuous or data.n_actions > MANY_ACTIONS


class ActionEncoder(Protocol):
    kind: ClassVar[str]
    n_factors: ClassVar[int]  # leading inputs, the action's first, whose products are features

    @property
    def width(self) -> int: ...

    def __call__(self, states: Array, actions: Array, folds: Array) -> Array:
        """(rows, width), given the states' own inputs."""


@dataclass(frozen=True, eq=False)
class Amounts:
    """A continuous action, standardised. Beyond the logged range it counts as the nearest end."""

    kind: ClassVar[str] = "amounts"
    n_factors: ClassVar[int] = 14
    ends: Floats
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, actions: Floats, sample: Ints) -> Amounts:
        low, high = ends = logged_range(actions)
        spread = divide(actions[sample] - low, high - low).std(axis=0) * (high - low)
        return cls(ends, actions[sample].mean(axis=0), np.where(spread > 0, spread, np.inf))

    @property
    def width(self) -> int:
        return len(self.centre)

    def __call__(self, states: Array, actions: Array, folds: Array) -> Array:
        return (actions.clip(*self.ends) - self.centre) / self.scale


@dataclass(frozen=True, eq=False)
class Effects:
    """One of many actions, by how often it was logged and by what it adds to each signal.

    Each action has its own line in the leading inputs. The lines are random effects: how they vary
    is learned from all actions, and one with few rows is drawn toward the rest along those
    directions. A point reads the lines of the other folds, so never its own outcome.
    """

    kind: ClassVar[str] = "effects"
    n_factors: ClassVar[int] = 5
    popularity: Floats  # (actions,) standardised
    lines: Array  # (folds + 1, actions, signals, 1 + slopes)

    @classmethod
    def of(cls, inputs: Inputs, actions: Ints, n_actions: int, residuals: Floats) -> Effects:
        """`residuals` (rows, signals) are what the state leaves unexplained."""
        n_rows, counts = len(actions), np.bincount(actions, minlength=n_actions)
        affordable = int((MAX_MOMENTS / (N_FOLDS + 1) / n_actions) ** 0.5) - 1
        typical = float(np.median(counts[actions]))
        size = 1 + min(inputs.width, MOST_SLOPES, affordable, int(typical / ROWS_PER_SLOPE))
        grams = np.zeros((N_FOLDS + 1, n_actions, size, size))
        sums = np.zeros((N_FOLDS + 1, n_actions, size, residuals.shape[1]))
        residuals = divide(residuals, residuals.std(axis=0))
        for at in chunks(n_rows, inputs.width):
            arrays = _with_constant(inputs[at], size), residuals[at], inputs.folds[at], actions[at]
            x, own, folds, taken = map(frozen, arrays)
            _add_moments(x, own, folds, taken, grams, sums)
        all_grams, all_sums = grams.sum(axis=0), sums.sum(axis=0)
        lines = np.zeros((N_FOLDS + 1, n_actions, residuals.shape[1], size), dtype=np.float32)
        for signal in range(residuals.shape[1]):
            prior = _covariance_of_lines(all_grams, all_sums[..., signal], counts)
            for fold in range(N_FOLDS + 1):
                others = all_sums[..., signal] - sums[fold, ..., signal]
                lines[fold, :, signal] = _posterior_means(all_grams - grams[fold], others, prior)
        popularity = np.log1p(counts)
        popularity -= popularity[actions].mean()
        # Counts that differ only by chance say nothing.
        popularity /= np.hypot(popularity[actions].std(), 3 / typical**0.5)
        found, sample = cls(popularity, lines), np.arange(0, n_rows, n_rows // 20_000 + 1)
        spreads = found(inputs[sample], actions[sample], inputs.folds[sample]).std(axis=0)[:-1]
        return replace(found, lines=divide(lines, spreads[:, None]).astype(np.float32))

    @property
    def width(self) -> int:
        return self.lines.shape[2] + 1

    def __call__(self, states: Array, actions: Array, folds: Array) -> Array:
        lines = self.lines[folds, actions]
        effects = np.einsum("nsq,nq->ns", lines, _with_constant(states, lines.shape[2]))
        return np.column_stack([effects, self.popularity[actions]])


ENCODERS: dict[str, Any] = {one.kind: one for one in (Amounts, Effects)}


@dataclass(frozen=True, eq=False)
class JointInputs(Inputs):
    """The action's inputs, and then the state's. A point has its logged action unless another is
    given."""

    actions: Array  # (points, ...)
    action_encoder: ActionEncoder
    waves: Fourier  # of the state alone, which a ratio of states needs

    @classmethod
    def about(
        cls, inputs: Inputs, actions: Array, encoder: ActionEncoder, waves: Fourier
    ) -> JointInputs:
        """Points past the last of the `actions` repeat it."""
        padded = actions.take(np.arange(len(inputs)), axis=0, mode="clip")
        return cls(**vars(inputs), actions=padded, action_encoder=encoder, waves=waves)

    def __getitem__(self, points: Points) -> Array:
        return next(iter(self.with_each(points, [self.actions[points]])))

    def with_each(self, points: Points, actions: Iterable[Array]) -> Iterable[Array]:
        states = self.of_states[points]
        for taken in actions:
            acting = self.action_encoder(states, taken, self.folds[points])
            yield np.concatenate([acting, states], axis=1, dtype=np.float32)

    @property
    def of_states(self) -> Inputs:
        return Inputs(self.space, self.states, self.folds, self.encoder)

    @property
    def width(self) -> int:
        return self.action_encoder.width + super().width

    @property
    def depend_on_state_alone(self) -> bool:
        return False

    @property
    def n_distinct(self) -> int:
        return len(self)

    def off_the_log(self, features: Array, actions: Array) -> Inputs:
        return replace(cast(JointInputs, super().off_the_log(features, actions)), actions=actions)

    def select(self, points: Ints) -> JointInputs:
        chosen = {name: getattr(self, name)[points] for name in ("states", "folds", "actions")}
        return replace(self, **chosen)


def _with_constant(inputs: Array, size: int) -> Array:
    return np.concatenate([np.ones((len(inputs), 1), np.float32), inputs[:, : size - 1]], axis=1)


@compiled
def _add_moments(
    x: Array, residuals: Floats, folds: Array, actions: Ints, grams: Floats, sums: Floats
) -> None:
    for row in range(len(x)):
        gram, total = grams[folds[row], actions[row]], sums[folds[row], actions[row]]
        for i in range(x.shape[1]):
            for j in range(x.shape[1]):
                gram[i, j] += x[row, i] * x[row, j]
            for signal in range(residuals.shape[1]):
                total[i, signal] += x[row, i] * residuals[row, signal]


def _posterior_means(grams: Floats, sums: Floats, prior: Floats) -> Floats:
    """With noise of variance 1."""
    return np.linalg.solve(prior @ grams + np.eye(len(prior)), (sums @ prior)[..., None])[..., 0]


def _covariance_of_lines(grams: Floats, sums: Floats, counts: Ints) -> Floats:
    """By maximum likelihood, on the most frequent actions. Fisher scoring, taking each action's
    information as round, gets there in a few steps where EM would take hundreds."""
    frequent = np.argsort(-counts, kind="stable")[: min(MOST_FOR_PRIOR, np.count_nonzero(counts))]
    grams, sums, identity = grams[frequent], sums[frequent], np.eye(grams.shape[1])
    prior = np.zeros(identity.shape)
    for _ in range(N_ROUNDS):
        shrink = np.linalg.inv(grams @ prior + identity)
        information, scores = shrink @ grams, (shrink @ sums[..., None])[..., 0]
        inverse = np.linalg.pinv(information.mean(axis=0), 1e-6, hermitian=True)
        sizes = np.einsum("aij,ji->a", information, inverse) / len(identity)
        slope = scores.T @ scores - information.sum(axis=0)
        spectrum, axes = np.linalg.eigh(prior + inverse @ slope @ inverse / (sizes @ sizes) / 2)
        prior = axes * spectrum.clip(0) @ axes.T
    return prior
