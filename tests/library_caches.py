"""Caches what every workflow call would read again from the installed libraries."""

import sys
from functools import cache
from importlib.metadata import entry_points

import pytest
from alembic.script import ScriptDirectory

from harness.storage import registry


@pytest.fixture(scope="session", autouse=True)
def cached_entry_points():
    """A test that installs a plugin changes `sys.path`, which is part of the key."""
    read_entry_points = cache(lambda group, import_paths: entry_points(group=group))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            registry, "entry_points", lambda group: read_entry_points(group, (*sys.path,))
        )
        yield


@pytest.fixture(scope="session", autouse=True)
def cached_migration_scripts():
    """Optuna executes all of its migration modules twice whenever it opens a database."""
    read_scripts, scripts_by_location = ScriptDirectory.from_config, {}

    def get_scripts(config):
        location = config.get_main_option("script_location")
        return scripts_by_location.setdefault(location, read_scripts(config))  # they load lazily

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ScriptDirectory, "from_config", get_scripts)
        yield
