"""A model in scikit-learn's style as a policy. It knows its own features, and maybe actions."""

import re
from collections.abc import Callable
from inspect import ismethod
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


def regressor_of(target: Any) -> Any:
    """The model, from itself or its `predict`. d3rlpy's algorithms look alike, but can sample."""
    model = target.__self__ if ismethod(target) and target.__name__ == "predict" else target
    is_regressor = hasattr(model, "predict") and hasattr(model, "get_params")
    return model if is_regressor and not hasattr(model, "sample_action") else None


def fitted_policy(model: Any, method: str, space: StateSpace) -> Callable[[Any], Array]:
    """A classifier's probabilities are in the order of `classes_`."""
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
        is_choice = method == "predict" and hasattr(model, "classes_")
        return answer.reshape(-1, 1) == model.classes_ if is_choice else answer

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
