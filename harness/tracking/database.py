"""Maintains the workspace's `mlflow.db`: creation, recovery from corruption, and relocation."""

import re
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

from mlflow import MlflowClient
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as RegistryStore
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as TrackingStore
from sqlalchemy import make_url

from harness.storage.workspace import Workspace
from harness.tracking.artifacts import replace_hard_links
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError
from harness.utils.files import build_sqlite_uri, write_atomically, write_text

_STORE_FORMAT = 2
"""Kept in SQLite's `user_version`, which is 0 in format 1."""

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def prepare_database(workspace: Workspace, path: Path, artifacts: Path) -> None:
    """Make `path` a usable database whose artifact locations are under `artifacts`."""
    try:
        with workspace.get_lock("mlflow"):
            _close_connections(path)
            if path.exists() and (cause := _detect_corruption(path)):
                _rename_corrupt_database(path, cause)
            if not path.exists():
                _create_database(path)
            with closing(sqlite3.connect(path, timeout=60)) as connection, connection:
                _update_artifact_paths(connection, artifacts)
                if connection.execute("PRAGMA user_version").fetchone()[0] < _STORE_FORMAT:
                    replace_hard_links(artifacts)
                    connection.execute(f"PRAGMA user_version = {_STORE_FORMAT}")
    except (sqlite3.Error, OSError) as error:
        raise HarnessError(f"Cannot open {path}: {error}") from error


def is_uri_of(uri: str, path: Path) -> bool:
    """Whether `uri`, which may be relative, names the SQLite file `path`."""
    if not uri.startswith("sqlite:///"):
        return False
    return Path(make_url(uri).database or "").resolve() == path.resolve()


def _close_connections(path: Path) -> None:
    """MLflow caches a connection pool per URI for the life of the process, with no public close."""
    for engines in (TrackingStore._engine_map, RegistryStore._engine_map):
        for uri, engine in list(engines.items()):
            if is_uri_of(uri, path):
                engine.dispose()


def _create_database(path: Path) -> None:
    # MLflow cannot open a database whose creation was interrupted.
    with write_atomically(path) as temporary_path:
        try:
            MlflowClient(build_sqlite_uri(temporary_path)).search_experiments()
        finally:
            _close_connections(temporary_path)
    if not path.with_name("README.md").exists():
        write_text(path.with_name(".gitignore"), "*\n")


def _detect_corruption(path: Path) -> str | None:
    """Describe the corruption, if any. A locked or unreadable file is an error, not corruption."""
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            [(integrity,)] = connection.execute("PRAGMA quick_check(1)")
            [(page_size,)] = connection.execute("PRAGMA page_size")
            table = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchone()
    except UnicodeDecodeError:  # SQLite's error message quotes the corrupt schema
        return "malformed schema"
    except sqlite3.DatabaseError as error:
        primary_code = error.sqlite_errorcode & 0xFF
        # An invalid header field gives the generic SQLITE_ERROR.
        if primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            return str(error)
        raise
    if integrity != "ok":
        return "integrity check failed"
    return "truncated" if table is None or path.stat().st_size % page_size else None


def _rename_corrupt_database(path: Path, cause: str) -> None:
    backup = path.with_name(f"{path.name}.damaged-{datetime.now():%Y%m%d-%H%M%S-%f}")
    for suffix in ("-journal", "-wal", "-shm", ""):
        if (file := Path(f"{path}{suffix}")).exists():
            file.rename(f"{backup}{suffix}")
    print_warning(
        f"{path} is damaged ({cause}) and was renamed to {backup.name}. Rebuilding it from the "
        "workspace's studies and records. Registered models, superseded runs and manual edits are "
        f"not rebuilt: their rows stay in that file, and their files in {path.parent}/artifacts."
    )


def _update_artifact_paths(connection: sqlite3.Connection, artifacts: Path) -> None:
    """MLflow stores absolute artifact paths and has no API to change them after a move."""
    new_root = artifacts.as_uri()
    for old_root in _find_artifact_roots(connection) - {new_root, str(artifacts)}:
        # A path with no scheme is not percent-encoded.
        replacement = new_root if old_root.startswith("file:") else str(artifacts)
        for table, column in _PATH_COLUMNS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old) + 1) = :old || '/'",
                {"new": replacement, "old": old_root},
            )


def _find_artifact_roots(connection: sqlite3.Connection) -> set[str]:
    """Find every location of `mlflow/artifacts` that the database refers to."""
    root_pattern = r"(?P<root>(?:file:|/).*/mlflow/artifacts)/[^/]+"
    roots = {
        match["root"]
        for (location,) in connection.execute("SELECT artifact_location FROM experiments")
        if (match := re.fullmatch(root_pattern, location or ""))
    }
    # Format 1 relocated experiments but not model versions, which can therefore have older roots.
    for (location,) in connection.execute("SELECT storage_location FROM model_versions").fetchall():
        match = re.match(rf"{root_pattern}/(?P<run_id>\w+)/artifacts/", location or "")
        query = "SELECT 1 FROM runs WHERE run_uuid = ?"
        if match and connection.execute(query, [match["run_id"]]).fetchone():
            roots.add(match["root"])
    return roots
