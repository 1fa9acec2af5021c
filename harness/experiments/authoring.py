"""Creates an architecture plugin from a template, and runs the contract checks on a plugin."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template
from traceback import extract_tb

from harness.storage import registry
from harness.storage.workspace import Workspace
from harness.utils.console import print_message
from harness.utils.errors import HarnessError
from harness.utils.files import write_text

_MARKER_TEXT = "# Marks this directory as a harness workspace, whose architectures/ may be run.\n"


def create_architecture_file(name: str, workspace: Workspace) -> Path:
    """Write the template as the plugin `name`, enable the workspace's plugins, return the path."""
    words = re.split("[-_]", name)
    path = workspace.root / "architectures" / f"{'_'.join(words)}.py"
    template = Template(files("harness.experiments").joinpath("architecture.template").read_text())
    source = template.substitute(name="".join(map(str.capitalize, words)))
    if workspace.marker.exists() and path.is_file() and path.read_bytes() == source.encode():
        return path
    registered_names = set(map(str.casefold, registry.discover_architectures(workspace)))
    if path.exists() or path.is_symlink() or "-".join(words).casefold() in registered_names:
        raise HarnessError(f"An architecture named {name!r} already exists. Choose another name.")
    enable_plugins(workspace)
    write_text(path, source)
    return path


def enable_plugins(workspace: Workspace) -> None:
    if not workspace.marker.exists():
        write_text(workspace.marker, _MARKER_TEXT)
        print_message(
            f"Wrote {workspace.marker}, so that every file in {workspace.root / 'architectures'} "
            "now runs as a plugin."
        )


def run_contract_checks(entry: registry.RegistryEntry) -> list[str]:
    """Return the names of the checks, or raise a `HarnessError` that lists every failure."""
    # Imported here so that creating a plugin does not load the model families.
    from harness.systems.plugins import Plugin
    from harness.testing.checks import CHECKS

    architecture = Plugin.from_entry(entry).load_architecture()
    failures = []
    for check_name, run_check in CHECKS.items():
        try:
            run_check(architecture)
        except Exception as error:  # any exception from the plugin fails the check
            failures.append(f"\n  {check_name}: {_format_error(error, entry.path)}")
    if failures:
        raise HarnessError(
            f"{entry.name} fails {len(failures)} of {len(CHECKS)} checks:{''.join(failures)}"
        )
    return list(CHECKS)


def _format_error(error: Exception, plugin_path: Path) -> str:
    """Format `error` with its innermost traceback line in `plugin_path`, if there is one."""
    frames = extract_tb(error.__traceback__)
    line_numbers = [frame.lineno for frame in frames if frame.filename == str(plugin_path)]
    location = f" ({plugin_path.name}, line {line_numbers[-1]})" if line_numbers else ""
    return f"{type(error).__name__}: {error}{location}"
