"""Periodic status lines, for when standard error is a log file or a notebook."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Event, Thread

from harness.utils.console import console, print_message

INTERVAL_SECONDS = 30.0


@contextmanager
def log_progress(get_status: Callable[[], str]) -> Iterator[None]:
    """Print `get_status()` every `INTERVAL_SECONDS` while the block runs, except on a terminal.

    A thread prints it, so the interval does not depend on the duration of any step.
    """
    if console.is_terminal:
        yield
        return
    start_time, finished = time.monotonic(), Event()

    def print_periodically() -> None:
        while not finished.wait(INTERVAL_SECONDS):
            elapsed = timedelta(seconds=round(time.monotonic() - start_time))
            print_message(f"{get_status()} ({elapsed} elapsed)")

    thread = Thread(target=print_periodically, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
