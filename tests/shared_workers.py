"""Keeps local workers between tests, so that they import their libraries once."""

import os
import sys
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from harness.execution import local
from harness.utils.context_variables import use_value


def set_process_state(environment, working_directory, import_paths):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(working_directory)
    sys.path[:] = import_paths


@pytest.fixture(scope="session", autouse=True)
def shared_workers():
    """Lend every executor the same workers, with the state that new ones would inherit."""
    start_indices = {}

    class InheritingExecutor(local.LocalExecutor):
        def __init__(self, *arguments):
            # Surplus workers are stopped from the end, and the oldest has imported the most.
            workers.sort(key=lambda worker: start_indices.setdefault(worker, len(start_indices)))
            super().__init__(*arguments)
            state = os.environ | local._WORKER_ENVIRONMENT, Path.cwd(), list(sys.path)
            for worker in workers:
                with suppress(BrokenExecutor):
                    worker.submit(set_process_state, *state)

    with local._use_spare_workers() as workers, pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "LocalExecutor", InheritingExecutor)
        yield


@pytest.fixture
def fresh_workers():
    """Make each workflow start and stop its own workers, as it does outside the tests."""
    with use_value(local._spare_workers, None):
        yield
