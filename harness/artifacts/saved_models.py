"""Saved models: a directory with `model.json` and safetensors files. Nothing is pickled."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from harness.artifacts.metadata import ModelMetadata
from harness.core.contract import State
from harness.core.metrics import Array
from harness.storage.workspace import Workspace
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError
from harness.utils.files import link_or_copy, write_atomically
from harness.utils.serialization import NewerFormatError, read_json, write_json

METADATA_FILE = "model.json"
WEIGHTS_FILE = "model.safetensors"
VALIDATION_FILE = "validation.safetensors"


def get_seed_directory(workspace: Workspace, task: str, finalist: str, seed: int) -> Path:
    return workspace.get_model_directory(task, finalist) / f"seed-{seed}"


def get_fold_directory(workspace: Workspace, task: str, finalist: str, fold_name: str) -> Path:
    return workspace.get_model_directory(task, finalist) / "folds" / fold_name


def save_model(
    directory: Path,
    metadata: ModelMetadata,
    state: State,
    validation: Array,
    source: Path | None = None,
) -> None:
    """Write a trained model atomically.

    Args:
        directory: Where to write it.
        metadata: Includes `state.settings`.
        state: Its arrays are the weights.
        validation: The model's probabilities on the validation split.
        source: Another saved model. If its weights are equal, they are stored once for both.
    """
    weights = serialize_arrays(state.arrays)
    with write_atomically(directory) as temporary_path:
        _write_description(temporary_path, metadata, validation)
        if source and (source / WEIGHTS_FILE).read_bytes() == weights:
            link_or_copy(source / WEIGHTS_FILE, temporary_path / WEIGHTS_FILE)
        else:
            (temporary_path / WEIGHTS_FILE).write_bytes(weights)


def save_ensemble(
    directory: Path, metadata: ModelMetadata, members: Sequence[Path], validation: Array
) -> None:
    """The members' files are hard-linked in, so an ensemble outlives their sweeps."""
    with write_atomically(directory) as temporary_path:
        _write_description(temporary_path, metadata, validation)
        for member, copy in zip(members, list_member_directories(temporary_path), strict=True):
            shutil.copytree(member, copy, copy_function=link_or_copy)


def _write_description(directory: Path, metadata: ModelMetadata, validation: Array) -> None:
    write_json(directory / METADATA_FILE, metadata)
    (directory / VALIDATION_FILE).write_bytes(serialize_arrays({"probabilities": validation}))


def serialize_arrays(arrays: Mapping[str, Array]) -> bytes:
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def read_model_metadata(directory: Path) -> ModelMetadata:
    return read_json(ModelMetadata, directory / METADATA_FILE)


def list_member_directories(directory: Path) -> list[Path]:
    ensemble = read_model_metadata(directory).blend
    member_count = len(ensemble.shares) if ensemble else 0
    return [directory / f"member-{index}" for index in range(member_count)]


def iter_metadata(directory: Path) -> Iterator[ModelMetadata]:
    """Yield the model's metadata and, for an ensemble, that of every model in it."""
    yield read_model_metadata(directory)
    for member in list_member_directories(directory):
        yield from iter_metadata(member)


def iter_trained_metadata(directory: Path) -> Iterator[ModelMetadata]:
    return (metadata for metadata in iter_metadata(directory) if not metadata.blend)


def read_state(directory: Path) -> State:
    return State(read_model_metadata(directory).settings, _read_arrays(directory / WEIGHTS_FILE))


def read_validation_probabilities(directory: Path) -> Array:
    """Return the probabilities that gave the model its validation score."""
    return _read_arrays(directory / VALIDATION_FILE)["probabilities"]


def _read_arrays(path: Path) -> dict[str, Array]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise HarnessError(
            f"Cannot read {path}: {error}. To train the model again, repeat the command that "
            "made it, or the one under Winning settings in results/TASK/README.md."
        ) from None


def discard_if_damaged(directory: Path) -> None:
    """Delete a saved model that cannot be read, so that the caller creates it again."""
    if directory.exists() and not is_readable(directory):
        print_warning(f"The saved model {directory} is damaged, and is created again.")
        shutil.rmtree(directory)


def is_readable(directory: Path) -> bool:
    try:
        metadata = read_model_metadata(directory)
        for name in [VALIDATION_FILE] if metadata.blend else [VALIDATION_FILE, WEIGHTS_FILE]:
            with safe_open(directory / name, "numpy"):  # checks the header against the file's size
                pass
    except NewerFormatError:
        raise
    except (HarnessError, OSError, SafetensorError):
        return False
    return all(map(is_readable, list_member_directories(directory)))
