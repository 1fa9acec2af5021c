"""Reads a task's files into rows, marked with their split and the task's filters."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from harness.datasets.labels.cells import merge_label_cells, parse_collection
from harness.datasets.labels.names import MISSING_COLUMN, normalize_label
from harness.datasets.task_file import SPLIT_NAMES, SourceSpec, TaskFile, TaskSpec, to_columns
from harness.tables.cells import remove_zero_fraction
from harness.tables.columns import normalize_text_key
from harness.tables.layout import Column
from harness.tables.table import Table
from harness.text.pairs import join_pair
from harness.utils.errors import HarnessError, format_truncated_list, format_unknown_name

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev", "development"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


class RowOrigin(NamedTuple):
    """Identifies a row in a task's files. Ids may repeat, and two sheets share a path."""

    source_index: int
    """The index of its file in the result of `open_sources`."""
    line: int


class DatasetRow(NamedTuple):
    path: Path
    origin: RowOrigin
    id: str
    has_id: bool
    """False if `id` is its row number."""
    text: str
    label: str
    """Empty if the row has none."""
    source: str
    """The split of its source file: train, validation or test."""
    split: str
    stratum: tuple[str | None, ...]
    """None stands for its label, which another file may hold."""
    is_selected: bool
    """Whether it passes the filters. Label filters are applied after labels are joined."""
    group: str = ""
    label_origin: tuple[Path, int] | None = None
    """The path and line of its label, if another file holds that."""

    @property
    def label_location(self) -> str:
        path, line = self.label_origin or (self.path, self.origin.line)
        return f"{path}, line {line}"

    def describe_label(self, problem: str) -> str:
        return f"{self.label_location}: the label {self.label[:60]!r} {problem}"


@dataclass(frozen=True)
class SourceTable:
    """One of a task's files, opened, with the columns that the task reads from it."""

    split: str
    source: SourceSpec
    table: Table
    id_column: Column | None
    """None if the rows are numbered."""
    columns: tuple[Column, ...]


class LabelFields(NamedTuple):
    """The label columns of one file, which may lack some of the task's."""

    names: Sequence[str]
    columns: Sequence[Column]
    present: list[Column]

    @classmethod
    def from_table(
        cls, table: Table, columns: Sequence[Column], names: Sequence[str] | None = None
    ) -> Self:
        present = list(filter(table.has_column, columns))
        headers = [table.get_column_name(x) if x in present else str(x) for x in columns]
        return cls(names or headers, columns, present)

    def merge_cells(self, cells: Mapping[Column, str]) -> str:
        values = [cells.get(column, MISSING_COLUMN) for column in self.columns]
        return merge_label_cells(self.names, values) if self.present else ""


def get_columns(spec: TaskSpec, source: SourceSpec, key: str) -> tuple[Column, ...]:
    """The columns that `source`, or else `spec`, names for `key`: "id", "text" or "label"."""
    columns = (getattr(source, key), getattr(spec, key))
    return next((to_columns(column) for column in columns if column is not None), ())


def _get_label_columns(spec: TaskSpec, source: SourceSpec, split: str) -> tuple[Column, ...]:
    """A test file's labels may be read although gold labels replace them, to filter its rows."""
    has_label_file = split != "test" and spec.get_label_source(split)
    return () if has_label_file else get_columns(spec, source, "label")


def list_columns(spec: TaskSpec, source: SourceSpec, split: str) -> list[Column]:
    """The columns other than the id that `spec` reads from a file of `split`, text first."""
    label_columns = _get_label_columns(spec, source, split)
    others: list[Column | None] = [*spec.where, *spec.where_not]
    if split == "train":
        others += [spec.split_column, spec.group, *spec.stratify]
    others = [column for column in others if label_columns or not is_label(column, spec)]
    columns = [*get_columns(spec, source, "text"), *label_columns, *others]
    return [column for column in dict.fromkeys(columns) if column is not None]


def open_source(file: TaskFile, source: SourceSpec, split: str) -> SourceTable:
    """Open a file. Its ids are in the declared column if it has that, or else in `id`."""
    spec = file.spec
    columns, labels = list_columns(spec, source, split), get_columns(spec, source, "label")
    # A test set may come without labels, and already filtered.
    required = list(get_columns(spec, source, "text") if split == "test" else columns)
    if labels[0] not in required and source.header is None and isinstance(labels[0], int):
        # Header detection needs labels, so this file inherits the training file's setting.
        source = source.model_copy(update={"header": spec.train[0].header})
    id_columns = get_columns(spec, source, "id")
    # A file may lack the task's id column, and some of several label columns.
    optional = [*(id_columns if source.id is None else ()), *(labels if len(labels) > 1 else ())]
    names = tuple(column for column in optional if isinstance(column, str))
    required = [column for column in (*required, *id_columns) if column not in names]
    path = file.locate_source(source)
    table = file.open_table(path, tuple(required), source, label=labels[0], known_names=names)
    id_column = next(filter(table.has_column, (*id_columns, "id")), None)
    used_columns = [column for column in (*columns, spec.group, id_column) if column is not None]
    present_columns = tuple(filter(table.has_column, dict.fromkeys(used_columns)))
    return SourceTable(split, source, table, id_column, present_columns)


def open_sources(file: TaskFile) -> list[SourceTable]:
    """Open the training, validation and test files, in that order."""
    spec = file.spec
    tables = [open_source(file, x, split) for split in SPLIT_NAMES for x in getattr(spec, split)]
    for item in tables:
        columns = () if item.split == "test" else _get_label_columns(spec, item.source, item.split)
        has_labels = any(map(item.table.has_column, columns))
        for column in columns:
            if not (has_labels and any(other.table.has_column(column) for other in tables)):
                item.table.get_column_name(column)  # raises, with the closest name
    return tables


def check_id_columns(spec: TaskSpec, source_tables: Sequence[SourceTable]) -> None:
    """Require `spec.id` in some file, and in a test file unless that cannot have other ids."""
    if spec.id is None:
        return
    if not any(item.table.has_column(spec.id) or item.source.id for item in source_tables):
        raise build_missing_id_error(spec, source_tables)
    for item in source_tables:
        if item.split == "test" and item.id_column is None and item.table.width > len(item.columns):
            raise build_missing_id_error(spec, [item])


def build_missing_id_error(spec: TaskSpec, source_tables: Sequence[SourceTable]) -> HarnessError:
    paths = format_truncated_list(item.table.path for item in source_tables)
    names = [name for item in source_tables for name in item.table.names]
    message = format_unknown_name("column", str(spec.id), names)
    return HarnessError(f"{paths}: {message} Name the id column with --id.")


def read_rows(spec: TaskSpec, source_tables: Iterable[SourceTable]) -> list[DatasetRow]:
    """Concatenate the files' rows. Row numbers continue across the files of one split."""
    row_counts: Counter[str] = Counter()
    rows: list[DatasetRow] = []
    for index, source_table in enumerate(source_tables):
        file_rows = list(_iter_rows(spec, source_table, index, row_counts[source_table.split] + 1))
        row_counts[source_table.split] += len(file_rows)
        rows += file_rows
    return rows


def _iter_rows(
    spec: TaskSpec, source_table: SourceTable, source_index: int, first_number: int
) -> Iterator[DatasetRow]:
    source, split, table = source_table.source, source_table.split, source_table.table
    columns, id_column = source_table.columns, source_table.id_column
    text_columns = get_columns(spec, source, "text")
    label_fields = LabelFields.from_table(table, _get_label_columns(spec, source, split))
    filter_columns = [x for x in list_filter_columns(spec, on_label=False) if x in columns]
    strata = [None if is_label(column, spec) else column for column in spec.stratify] or [None]
    split_column = spec.split_column if split == "train" else None
    # Rounded ids are harmless unless they are submitted, or joined to labels.
    may_have_test_rows = split == "test" or spec.split_column is not None or spec.test_share > 0
    has_exact_ids = may_have_test_rows or spec.get_label_source(split) is not None
    exact_id_column = id_column if has_exact_ids else None
    rows = table.iter_rows(columns, id_column=exact_id_column, text_columns=text_columns)
    for number, (line, values) in enumerate(rows, first_number):
        cells = dict(zip(columns, values, strict=True))
        texts = [cells[column] for column in text_columns]
        row_id = str(number) if id_column is None else cells[id_column].strip()
        yield DatasetRow(
            path=table.path,
            origin=RowOrigin(source_index, line),
            id=row_id if has_exact_ids else remove_zero_fraction(row_id),
            has_id=id_column is not None,
            text=join_pair(*texts) if len(texts) == 2 else texts[0].strip(),
            label=label_fields.merge_cells(cells),
            source=split,
            split=split if split_column is None else _parse_split(cells[split_column], table, line),
            stratum=tuple(None if x is None else normalize_label(cells.get(x, "")) for x in strata),
            is_selected=not filter_columns
            or matches_filters({column: cells[column] for column in filter_columns}, spec),
            group="" if spec.group is None else normalize_label(cells.get(spec.group, "")),
        )


def _parse_split(cell: str, table: Table, line: int) -> str:
    if normalize_text_key(cell) not in SPLIT_WORDS:
        raise HarnessError(
            f"{table.path}, line {line}: {cell!r} is not a split. "
            f"Use one of {format_truncated_list(SPLIT_WORDS, 20)}."
        )
    return SPLIT_WORDS[normalize_text_key(cell)]


def merge_repeated_rows(rows: Sequence[DatasetRow]) -> list[DatasetRow]:
    """Merge the selected rows of each item into its first, with a list of their labels.

    An item is an id and a text or, if no id repeats, a text. Other rows are dropped.
    """
    rows = [row for row in rows if row.is_selected]
    has_repeated_ids = len({(row.source, row.id) for row in rows}) < len(rows)
    items: dict[object, list[DatasetRow]] = {}
    for row in rows:
        item_id = row.id if has_repeated_ids or not row.label else None
        items.setdefault((row.source, row.split, item_id, normalize_text_key(row.text)), []).append(
            row
        )
    merged = []
    for item_rows in items.values():
        labels = [row.label for row in item_rows if row.label]
        votes = [{"label": parse_collection(x)} if parse_collection(x) else x for x in labels]
        label = json.dumps(votes, ensure_ascii=False) if votes else ""
        merged.append(item_rows[0]._replace(label=label))
    return merged


def is_label(column: Column | None, spec: TaskSpec) -> bool:
    return normalize_text_key(str(column)) == normalize_text_key(str(spec.label))


def list_filter_columns(spec: TaskSpec, on_label: bool) -> list[Column]:
    return [x for x in (*spec.where, *spec.where_not) if is_label(x, spec) == on_label]


def matches_filters(cells: Mapping[Column, str], spec: TaskSpec) -> bool:
    return all(
        (normalize_label(cells[column]) in map(normalize_label, values)) == expected
        for filters, expected in ((spec.where, True), (spec.where_not, False))
        for column, values in filters.items()
        if column in cells
    )
