"""Labelled rows from outside a task, which a variant adds to the training split."""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from harness.datasets.held_out import HeldOutItems
from harness.datasets.hierarchy import load_levels
from harness.datasets.labels.joins import filter_labels
from harness.datasets.labels.targets import encode_targets
from harness.datasets.rows import (
    DatasetRow,
    get_columns,
    merge_repeated_rows,
    open_source,
    read_rows,
)
from harness.datasets.task import Split, Task
from harness.datasets.task_file import TaskFile
from harness.storage.workspace import Workspace
from harness.utils.errors import HarnessError, format_truncated_list
from harness.utils.files import hash_json
from harness.utils.serialization import StrictModel, VersionedDocument, read_json, write_json

_DIRECTORY_NAME = "extra-data"


class ExtraDataReference(StrictModel, frozen=True):
    """Identifies extra rows in a record or a saved model. It has no text and no absolute path."""

    files: tuple[str, ...]
    """Each file's path in the workspace, or the name of a file outside it."""
    checksum: str
    """A hash of the rows that were read."""
    fingerprint: str
    """A hash of the rows that remained after the held-out ones were removed."""
    row_count: int
    removed_count: int


class ExtraData(VersionedDocument, frozen=True):
    """The rows that remained. A private copy lets later commands use exactly these."""

    reference: ExtraDataReference
    paths: list[Path]
    """Relative to the workspace, or absolute for a file outside it."""
    texts: list[str]
    targets: list[int] | list[list[bool]] | list[list[int]] | list[list[float]]
    groups: list[str] = []
    """Empty unless the task and a file have the group column."""

    def append_to(self, split: Split) -> Split:
        """Return `split` followed by these rows, which have no id."""
        blanks = [""] * len(self.texts)
        targets = np.concatenate([split.targets, np.array(self.targets)])
        groups = [*split.groups, *(self.groups or blanks)] if split.groups else ()
        return Split(split.ids + blanks, split.texts + self.texts, targets, groups=groups)

    def save_copy(self, task: str, workspace: Workspace) -> None:
        write_json(_get_copy_path(self.reference, task, workspace), self)


def read_extra_data(paths: Sequence[Path], task: Task, workspace: Workspace) -> ExtraData:
    """Read labelled files, and remove each row whose text, pair or group is held out.

    Args:
        paths: Files with the text and label columns of the task's training file.
        task: Gives the columns, labels, row filters and held-out items.
        workspace: Has the task's file.

    Raises:
        HarnessError: A file is unreadable or has an unknown label, or no row remains.
    """
    paths = list(dict.fromkeys(path.parent.resolve() / path.name for path in paths))
    task_file = TaskFile.from_name(task.name, workspace)
    rows = [row for path in paths for row in _read_selected_rows(path, task_file)]
    row_targets = encode_targets(rows, task.spec, task.labels).tolist()
    texts = [row.text for row in rows]
    groups = [row.group for row in rows] if any(row.group for row in rows) else []
    examples = list(zip(texts, row_targets, *filter(None, [groups]), strict=True))
    mask = _mask_held_out_rows(texts, groups, task, workspace)
    is_kept = [not is_held_out for is_held_out in mask]
    remaining = list(compress(examples, is_kept))
    if not remaining:
        raise HarnessError(
            f"extra_train adds no row to task {task.name}: {format_truncated_list(paths)} has "
            f"{len(examples):,} rows that pass the task's filters, and none whose text and group "
            "are outside the validation and test sets."
        )
    root = workspace.root
    paths = [path.relative_to(root) if path.is_relative_to(root) else path for path in paths]
    reference = ExtraDataReference(
        files=tuple(path.name if path.is_absolute() else path.as_posix() for path in paths),
        checksum=hash_json(examples),
        fingerprint=hash_json(remaining),
        row_count=len(remaining),
        removed_count=len(examples) - len(remaining),
    )
    return ExtraData(
        reference=reference,
        paths=paths,
        texts=list(compress(texts, is_kept)),
        targets=list(compress(row_targets, is_kept)),
        groups=list(compress(groups, is_kept)),
    )


def restore_extra_data(
    reference: ExtraDataReference, task: Task, workspace: Workspace
) -> ExtraData:
    """Return exactly the rows of `reference`, from their private copy or else from the files."""
    if (copy_path := _get_copy_path(reference, task.name, workspace)).exists():
        return read_json(ExtraData, copy_path)
    paths = [workspace.root / file for file in reference.files]
    if all(path.is_file() for path in paths):
        extra_data = read_extra_data(paths, task, workspace)
        if extra_data.reference.fingerprint == reference.fingerprint:
            return extra_data
    raise HarnessError(
        f"The {reference.row_count:,} extra training rows from {format_truncated_list(paths)} are "
        "missing or have changed. Restore the files, or repeat the sweep with --extra-train."
    )


def count_held_out_rows(extra_data: ExtraData, task: Task, workspace: Workspace) -> int:
    """Count the rows that have become held out since they were read."""
    return sum(_mask_held_out_rows(extra_data.texts, extra_data.groups, task, workspace))


def iter_extra_data_paths(workspace: Workspace) -> Iterator[Path]:
    """Yield each file that a sweep in `workspace` has read extra rows from."""
    for copy_path in workspace.private_directory.glob(f"tasks/*/{_DIRECTORY_NAME}/*.json"):
        yield from (workspace.root / path for path in read_json(ExtraData, copy_path).paths)


def _mask_held_out_rows(
    texts: Sequence[str], groups: Sequence[str], task: Task, workspace: Workspace
) -> list[bool]:
    return HeldOutItems.from_tasks(load_levels(task, workspace)).mask_rows(texts, groups)


def _get_copy_path(reference: ExtraDataReference, task: str, workspace: Workspace) -> Path:
    key = hash_json(reference.files, reference.fingerprint)
    return workspace.get_task_directory(task) / _DIRECTORY_NAME / f"{key}.json"


def _read_selected_rows(path: Path, task_file: TaskFile) -> list[DatasetRow]:
    spec = task_file.spec
    changes = {"file": str(path), "id": None, "from_dataframe": False}
    source = spec.train[0].model_copy(update=changes)
    # Like a test file, it needs none of the columns that only split or filter the training file.
    source_table = open_source(task_file, source, "test")
    if set(label_columns := get_columns(spec, source, "label")).isdisjoint(source_table.columns):
        raise HarnessError(f"{path} lacks the task's label column {label_columns[0]!r}.")
    rows = [row._replace(split="train") for row in read_rows(spec, [source_table])]
    rows = [row for row in filter_labels(rows, spec, is_test=False) if row.is_selected]
    return merge_repeated_rows(rows) if spec.merges_rows else rows
