import ast
from pathlib import Path

import pytest

import harness
import harness.nn

PATHS = sorted((Path(__file__).parents[3] / "architectures").glob("[!_]*.py"))
PUBLIC_NAMES = {
    f"{module.__name__}.{name}" for module in (harness, harness.nn) for name in module.__all__
}


def iter_imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_a_built_in_architecture_imports_only_public_names(path):
    names = {name for name in iter_imported_names(path) if name.startswith(("harness", "."))}
    assert names
    assert names <= PUBLIC_NAMES
