"""Locates a task file, and formats a `TaskSpec` as its TOML."""

import os
import re
from pathlib import Path
from typing import Any

import tomlkit

from harness.datasets.task_file import SPLIT_NAMES, TaskSpec
from harness.storage import registry
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError


def get_task_path(name: str, update: bool, workspace: Workspace) -> Path:
    """Refuse an invalid `name`, that of a task elsewhere and, with `update`, an unknown one."""
    if not re.fullmatch(r"[^\W_][\w.-]{0,63}", name):
        raise HarnessError(
            f"Invalid task name {name!r}: expected 1 to 64 letters, digits, '-', '_' or '.', "
            "starting with a letter or digit."
        )
    path = workspace.root / "tasks" / f"{name}.toml"
    entries = registry.discover_tasks(workspace)
    if update:
        registry.get_entry("task", name, entries)
    for other, entry in entries.items():
        if other.casefold() == name.casefold() and entry.path != path:
            raise HarnessError(f"The name {other} is taken by {entry.path}. Choose another.")
    return path


def format_source_path(file: Path, workspace: Workspace) -> str:
    """Use a relative path for a file inside the workspace, so that the workspace can move."""
    path = Path(os.path.abspath(file.expanduser()))  # noqa: PTH100 (keeps links)
    if path.is_relative_to(workspace.root):
        path = Path(os.path.relpath(path, workspace.root / "tasks"))
    return path.as_posix()


def format_document(path: Path, stored: TaskSpec | None, spec: TaskSpec) -> str:
    """Return the TOML of `spec`. The keys that equal those of `stored` keep their text."""
    document = tomlkit.parse(path.read_text("utf-8-sig") if stored else "")
    old_values, new_values = _dump_values(stored) if stored else {}, _dump_values(spec)
    for key in old_values.keys() - new_values.keys():
        if key not in document:
            raise HarnessError(f"{path} inherits {key} through `extends`. Remove it there.")
        del document[key]
    for key, value in new_values.items():
        if value == old_values.get(key):
            continue
        if key == "submission":
            document.pop("submission_header", None)
            document.pop("submission_description", None)
            value = format_compact_table(value)
        document[key] = value[0] if key in SPLIT_NAMES and len(value) == 1 else value
    return tomlkit.dumps(document)


def format_compact_table(table: dict[str, Any]) -> tomlkit.items.Table:
    """Return `table` with one line for each key, and for each item of an array."""
    formatted = tomlkit.table()
    formatted.update({key: _format_inline(value) for key, value in table.items()})
    return formatted


def _format_inline(value: Any) -> Any:
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_format_inline, value))
        return array.multiline(True)
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    return value


def _dump_values(spec: TaskSpec) -> dict[str, Any]:
    values = spec.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    return {key: value for key, value in values.items() if value != []}
