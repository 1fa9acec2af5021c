"""A bundle is a copy of a saved model with all that it needs to load outside its workspace."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from harness.artifacts import loading, saved_models
from harness.artifacts.environment import write_environment
from harness.artifacts.metadata import ModelMetadata
from harness.datasets.task_file import SPLIT_NAMES, TaskSpec
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError
from harness.utils.serialization import write_json

CopyFunction = Callable[[str | Path, str | Path], object]


def write_bundle(
    source: Path, directory: Path, workspace: Workspace, copy_file: CopyFunction = shutil.copyfile
) -> None:
    """Copy a saved model with its vectors, encoder, plugins, column names and requirements.

    Args:
        source: The saved model's directory.
        directory: The destination, which must not exist.
        workspace: The workspace that has the model's plugins, vectors and task.
        copy_file: Copies the model's files, its vectors and its encoder.
    """
    # A bundle is never rewritten, so a corrupt one would be permanent.
    if not saved_models.is_readable(source):
        raise HarnessError(f"{source} is damaged. Repeat the command that made it.")
    models = list(saved_models.iter_trained_metadata(source))
    models_by_code = {(metadata.arch, metadata.code): metadata for metadata in models}
    plugins = [loading.load_plugin(metadata, workspace) for metadata in models_by_code.values()]
    shutil.copytree(source, directory, copy_function=copy_file)
    for path in directory.rglob(saved_models.METADATA_FILE):
        metadata = saved_models.read_model_metadata(path.parent)
        write_json(path, metadata.without_local_paths())  # a new file, if `path` is a hard link
    for metadata in models:
        for path, copy in _iter_resource_paths(metadata, source, directory, workspace):
            if not copy.exists():
                copy_file(path, copy)
    task_file = loading.find_task_file(source, workspace)
    write_json(
        loading.get_bundled_task_path(task_file.name, directory),
        _remove_private_fields(task_file.spec),
    )
    has_encoder = any(model.pretrained and model.pretrained.kind == "encoder" for model in models)
    write_environment(directory, plugins, ["transformer"] if has_encoder else [])


def _iter_resource_paths(
    metadata: ModelMetadata, source: Path, directory: Path, workspace: Workspace
) -> Iterator[tuple[Path, Path]]:
    """Yield the file of each frozen resource that a model needs, and its path in the bundle."""
    if metadata.vectors:
        vectors = loading.load_model_vectors(metadata, source, workspace)
        assert vectors is not None and vectors.path
        yield vectors.path, loading.get_bundled_vectors_path(metadata.vectors, directory)
    if metadata.pretrained and (path := loading.find_model_encoder(metadata, source, workspace)):
        yield path, loading.get_bundled_encoder_path(metadata.pretrained, directory)


def _remove_private_fields(spec: TaskSpec) -> TaskSpec:
    """Keep the columns of `spec`, and remove its notes, filters and the locations of its data."""
    removed_fields = {"note", "obtain", "mirrors", "downloads", "where", "where_not", "scorer"}
    removed_fields |= {f"{split}_labels" for split in SPLIT_NAMES}
    fields = spec.model_dump(exclude=removed_fields)
    for source in (source for split in SPLIT_NAMES for source in fields[split]):
        source["file"] = PurePath(source["file"]).name
    return TaskSpec.model_validate(fields)
