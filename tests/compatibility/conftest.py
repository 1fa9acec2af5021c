import json
import tarfile
from pathlib import Path

import pytest
from stored_workspaces import extract_workspace

FIXTURE_DIRECTORY = Path(__file__).parent


@pytest.fixture
def released_workspace(tmp_path):
    """A workspace that commit ff375de wrote, at another path."""
    with tarfile.open(FIXTURE_DIRECTORY / "format_1.tar.xz") as archive:
        archive.extractall(tmp_path / "workspace", filter="data")
    return tmp_path / "workspace"


@pytest.fixture(scope="session")
def released_outputs():
    return json.loads((FIXTURE_DIRECTORY / "format_1.json").read_text(encoding="utf-8"))


@pytest.fixture
def format_2_workspace(tmp_path):
    """A workspace that commit 452fc66 wrote."""
    return extract_workspace(2, tmp_path)
