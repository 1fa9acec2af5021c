"""Paths and locks of the workspace, the data directory and the cache."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from harness.utils.errors import HarnessError
from harness.utils.files import write_text
from harness.utils.temporary import (
    find_prefixed_directories,
    find_temporary_directories,
    remove_abandoned_directories,
)

PathLike = str | os.PathLike[str]


class Workspace:
    """The directory that results are written to, and the directory that data is read from.

    Args:
        root: The workspace directory. Defaults to `$HARNESS_WORKSPACE`, then to the current
            directory.
        data_dir: The directory of downloaded data and vectors. Defaults to `$HARNESS_DATA`, then to
            a directory in the user cache.

    Raises:
        HarnessError: `root` or `data_dir` is a file.
    """

    def __init__(self, root: PathLike | None = None, data_dir: PathLike | None = None) -> None:
        self.root = _resolve_directory(root or os.environ.get("HARNESS_WORKSPACE") or ".")
        self._cache_directory = user_cache_path("harness")
        self.data_dir = _resolve_directory(
            data_dir or os.environ.get("HARNESS_DATA") or self._cache_directory / "data"
        )
        self.marker = self.root / "harness.toml"
        self.leaderboard = self.root / "leaderboard.md"
        self.results = self.root / "results"
        self.mlflow = self.root / "mlflow"
        self.private_directory = self.root / ".harness"
        self.error_reports = self.private_directory / "errors"

    def __repr__(self) -> str:
        return f"Workspace({str(self.root)!r})"

    @classmethod
    def from_argument(cls, workspace: "WorkspaceLike") -> "Workspace":
        """Convert a `workspace` argument, and remove the temporary files of killed processes."""
        instance = workspace if isinstance(workspace, Workspace) else cls(workspace)
        remove_abandoned_directories(instance._find_temporary_directories())
        return instance

    @cached_property
    def parsed_vectors(self) -> Path:
        """The cache of parsed vectors. Not in the data directory, which may be read-only."""
        with suppress(OSError):
            (directory := self._cache_directory / "parsed-vectors").mkdir(
                parents=True, exist_ok=True
            )
            return directory
        return self.private_directory / "parsed-vectors"

    @property
    def cli_options(self) -> list[str]:
        """The command-line arguments that select these directories."""
        default = Workspace()
        arguments = []
        if self.root != default.root:
            arguments += ["--workspace", str(self.root)]
        if self.data_dir != default.data_dir:
            arguments += ["--data-dir", str(self.data_dir)]
        return arguments

    def get_task_directory(self, task: str) -> Path:
        """Return the directory of a task's studies and saved models."""
        return self.private_directory / "tasks" / task

    def get_model_directory(self, task: str, finalist: str) -> Path:
        """Return the directory of saved models. `finalist` is validated: it comes from a record."""
        if not finalist.isalnum():
            raise HarnessError(f"A record of task {task} is damaged: {finalist!r} is no finalist.")
        return self.get_task_directory(task) / "models" / finalist

    def ignore_private_directory(self) -> None:
        """Keep `.harness/`, which holds texts and predictions, out of Git."""
        if not (self.private_directory / ".gitignore").exists():
            write_text(self.private_directory / ".gitignore", "*\n")

    def get_lock(self, name: str) -> FileLock:
        self.ignore_private_directory()
        return FileLock(self.private_directory / "locks" / f"{name}.lock")

    @contextmanager
    def claim_task(self, task: str) -> Iterator[None]:
        """Hold the task's exclusive write lock. The OS releases it if this process dies."""
        lock = self.get_lock(f"task-{task}")
        owner_path = self.get_task_directory(task) / "owner.txt"
        try:
            lock.acquire(timeout=0.5)  # `is_claimed` holds the lock briefly
        except Timeout:
            owner = (
                owner_path.read_text() if owner_path.exists() else "a command that has just started"
            )
            raise HarnessError(
                f"Task {task} is in use by {owner}. Wait for it, or use another --workspace."
            ) from None
        try:
            start_time = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
            write_text(
                owner_path, f"process {os.getpid()} on {socket.gethostname()}, since {start_time}"
            )
            yield
        finally:
            lock.release()

    def is_claimed(self, task: str) -> bool:
        try:
            with self.get_lock(f"task-{task}").acquire(blocking=False):
                return False
        except Timeout:
            return True

    def _find_temporary_directories(self) -> Iterator[Path]:
        """Search the directories that commands write to, down to a fixed depth."""
        for root, depth in [(self.root, 0), (self.data_dir, 2), (self._cache_directory, 1)]:
            yield from find_temporary_directories(root, depth)
        # Git does not keep the permissions of a temporary directory that was committed.
        depths = {"results": 2, "tasks": 1, "architectures": 0, "mlflow": 4, ".harness": 1}
        for name, depth in depths.items():
            yield from find_temporary_directories(self.root / name, depth, check_mode=False)
        with suppress(OSError, HarnessError):
            for task_directory in (self.private_directory / "tasks").iterdir():
                # Listed before the claim is tested, so a command that starts now loses nothing.
                directories = list(find_prefixed_directories(task_directory, max_depth=2))
                if directories and not self.is_claimed(task_directory.name):
                    yield from directories


WorkspaceLike = Workspace | PathLike | None


def _resolve_directory(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise HarnessError(f"Invalid directory of type {type(path).__name__}: expected a path.")
    directory = Path(path).expanduser().resolve()
    if os.path.isfile(directory):  # noqa: PTH113 (Path.is_file raises if a parent is unreadable)
        raise HarnessError(f"{directory} is a file. Expected a directory.")
    return directory
