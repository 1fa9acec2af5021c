"""Gives a task's rows the labels that separate files hold, and applies filters to labels."""

from collections.abc import Sequence

from harness.datasets.labels.files import LabelFile
from harness.datasets.labels.names import index_labels, is_marker, normalize_label, remove_markers
from harness.datasets.rows import (
    DatasetRow,
    LabelFields,
    SourceTable,
    list_filter_columns,
    matches_filters,
    merge_repeated_rows,
)
from harness.datasets.task_file import TaskFile, TaskSpec, to_columns
from harness.tables.layout import Column
from harness.utils.errors import HarnessError

_INAPPLICABLE_LABELS = ("", "NONE", "NULL")
"""What gold files give the texts that an upper level of a hierarchy rules out."""


class LabelJoiner:
    """Joins labels to rows. `label_tables` keeps the file that was read for each split."""

    def __init__(self, file: TaskFile) -> None:
        self._file = file
        self._spec = file.spec
        self.label_tables: dict[str, SourceTable] = {}

    def join_training_labels(
        self, rows: list[DatasetRow], allows_repeats: bool
    ) -> list[DatasetRow]:
        """Label and filter the rows outside the test split, and clear the test placeholders.

        With `allows_repeats`, a text gets a row for each of its rows in a label file.
        """
        spec = self._spec
        for split in filter(spec.get_label_source, ("train", "validation")):
            rows = self._join_file(
                rows, [row.source == split for row in rows], split, allows_repeats
            )
        if {row.label for row in rows if row.source == "test"} == {spec.test_placeholder}:
            rows = [row._replace(label="") if row.source == "test" else row for row in rows]
        return filter_labels(rows, spec, is_test=False)

    def join_test_labels(
        self, rows: list[DatasetRow], labels: Sequence[str], source_tables: Sequence[SourceTable]
    ) -> list[DatasetRow]:
        """Label the test rows, and deselect those whose gold labels put them outside the task."""
        spec = self._spec
        if spec.test_labels:
            mask = [row.split == "test" for row in rows]
            rows = self._join_file(rows, mask, "test", spec.merges_rows)
        if spec.test_labels and spec.merges_rows:
            test_rows = merge_repeated_rows([row for row in rows if row.split == "test"])
            rows = [*(row for row in rows if row.split != "test"), *test_rows]
        if not has_test_labels(rows, labels):
            return [row._replace(label="") if row.split == "test" else row for row in rows]
        # If a test file lacks a filter's column, only its labels show which rows to leave out.
        tables = [item.table for item in source_tables if item.split == "test"]
        columns = list_filter_columns(spec, on_label=False)
        inapplicable_labels = []
        if not all(table.has_column(column) for table in tables for column in columns):
            inapplicable_labels = list(_INAPPLICABLE_LABELS)
            if spec.task_type == "single_label":
                inapplicable_labels += (
                    x.label for x in rows if x.split != "test" and not x.is_selected
                )
        keys = index_labels(inapplicable_labels).keys() - index_labels(labels)
        return [
            row._replace(is_selected=False)
            if row.split == "test"
            and (normalize_label(row.label) in keys or is_marker(row.label, labels))
            else row
            for row in filter_labels(rows, spec, is_test=True)
        ]

    def _join_file(
        self, rows: list[DatasetRow], mask: list[bool], split: str, allows_repeats: bool
    ) -> list[DatasetRow]:
        spec, source = self._spec, self._spec.get_label_source(split)
        assert source
        split_rows = [row for row, is_joined in zip(rows, mask, strict=True) if is_joined]
        if not (selected_ids := {row.id for row in split_rows if row.is_selected}):
            raise HarnessError(
                f"{self._file.path} has {split} labels but no texts. Add them with --{split}."
            )
        path, ids = self._file.locate_source(source), [row.id for row in split_rows]
        file = LabelFile(path, source, spec, ids, spec.labels)
        id_column, label_columns = _find_columns(file, spec, split)
        if id_column is not None and not all(row.has_id for row in split_rows):
            raise HarnessError(
                f"{split_rows[0].path}: labels are joined by id, so name the id column (--id)."
            )
        filter_columns = list(filter(file.has_name, list_filter_columns(spec, on_label=False)))
        columns = [*label_columns.present, *filter_columns]
        matches, problems = file.match_rows(id_column, columns, set(ids) - selected_ids)
        file.check_problems(
            problems | ({"repeated ids": []} if allows_repeats else {}),
            f"It needs a row for each of the {len(selected_ids):,} ids.",
        )
        used_columns = (*columns, *([] if id_column is None else [id_column]))
        self.label_tables[split] = SourceTable(split, source, file.table, id_column, used_columns)
        joined, pending_matches = [], iter(matches)
        for row, is_joined in zip(rows, mask, strict=True):
            label_rows = next(pending_matches) if is_joined else []
            joined += [
                row._replace(
                    label=label_columns.merge_cells(cells),
                    label_origin=(path, line),
                    is_selected=matches_filters({x: cells[x] for x in filter_columns}, spec),
                )
                for line, cells in label_rows
                if row.is_selected
            ] or [row]
        return joined


def _find_columns(file: LabelFile, spec: TaskSpec, split: str) -> tuple[Column | None, LabelFields]:
    """A file that names none of the label columns has as many of them, after its ids."""
    source = spec.get_label_source(split)
    assert source
    options: list[Sequence[Column | None]] = [spec.label_columns, ["label"]]
    options += [
        [spec.submission.get_column_name("label")],
        () if spec.has_class_cells else spec.labels,
    ]
    id_column, columns = file.find_label_columns(options, list_text_and_filter_columns(spec))
    names = None
    if source.label is not None:
        columns = list(to_columns(source.label))
    elif isinstance(columns[0], int):
        columns = columns[: len(spec.label_columns)]
        names = None if file.table.names else list(map(str, spec.label_columns))
    id_column = id_column if source.id is None else source.id
    return id_column, LabelFields.from_table(file.table, columns, names)


def list_text_and_filter_columns(spec: TaskSpec) -> list[Column]:
    return [*to_columns(spec.text), *list_filter_columns(spec, on_label=False)]


def has_test_labels(rows: Sequence[DatasetRow], labels: Sequence[str]) -> bool:
    return any(
        row.label and not is_marker(row.label, labels) for row in rows if row.split == "test"
    )


def filter_labels(rows: list[DatasetRow], spec: TaskSpec, is_test: bool) -> list[DatasetRow]:
    """Deselect the test rows, or the others, that fail a label filter.

    Outside the test split, a row with a marker for no label is deselected too.
    """
    columns = [] if is_test and spec.merges_rows else list_filter_columns(spec, on_label=True)
    cells = {row.label for row in rows if (row.split == "test") == is_test}
    kept = {x for x in cells if matches_filters(dict.fromkeys(columns, x), spec)}
    if not is_test:
        labelled = set(remove_markers(cells))
        kept = {x for x in kept if x in labelled or not is_marker(x, spec.labels)}
    return [
        row
        if (row.split == "test") != is_test or row.label in kept
        else row._replace(is_selected=False)
        for row in rows
    ]
