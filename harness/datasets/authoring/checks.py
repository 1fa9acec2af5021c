"""Rejects arguments of `add_task` that would have no effect, or an unintended one."""

import unicodedata
from collections.abc import Collection, Mapping

from harness.datasets.authoring.arguments import RowFilter, TaskArguments
from harness.datasets.dataframes import StagedFrame, is_column_stored
from harness.datasets.labels.names import normalize_label
from harness.datasets.rows import build_missing_id_error, get_columns, is_label, list_columns
from harness.datasets.task import Task
from harness.datasets.task_file import SPLIT_NAMES, TaskFile, TaskSpec
from harness.tables.layout import check_layout_applied
from harness.tables.reader import open_table
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError, format_truncated_list, format_unknown_name


def check_sources(file: TaskFile, stored: TaskSpec | None, given: Collection[str]) -> None:
    """Refuse a repeated file, and an update that needs a column which a DataFrame has lost."""
    spec = file.spec
    for split in SPLIT_NAMES:
        sources = getattr(spec, split)
        paths = list(map(file.locate_source, sources)) if split in given else []
        if duplicates := {path for path in paths if paths.count(path) > 1}:
            raise HarnessError(
                f"--{split} names {format_truncated_list(duplicates)} more than once."
            )
        for source in sources:
            if not stored or split in given or not source.from_dataframe:
                continue
            old_columns = [stored.id, *list_columns(stored, source, split)]
            columns = list_columns(spec, source, split)
            # Ids matter in the files that hold the test rows, and in a task's only files.
            if spec.id is not None and (split == "test" or not spec.test):
                columns.append(spec.id)
            table = open_table(file.locate_source(source), [], source)
            for column in columns:
                if column not in old_columns and not is_column_stored(table, column):
                    raise HarnessError(
                        f"Task {file.name} stores only the columns of its {split} DataFrame that "
                        f"it used, and {column!r} is not one of them. Pass the DataFrame again "
                        f"in this update, as add_task(..., {split}=frame, update=True)."
                    )


def check_arguments(
    task: Task, arguments: TaskArguments, frames: Mapping[str, StagedFrame]
) -> None:
    """Check the loaded `task` against `arguments`. `frames` are its new DataFrames, by file."""
    spec, given = task.spec, arguments.keys
    if "train" in given and "label_format" not in given:
        _check_distinct_labels(task)
    for row_filter in arguments.filters:
        _check_filter(task, row_filter)
    if "stratify" in given and not (spec.test_share or task.has_generated_validation):
        raise HarnessError(
            "--stratify has no effect: the validation split comes from --validation or "
            "--split-column. Remove --stratify."
        )
    if "id" in given and all(item.id_column != spec.id for item in task.source_tables):
        raise build_missing_id_error(spec, task.source_tables)
    if given & {"id", "train", "test"} and (empty_count := task.test.ids.count("")):
        raise HarnessError(
            f"{empty_count:,} test rows have an empty id. Fill them in, or name another column "
            "with --id."
        )
    new_sources = [source for role in arguments.tables for source in spec.list_sources(role)]
    layouts = {}
    for item in task.source_tables:
        if (frame := frames.get(item.source.file)) and item.id_column is not None:
            frame.check_id_precision(item.id_column)
        elif item.source in new_sources and not frame:
            layouts[item.table.path] = item.table.layout
    check_layout_applied(arguments.layout, layouts)
    _warn_of_uneven_splits(task)


def _check_filter(task: Task, row_filter: RowFilter) -> None:
    """Refuse a value that no row has. An exclusion may list some, if another of them matches."""
    spec = task.spec
    is_label_filter = is_label(row_filter.column, spec)
    if row_filter.is_exclusion and is_label_filter and spec.test_labels:
        return  # the value may occur only in the gold labels
    values: set[str] = set()
    for item in task.source_tables:
        labels = (
            item.columns if item in task.label_tables else get_columns(spec, item.source, "label")
        )
        if item.table.has_column(column := labels[0] if is_label_filter else row_filter.column):
            values.update(normalize_label(cell) for _, (cell,) in item.table.iter_rows([column]))
    unmatched = [value for value in row_filter.values if normalize_label(value) not in values]
    for value in filter(str.strip, unmatched):
        message = f"--where, column {row_filter.column!r}: "
        message += format_unknown_name("value", value, sorted(values))
        if not row_filter.is_exclusion or unmatched == row_filter.values:
            raise HarnessError(message)
        print_warning(message)


def _check_distinct_labels(task: Task) -> None:
    """Refuse labels that differ only by a final period or by character width, as typos do."""
    labels_by_key: dict[str, str] = {}
    for label in task.labels:
        key = normalize_label(unicodedata.normalize("NFKC", label).removesuffix("."))
        if labels_by_key.setdefault(key, label) != label:
            raise HarnessError(
                f"The labels {labels_by_key[key]!r} and {label!r} are nearly equal. Correct the "
                f"data or, if they differ, pass --label-format {task.spec.label_format}."
            )


def _warn_of_uneven_splits(task: Task) -> None:
    for name, split in (("validation", task.validation), ("test", task.test)):
        if count := len(set(task.train.groups) & set(split.groups) - {""}):
            print_warning(
                f"The files put {count:,} values of {task.spec.group!r} in both the training "
                f"and the {name} split. --group applies to generated splits and to folds."
            )
    counts = task.target_type.compute_label_frequencies(task.validation.targets)
    if rare_labels := [repr(x) for x, count in zip(task.labels, counts, strict=True) if not count]:
        print_warning(f"No validation text is labelled {format_truncated_list(rare_labels)}.")
