"""`re` mismatches possessive quantifiers and atomic groups on Python 3.11.0 to 3.11.4."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
POSSESSIVE_SYNTAX = re.compile(r"[*+?}]\+|\(\?>")
ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]])+\]")


def list_possessive_patterns(source):
    """Return such string literals in the arguments of `re`, and in the variables that those use."""
    nodes = list(ast.walk(ast.parse(source)))
    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    values = {ast.unparse(node.targets[0]): node.value for node in assignments}
    calls = [node for node in nodes if isinstance(node, ast.Call) and node.args]
    pending = [call.args[0] for call in calls if ast.unparse(call.func).startswith("re.")]
    literals = []
    while pending:
        for node in ast.walk(pending.pop()):
            if isinstance(node, ast.Name) and node.id in values:
                pending.append(values.pop(node.id))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                literals.append(node.value)
    return [text for text in literals if POSSESSIVE_SYNTAX.search(ESCAPE_OR_CLASS.sub("x", text))]


@pytest.mark.parametrize("pattern", ["(a|b)*+", "a++", "(?>a)", "a{2}+"])
def test_possessive_pattern_is_found_through_a_variable(pattern):
    assert list_possessive_patterns(f"A = r'{pattern}'\nre.compile(rf'{{A}}b')") == [pattern]


@pytest.mark.parametrize("directory", ["harness", "architectures", "benchmarks", "scripts"])
def test_source_has_no_possessive_pattern_for_re(directory):
    paths = list((ROOT / directory).rglob("*.py"))
    patterns = {path: list_possessive_patterns(path.read_text("utf-8")) for path in paths}
    assert paths
    assert {path: found for path, found in patterns.items() if found} == {}
