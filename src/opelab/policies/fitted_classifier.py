"""A classifier in scikit-learn's style as a policy. It knows its own actions and features."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from opelab.data import DataError, StateSpace
from opelab.data.arrays import Array
from opelab.data.reading.names import fold


def classifier_of(target: Any) -> tuple[Any, str] | None:
    """The model and its method, from either."""
    model = getattr(target, "__self__", target)
    methods = [x for x in ("predict_proba", "predict") if hasattr(model, x)]
    if not (methods and hasattr(model, "classes_")):
        return None
    if model is target:
        return model, methods[0]
    method = next((x for x in methods if target.__name__ == x), None)
    return (model, method) if method else None


def classifier_policy(model: Any, method: str, space: StateSpace) -> Callable[[Any], Array]:
    """Its probabilities are in the order of `classes_`."""
    names = list(getattr(model, "feature_names_in_", ()))
    places = _places(names, space)

    def policy(seen: Any) -> Array:
        is_array = isinstance(seen, np.ndarray)
        columns = list(seen.reshape(len(seen), -1).T) if is_array else [seen[x] for x in seen]
        if names:
            import pandas

            inputs = pandas.DataFrame({x: columns[i] for x, i in zip(names, places, strict=True)})
        else:
            inputs = np.array(columns, dtype=None if is_array else object).T
        answer = np.asarray(getattr(model, method)(inputs))
        return answer if method == "predict_proba" else answer.reshape(-1, 1) == model.classes_

    return policy


def _places(names: list[str], space: StateSpace) -> list[int]:
    """Each of the model's features among the log's: by name, or in order if either are numbered."""
    spellings = (
        [("state",)]
        if space.features is None
        else [(x.name.removeprefix("obs_"), x.name, fold(x.header)) for x in space.flat_columns]
    )
    known = {name: place for place, own in enumerate(spellings) for name in own}
    lacking = [name for name in names if fold(name) not in known]
    is_numbered = any(
        all(re.fullmatch(r"\D*\d+", name) for name in side)
        for side in (names, [x[0] for x in spellings])
    )
    if len(lacking) == len(names) == len(spellings) and (is_numbered or len(names) == 1):
        return list(range(len(names)))
    if lacking:
        raise DataError(
            f"the target takes the feature '{lacking[0]}', which is not among the log's; "
            f"name all of them, as with --features {','.join(names)[:200]}"
        )
    return [known[fold(name)] for name in names]
