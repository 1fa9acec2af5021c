"""Reads a task's files into rows, marked with their split and the task's filters."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.datasets.labels import merge_label_cells, normalize_label
from harness.datasets.task_file import SPLIT_NAMES, SourceSpec, TaskFile, TaskSpec, to_columns
from harness.tables.cells import remove_zero_fraction
from harness.tables.columns import MissingColumnError, normalize_text_key
from harness.tables.layout import Column
from harness.tables.table import Table
from harness.text.pairs import join_pair
from harness.utils.errors import HarnessError, format_truncated_list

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
    text: str
    label: str
    """Empty if the row has none."""
    source: str
    """The split of its source file: train, validation or test."""
    split: str
    stratum: tuple[str | None, ...]
    """None stands for its label, which another file may hold."""
    is_selected: bool
    """Whether it passes the filters. Label filters are applied after gold labels are joined."""
    group: str = ""
    label_origin: tuple[Path, int] | None = None
    """The path and line of its label, if another file holds that."""

    @property
    def label_location(self) -> str:
        path, line = self.label_origin or (self.path, self.origin.line)
        return f"{path}, line {line}"


@dataclass(frozen=True)
class SourceTable:
    """One of a task's files, opened, with the columns that the task reads from it."""

    split: str
    source: SourceSpec
    table: Table
    id_column: Column | None
    """None if the rows are numbered."""
    columns: tuple[Column, ...]

    def contains_row(self, row: DatasetRow) -> bool:
        return row.source == self.split and row.path == self.table.path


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
    columns = list_columns(spec, source, split)
    # A test set may come without labels, and already filtered.
    required_columns = get_columns(spec, source, "text") if split == "test" else columns
    table = _open_table(file, source, list(required_columns))
    if spec.group is not None:
        columns.append(spec.group)
    id_candidates = (*get_columns(spec, source, "id"), "id")
    id_column = next(filter(table.has_column, id_candidates), None)
    if id_column is not None:
        columns.append(id_column)
    present_columns = tuple(filter(table.has_column, dict.fromkeys(columns)))
    return SourceTable(split, source, table, id_column, present_columns)


def _open_table(file: TaskFile, source: SourceSpec, required_columns: list[Column]) -> Table:
    spec = file.spec
    path = file.locate_source(source)
    label = get_columns(spec, source, "label")[0]
    if label not in required_columns and source.header is None and not isinstance(label, str):
        # Header detection needs labels, so this file inherits the training file's setting.
        source = source.model_copy(update={"header": spec.train[0].header})
    for id_column in get_columns(spec, source, "id"):
        # A column name that is declared for the whole task may be absent from some of its files.
        is_optional = source.id is None and isinstance(id_column, str)
        with suppress(MissingColumnError) if is_optional else nullcontext():
            return file.open_table(path, (*required_columns, id_column), source, label=label)
    return file.open_table(path, tuple(required_columns), source, label=label)


def open_sources(file: TaskFile) -> list[SourceTable]:
    """Open the training, validation and test files, in that order."""
    return [
        open_source(file, source, split)
        for split in SPLIT_NAMES
        for source in getattr(file.spec, split)
    ]


def read_rows(spec: TaskSpec, source_tables: Iterable[SourceTable]) -> list[DatasetRow]:
    """Concatenate the files' rows. Row numbers continue across the files of one split."""
    row_counts: Counter[str] = Counter()
    rows = []
    for source_index, source_table in enumerate(source_tables):
        parser = _RowParser(spec, source_table)
        for line, cells in parser.iter_cells():
            row_counts[source_table.split] += 1
            row_number = row_counts[source_table.split]
            rows.append(parser.parse_row(RowOrigin(source_index, line), row_number, cells))
    return rows


class _RowParser:
    def __init__(self, spec: TaskSpec, source_table: SourceTable) -> None:
        self._spec = spec
        self._source_table = source_table
        source, split, table = source_table.source, source_table.split, source_table.table
        self._text_columns = get_columns(spec, source, "text")
        label_columns = _get_label_columns(spec, source, split)
        has_labels = any(map(table.has_column, label_columns))
        self._label_columns = label_columns if has_labels else ()
        # A file that has only some of the label columns is refused here.
        self._label_names = [table.get_column_name(column) for column in self._label_columns]
        # Rounded ids are harmless unless they are submitted, or joined to labels.
        may_have_test_rows = split == "test" or spec.split_column is not None or spec.test_share > 0
        self._has_exact_ids = may_have_test_rows or spec.get_label_source(split) is not None
        self._filter_columns = [
            column
            for column in (*spec.where, *spec.where_not)
            if column in source_table.columns and not is_label(column, spec)
        ]
        self._stratum_columns = [
            None if column is None or is_label(column, spec) else column
            for column in (spec.stratify or (None,) if split == "train" else ())
        ]

    def iter_cells(self) -> Iterator[tuple[int, dict[Column, str]]]:
        spec, source_table = self._spec, self._source_table
        has_class = self._label_columns and spec.task_type == "single_label"
        rows = source_table.table.iter_rows(
            source_table.columns,
            id_column=source_table.id_column if self._has_exact_ids else None,
            text_columns=self._text_columns,
            label_column=self._label_columns[0] if has_class else None,
        )
        return ((line, dict(zip(source_table.columns, row, strict=True))) for line, row in rows)

    def parse_row(self, origin: RowOrigin, row_number: int, cells: dict[Column, str]) -> DatasetRow:
        spec, source_table = self._spec, self._source_table
        path, split, id_column = source_table.table.path, source_table.split, source_table.id_column
        stratum = [None if c is None else normalize_label(cells[c]) for c in self._stratum_columns]
        if split == "train" and spec.split_column is not None:
            split = _parse_split_name(cells[spec.split_column], path, origin.line)
        texts = [cells[column] for column in self._text_columns]
        row_id = str(row_number) if id_column is None else cells[id_column].strip()
        return DatasetRow(
            path=path,
            origin=origin,
            id=row_id if self._has_exact_ids else remove_zero_fraction(row_id),
            text=join_pair(*texts) if len(texts) == 2 else texts[0].strip(),
            label=merge_label_cells(self._label_names, [cells[c] for c in self._label_columns]),
            source=source_table.split,
            split=split,
            stratum=tuple(stratum),
            is_selected=not self._filter_columns
            or matches_filters({c: cells[c] for c in self._filter_columns}, spec),
            group="" if spec.group is None else normalize_label(cells.get(spec.group, "")),
        )


def _parse_split_name(cell: str, path: Path, line: int) -> str:
    if normalize_text_key(cell) not in SPLIT_WORDS:
        raise HarnessError(
            f"{path}, line {line}: {cell!r} is not a split. "
            f"Use one of {format_truncated_list(SPLIT_WORDS, 20)}."
        )
    return SPLIT_WORDS[normalize_text_key(cell)]


def is_label(column: Column | None, spec: TaskSpec) -> bool:
    return normalize_text_key(str(column)) == normalize_text_key(str(spec.label))


def matches_filters(cells: dict[Column, str], spec: TaskSpec) -> bool:
    return all(
        (normalize_label(cells[column]) in map(normalize_label, values)) == expected
        for filters, expected in ((spec.where, True), (spec.where_not, False))
        for column, values in filters.items()
        if column in cells
    )
