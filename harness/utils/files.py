"""Atomic writes and content hashes."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.utils.errors import HarnessError
from harness.utils.temporary import create_temporary_directory


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path. The file or directory made there replaces `path` atomically.

    The caller closes it before the block ends, as Windows cannot rename an open file.
    """
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):  # such as /dev/stdout
            yield path
            return
        path = path.resolve()  # write through a symbolic link
        path.parent.mkdir(parents=True, exist_ok=True)
        with create_temporary_directory(path.parent) as directory:
            temporary_path = directory / path.name
            yield temporary_path
            replace_durably(temporary_path, path)
    except OSError as error:
        raise HarnessError(f"Cannot write {path}: {error.strerror or error}.") from error


def replace_durably(source: Path, destination: Path) -> None:
    """Flush the file or directory `source` to disk, then rename it to `destination`."""
    for path in filter(Path.is_file, source.rglob("*")) if source.is_dir() else [source]:
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    source.replace(destination)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def link_or_copy(source: str | Path, destination: str | Path) -> None:
    """Hard-link an immutable file, or copy it if the file system does not allow the link."""
    try:
        Path(destination).hardlink_to(source)
    except OSError:
        shutil.copyfile(source, destination)


def hash_json(*parts: object) -> str:
    """Return a 16-digit hexadecimal hash of JSON values, independent of the platform."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def hash_file(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def build_sqlite_uri(path: Path) -> str:
    from sqlalchemy import URL  # slow to import, and most commands open no database

    return URL.create("sqlite", database=str(path)).render_as_string()
