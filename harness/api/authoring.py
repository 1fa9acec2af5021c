"""`new_architecture` and `check`, for plugin authors."""

import re
from pathlib import Path

from harness.experiments.authoring import create_architecture_file, run_contract_checks
from harness.experiments.class_plugins import ArchitectureLike, register_architectures
from harness.storage import registry
from harness.storage.workspace import Workspace, WorkspaceLike
from harness.utils.errors import HarnessError


def new_architecture(name: str, *, workspace: WorkspaceLike = None) -> Path:
    """Create a working network plugin in the workspace's `architectures/` directory.

    Args:
        name: The architecture's name: a letter, then up to 63 letters, digits, "-" or "_".
        workspace: The workspace or its directory. Defaults to `HARNESS_WORKSPACE`, or else the
            current directory.

    Returns:
        The path of the new file.

    Raises:
        HarnessError: If `name` is invalid or already in use.
    """
    workspace = Workspace.from_argument(workspace)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        raise HarnessError(
            f"Invalid architecture name {name!r}: expected a letter, then up to 63 letters, "
            "digits, '-' or '_'."
        )
    return create_architecture_file(name, workspace)


def check(arch: ArchitectureLike, *, workspace: WorkspaceLike = None) -> list[str]:
    """Run the contract checks on an architecture, using synthetic data.

    Args:
        arch: The architecture's name or class.
        workspace: The workspace or its directory. Defaults to `HARNESS_WORKSPACE`, or else the
            current directory.

    Returns:
        The names of the checks, all of which passed.

    Raises:
        HarnessError: If `arch` is unknown or fails a check. The message lists every failure.
    """
    workspace = Workspace.from_argument(workspace)
    [name] = register_architectures(arch, workspace)
    architectures = registry.discover_architectures(workspace)
    return run_contract_checks(registry.get_entry("architecture", name, architectures))
