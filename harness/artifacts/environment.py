"""Writes the code and the pinned requirements that an exported model needs."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.metadata import (
    Distribution,
    PackageNotFoundError,
    distribution,
    entry_points,
    packages_distributions,
)
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness.artifacts.distributions import (
    HARNESS_DISTRIBUTION,
    build_harness_wheel,
    copy_distribution,
)
from harness.artifacts.loading import BUNDLED_PACKAGES_DIRECTORY
from harness.storage.workspace import Workspace
from harness.systems.plugins import Plugin

REQUIREMENTS_FILE = "requirements.txt"
_CONSTRAINTS_FILE = "constraints.txt"
_WHEELS_DIRECTORY = "wheels"

Dependency = tuple[str, frozenset[str]]
"""A distribution's canonical name, and the extras that are required of it."""


def write_environment(directory: Path, plugins: Sequence[Plugin], extras: Iterable[str]) -> None:
    """Write the harness's wheel, the plugins' code and the requirements into `directory`.

    Direct dependencies are requirements. Indirect ones are constraints, since another platform
    needs other ones.

    Args:
        directory: The exported model's directory.
        plugins: The architectures of the model, or of an ensemble's members.
        extras: The harness's optional dependencies that the model needs.
    """
    wheel = build_harness_wheel()
    (directory / _WHEELS_DIRECTORY).mkdir()
    (directory / _WHEELS_DIRECTORY / wheel.file_name).write_bytes(wheel.content)
    _copy_workspace_plugins(plugins, directory)
    direct = set(_list_dependencies((HARNESS_DISTRIBUTION, frozenset(extras))))
    plugin_distributions = _find_plugin_distributions(plugins)
    for name, modules in plugin_distributions.items():
        installed = distribution(name)
        if installed.entry_points.select(group="harness.architectures") or _is_local(installed):
            copy_distribution(installed, modules, directory / BUNDLED_PACKAGES_DIRECTORY)
            direct.update(_list_dependencies((name, frozenset())))
        else:
            direct.add((name, frozenset()))
    direct = {dependency for dependency in direct if dependency[0] != HARNESS_DISTRIBUTION}
    # pip resolves these options relative to the file, but a wheel's path relative to the working
    # directory. The wheel has a local version, which PyPI cannot have.
    options = [f"-c {_CONSTRAINTS_FILE}", f"--find-links {_WHEELS_DIRECTORY}"]
    requirements = [*options, *_format_pins(direct), f"{HARNESS_DISTRIBUTION}=={wheel.version}"]
    constraints = _format_pins((name, frozenset()) for name, _ in _resolve_dependencies(direct))
    for file_name, lines in {
        REQUIREMENTS_FILE: requirements,
        _CONSTRAINTS_FILE: constraints,
    }.items():
        (directory / file_name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _copy_workspace_plugins(plugins: Sequence[Plugin], directory: Path) -> None:
    """`directory` becomes a workspace, in which their architectures are discovered."""
    for plugin in plugins:
        if plugin.target is None:
            (directory / "architectures").mkdir(exist_ok=True)
            (directory / "architectures" / plugin.path.name).write_bytes(plugin.source)
            Workspace(directory).marker.touch()


def _find_plugin_distributions(plugins: Sequence[Plugin]) -> dict[str, set[str]]:
    """Map each distribution that provides a plugin, or that a plugin imports, to its modules."""
    modules_by_name = defaultdict(set)
    for plugin in plugins:
        if plugin.target is None:
            for module in set(_iter_imports(plugin.source)) - {"harness", *sys.stdlib_module_names}:
                for name in _map_modules_to_distributions().get(module, ()):
                    modules_by_name[str(canonicalize_name(name))].add(module)
        for entry in entry_points(group="harness.architectures", name=plugin.name):
            assert entry.dist is not None
            modules_by_name[canonicalize_name(entry.dist.name)].add(entry.module.partition(".")[0])
    modules_by_name.pop(HARNESS_DISTRIBUTION, None)
    return modules_by_name


_map_modules_to_distributions = cache(packages_distributions)


def _iter_imports(source: bytes) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name.partition(".")[0] for alias in aliases)
            case ast.ImportFrom(module=str(module), level=0):
                yield module.partition(".")[0]


def _is_local(installed: Distribution) -> bool:
    """Whether it was installed from a directory or a repository, so that no index may have it."""
    origin = installed.read_text("direct_url.json") or ""
    is_conda_package = (installed.read_text("INSTALLER") or "").strip() == "conda"
    return ('"dir_info"' in origin or '"vcs_info"' in origin) and not is_conda_package


def _resolve_dependencies(direct: Iterable[Dependency]) -> set[Dependency]:
    resolved: set[Dependency] = set()
    pending = set(direct)
    while pending:
        resolved |= pending
        pending = {item for parent in pending for item in _list_dependencies(parent)} - resolved
    return resolved


@cache
def _list_dependencies(dependency: Dependency) -> list[Dependency]:
    name, extras = dependency
    try:
        requirements = map(Requirement, distribution(name).requires or ())
    except PackageNotFoundError:
        return []
    return [
        (canonicalize_name(requirement.name), frozenset(requirement.extras))
        for requirement in requirements
        if requirement.marker is None
        or any(requirement.marker.evaluate({"extra": extra}) for extra in {"", *extras})
    ]


def _format_pins(dependencies: Iterable[Dependency]) -> list[str]:
    """Pin the installed dependencies, without a local version such as `+cpu`: PyPI has none."""
    pins = set()
    for name, extras in dependencies:
        if version := _find_public_version(name):
            suffix = f"[{','.join(sorted(extras))}]" if extras else ""
            pins.add(f"{name}{suffix}=={version}")
    return sorted(pins)


@cache
def _find_public_version(name: str) -> str | None:
    try:
        return distribution(name).version.partition("+")[0]
    except PackageNotFoundError:
        return None
