"""The destination of `--out`, which overwrites only unmodified files that the harness wrote."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from harness.datasets.extra_data import iter_extra_data_paths
from harness.datasets.task_file import TaskFile
from harness.storage import registry
from harness.storage.workspace import PathLike, Workspace
from harness.tables.writer import OutputFormat, OutputTable
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError
from harness.utils.files import hash_file, hash_json, write_atomically, write_text


def is_standard_output(out: PathLike | None) -> bool:
    return out is None or str(out) in ("-", "/dev/stdout")


class StandardOutput:
    def __init__(self, output_format: OutputFormat | None = None) -> None:
        self._format = output_format or OutputFormat(".csv", "")

    def write_table(self, table: OutputTable) -> None:
        self._format.write_text(table, sys.stdout)


class OutputFile:
    """A file to write. Construction validates `path`, so that it fails before slow work."""

    def __init__(
        self,
        path: Path,
        workspace: Workspace,
        input_paths: Iterable[Path],
        output_format: OutputFormat | None = None,
    ) -> None:
        self._path = path
        self._workspace = workspace
        self._format = output_format or OutputFormat.from_path(path)
        if path.is_dir():
            raise HarnessError(f"--out {path} is a directory. Expected a file path.")
        self._is_stream = path.exists() and not path.is_file()
        if not self._is_stream:
            self._check_not_input(input_paths)
            check_not_reserved(path, workspace)
            self._check_replaceable()

    def write_table(self, table: OutputTable) -> None:
        with write_atomically(self._path) as temporary_path:
            self._format.write_table(table, temporary_path)
            if self._is_stream:
                return
            self._check_replaceable()  # the file may have changed since construction
            output_checksum = hash_file(temporary_path, "sha256")
        try:
            write_text(self._get_checksum_path(), output_checksum)
        except HarnessError as error:  # a read-only workspace can still predict
            print_warning(f"{error} A later command will refuse to replace {self._path}.")

    def _check_not_input(self, input_paths: Iterable[Path]) -> None:
        for input_path in (*input_paths, *_iterate_task_paths(self._workspace)):
            if _is_same_file(self._path, input_path):
                raise HarnessError(
                    f"--out {self._path} would overwrite the input file {input_path}. "
                    "Choose another path."
                )

    def _check_replaceable(self) -> None:
        if not self._path.exists() or self._path.stat().st_size == 0:
            return
        checksum_path = self._get_checksum_path()
        expected = checksum_path.read_text(errors="replace") if checksum_path.exists() else None
        if expected is None or hash_file(self._path, "sha256") != expected:
            raise HarnessError(
                f"--out would overwrite {self._path}, which is not an unmodified output of this "
                "workspace. Delete the file, or choose another path."
            )

    def _get_checksum_path(self) -> Path:
        """A path inside the workspace is keyed relative to it, so that the workspace can move."""
        path, root = self._path.resolve(), self._workspace.root
        key = path.relative_to(root) if path.is_relative_to(root) else path
        return self._workspace.private_directory / "outputs" / f"{hash_json(key.as_posix())}.sha256"


def prepare_output(
    out: PathLike | None,
    workspace: Workspace,
    input_paths: Iterable[Path] = (),
    output_format: OutputFormat | None = None,
) -> StandardOutput | OutputFile:
    """Validate `out`. `input_paths` are the command's inputs other than the tasks' files."""
    if out is None or is_standard_output(out):
        return StandardOutput(output_format)
    return OutputFile(Path(out).expanduser(), workspace, input_paths, output_format)


def check_not_reserved(path: Path, workspace: Workspace) -> None:
    """Reject a path in a directory whose files, even new ones, the harness reads as data."""
    if path.resolve().is_relative_to(workspace.error_reports.resolve()):
        return
    for directory in (
        workspace.private_directory,
        workspace.mlflow,
        *filter(Path.is_dir, workspace.results.glob("*")),
        workspace.data_dir / "vectors",
        workspace.data_dir / "corpora",
    ):
        if path.resolve().is_relative_to(directory.resolve()):
            raise HarnessError(
                f"--out {path} is inside {directory}, which the harness reads. Choose another path."
            )


def _iterate_task_paths(workspace: Workspace) -> Iterator[Path]:
    for entry in registry.discover_tasks(workspace).values():
        with suppress(HarnessError):  # the checksum check still protects an invalid task's files
            yield from TaskFile.from_path(entry.path, workspace).paths
    yield from iter_extra_data_paths(workspace)


def _is_same_file(first: Path, second: Path) -> bool:
    """Follows symbolic links, detects hard links, and accepts paths that do not exist."""
    try:
        return first.samefile(second)
    except OSError:
        return first.resolve() == second.resolve()
