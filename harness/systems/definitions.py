"""Finds the syntax tree of a class or function that a notebook cell or a script has defined."""

import ast
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any


class MissingSourceError(Exception):
    """The message continues a sentence whose subject is the value."""


@dataclass(frozen=True)
class Definition:
    node: ast.AST
    namespace: dict[str, Any]
    """The current values of the global and enclosing variables."""

    @property
    def source(self) -> str:
        return ast.unparse(self.node)

    def list_free_names(self) -> list[str]:
        """Return the names that it reads and does not bind."""
        tables, names = [symtable.symtable(self.source, "<definition>", "exec")], set()
        while tables:
            table = tables.pop()
            tables += table.get_children()
            symbols = table.get_symbols()
            names |= {
                item.get_name() for item in symbols if item.is_global() and item.is_referenced()
            }
        return sorted(name for name in names if not (name.startswith("__") and name.endswith("__")))


def find_definition(value: type | FunctionType) -> Definition:
    """Raise `MissingSourceError` if the source of `value` is not available."""
    functions = list(_iter_methods(value)) if isinstance(value, type) else [value]
    if functions:
        namespace = functions[0].__globals__
        nodes = _find_nodes(value, functions[0].__code__)
    else:
        namespace = getattr(sys.modules.get(value.__module__), "__dict__", {})
        nodes = _find_classes_without_methods(value, namespace)
    if len(nodes) != 1:
        raise MissingSourceError(
            "has no source code that can be identified. Define it with `class` or `def`, at the "
            "top level of a file or of a notebook cell that has no %% magic"
        )
    for function in functions:
        namespace = namespace | _read_closure(function)
    return Definition(nodes[0], namespace)


def _iter_methods(cls: type) -> Iterator[FunctionType]:
    """Yield the methods in the class's body, and not those that a decorator has generated."""
    for member in vars(cls).values():
        function = member.fget if isinstance(member, property) else inspect.unwrap(member)
        if isinstance(function, FunctionType):
            owner = function.__code__.co_qualname.rpartition(".")[0]
            if owner == cls.__qualname__:
                yield function


def _read_closure(function: FunctionType) -> dict[str, Any]:
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable is unbound
            variables[name] = cell.cell_contents
    return variables


def _find_nodes(value: Any, code: CodeType) -> list[ast.AST]:
    """`code` is that of the function `value`, or of a method of the class `value`."""
    linecache.checkcache(code.co_filename)
    line = code.co_firstlineno
    nodes: list[ast.AST] = []
    for node in _walk_source("".join(linecache.getlines(code.co_filename))):
        match node:
            case ast.ClassDef(name=value.__name__) if isinstance(value, type):
                # Python 3.14 compiles annotations to a method that starts where its class does.
                nodes += [node] if _get_first_line(node) <= line <= (node.end_lineno or 0) else []
            case ast.FunctionDef(name=value.__name__) if not isinstance(value, type):
                nodes += [node] if _get_first_line(node) == line else []
            case ast.Lambda() if value.__name__ == "<lambda>" and node.lineno == line:
                nodes.append(node)
    return nodes


def _get_first_line(node: ast.ClassDef | ast.FunctionDef) -> int:
    """Return the line number at which a definition starts, including its decorators."""
    return (node.decorator_list[0] if node.decorator_list else node).lineno


def _find_classes_without_methods(cls: Any, namespace: dict[str, Any]) -> list[ast.AST]:
    """Such a class records no location, so the latest definition of its name is taken."""
    name = cls.__name__
    if namespace.get(name) is not cls:
        return []
    cells = namespace.get("_ih") or ["".join(linecache.getlines(namespace.get("__file__", "")))]
    nodes = [
        node
        for cell in cells  # `_ih` is IPython's input history
        for node in _walk_source(cell)
        if isinstance(node, ast.ClassDef) and node.name == name
    ]
    return list(nodes[-1:])


def _walk_source(source: str) -> Iterator[ast.AST]:
    with suppress(SyntaxError):  # the history also has the cells that failed
        yield from ast.walk(ast.parse(source))
