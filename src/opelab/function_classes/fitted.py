"""Fitted functions as plain arrays, and back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from opelab.data.arrays import Array, Floats, prefixed, section
from opelab.function_classes.features import Features, Fourier, Local, Raw


@dataclass(frozen=True, eq=False)
class Term:
    """clip(features(observations) @ coefficients + offset, low, high)."""

    features: Features
    coefficients: Floats
    offset: float = 0.0
    low: float = -np.inf
    high: float = np.inf

    def __call__(self, observations: Array) -> Floats:
        free = self.features(observations) @ self.coefficients + self.offset
        return free.clip(self.low, self.high)

    def affine(self, scale: float = 1.0, shift: float = 0.0) -> "Term":
        """scale * self + shift, for a scale of at least 0."""
        offset, low, high = (scale * x + shift for x in (self.offset, self.low, self.high))
        return replace(
            self, coefficients=scale * self.coefficients, offset=offset, low=low, high=high
        )


def as_arrays(terms: Sequence[Term]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for index, term in enumerate(terms):
        own = {name: value for name, value in vars(term).items() if name != "features"}
        features = prefixed("features", vars(term.features))
        arrays |= prefixed(f"term{index}", {"kind": term.features.kind, **own, **features})
    return arrays


def terms_of(arrays: Mapping[str, Array]) -> list[Term]:
    terms: list[Term] = []
    while own := section(f"term{len(terms)}", arrays):
        features = _kind(str(own["kind"]))(**section("features", own))
        numbers = (float(own[name]) for name in ("offset", "low", "high"))
        terms.append(Term(features, own["coefficients"], *numbers))
    return terms


def load_function(path: str | Path) -> Callable[[Array], Floats]:
    """From a seed_<n>.npz artifact: a map from observations to Q (batch, actions) at step 0."""
    with np.load(path) as arrays:
        terms = terms_of(dict(arrays))
    if not terms:
        raise ValueError(f"{path} holds no fitted function; a table is under its key 'q'")
    return lambda observations: np.sum([term(np.asarray(observations)) for term in terms], axis=0)


def _kind(name: str) -> Callable[..., Features]:
    if name == "hidden":
        from opelab.function_classes.network import Hidden

        return Hidden
    return {"raw": Raw, "fourier": Fourier, "local": Local}[name]
