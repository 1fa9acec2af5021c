"""Runs the code blocks in the docs, and validates their links and their coverage of the API."""

import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import harness
import harness.nn
from harness.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
API_FUNCTION_NAMES = [
    name
    for name in harness.__all__
    if getattr(getattr(harness, name), "__module__", "").startswith("harness.api.")
]
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
PLAIN_COMMANDS = re.compile(r'(harness [\w ./=,"-]+\n)+')
"""A block that needs no feature of a shell, so its commands need no process of their own."""


def read_page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def run_block(language, code, working_directory):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": working_directory, "env": os.environ | {"PATH": path}}
    process = subprocess.run([*RUNNERS[language], code], capture_output=True, text=True, **options)
    assert process.returncode == 0, f"{code}\n{process.stderr}"


def list_missing_words(words, text):
    return [word for word in words if not re.search(rf"\b{word}\b", text)]


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    ("page", "row"),
    [("tutorial", "Team 1 (submitted)"), ("plugins", "pooled/learnt"), ("python", "tfidf")],
)
def test_documented_code_produces_the_expected_leaderboard_row(page, row, tmp_path, in_process_cli):
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", read_page(page), re.DOTALL):
        if PLAIN_COMMANDS.fullmatch(code):
            for line in code.splitlines():
                in_process_cli(*shlex.split(line)[1:], cwd=tmp_path)
        else:
            run_block(language, code, tmp_path)
    assert f"| {row} |" in (tmp_path / "leaderboard.md").read_text()


def test_every_command_is_in_the_reference():
    reference = read_page("commands")
    assert [name for name in main.commands if f"`{name}" not in reference] == []


def test_every_public_name_is_in_the_reference():
    names = [*harness.__all__, *harness.nn.__all__]
    assert list_missing_words(names, read_page("python") + read_page("plugins")) == []


@pytest.mark.parametrize("name", API_FUNCTION_NAMES)
def test_every_parameter_is_in_the_reference(name):
    [section] = re.findall(rf"^### {name}\n(.*?)^##", read_page("python"), re.MULTILINE | re.DOTALL)
    parameters = inspect.signature(getattr(harness, name)).parameters.keys() - {"workspace"}
    assert list_missing_words(parameters, section) == []


@pytest.mark.parametrize(
    "name",
    ["Architecture", "AWDLSTM", "ScikitLearnPipeline", "Data", "Parameter", "Range", "State"],
)
def test_every_attribute_of_the_plugin_contract_is_in_the_reference(name):
    attributes = inspect.get_annotations(getattr(harness, name))
    assert attributes
    assert list_missing_words(attributes, read_page("plugins")) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target)
