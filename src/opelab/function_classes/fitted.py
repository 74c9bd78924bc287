"""A fitted Q function as plain arrays, and back."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opelab.data.arrays import Array, Floats, prefixed, section
from opelab.function_classes import format_1
from opelab.function_classes.action_inputs import ENCODERS, Effects
from opelab.function_classes.basis import Basis
from opelab.function_classes.dense import dense_design
from opelab.function_classes.features import Fourier, Local, Raw
from opelab.function_classes.inputs import N_FOLDS, Encoder
from opelab.function_classes.joint import JointBasis, joint_blocks
from opelab.function_classes.learned import LearnedBasis
from opelab.function_classes.network import Network
from opelab.function_classes.trees import Regions

FORMAT = 2
FEATURES: dict[str, Any] = {one.kind: one for one in (Raw, Fourier, Local, Regions, Network)}


def as_arrays(basis: Basis, theta: Floats) -> dict[str, Any]:
    """Nothing for a table, which has no meaning off its own states."""
    if not isinstance(basis, LearnedBasis):
        return {}
    features = dict(vars(basis.features))
    matrices = {str(index): matrix for index, matrix in enumerate(features.pop("matrices", ()))}
    return {
        "format": FORMAT,
        "kind": basis.features.kind,
        "coefficients": basis.coefficients(theta),
        **prefixed("encoder", vars(basis.inputs.encoder)),
        **prefixed("features", features),
        **prefixed("matrices", matrices),
        **(_of_actions(basis) if isinstance(basis, JointBasis) else {}),
    }


def _of_actions(basis: JointBasis) -> dict[str, Any]:
    encoder = basis.inputs.action_encoder
    arrays = prefixed("actions", vars(encoder)) | prefixed("waves", vars(basis.inputs.waves))
    return {"actions_kind": encoder.kind, **arrays}


def load_function(path: str | Path) -> Callable[..., Floats]:
    """From a seed_<n>.npz artifact: a map from observations to Q (batch, actions) at step 0. With
    continuous actions it takes those too, and gives (batch,)."""
    with np.load(path) as stored:
        arrays = dict(stored)
    if "term0/kind" in arrays:
        return format_1.function_of(arrays)
    if "format" not in arrays:
        raise ValueError(f"{path} holds no fitted function; a table is under its key 'q'")
    if arrays["format"] != FORMAT:
        raise ValueError(f"{path} is in format {arrays['format']}; upgrade opelab to open it")
    return _function_of(arrays)


def _function_of(arrays: Mapping[str, Array]) -> Callable[..., Floats]:
    encoder, settings = Encoder(**section("encoder", arrays)), section("features", arrays)
    if matrices := section("matrices", arrays):
        settings["matrices"] = tuple(matrices[str(index)] for index in range(len(matrices)))
    features = FEATURES[str(arrays["kind"])](**settings)

    def encode(observations: Array) -> Array:
        return encoder(np.asarray(observations), np.full(len(observations), N_FOLDS))

    def q(observations: Array) -> Floats:
        encoded = encode(observations)
        if isinstance(features, Local):
            return features(encoded) @ arrays["coefficients"]
        return dense_design(features, encoded) @ arrays["coefficients"]

    if "actions_kind" not in arrays:
        return q
    acting = ENCODERS[str(arrays["actions_kind"])](**section("actions", arrays))
    waves = Fourier(**section("waves", arrays))

    def at(observations: Array, actions: Array) -> Floats:
        states = encode(observations)
        own = acting(states, np.asarray(actions), np.full(len(states), N_FOLDS))
        encoded = np.concatenate([own, states], axis=1, dtype=np.float32)
        design = np.hstack(joint_blocks(features, waves, acting, encoded))
        return design @ arrays["coefficients"][:, 0]

    def at_each(observations: Array) -> Floats:
        actions = np.arange(len(acting.popularity))
        return np.array([at(np.repeat([x], len(actions), 0), actions) for x in observations])

    return at_each if isinstance(acting, Effects) else at


def corrected_arrays(arrays: dict[str, Any], basis: Basis, theta: Floats) -> dict[str, Any]:
    """Of the stored function plus another on the same basis."""
    if not isinstance(basis, LearnedBasis):
        return arrays
    return arrays | {"coefficients": arrays["coefficients"] + basis.coefficients(theta)}
