"""Where this machine has a resource's source. Records and exports are shared, so they omit it."""

import os
from pathlib import Path

from harness.storage.workspace import Workspace
from harness.utils.files import hash_json, write_atomically


def save_location(key: str, path: Path, workspace: Workspace) -> None:
    """Store that `path` has the content whose hash is `key`."""
    workspace.ignore_private_directory()
    with write_atomically(_get_entry_path(key, workspace)) as temporary_path:
        temporary_path.write_bytes(os.fsencode(path.resolve()))


def find_location(key: str, workspace: Workspace) -> Path | None:
    """Return the path that was last saved for `key`, if it still exists."""
    if not (entry_path := _get_entry_path(key, workspace)).exists():
        return None
    path = Path(os.fsdecode(entry_path.read_bytes()))
    return path if path.exists() else None


def _get_entry_path(key: str, workspace: Workspace) -> Path:
    return workspace.private_directory / "locations" / hash_json(key)
