import json
import tarfile
from pathlib import Path

import pytest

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
