"""Numbers the workers on one machine, so that they spread over its GPUs."""

import os
import tempfile
from contextlib import suppress
from functools import cache
from getpass import getuser
from itertools import count
from pathlib import Path
from socket import gethostname

from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_cache_path


@cache
def acquire_local_rank() -> tuple[int, BaseFileLock | None]:
    """Return the lowest rank that no other worker on this machine holds, and its lock.

    If neither the cache nor the temporary directory is writable, the rank is the process id.
    """
    with suppress(OSError):
        return _lock_lowest_rank(user_cache_path("harness") / "ranks")
    with suppress(OSError, KeyError):  # KeyError: the user id has no name
        return _lock_lowest_rank(Path(tempfile.gettempdir(), f"harness-ranks-{getuser()}"))
    return os.getpid(), None


def _lock_lowest_rank(directory: Path) -> tuple[int, BaseFileLock]:
    directory.mkdir(parents=True, exist_ok=True)
    for rank in count():
        lock = FileLock(directory / f"{gethostname()}-{rank}.lock", thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            return rank, lock
    raise AssertionError("unreachable")
