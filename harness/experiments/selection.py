"""Resolves the names that a user gives into systems that are ready to train."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

from harness.core.contract import Architecture
from harness.core.space import Space
from harness.datasets.hierarchy import Hierarchy, list_level_files
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.experiments.options import SweepOptions
from harness.results.store import ResultStore
from harness.storage import registry
from harness.storage.downloads import Download
from harness.storage.workspace import Workspace
from harness.systems.plugins import Plugin
from harness.systems.providers import PROVIDERS, ResourceProvider
from harness.systems.system import System
from harness.text.embeddings import LEARNT
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError, format_truncated_list
from harness.utils.names import to_name_list

Architectures = dict[Plugin, type[Architecture]]


def claim_task(task: str, workspace: Workspace) -> AbstractContextManager[None]:
    """Become a task's only writer. The name is validated first, as it is used in a path."""
    entry = registry.get_entry("task", task, registry.discover_tasks(workspace))
    return workspace.claim_task(entry.name)


@dataclass(frozen=True)
class SystemSelection:
    """The systems requested for one task. Creating it validates every name and reads no data."""

    task_file: TaskFile
    level_files: list[TaskFile]
    """Empty unless training is joint."""
    architectures: Architectures
    sources: dict[ResourceProvider[Any, Any], list[Any]]
    """For each provider that some architecture uses, what it is to load."""
    load_errors: dict[str, str]
    """The error message of each architecture that was requested by name and failed to import."""

    @classmethod
    def from_options(cls, task: str, options: SweepOptions, workspace: Workspace) -> Self:
        task_file = TaskFile.from_name(task, workspace)
        architectures, load_errors = _load_architectures(to_name_list(options.arch), workspace)
        is_joint = options.joint and any(cls.trains_jointly for cls in architectures.values())
        level_files = list_level_files(task_file, workspace) if is_joint else []
        architectures = _filter_by_task_type(architectures, level_files or [task_file], options)
        if not load_errors:  # otherwise an option may be meant for the architecture that failed
            _check_options_apply(options, architectures)
        keys_by_name = _read_resource_keys(task, workspace)
        providers = [provider(workspace, keys_by_name) for provider in PROVIDERS.values()]
        sources = {
            provider: provider.find_sources(_get_names(options, provider.option), task_file)
            for provider in providers
            if any(map(provider.is_used_by, architectures.values()))
        }
        return cls(task_file, level_files, architectures, sources, load_errors)

    def list_spaces(self) -> list[Space]:
        """The search spaces that the systems will have."""
        uses_vectors = {
            source is not None
            for provider, sources in self.sources.items()
            if provider.option == "embeddings"
            for source in sources
        }
        return [
            architecture.space_with(vectors=vectors)
            for architecture in self.architectures.values()
            for vectors in (uses_vectors if architecture.uses_embeddings else [False])
        ]

    def list_downloads(self) -> list[Download]:
        return [
            download
            for provider, sources in self.sources.items()
            for source in sources
            for download in provider.list_downloads(source)
        ]

    def build_systems(self) -> list[System]:
        """Load the data and resources, and combine each architecture with those that it uses."""
        task = load_task(self.task_file)
        hierarchy = Hierarchy(tuple(map(load_task, self.level_files))) if self.level_files else None
        resources = {
            provider: [provider.load_resource(source, task) for source in sources]
            for provider, sources in self.sources.items()
        }
        systems = []
        for plugin, architecture in self.architectures.items():
            choices = [
                items for source, items in resources.items() if source.is_used_by(architecture)
            ]
            levels = hierarchy if architecture.trains_jointly else None
            for combination in product(*choices):
                used = tuple(filter(None, combination))
                systems.append(System(task, plugin, architecture, used, levels))
        return systems


def _get_names(options: SweepOptions, option: str) -> list[str]:
    return to_name_list(getattr(options, option))


def _read_resource_keys(task: str, workspace: Workspace) -> dict[str, str]:
    keys = {}
    for record in ResultStore(workspace, task).read_records():
        if record.vectors:
            keys[str(record.embeddings)] = record.vectors.checksum
        if record.pretrained:
            keys[record.pretrained.name] = record.pretrained.key
    return keys


def find_plugins(names: Sequence[str], workspace: Workspace) -> list[Plugin]:
    """Return the named plugins, or else those that a default sweep considers. None is imported."""
    entries = registry.discover_architectures(workspace)
    is_unmarked = not workspace.marker.exists() and (workspace.root / "architectures").is_dir()
    if is_unmarked and set(names) - entries.keys():
        print_warning(f"Code in architectures/ is used only once {workspace.marker} exists.")
    plugins = [
        Plugin.from_entry(registry.get_entry("architecture", name, entries))
        for name in names or entries
    ]
    return [plugin for plugin in plugins if names or not plugin.is_generated]


def _load_architectures(
    names: Sequence[str], workspace: Workspace
) -> tuple[Architectures, dict[str, str]]:
    """Return the named or else the default architectures, and the named ones' import errors."""
    architectures, errors = {}, {}
    for plugin in find_plugins(names, workspace):
        try:
            architectures[plugin] = plugin.load_architecture()
        except HarnessError as error:
            errors[plugin.name] = str(error)
    if not architectures:
        raise HarnessError("\n".join(errors.values()))
    for message in errors.values():
        print_warning(f"{message}. It is left out.")
    if names:
        return architectures, errors
    return {plugin: cls for plugin, cls in architectures.items() if cls.in_default_sweep}, {}


def _filter_by_task_type(
    architectures: Architectures, task_files: Sequence[TaskFile], options: SweepOptions
) -> Architectures:
    """Leave out the default architectures that cannot learn these tasks, and refuse named ones."""
    task_types = {file.spec.task_type for file in task_files}
    supported = {}
    for plugin, architecture in architectures.items():
        if not (unsupported := task_types - set(architecture.task_types)):
            supported[plugin] = architecture
            continue
        message = f"{plugin.name} does not list {min(unsupported)!r} in its `task_types`"
        if options.arch:
            raise HarnessError(f"{message}, so it cannot learn this task.")
        print_warning(f"{message}. It is left out.")
    return supported


def _check_options_apply(options: SweepOptions, architectures: Architectures) -> None:
    """Refuse an option that has no effect on any of `architectures`."""
    unused = [
        provider.option
        for provider in PROVIDERS.values()
        # `learnt` requests no pretrained resource, which every architecture satisfies.
        if set(_get_names(options, provider.option)) - {LEARNT}
        and not any(map(provider.is_used_by, architectures.values()))
    ]
    if options.joint and not any(cls.trains_jointly for cls in architectures.values()):
        unused.append("joint")
    requests_gpu = options.device not in ("auto", "cpu")
    if requests_gpu and not any(cls.supports_gpu for cls in architectures.values()):
        unused.append("device")
    if unused:
        raise HarnessError(
            f"--{unused[0]} applies to none of the selected architectures "
            f"({format_truncated_list(plugin.name for plugin in architectures)}). Remove it, or "
            "add an --arch that supports it: see `harness list architectures`."
        )
