"""Other libraries' datasets, as columns in the log layout. None of the libraries is imported."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opelab.data.files import DAMAGE
from opelab.data.libraries import (
    d3rlpy,
    d3rlpy_flat,
    d4rl,
    dsjson,
    hdf5,
    json_lines,
    minari,
    npz,
    obp,
    rllib,
    scope_rl,
)
from opelab.data.libraries.layout import Columns
from opelab.errors import DataError

__all__ = ["library_columns"]

# h5py and pyarrow report damage through all of these.
_DAMAGE = (*DAMAGE, KeyError, RuntimeError, ValueError, zipfile.BadZipFile)


def library_columns(source: object) -> Columns | None:
    """Columns (rows,), episode by episode, or None if `source` is not a library's dataset.

    Warns of what it leaves out, and of what the source leaves in doubt.
    """
    if not isinstance(source, Path):
        return _from_object(source)
    try:
        return _from_path(source)
    except DataError as error:
        raise error.at(error.place or str(source)) from None
    except MemoryError:
        problem = "does not fit in memory; save fewer episodes"
        raise DataError(problem, place=str(source)) from None
    except _DAMAGE as error:
        problem = f"cannot be read ({error}); copy or write it again"
        raise DataError(problem, place=str(source)) from error


def _from_path(path: Path) -> Columns | None:
    if path.is_dir():
        return minari.from_folder(path) or _from_json_lines(path)
    if not path.is_file():  # a look at a pipe would consume it
        return None
    if path.suffix == ".npz":
        with npz.opened(path) as arrays:
            return _from_mapping(arrays)
    if not hdf5.is_hdf5(path):
        return _from_json_lines(path)
    with hdf5.opened(path) as file:
        if "num_episodes" in file:
            return d3rlpy.from_file(file)
        if "episode_0" in file:
            return minari.from_file(file, minari.metadata_in(path.parent))
        if "observations" in file or "actions" in file:
            return _from_flat_arrays(file)
    raise DataError(
        "this HDF5 file is not in the layout of Minari, d3rlpy or D4RL; "
        "give it the arrays observations, actions, rewards, terminals and timeouts"
    )


def _from_json_lines(path: Path) -> Columns | None:
    if not (files := json_lines.files_at(path)):
        return None
    # A training run keeps other JSON beside its batches.
    files = [file for file in files if file.match(rllib.FILE_PATTERN)] or files
    first = json_lines.first_object(files, passing=dsjson.is_late_reward)
    if rllib.is_batch(first):
        return rllib.from_files(files)
    if dsjson.is_decision(first) or dsjson.SUFFIX in files[0].suffixes:
        return dsjson.from_files(files)
    return None


def _from_object(source: Any) -> Columns | None:
    if isinstance(source, Mapping):
        return _from_mapping(source)

    def has(*names: str) -> bool:
        # A data frame has an attribute for each column, but its class does not.
        return all(hasattr(type(source), name) for name in names)

    if has("iterate_episodes"):
        return minari.from_dataset(source)
    if has("episodes", "transition_count"):
        return d3rlpy.from_buffer(source)
    if isinstance(source, list) and source and hasattr(source[0], "transition_count"):
        return d3rlpy.from_episodes(source)
    if has("episodes", "is_action_discrete"):
        return d3rlpy_flat.from_dataset(source)
    if has("behavior_policy_names", "n_datasets"):
        raise DataError(
            "this holds several SCOPE-RL datasets; pass one, from its "
            ".get(behavior_policy_name, dataset_id)"
        )
    return None


def _from_mapping(source: Mapping[str, Any]) -> Columns | None:
    if obp.is_feedback(source):
        return obp.from_feedback(source)
    if "step_per_trajectory" in source:
        return scope_rl.from_mapping(source)
    if all(key in source for key in ("observations", "actions", "rewards")):
        return _from_flat_arrays(source)
    return None


def _from_flat_arrays(source: Mapping[str, Any]) -> Columns:
    if any(key in source for key in d3rlpy_flat.OWN_KEYS):
        return d3rlpy_flat.from_mapping(source)
    return d4rl.from_mapping(source)
