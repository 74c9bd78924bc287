"""Minari's datasets, in memory or on disk. An episode has one more observation than actions."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opelab.data.libraries import hdf5, layout
from opelab.data.libraries.layout import Columns, entry
from opelab.errors import DataError

FIELDS = ("observations", "actions", "rewards", "terminations", "truncations")
MAIN_FILE = "main_data.hdf5"
JPEG_START = (0xFF, 0xD8, 0xFF, 0xE0)


def from_dataset(dataset: Any) -> Columns:
    episodes = (
        (episode.id, {field: getattr(episode, field) for field in FIELDS})
        for episode in dataset.iterate_episodes()
    )
    return _columns(
        episodes, layout.declared_continuous(type(getattr(dataset, "action_space", None)).__name__)
    )


def from_folder(path: Path) -> Columns | None:
    """`path` is the dataset's folder, or the `data` folder in it."""
    for folder in (path / "data", path):
        if (folder / MAIN_FILE).is_file():
            with hdf5.opened(folder / MAIN_FILE) as file:
                return from_file(file, metadata_in(folder))
        metadata = metadata_in(folder)
        if "data_format" not in metadata or "total_episodes" not in metadata:
            continue
        if (storage := metadata["data_format"]) == "hdf5":
            raise DataError(f"{MAIN_FILE} is missing; copy or download the dataset again")
        if storage not in ("arrow", "parquet"):
            raise DataError(f"its storage, {storage!r}, is unknown; pass minari.load_dataset(...)")
        ids = _checked_ids([child.name for child in folder.iterdir()], metadata)
        return _columns(
            ((i, _arrow_episode(folder / str(i), storage)) for i in ids), _is_box(metadata)
        )
    return None


def from_file(file: Mapping[str, Any], metadata: Mapping[str, Any]) -> Columns:
    ids = _checked_ids([name.removeprefix("episode_") for name in file], metadata)
    return _columns(
        ((i, _hdf5_episode(entry(file, f"episode_{i}"))) for i in ids), _is_box(metadata)
    )


def metadata_in(folder: Path) -> Mapping[str, Any]:
    """Empty for old datasets, which have no such file, and for folders that are not Minari's."""
    path = folder / "metadata.json"
    if not path.is_file():
        return {}
    try:
        metadata = json.loads(path.read_bytes())
    except ValueError as error:
        if (folder / MAIN_FILE).exists() or (folder / "0" / path.name).exists():
            raise DataError(f"{path.name} is damaged ({error}); copy the dataset again") from None
        return {}
    return metadata if isinstance(metadata, dict) else {}


def _is_box(metadata: Mapping[str, Any]) -> bool | None:
    space = metadata.get("action_space")
    space = json.loads(space) if isinstance(space, str) else space
    return layout.declared_continuous(isinstance(space, dict) and space.get("type"))


def _checked_ids(names: list[str], metadata: Mapping[str, Any]) -> list[int]:
    ids = sorted(int(name) for name in names if name.isdecimal())
    if (total := metadata.get("total_episodes", len(ids))) != len(ids):
        raise DataError(
            f"it has {len(ids)} episodes, and metadata.json says {total}; copy the dataset again"
        )
    return ids


def _hdf5_episode(group: Any) -> Mapping[str, Any]:
    if not isinstance(group, Mapping):
        raise DataError("an episode is not a group of arrays; write the dataset again")
    episode = {field: group[field] for field in FIELDS if field in group}
    return episode | {"observations": _without_jpeg(entry(episode, "observations"))}


def _arrow_episode(folder: Path, storage: str) -> Mapping[str, Any]:
    import pyarrow as pa
    import pyarrow.dataset

    def decoded(column: Any) -> Any:
        if pa.types.is_struct(column.type):
            return {field.name: decoded(column.field(field.name)) for field in column.type}
        if pa.types.is_fixed_size_list(column.type):
            return decoded(column.flatten()).reshape(len(column), column.type.list_size)
        return column.to_numpy(zero_copy_only=False)

    files = sorted(str(path.absolute()) for path in folder.glob(f"*.{storage}"))
    if not files:
        raise DataError(f"episode {folder.name} has no {storage} file; copy the dataset again")
    table = pyarrow.dataset.dataset(files, format=storage).to_table(use_threads=False)
    columns = {name: table[name].combine_chunks() for name in FIELDS if name in table.column_names}
    observations = _without_jpeg(decoded(entry(columns, "observations")))
    del columns["observations"]
    # The other columns are padded to the length of the observations.
    return {name: decoded(c[:-1]) for name, c in columns.items()} | {"observations": observations}


def _without_jpeg(node: Any) -> Any:
    """Frames that happen to compress to one length would otherwise pass for features."""
    if isinstance(node, Mapping):
        return {key: _without_jpeg(value) for key, value in node.items()}
    first = node[0] if np.ndim(node) and len(node) else None
    if isinstance(first, bytes):
        first = np.frombuffer(first, np.uint8)
    if isinstance(first, np.ndarray) and first.ndim == 1 and tuple(first[:4]) == JPEG_START:
        raise DataError(
            "the observations are JPEG images; pass minari.load_dataset(...), which decodes them"
        )
    return node


def _columns(
    episodes: Iterable[tuple[int, Mapping[str, Any]]], is_continuous: bool | None
) -> Columns:
    ids, observations, actions, rewards, terminated = [], [], [], [], []
    for number, episode in episodes:
        try:
            taken = layout.action_rows(entry(episode, "actions"), "actions")
            rows = len(taken)
            rewards.append(layout.numbers(entry(episode, "rewards"), "rewards", rows))
            ended, cut = (layout.flags(entry(episode, key), key, rows) for key in FIELDS[3:])
            if (ended | cut)[:-1].any():
                raise DataError(f"it ends at step {(ended | cut).argmax()} and goes on; split it")
            observations.append(layout.parts(episode["observations"], "observations", rows + 1))
        except DataError as error:
            raise DataError(f"in episode {number}, {error.problem}") from None
        ids.append(number)
        actions.append(taken)
        terminated.append(ended.any())
    if not ids:
        raise layout.no_steps()
    lengths = np.array([len(taken) for taken in actions])
    typed = layout.typed_actions(actions, is_continuous)
    columns = layout.steps(lengths, np.array(terminated), typed, np.concatenate(rewards))
    seen = layout.joined(observations)
    # Each earlier episode has one observation more than it has rows.
    at = np.arange(lengths.sum()) + columns["episode"]
    columns |= layout.features({keys: array[at] for keys, array in seen.items()})
    columns |= layout.features({keys: array[at + 1] for keys, array in seen.items()}, "next_")
    if len(set(ids)) == len(ids):  # a selection may repeat an episode
        columns["episode"] = np.array(ids)[columns["episode"]]
    return columns
