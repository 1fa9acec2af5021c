"""`task add`: applies the arguments, reads the rows, infers the rest, validates, and writes."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from harness.datasets.authoring import checks, inference
from harness.datasets.authoring.arguments import LABEL_KEYS, TaskArguments
from harness.datasets.authoring.samples import read_submission_format
from harness.datasets.authoring.sources import describe_sources, list_label_file_columns
from harness.datasets.authoring.task_document import format_document, format_source_path
from harness.datasets.dataframes import StagedFrame, generate_file_name, has_test_labels
from harness.datasets.labels.inference import LabelRequest
from harness.datasets.labels.joins import LabelJoiner
from harness.datasets.labels.names import MARKERS
from harness.datasets.rows import DatasetRow, open_source, open_sources, read_rows
from harness.datasets.task import Task, load_task
from harness.datasets.task_file import SPLIT_NAMES, TaskFile, TaskSpec
from harness.storage import registry
from harness.storage.downloads import download_missing_files
from harness.storage.workspace import Workspace
from harness.tables.layout import Layout
from harness.tables.reader import open_table
from harness.utils.console import print_message
from harness.utils.errors import HarnessError, format_unknown_name
from harness.utils.files import write_text


class TaskBuilder:
    """A task that is being added or updated. Only `save_task` writes its files.

    Args:
        path: The task file.
        stored: What that file has, if this is an update.
        arguments: What to change.
        workspace: The workspace of `path`.
        staging_directory: A temporary directory for DataFrames.
    """

    def __init__(
        self,
        path: Path,
        stored: TaskSpec | None,
        arguments: TaskArguments,
        workspace: Workspace,
        staging_directory: Path,
    ) -> None:
        self._stored, self._arguments, self._workspace = stored, arguments, workspace
        self._frames: dict[str, StagedFrame] = {}
        sources = {role: self._stage_tables(role, staging_directory) for role in arguments.tables}
        # Opening a table validates all its rows, so each is opened once.
        self._file = TaskFile(
            path, arguments.build_spec(stored, sources), workspace, cache(open_table)
        )

    def build_task(self, sample: tuple[Path, Layout] | None) -> Task:
        """Return the validated task. `sample` is the organiser's sample submission."""
        file, given = self._file, self._arguments.keys
        download_missing_files(file.downloads.values())
        checks.check_sources(file, self._stored, given)
        spec = self._infer_spec(self._describe_files())
        task = load_task(file.with_spec(spec))
        checks.check_arguments(task, self._arguments, self._frames)
        if spec.scorer and "scorer" in given:
            direction = {"lower_is_better": inference.is_lower_better(task)}
            spec = spec.update_fields(scorer=spec.scorer.model_copy(update=direction))
        if sample:
            draft_path = file.path.with_name(f"_{file.name}-submission.toml")
            spec = spec.update_fields(submission=read_submission_format(*sample, task, draft_path))
        self._file = file.with_spec(spec)
        target_type = replace(task.target_type, scorer=self._file.read_scorer())
        spec = spec.model_copy(update={"label_format": task.spec.label_format})
        return replace(task, spec=spec, target_type=target_type)

    def save_task(self, task: Task) -> Task:
        """Write the files of the `task` that `build_task` returned, and return it as stored."""
        path, workspace = self._file.path, self._workspace
        if (TaskFile.from_path(path, workspace).spec if path.exists() else None) != self._stored:
            raise HarnessError(f"{path} was changed by another process. Run this again.")
        contents, destinations = {}, {}
        for source_table in task.source_tables:
            if frame := self._frames.get(source_table.source.file):
                content = frame.serialize_columns(source_table.columns)
                is_private = has_test_labels(task.spec, source_table)
                parent = workspace.private_directory / "data" if is_private else path.parent
                destination = parent / task.name / generate_file_name(content, is_private)
                contents[destination] = content
                destinations[source_table.source.file] = format_source_path(destination, workspace)
        spec = self._file.spec.move_sources(destinations)
        for destination, content in (
            contents | {path: format_document(path, self._stored, spec)}
        ).items():
            write_text(destination, content)
        return load_task(self._file.with_spec(spec)) if contents else task

    def _stage_tables(self, role: str, directory: Path) -> Any:
        """Return the task file's value for `role`, after writing its DataFrames to `directory`."""
        tables, sources = self._arguments.tables[role], []
        if role not in SPLIT_NAMES and len(tables) > 1:
            raise HarnessError(f"{role} takes one table, not {len(tables)}. Concatenate them.")
        for number, table in enumerate(tables, start=1):
            if isinstance(table, pd.DataFrame):
                path = directory / f"{role} DataFrame {number}.jsonl"
                self._frames[str(path)] = StagedFrame(table, path)
                sources.append({"file": str(path), "from_dataframe": True})
            else:
                layout = self._arguments.layout.model_dump(exclude_none=True)
                sources.append({"file": format_source_path(table, self._workspace)} | layout)
        return sources if role in SPLIT_NAMES else sources[0]

    def _describe_files(self) -> TaskSpec:
        """Return the spec with all that is needed to read the rows."""
        given = self._arguments.keys
        index_names = {name: frame.index_names for name, frame in self._frames.items()}
        spec = describe_sources(self._file, given, index_names)
        if (
            "train_labels" in given
            and len(names := list_label_file_columns(self._file.with_spec(spec))) > 1
        ):
            if "label" in given:
                raise HarnessError(format_unknown_name("column", str(spec.label), names))
            spec = spec.update_fields(label=names)
        if (
            given & {"test", "test_labels"} == {"test"}
            and spec.test_labels
            and self._has_new_test_items(spec)
        ):
            print_message(f"Detaching {spec.test_labels.file}. See --test-labels.")
            spec = spec.update_fields(test_labels=None)
        return spec

    def _infer_spec(self, spec: TaskSpec) -> TaskSpec:
        arguments, stored, given = self._arguments, self._stored, self._arguments.keys
        sibling = stored or self._find_sibling(spec)
        stored_labels = sibling.labels if sibling and "label_format" not in given else ()
        rows, column_names = self._read_rows(spec)
        if given & LABEL_KEYS:
            formats = arguments.list_label_formats(spec)
            request = LabelRequest(
                formats, spec.label_separator, (), column_names, bool(spec.validation)
            )
            spec = inference.infer_label_format(rows, spec, request)
        if not spec.labels:
            spec = inference.infer_task_labels(rows, spec, stored_labels)
        if "test" in given and (placeholder := inference.find_test_placeholder(rows)):
            spec = spec.update_fields(test_placeholder=placeholder)
            print_message(
                f"Every test row has the label {placeholder[:60]!r}, which is taken for a "
                "placeholder. If it is real, delete `test_placeholder` from the task file."
            )
        if not stored:
            return inference.infer_split(rows, spec, sibling)
        # Under `split_version` 1, only the splits in `replaced_splits` are replaced by their files.
        new_splits = [
            x for x in SPLIT_NAMES[1:] if given & {x, "split_column"} and getattr(spec, x)
        ]
        added_splits = [split for split in new_splits if not spec.is_split_replaced(split)]
        if spec.split_column is None and not spec.test_share:
            return spec
        return spec.update_fields(replaced_splits=[*spec.replaced_splits, *added_splits])

    def _read_rows(self, spec: TaskSpec) -> tuple[list[DatasetRow], list[str]]:
        """Return the labelled rows, stratified by the finest columns, and their files' headers."""
        has_only_classes = self._arguments.settings.get("label_format") == "class"
        labels = MARKERS if has_only_classes else self._stored.labels if self._stored else ()
        file = self._file.with_spec(spec.model_copy(update={"labels": tuple(labels)}))
        joiner, source_tables = LabelJoiner(file), open_sources(file)
        spec = spec.model_copy(update={"stratify": inference.list_finest_columns(spec)})
        rows = joiner.join_training_labels(read_rows(spec, source_tables), allows_repeats=True)
        tables = [*source_tables, *joiner.label_tables.values()]
        return rows, [name for item in tables for name in item.table.names]

    def _has_new_test_items(self, spec: TaskSpec) -> bool:
        """Whether the test files differ from the stored ones, or have overwritten them."""
        assert self._stored
        with suppress(HarnessError):  # the old files may have been deleted
            old_rows, new_rows = (
                read_rows(x, [open_source(self._file.with_spec(x), y, "test") for y in x.test])
                for x in (self._stored, spec)
            )
            old_items, new_items = (
                sorted((row.id, row.text, row.label) for row in rows)
                for rows in (old_rows, new_rows)
            )
            old_paths = {row.path for row in old_rows}
            return old_items != new_items or any(row.path in old_paths for row in new_rows)
        return True

    def _find_sibling(self, spec: TaskSpec) -> TaskSpec | None:
        """Return a task of the workspace whose validation split is drawn from the same rows."""
        file = self._file.with_spec(spec)
        tables = [open_source(file, source, "train").table for source in spec.train]
        for name, entry in registry.discover_tasks(self._workspace).items():
            if entry.path.parent != file.path.parent:
                continue
            with suppress(HarnessError):  # an invalid task is not a sibling
                other = TaskFile.from_name(name, self._workspace)
                columns = other.spec.stratify or other.spec.label_columns
                # The strata of other task types are not a column, and cannot be inherited.
                has_strata = other.spec.stratify or other.spec.has_class_cells
                has_columns = all(table.has_column(x) for table in tables for x in columns)
                is_compatible = has_strata and has_columns and spec.stratify in ((), columns)
                if is_compatible and _get_split_inputs(other) == _get_split_inputs(file):
                    return other.spec
        return None


def _get_split_inputs(file: TaskFile) -> tuple[object, ...]:
    spec = file.spec
    paths = set(map(file.locate_source, spec.train))
    return (paths, spec.text, spec.split_column, spec.validation, spec.test_share, spec.group)
