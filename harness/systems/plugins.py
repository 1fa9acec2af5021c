"""Loads a registered architecture's class, and fingerprints its code."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from types import ModuleType

from harness.core.contract import Architecture
from harness.storage.registry import RegistryEntry
from harness.utils.errors import HarnessError
from harness.utils.files import hash_json
from harness.utils.modules import execute_source

_GENERATED_HEADER = "# Generated from a class by harness, which replaces it unless it is edited: "


@dataclass(frozen=True)
class Plugin:
    """A snapshot of an architecture's source, so that an edit cannot affect a running sweep."""

    name: str
    path: Path
    target: str | None
    """The entry point, `module` or `module:Class`. None for a file in the workspace."""
    source: bytes

    @classmethod
    def from_entry(cls, entry: RegistryEntry) -> "Plugin":
        return cls(entry.name, entry.path, entry.target, entry.path.read_bytes())

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the code, excluding comments, formatting, docstrings and `space`.

        The result of a given configuration does not depend on `space`, and a study's key has a
        separate hash of it.
        """
        return hash_json(*_normalize_sources([self.source, *self._read_package_sources()]))

    @property
    def is_generated(self) -> bool:
        """Whether it is the unedited source of a class that was passed to the Python API."""
        source = self.source.decode(errors="replace").replace("\r\n", "\n")
        return source == add_generated_header(source.partition("\n")[2])

    def matches_fingerprint(self, fingerprint: str) -> bool:
        """Return whether a workspace plugin has the code with which a model was saved."""
        format_1_fingerprint = hash_json(ast.unparse(ast.parse(self.source)))
        return fingerprint in (self.fingerprint, format_1_fingerprint)

    def load_architecture(self) -> type[Architecture]:
        try:
            module_name, _, class_name = (self.target or "").partition(":")
            if module_name:
                module = self._import_module(module_name)
            else:
                module = execute_source(self.source, self.path)
            return getattr(module, class_name) if class_name else find_architecture(module)
        except (Exception, SystemExit) as error:
            raise HarnessError(
                f"The architecture {self.name} ({self.path}) is broken: "
                f"{type(error).__name__}: {error}"
            ) from error

    def _read_package_sources(self) -> list[bytes]:
        """Read an installed plugin's package. `training_version` covers the `harness` package."""
        package_name = re.split("[.:]", self.target or "harness")[0]
        spec = None if package_name == "harness" else find_spec(package_name)
        directories = (spec and spec.submodule_search_locations) or []
        return [
            path.read_bytes()
            for directory in directories
            for path in sorted(Path(directory).rglob("*.py"))
        ]

    def _import_module(self, name: str) -> ModuleType:
        module = import_module(name)
        if Path(str(module.__file__)).read_bytes() != self.source:
            raise ImportError(f"{module.__file__} is not the version that the sweep started with")
        return module


def add_generated_header(source: str) -> str:
    return f"{_GENERATED_HEADER}{hash_json(source)}\n{source}"


def find_architecture(module: ModuleType) -> type[Architecture]:
    """Return the only `Architecture` subclass that `module` defines, apart from its bases."""
    classes = {
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Architecture)
        and value.__module__ == module.__name__
    }
    classes -= {base for cls in classes for base in cls.__mro__[1:]}
    if len(classes) != 1:
        raise TypeError(f"it must define one Architecture or Network, and defines {len(classes)}")
    return classes.pop()


def _normalize_sources(sources: Sequence[bytes]) -> list[str]:
    """Remove docstrings, and remove `space` declarations unless other code refers to `space`."""
    trees = [_DocstringRemover().visit(ast.parse(source)) for source in sources]
    with_spaces = [ast.unparse(tree) for tree in trees]
    for node in chain.from_iterable(map(ast.walk, trees)):
        if isinstance(node, ast.ClassDef):
            node.body = [
                statement for statement in node.body if not _is_space_assignment(statement)
            ]
    if any(_is_space_reference(node) for tree in trees for node in ast.walk(tree)):
        return with_spaces
    return [ast.unparse(tree) for tree in trees]


class _DocstringRemover(ast.NodeTransformer):
    """Removes string statements, including attribute docstrings."""

    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        is_string = isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
        return None if is_string else node


def _is_space_assignment(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name("space")]) | ast.AnnAssign(target=ast.Name("space")):
            return True
    return False


def _is_space_reference(node: ast.AST) -> bool:
    match node:
        case ast.Name("space") | ast.Attribute(attr="space"):
            return True
    return False
