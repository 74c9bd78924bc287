"""Training a network's hidden layers for each kind of loss."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from opelab.data import StateSpace
from opelab.data.arrays import Array, Floats, Ints, divide
from opelab.function_classes.base import Approximator, Regression
from opelab.function_classes.features import mean_and_spread, sample_of
from opelab.function_classes.linear_model import LinearModel
from opelab.function_classes.losses import CrossEntropy, Loss, Moments, Quadratic, Squares
from opelab.function_classes.network import (
    Adam,
    Hidden,
    as_images,
    choose_device,
    hidden_outputs,
    initial_layers,
)
from opelab.function_classes.neural import Convolutional, Neural

N_ROUNDS = 20  # times that an iterative method retrains the hidden layers
STEPS_PER_INPUT = 4  # a few distinct inputs need fewer steps than the budget


class NeuralModel(LinearModel):
    learns_features = True

    def __init__(self, settings: Neural, space: StateSpace, seed: int) -> None:
        self._settings, self._rng = settings, np.random.default_rng([seed, 3])
        self._recipe = settings, space, seed
        self._device = choose_device(settings.device)
        observations = space.observations(np.arange(space.size))
        if space.features is None:
            labels, mean, spread, n_inputs = observations, np.empty(0), np.empty(0), space.size
        else:
            mean, spread = mean_and_spread(sample_of(observations, self._rng))
            labels, n_inputs = np.empty(0), len(mean)
        self._filters: list[Tensor] = []
        if isinstance(settings, Convolutional):
            spread = np.full_like(spread, (observations.reshape(space.size, -1) - mean).std() or 1)
            n_inputs = self._add_filters(
                settings.channels, as_images(torch.tensor(observations[:1]))
            )
        layers = initial_layers([n_inputs] + [settings.width] * settings.depth, self._rng)
        # Wide enough that units bend within the data. A one-hot input has one active entry.
        layers[0] *= 2 * (np.sqrt(n_inputs) if space.features is None else 1)
        self._weights = [self._parameter(layer[:-1]) for layer in layers]
        self._biases = [self._parameter(layer[-1]) for layer in layers]
        self._hidden = Hidden(labels, mean, spread, *[np.empty(0)] * 4)
        self._inputs = self._frozen().inputs(observations).to(self._device)
        self._head: list[Tensor] = []
        self._budget = min(settings.budget, STEPS_PER_INPUT * space.size)
        super().__init__(observations, self._frozen(), settings.ridge)

    def _add_filters(self, channels: int, image: Tensor) -> int:
        """Returns the size of their output."""
        _, n_in, height, width = image.shape
        for fan_in in (n_in, channels):
            bank = self._rng.normal(scale=(4.5 * fan_in) ** -0.5, size=(channels, fan_in, 3, 3))
            self._filters.append(self._parameter(torch.tensor(bank).float()))
        return channels * math.ceil(height / 4) * math.ceil(width / 4)

    def fresh(self) -> Approximator:
        return NeuralModel(*self._recipe)

    def iterated_regression(self, weights: Floats, n_fits: int) -> Regression:
        # Targets change fastest in the first fits, so retraining is densest there.
        times = np.linspace(0, 1, N_ROUNDS) ** 2 * min(0.6 * n_fits + 10, n_fits - 1)
        rounds = np.unique(times.astype(int)).tolist()
        states, solve, n_done = np.arange(len(weights)), None, 0

        def fit(targets: Floats) -> Floats:
            nonlocal solve, n_done
            if n_done in rounds:
                done = rounds.index(n_done)
                stage = (done / len(rounds), (done + 1) / len(rounds))
                if self._train_squares(Squares(weights, targets), states, stage):
                    solve = None
            solve, n_done = solve or self.regression(weights), n_done + 1
            return solve(targets)

        return fit

    def learn(self, loss: Loss, states: Ints) -> None:
        if isinstance(loss, Squares):
            self._train_squares(loss, states, (0, 1))
        elif isinstance(loss, Quadratic):
            self._train_quadratic(loss, states)
        else:
            self._train_moments(loss, states)

    def classify(self, loss: CrossEntropy) -> sparse.csr_array:
        """The action enters as a vector of its own, added to the last hidden layer."""
        counts, width = loss.counts, self._settings.width
        n_actions = counts.shape[0] // len(self._inputs)
        totals = counts.sum(axis=1)
        shifts = self._parameter(torch.tensor(self._rng.normal(size=(n_actions, width))).float())
        mixer = self._parameter(initial_layers([width, width], self._rng)[0][:-1])
        base = self._tensor(np.log(counts.sum(axis=0) / totals.sum() + 1e-9))

        def scores(pairs: Tensor) -> Tensor:
            hidden = self._hidden_outputs(pairs // n_actions) @ mixer + shifts[pairs % n_actions]
            return torch.addmm(self._head[1], hidden.relu(), self._head[0]) + base

        seen = np.flatnonzero(totals)
        shares = self._tensor((sparse.diags_array(1 / totals[seen]) @ counts[seen]).toarray())
        pairs = self._tensor(seen)

        def descent(batch: Tensor) -> tuple[Tensor, Tensor]:
            outputs = scores(pairs[batch])
            return outputs, outputs.detach().softmax(1) - shares[batch]

        self._budget = max(self._budget, min(self._settings.budget, 600))
        self._train(descent, totals[seen], counts.shape[1], (0, 1), [shifts, mixer])
        with torch.no_grad():
            probs = scores(torch.arange(counts.shape[0], device=self._device)).double().softmax(1)
        return sparse.csr_array(probs.cpu().numpy())

    def _train_squares(self, loss: Squares, states: Ints, stage: tuple[float, float]) -> bool:
        """Whether there was anything to learn."""
        inputs, outputs = np.nonzero(loss.weights)
        weights, targets = loss.weights[inputs, outputs], loss.targets[inputs, outputs]
        if not len(targets) or np.ptp(targets) <= 1e-12 * np.abs(targets).max():
            return False
        centred = targets - np.average(targets, weights=weights)
        scaled = divide(centred, np.sqrt(np.average(centred**2, weights=weights)))
        at, wanted = self._tensor(states[inputs]), self._tensor(scaled[:, None])
        masks = self._tensor(np.eye(loss.weights.shape[1]))[self._tensor(outputs)]

        def descent(batch: Tensor) -> tuple[Tensor, Tensor]:
            predicted = self._outputs(at.index_select(0, batch))
            errors = predicted.detach() - wanted.index_select(0, batch)
            return predicted, errors.mul_(masks.index_select(0, batch))

        self._train(descent, weights, loss.weights.shape[1], stage)
        return True

    def _train_quadratic(self, loss: Quadratic, states: Ints) -> None:
        sizes = np.einsum("sii->s", loss.hessian)
        slope = divide(loss.slope, sizes[:, None])
        if not slope.any():
            return
        unit = np.sqrt(np.average((slope**2).sum(axis=1), weights=sizes))
        hessian = self._tensor(divide(loss.hessian, sizes[:, None, None]))
        slopes, at = self._tensor(slope / unit), self._tensor(states)

        def descent(batch: Tensor) -> tuple[Tensor, Tensor]:
            outputs = self._outputs(at[batch])
            return outputs, (hessian[batch] * outputs.detach()[:, None]).sum(dim=2) - slopes[batch]

        self._train(descent, sizes, slope.shape[1], (0, 1))

    def _train_moments(self, loss: Moments, states: Ints) -> None:
        """Inputs are coupled, so each step takes them all, and counts for many batches."""
        if not loss.targets.any():
            return
        at, unit = self._tensor(states), 1 / float(loss.targets @ loss.targets)

        def descent(batch: Tensor) -> tuple[Tensor, Tensor]:
            outputs = self._outputs(at)[:, 0]
            errors = loss.matrix @ outputs.detach().cpu().numpy() - loss.targets
            return outputs, self._tensor(unit * (errors @ loss.matrix))

        n_batches = len(at) / self._settings.batch_size
        self._train(descent, np.ones(1), 1, (0, 1), batches_a_step=n_batches / 4)

    def _train(
        self,
        descent: Callable[[Tensor], tuple[Tensor, Tensor]],
        weights: Floats,
        n_outputs: int,
        stage: tuple[float, float],
        extras: list[Tensor] | None = None,
        batches_a_step: float = 1,
    ) -> None:
        """Spend the `stage` share of the budget, on batches drawn in proportion to `weights`.

        `descent` gives a batch's outputs, and the gradient of the loss with respect to them.
        """
        settings = self._settings
        if not self._head:
            layer = initial_layers([settings.width, n_outputs], self._rng)[0] / 10
            self._head = [self._parameter(layer[:-1]), self._parameter(layer[-1])]
            self._adam = Adam(
                [*self._filters, *self._weights, *self._biases, *self._head, *(extras or [])]
            )
        n_steps = int(np.ceil(self._budget * (stage[1] - stage[0]) / max(batches_a_step, 1)))
        # Systematic resampling, shuffled: as fair as independent draws, and needs no search.
        edges = np.floor(weights.cumsum() / weights.sum() * n_steps * settings.batch_size + 0.5)
        draws = np.repeat(np.arange(len(weights)), np.diff(edges, prepend=0).astype(np.int64))
        batches = self._tensor(self._rng.permutation(draws).reshape(n_steps, -1))
        for progress, batch in zip(np.linspace(*stage, n_steps), batches, strict=True):
            self._adam.step(*descent(batch), settings.learning_rate * (1 - 0.95 * float(progress)))
        self.use(self._frozen())

    def _hidden_outputs(self, states: Tensor) -> Tensor:
        return hidden_outputs(
            self._inputs.index_select(0, states), self._filters, self._weights, self._biases
        )

    def _outputs(self, states: Tensor) -> Tensor:
        return torch.addmm(self._head[1], self._hidden_outputs(states), self._head[0])

    def _frozen(self) -> Hidden:
        first, *rest = (
            torch.vstack(layer).detach().cpu().numpy()
            for layer in zip(self._weights, self._biases, strict=True)
        )
        banks = [bank.detach().cpu().numpy().copy() for bank in self._filters] or [np.empty(0)] * 2
        return replace(
            self._hidden,
            first=first,
            rest=np.array(rest, dtype=np.float32),
            first_filters=banks[0],
            second_filters=banks[1],
        )

    def _parameter(self, values: Tensor) -> Tensor:
        return values.to(self._device, copy=True).requires_grad_()

    def _tensor(self, values: Array) -> Tensor:
        dtype = torch.float32 if values.dtype.kind == "f" else torch.int64
        return torch.tensor(values, dtype=dtype, device=self._device)
