"""Exports a saved model to a directory of the user's choice."""

import shutil
from pathlib import Path

from harness.artifacts.bundles import write_bundle
from harness.artifacts.saved_models import METADATA_FILE, iter_metadata
from harness.experiments.outputs import check_not_reserved
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError
from harness.utils.files import hash_file, write_atomically
from harness.utils.serialization import VersionedDocument, read_json, write_json

_MANIFEST_FILE = "export.json"


class ExportManifest(VersionedDocument, frozen=True):
    files: dict[str, str]
    """The SHA-256 of every other file that the export wrote, by relative path."""


def export_model(source: Path, destination: Path, replace: bool, workspace: Workspace) -> bool:
    """Write the saved model `source` to `destination`, and return False if it is there already.

    Args:
        source: The saved model's directory.
        destination: A new or empty directory, or an unmodified export.
        replace: Whether an export of another model may be replaced.
        workspace: The workspace of `source`.
    """
    from harness.tracking.model_files import write_mlflow_files  # MLflow is slow to import

    check_not_reserved(destination, workspace)
    if Path.cwd().is_relative_to(destination.resolve()):
        raise HarnessError(f"--out {destination} contains the working directory. Name a new one.")
    existing_files = _read_unmodified_export(destination)
    if existing_files and not replace:
        if _is_export_of(source, destination, existing_files):
            return False
        raise HarnessError(
            f"--out {destination} is an export of another model. Choose another directory, or "
            "pass --replace."
        )
    with write_atomically(destination) as directory:
        write_bundle(source, directory, workspace)
        write_mlflow_files(directory)
        write_json(directory / _MANIFEST_FILE, ExportManifest(files=_hash_files(directory)))
        if destination.exists():
            _read_unmodified_export(destination)  # it may have changed during the copy
            shutil.rmtree(destination.resolve())
    return True


def _is_export_of(source: Path, export: Path, export_files: dict[str, str]) -> bool:
    """Whether `export`, with the checksums `export_files`, holds the saved model `source`."""
    for name, checksum in _hash_files(source).items():
        if Path(name).name != METADATA_FILE and export_files.get(name) != checksum:
            return False
    return _list_metadata(source) == _list_metadata(export)


def _list_metadata(directory: Path) -> list[str]:
    """An export's `model.json` is rewritten, so it is compared by content, and not by checksum."""
    return [
        metadata.without_local_paths().model_dump_json(exclude={"format"})
        for metadata in iter_metadata(directory)
    ]


def _read_unmodified_export(directory: Path) -> dict[str, str]:
    """Return the files' checksums, none if `directory` is absent or empty. Refuse anything else."""
    if not directory.exists() or (directory.is_dir() and not any(directory.iterdir())):
        return {}
    if not (directory / _MANIFEST_FILE).is_file():
        raise HarnessError(
            f"--out {directory} exists and is not an exported model. Name a new or empty directory."
        )
    files = _hash_files(directory)
    if files != read_json(ExportManifest, directory / _MANIFEST_FILE).files:
        raise HarnessError(
            f"--out {directory} has files that were added or changed after the export. Delete it, "
            "or choose another directory."
        )
    return files


def _hash_files(directory: Path) -> dict[str, str]:
    """Leave out the manifest, and the bytecode that Python caches when it imports a plugin."""
    return {
        path.relative_to(directory).as_posix(): hash_file(path, "sha256") if path.is_file() else ""
        for path in sorted(directory.rglob("*"))
        if (path.is_symlink() or not path.is_dir())
        and path != directory / _MANIFEST_FILE
        and path.parent.name != "__pycache__"
    }
