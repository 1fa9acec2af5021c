from pathlib import Path

import pytest

from harness.systems.plugins import Plugin

SOURCE = '''"""Module docstring."""
from harness import Architecture, Parameter, Range

class Example(Architecture):
    """Class docstring."""
    space = {"lr": Parameter(0.1, Range(0.01, 1))}
    scale = 2
    """Attribute docstring."""

    def get_name(self):
        """Method docstring."""
        return "example"  # A comment.
'''


def make_plugin(source):
    return Plugin("example", Path("example.py"), None, source.encode())


@pytest.mark.parametrize(
    ("old", "new", "matches"),
    [
        ("docstring", "documentation", True),
        ('"""Method docstring."""', "", True),
        ("A comment", "Another comment", True),
        ("Range(0.01, 1)", "Range(0.001, 10)", True),
        ("space =", "space: dict =", True),
        ("scale = 2", "scale = 3", False),
        ('"example"', '"other"', False),
    ],
)
def test_only_a_code_edit_changes_the_fingerprint(old, new, matches):
    assert old in SOURCE
    edited = make_plugin(SOURCE.replace(old, new))
    assert edited.matches_fingerprint(make_plugin(SOURCE).fingerprint) == matches


@pytest.mark.parametrize(("old", "new"), [('"example"', "self.space"), ("= 2", "= space['lr']")])
def test_space_is_fingerprinted_if_other_code_reads_it(old, new):
    source = SOURCE.replace(old, new)
    assert make_plugin(source).fingerprint != make_plugin(source.replace("0.1", "0.2")).fingerprint


def test_an_edited_space_is_loaded_although_the_fingerprint_is_unchanged():
    plugins = [make_plugin(source) for source in (SOURCE, SOURCE.replace("0.1", "0.2"))]
    assert [plugin.load_architecture().space["lr"].default for plugin in plugins] == [0.1, 0.2]
