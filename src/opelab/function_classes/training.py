"""Training a network's hidden layers to predict the examples' labels, by AdamW."""

from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Array, Floats, Ints, divide
from opelab.function_classes.base import Examples
from opelab.function_classes.network import Backend, Layers, Network, Tensor

ACTIONS_WITH_OWN_OUTPUTS = 8  # the most frequent; all actions also share one set
N_CHECKS, MAX_CHECKED = 10, 2048  # the weights that do best on held-out rows are kept
FULL_RATE_ROWS = 65  # hidden units move together, so a layer that sums more takes smaller steps


class Schedule(NamedTuple):
    n_steps: int
    batch_size: int
    learning_rate: float  # at first; it falls to a twentieth
    weight_decay: float
    is_robust: bool  # by a smooth Huber loss, which bends at the batch's root mean square error


def train(
    start: Network,
    inputs: Array,
    examples: Examples,
    schedule: Schedule,
    backend: Backend,
    rng: np.random.Generator,
) -> Network:
    varying = np.flatnonzero(examples.standardised.any(axis=0))
    labels, roots = examples.standardised[:, varying], np.ones((len(inputs), len(varying)))
    if examples.reward_weights is not None and 0 in varying:
        # Weighted squares are plain squares, of terms scaled by the roots of the weights.
        roots[:, 0] = np.sqrt(examples.reward_weights)
        labels[:, 0] *= divide(roots[:, 0], np.sqrt(np.mean((roots[:, 0] * labels[:, 0]) ** 2)))
    weights = examples.weights * ~examples.held_out
    if not (labels.size and weights.any()):
        return start
    uses = _outputs_in_use(examples.groups)
    head = np.zeros((start.matrices[-1].shape[1] + 1, uses.shape[1] * labels.shape[1]))
    head[:-1] = rng.normal(scale=0.1 / np.sqrt(len(head)), size=head[:-1].shape)
    adam = _AdamW([*start.matrices, head], schedule.weight_decay, backend)
    *matrices, head = adam.parameters
    layers = Layers(matrices, start.image, backend)
    # Output k of each set predicts label k, and an example's prediction is the sum of its sets.
    summing = backend.put(np.tile(np.eye(labels.shape[1], dtype=np.float32), (uses.shape[1], 1)))
    masks = (uses[:, :, None] * roots[:, None]).reshape(len(uses), -1)
    # In one table, so that a batch takes one lookup.
    table = backend.put(np.concatenate([masks, labels, inputs], axis=1, dtype=np.float32))
    n_outputs, first_input = masks.shape[1], masks.shape[1] + labels.shape[1]

    def errors_of(batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = table[batch]
        hidden, mask = layers.forward(rows[:, first_input:]), rows[:, :n_outputs]
        predictions = ((hidden @ head[:-1] + head[-1]) * mask) @ summing
        return hidden, mask, predictions - rows[:, n_outputs:first_input]

    checking = examples.weights * examples.held_out
    checked = backend.put(_draw(checking if checking.any() else weights, MAX_CHECKED, rng))
    batches = _draw(weights, schedule.n_steps * schedule.batch_size, rng)
    least, best = np.inf, start
    for step, batch in enumerate(backend.put(batches.reshape(schedule.n_steps, -1)), 1):
        hidden, mask, errors = errors_of(batch)
        if schedule.is_robust:
            squares = (errors * errors).sum(1)[:, None]
            errors /= (squares + squares.mean() + 1e-12) ** 0.5
        slope = (errors @ summing.T) * mask
        layers.fill(adam.gradients[-1], hidden, slope)
        layers.backward(slope @ head[:-1].T, adam.gradients)
        adam.step(schedule.learning_rate * (1 - 0.95 * step / schedule.n_steps))
        if step * N_CHECKS % schedule.n_steps < N_CHECKS and (
            (loss := float((errors_of(checked)[2] ** 2).sum())) < least
        ):
            least, best = loss, Network(tuple(map(backend.fetch, matrices)), start.image)
    return best


def _outputs_in_use(actions: Ints) -> Array:
    """(examples, sets) 1 for the shared set, and for the action's own."""
    frequent = np.argsort(-np.bincount(actions), kind="stable")[:ACTIONS_WITH_OWN_OUTPUTS]
    return np.column_stack([np.ones(len(actions)), actions[:, None] == frequent]).astype(np.float32)


def _draw(weights: Floats, n: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling, shuffled: as fair as independent draws, and needs no search."""
    edges = np.floor(weights.cumsum() / weights.sum() * n + 0.5)
    repeats = np.diff(edges, prepend=0).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(len(weights)), repeats))


class _AdamW:
    """Loshchilov and Hutter (2019). All matrices are views of one vector, which takes one step."""

    def __init__(self, matrices: list[Array], weight_decay: float, backend: Backend) -> None:
        flat = np.concatenate([matrix.ravel() for matrix in matrices], dtype=np.float32)
        self._values, self._count, self._weight_decay = backend.put(flat), 0, weight_decay
        self._gradient, self._mean, self._square = (0 * self._values for _ in range(3))
        sizes = [matrix.size for matrix in matrices]
        shares = [1.0, *(min(FULL_RATE_ROWS / len(matrix), 1.0) for matrix in matrices[1:])]
        self._shares = backend.put(np.repeat(shares, sizes).astype(np.float32))
        stops = np.cumsum(sizes).tolist()
        self.parameters, self.gradients = (
            [
                v[stop - m.size : stop].reshape(m.shape)
                for m, stop in zip(matrices, stops, strict=True)
            ]
            for v in (self._values, self._gradient)
        )

    def step(self, learning_rate: float) -> None:
        self._count += 1
        self._mean += 0.1 * (self._gradient - self._mean)
        self._square += 0.01 * (self._gradient * self._gradient - self._square)
        rate = learning_rate * (1 - 0.99**self._count) ** 0.5 / (1 - 0.9**self._count)
        self._values *= 1 - learning_rate * self._weight_decay
        self._values -= rate * self._shares * self._mean / (self._square + 1e-12) ** 0.5
