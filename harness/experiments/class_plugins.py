"""Registers a class from a notebook or a script as a plugin file in the workspace."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.core.contract import Architecture
from harness.experiments.authoring import enable_plugins
from harness.storage import registry
from harness.storage.workspace import Workspace
from harness.systems.class_source import generate_module_source
from harness.systems.plugins import Plugin, add_generated_header
from harness.utils.console import print_message
from harness.utils.errors import HarnessError
from harness.utils.files import write_text

ArchitectureLike = str | type[Architecture]
ArchitecturesLike = ArchitectureLike | Sequence[ArchitectureLike]


def register_architectures(architectures: ArchitecturesLike, workspace: Workspace) -> list[str]:
    """Return each architecture's name, after writing the classes that are not registered."""
    items = [architectures] if isinstance(architectures, str | type) else architectures
    classes = [item for item in dict.fromkeys(items) if isinstance(item, type)]
    names = list(map(_derive_name, classes))
    for name in names:
        if names.count(name) > 1:
            raise HarnessError(f"Two classes in arch would both be called {name!r}. Rename one.")
    return [item if isinstance(item, str) else _register_class(item, workspace) for item in items]


def _derive_name(cls: type) -> str:
    """`TfidfSVM` gives `tfidf-svm`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__)
    return words.strip("_").replace("_", "-").lower()


def _register_class(cls: type[Architecture], workspace: Workspace) -> str:
    entries = registry.discover_architectures(workspace)
    for entry in entries.values():
        if entry.target in (cls.__module__, f"{cls.__module__}:{cls.__name__}"):
            return entry.name
    if missing := sorted(cls.__abstractmethods__):
        raise HarnessError(f"{cls.__name__} does not define {' and '.join(missing)}.")
    name = _derive_name(cls)
    path = workspace.root / "architectures" / f"{name.replace('-', '_')}.py"
    source = add_generated_header(generate_module_source(cls))
    plugin = Plugin(name, path, None, source.encode())
    plugin.load_architecture()
    paths = [entry.path for entry in entries.values() if entry.name.casefold() == name]
    for existing_path in [*paths, path]:
        _check_replaceable(existing_path, plugin, cls)
    enable_plugins(workspace)
    workspace.ignore_private_directory()
    write_text(registry.get_version_path(workspace, name, plugin.fingerprint), source)
    if not path.exists() or path.read_bytes() != plugin.source:
        write_text(path, source)
        print_message(f"Wrote {cls.__name__} to {path}, as the architecture {name}.")
    return name


def _check_replaceable(path: Path, plugin: Plugin, cls: type) -> None:
    if not (path.exists() or path.is_symlink()):
        return
    is_same_file = path == plugin.path and path.is_file()
    if not (is_same_file and Plugin(plugin.name, path, None, path.read_bytes()).is_generated):
        raise HarnessError(
            f"The class {cls.__name__} would be called {plugin.name!r}, which is the name of "
            f"{path}. Rename the class, or pass arch={plugin.name!r} to use that file."
        )
