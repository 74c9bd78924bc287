"""Fitted functions as format 1 stored them: a sum of clipped terms, each with its own features."""

from collections.abc import Callable, Mapping

import numpy as np

from opelab.data.arrays import Array, Floats, section
from opelab.function_classes.features import Design, Local
from opelab.function_classes.network import Layers, channels_last


def function_of(arrays: Mapping[str, Array]) -> Callable[[Array], Floats]:
    terms: list[dict[str, Array]] = []
    while term := section(f"term{len(terms)}", arrays):
        terms.append(term)

    def value(term: Mapping[str, Array], observations: Array) -> Floats:
        design = _design(str(term["kind"]), section("features", term), np.asarray(observations))
        return (design @ term["coefficients"] + term["offset"]).clip(term["low"], term["high"])

    return lambda observations: np.sum([value(term, observations) for term in terms], axis=0)


def _design(kind: str, stored: Mapping[str, Array], observations: Array) -> Design:
    if len(stored.get("labels", ())):
        inputs = observations[:, None] == stored["labels"]
    else:
        inputs = (observations.reshape(len(observations), -1) - stored["mean"]) / stored["spread"]
    if kind == "local":
        return Local(stored["centres"], int(stored["n_nearest"]))(inputs)
    if kind == "fourier":
        inputs = np.cos(inputs @ stored["frequencies"] + stored["phases"])
    if kind == "hidden":
        inputs = _network(stored, observations.shape[1:]).forward(inputs)
    return np.column_stack([inputs, np.ones(len(inputs))])


class _SiLU(Layers):
    def activation(self, mixed: Array, bias: Array) -> Array:
        mixed = mixed + bias
        return mixed * (1 + np.tanh(mixed / 2)) / 2


def _network(stored: Mapping[str, Array], shape: tuple[int, ...]) -> Layers:
    first, rest = stored["first"], tuple(stored["rest"])
    if not len(stored["first_filters"]):
        return _SiLU([first, *rest], np.empty((0, 0, 1), dtype=np.int64))
    # Filters were (out, in, 3, 3) with no bias, and their outputs came channel by channel.
    banks = [stored[name].transpose(2, 3, 1, 0) for name in ("first_filters", "second_filters")]
    filters = [np.pad(bank.reshape(-1, bank.shape[3]), ((0, 1), (0, 0))) for bank in banks]
    by_channel = first[:-1].reshape(banks[1].shape[3], -1, first.shape[1])
    first = np.vstack([by_channel.swapaxes(0, 1).reshape(-1, first.shape[1]), first[-1]])
    return _SiLU([*filters, first, *rest], channels_last(shape))
