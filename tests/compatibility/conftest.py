import pytest
from stored_workspaces import extract_workspace


@pytest.fixture
def format_1_workspace(tmp_path):
    """A workspace that commit ff375de wrote."""
    return extract_workspace(1, tmp_path)


@pytest.fixture
def format_2_workspace(tmp_path):
    """A workspace that commit 452fc66 wrote."""
    return extract_workspace(2, tmp_path)
