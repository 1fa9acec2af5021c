"""Writes a class of a running program as a module, with the imports and definitions that it uses.

Variables are written from their current values. Replaying the statements that assigned them would
miss later changes, and would make every worker repeat whatever the notebook had loaded.
"""

import ast
import builtins
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import fields
from functools import cache, partial
from importlib.metadata import packages_distributions
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from harness.core.space import Parameter, Range
from harness.systems.definitions import Definition, MissingSourceError, find_definition
from harness.utils.errors import HarnessError
from harness.utils.modules import execute_source

_CONSTANT_TYPES = (type(None), bool, int, float, str, bytes, range)


def generate_module_source(cls: type) -> str:
    """Return a module that defines `cls`, or raise a `HarnessError` that names what is missing."""
    writer = _ModuleWriter()
    writer.add_binding(cls.__name__, cls)
    source = "\n\n\n".join(["\n".join(sorted(writer.imports)), *writer.statements]) + "\n"
    try:
        module = execute_source(source.encode(), f"<{cls.__name__}>")
    except Exception as error:  # whatever the user's code raises
        raise HarnessError(
            f"{cls.__name__} does not run outside this process: {type(error).__name__}: {error}"
        ) from error
    for name, original in writer.definitions.items():
        _check_unchanged(name, original, getattr(module, name))
    return source


class _ModuleWriter:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.statements: list[str] = []
        self.definitions: dict[str, Any] = {}
        self._values: dict[str, Any] = {}
        self._pending_names: list[str] = []

    def add_binding(self, name: str, value: Any) -> None:
        """Add the statement that binds `name` to `value`, after those that it depends on."""
        self._pending_names.append(name)
        try:
            if name not in self._values:
                self._values[name] = value
                self._write_binding(name, value)
            elif self._values[name] is not value:
                raise MissingSourceError(
                    "has two different values. Run the cells that define and use it again"
                )
        except MissingSourceError as error:
            names = self._pending_names
            chain = "".join(f" uses {name}, which" for name in names[1:])
            raise HarnessError(
                f"Cannot send {names[0]} to the workers as source code: it{chain} {error}."
            ) from None
        self._pending_names.pop()

    def _write_binding(self, name: str, value: Any) -> None:
        if isinstance(value, ModuleType):
            _check_installed(value.__name__)
            self.imports.add(f"import {_format_alias(value.__name__, name)}")
        elif module_name := _find_public_module(value):
            self.imports.add(f"from {module_name} import {_format_alias(value.__name__, name)}")
        elif _get_defined_name(value) == name:
            self.statements.append(self._write_dependencies(value).source)
            self.definitions[name] = value
        else:
            self.statements.append(f"{name} = {self._format_value(value)}")

    def _write_dependencies(self, value: Any) -> Definition:
        definition = find_definition(inspect.unwrap(value))
        for name in definition.list_free_names():
            if name == _get_defined_name(value):
                continue
            if name in definition.namespace:
                self.add_binding(name, definition.namespace[name])
            elif not hasattr(builtins, name):
                raise MissingSourceError(f"uses {name}, which is not defined at the top level")
        self.imports |= {f"import {name}" for name in _iter_submodules(definition)}
        for name in _iter_imported_modules(definition):
            _check_installed(name)
        return definition

    def _format_value(self, value: Any) -> str:
        """Return an expression that evaluates to `value`."""
        kind = type(value)
        if isinstance(value, np.number | np.bool_ | np.str_):
            return self._format_value(value.item())
        if kind is float and not np.isfinite(value):
            return f"float('{value}')"
        if kind in _CONSTANT_TYPES:
            return repr(value)
        if kind is dict:
            pairs = (": ".join(map(self._format_value, item)) for item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if kind is list:
            return f"[{', '.join(map(self._format_value, value))}]"
        if kind is tuple:
            return f"({''.join(f'{self._format_value(item)}, ' for item in value).rstrip()})"
        if kind in (set, frozenset):  # sorted, as their order differs between processes
            return f"{kind.__name__}([{', '.join(sorted(map(self._format_value, value)))}])"
        if kind is re.Pattern:
            self.add_binding("re", re)
            return f"re.compile({value.pattern!r}, {value.flags})"
        if kind in (Parameter, Range):
            return self._format_call(kind, *(getattr(value, item.name) for item in fields(value)))
        if kind is partial:
            return self._format_call(partial, value.func, *value.args, **value.keywords)
        if kind is FunctionType and value.__name__ == "<lambda>":
            return self._write_dependencies(value).source
        if _find_public_module(value) or _get_defined_name(value):
            self.add_binding(value.__name__, value)
            return value.__name__
        raise MissingSourceError(
            f"{'holds' if self._values[self._pending_names[-1]] is not value else 'is'} an object "
            f"of type {kind.__name__}. Only modules, classes, functions, regular expressions and "
            "plain values can be written. Create the object inside a function or the class"
        )

    def _format_call(self, function: Any, /, *args: Any, **kwargs: Any) -> str:
        keywords = (f"{name}={self._format_value(value)}" for name, value in kwargs.items())
        arguments = ", ".join([*map(self._format_value, args), *keywords])
        return f"{self._format_value(function)}({arguments})"


def _format_alias(name: str, alias: str) -> str:
    return name if name == alias else f"{name} as {alias}"


def _get_defined_name(value: Any) -> str | None:
    """Return the name that a `class` or `def` statement gave `value`, if one made it."""
    is_defined = isinstance(value, type) or (
        not inspect.ismethod(value) and isinstance(inspect.unwrap(value), FunctionType)
    )
    return value.__name__ if is_defined and value.__name__.isidentifier() else None


def _find_public_module(value: Any) -> str | None:
    """Return the outermost installed package from which `value` can be imported by its name."""
    name, module_name = getattr(value, "__name__", None), getattr(value, "__module__", None)
    if not (isinstance(name, str) and isinstance(module_name, str) and _is_installed(module_name)):
        return None
    parts = module_name.split(".")
    packages = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    return next(
        (item for item in packages if getattr(sys.modules.get(item), name, 0) is value), None
    )


def _is_installed(module_name: str) -> bool:
    package = module_name.partition(".")[0]
    if package == "__main__":
        return False
    return package in ("harness", *sys.stdlib_module_names) or package in _list_installed_packages()


_list_installed_packages = cache(packages_distributions)


def _check_installed(module_name: str) -> None:
    if not _is_installed(module_name):
        raise MissingSourceError(
            f"needs the module {module_name}, which belongs to no installed package. Install it, "
            f"or write `from {module_name} import NAME` at the top level, so that NAME is copied"
        )


def _iter_imported_modules(definition: Definition) -> Iterator[str]:
    for node in ast.walk(definition.node):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "")


def _iter_submodules(definition: Definition) -> Iterator[str]:
    """Yield `a.b` for the expression `a.b.c`, since `import a` need not import it."""

    def resolve_module(node: ast.AST) -> str | None:
        if isinstance(node, ast.Name):
            value = definition.namespace.get(node.id)
            return value.__name__ if isinstance(value, ModuleType) else None
        if isinstance(node, ast.Attribute) and (parent := resolve_module(node.value)):
            return name if (name := f"{parent}.{node.attr}") in sys.modules else None
        return None

    attributes = (node for node in ast.walk(definition.node) if isinstance(node, ast.Attribute))
    return filter(None, map(resolve_module, attributes))


def _check_unchanged(name: str, original: Any, copy: Any) -> None:
    """Class attributes and default arguments were evaluated when the definition ran."""
    if isinstance(original, type):
        for key, value in vars(original).items():
            if not key.startswith("__"):
                _check_unchanged(f"{name}.{key}", value, vars(copy).get(key, NotImplemented))
        return
    original, copy = inspect.unwrap(original), inspect.unwrap(copy)
    if isinstance(original, FunctionType) and isinstance(copy, FunctionType):
        original, copy = ((item.__defaults__, item.__kwdefaults__) for item in (original, copy))
    if copy is NotImplemented or (_is_comparable(original) and original != copy):
        raise HarnessError(
            f"{name} is not what its source code gives now: it was assigned afterwards, or a "
            "variable that it uses has changed. Set it in its definition, and run that again."
        )


def _is_comparable(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_comparable(list(value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_comparable, value))
    return isinstance(value, (*_CONSTANT_TYPES, Parameter, Range)) and value == value  # not NaN
