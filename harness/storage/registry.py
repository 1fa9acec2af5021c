"""Discovers tasks, embeddings and architectures in installed packages and in the workspace.

Built-ins use the same entry points as third-party plugins. Discovery imports no plugin module.
"""

import filecmp
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from harness.storage.workspace import Workspace
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError, format_unknown_name
from harness.utils.files import hash_json


@dataclass(frozen=True)
class RegistryEntry:
    name: str
    path: Path
    target: str | None = None
    """`module` or `module:Class`, for an architecture from an installed package."""


def discover_tasks(workspace: Workspace) -> dict[str, RegistryEntry]:
    return _discover_toml_files("tasks", workspace)


def discover_embeddings(workspace: Workspace) -> dict[str, RegistryEntry]:
    return _discover_toml_files("embeddings", workspace)


def discover_architectures(workspace: Workspace) -> dict[str, RegistryEntry]:
    # Code in a directory runs only if the marker file declares that directory a workspace.
    local_paths = (
        _list_files(workspace.root / "architectures", "*.py") if workspace.marker.exists() else []
    )
    local_entries = [RegistryEntry(path.stem.replace("_", "-"), path) for path in local_paths]
    return _index_by_name([*_iter_installed_entries("architectures"), *local_entries])


def get_version_path(workspace: Workspace, name: str, fingerprint: str) -> Path:
    """Return where a generated plugin's source is kept, for the models that it has trained."""
    file_name = f"{name.replace('-', '_')}.py"
    return workspace.private_directory / "architectures" / hash_json(fingerprint) / file_name


def get_entry(kind: str, name: str, entries: dict[str, RegistryEntry]) -> RegistryEntry:
    if name not in entries:
        raise HarnessError(format_unknown_name(kind, name, entries))
    return entries[name]


def _discover_toml_files(kind: str, workspace: Workspace) -> dict[str, RegistryEntry]:
    directories = [
        *(package.path.parent for package in _iter_installed_entries(kind)),
        workspace.root / kind,
    ]
    return _index_by_name(
        RegistryEntry(path.stem, path)
        for directory in directories
        for path in _list_files(directory, "*.toml")
    )


def _iter_installed_entries(kind: str) -> Iterator[RegistryEntry]:
    for entry_point in sorted(
        entry_points(group=f"harness.{kind}"), key=lambda entry_point: entry_point.name
    ):
        try:
            spec = find_spec(entry_point.module)
            if spec is None or spec.origin is None:
                raise ModuleNotFoundError(f"no module {entry_point.module}")
        except Exception as error:  # finding a module imports its package, which may raise anything
            print_warning(
                f"The plugin {entry_point.name} ({entry_point.value}) is broken "
                f"and is left out: {error}"
            )
        else:
            yield RegistryEntry(entry_point.name, Path(spec.origin), entry_point.value)


def _list_files(directory: Path, pattern: str) -> list[Path]:
    return sorted(path for path in directory.glob(pattern) if not path.name.startswith(("_", ".")))


def _index_by_name(entries: Iterable[RegistryEntry]) -> dict[str, RegistryEntry]:
    entries_by_key: dict[str, RegistryEntry] = {}
    for entry in entries:
        # Names become directory names, and some file systems ignore case.
        existing = entries_by_key.setdefault(entry.name.casefold(), entry)
        # Allow identical files: this project's checkout is a workspace that has the built-ins.
        if not filecmp.cmp(existing.path, entry.path):
            raise HarnessError(
                f"Both {existing.path} and {entry.path} claim the name {entry.name!r}. Rename one."
            )
    return {entry.name: entry for entry in entries_by_key.values()}
