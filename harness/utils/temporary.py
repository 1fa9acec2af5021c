"""Temporary directories, and the removal of those that a killed process left behind.

A process locks a file inside each of its temporary directories. The operating system releases the
lock when the process dies, so a directory whose lock is free is abandoned.
"""

import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

from filelock import FileLock
from platformdirs import user_cache_path

TEMPORARY_PREFIX = ".draft-"
RECHECK_SECONDS = 0.5
"""The delay between two checks, which covers the interval between a `mkdir` and its lock."""

_DIRECTORY_NAME = re.compile(r"\.draft-harness-[0-9a-f]{12}")
_LOCKLESS_NAME = re.compile(r"\.draft-[a-z0-9_]{8}")


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield a new directory in `parent`. It holds a lock file, and is removed on exit."""
    _clean_directory_once(parent)
    directory = parent.absolute() / f"{TEMPORARY_PREFIX}harness-{uuid4().hex[:12]}"
    with ExitStack() as stack:
        with suppress(OSError):  # the cache may be read-only
            index_entry = _get_index_directory() / directory.name
            index_entry.parent.mkdir(parents=True, exist_ok=True)
            index_entry.write_bytes(os.fsencode(directory.parent))
            stack.callback(index_entry.unlink, missing_ok=True)
        directory.mkdir(mode=0o700)
        stack.callback(shutil.rmtree, directory, ignore_errors=True)
        with suppress(OSError):  # on a file system without locks, it always counts as in use
            stack.enter_context(_get_lock(directory))
        yield directory


def find_prefixed_directories(root: str | Path, max_depth: int) -> Iterator[Path]:
    """Yield the directories with `TEMPORARY_PREFIX` in `root` and `max_depth` levels below it."""
    with suppress(OSError), os.scandir(root) as entries:
        for entry in entries:
            if entry.name.startswith(TEMPORARY_PREFIX) and entry.is_dir(follow_symlinks=False):
                yield Path(entry)
            elif max_depth and not entry.name.startswith(".") and entry.is_dir():
                yield from find_prefixed_directories(entry.path, max_depth - 1)


def find_temporary_directories(root: Path, max_depth: int, check_mode: bool = True) -> list[Path]:
    """List the prefixed directories that this package made, in use or not.

    Format 1 made them with `mkdtemp` and no lock file. A user's directory could have such a name,
    so it must also hold at most one entry and, if `check_mode`, have `mkdtemp`'s permissions.
    """
    return [
        path
        for path in find_prefixed_directories(root, max_depth)
        if _DIRECTORY_NAME.fullmatch(path.name) or _is_lockless(path, check_mode)
    ]


def remove_abandoned_directories(candidates: Iterable[Path]) -> None:
    """Remove those of `candidates`, and of this user's index, that no live process uses."""
    unused = [path for path in {*candidates, *_read_index()} if not _is_in_use(path)]
    if unused:
        time.sleep(RECHECK_SECONDS)
    for directory in unused:
        if not _is_in_use(directory):
            shutil.rmtree(directory, ignore_errors=True)
            with suppress(OSError):
                (_get_index_directory() / directory.name).unlink()


def _get_index_directory() -> Path:
    """Return the index: one file per temporary directory, which contains the path of its parent."""
    return user_cache_path("harness") / "temporary-directories"


def _read_index() -> list[Path]:
    directories = []
    with suppress(OSError):
        for entry in _get_index_directory().iterdir():
            with suppress(OSError):
                if _DIRECTORY_NAME.fullmatch(entry.name):
                    directories.append(Path(os.fsdecode(entry.read_bytes()), entry.name))
    return directories


def _get_lock(directory: Path) -> FileLock:
    return FileLock(directory / f"{directory.name}.lock", thread_local=False)


@lru_cache(maxsize=1024)
def _clean_directory_once(parent: Path) -> None:
    """Remove abandoned directories in `parent`, also those missing from the index."""
    if candidates := find_temporary_directories(parent, max_depth=0):
        remove_abandoned_directories(candidates)


def _is_lockless(directory: Path, check_mode: bool) -> bool:
    with suppress(OSError):
        is_private = not directory.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        if _LOCKLESS_NAME.fullmatch(directory.name) and (is_private or not check_mode):
            return len(list(directory.iterdir())) <= 1
    return False


def _is_in_use(directory: Path) -> bool:
    try:
        if not directory.exists():
            return False
        if not os.access(directory.parent, os.W_OK):
            return True
        if not _DIRECTORY_NAME.fullmatch(directory.name):
            return _has_open_files(directory)
        with _get_lock(directory).acquire(blocking=False):
            return False
    except OSError:  # the lock is held, or cannot be tested
        return True


def _has_open_files(directory: Path) -> bool:
    import psutil  # rarely needed, and every command imports this module

    return any(
        Path(file.path).is_relative_to(directory)
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or []
    )
