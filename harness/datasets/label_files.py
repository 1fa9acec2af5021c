"""Files of labels, matched to rows by id or by line: gold labels and submissions."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from harness.datasets.annotations import is_collection
from harness.datasets.labels import merge_label_cells, normalize_label
from harness.datasets.submission_format import JSON_FORMATS
from harness.datasets.task_file import SourceSpec, TaskSpec, to_columns
from harness.tables.columns import MissingColumnError
from harness.tables.layout import Column, Layout
from harness.tables.limits import Limits
from harness.tables.reader import open_lines, open_table
from harness.tables.table import MalformedRowError, Table
from harness.tables.writer import unescape_csv_formula
from harness.utils.errors import HarnessError, format_truncated_list

MAX_EXTRA_ROWS = 200_000  # beyond two for each id, as in a double-spaced file

_PREDICTION_COLUMNS = ("prediction", "predictions", "predicted", "pred", "label_pred", "answer")


class LabelRow(NamedTuple):
    line: int
    label: str
    cells: dict[Column, str]
    """The values of those of the requested `extra_columns` that the file has."""


class LabelFile(NamedTuple):
    rows: list[LabelRow | None]
    """One for each requested id. Only an optional id can lack one."""
    layout: Layout
    columns: tuple[Column, ...]
    """The columns that were read."""
    has_ids: bool


class _Selection(NamedTuple):
    table: Table
    id_column: Column | None
    label_columns: tuple[Column, ...]


@dataclass(frozen=True)
class LabelFileReader:
    """Reads one label for each of `ids`.

    The columns are those named like the task's, or else the first two. A file with no ids has a
    row for each of `ids`, in that order.
    """

    spec: TaskSpec
    ids: Sequence[str]
    labels: Sequence[str] = ()
    """The valid labels, if they are known."""
    optional_ids: Collection[str] = frozenset()
    """Ids that may lack a row or have any label. They need not be among `ids`."""
    extra_columns: Sequence[Column] = ()
    allows_missing: bool = False
    """Whether the caller handles missing ids and unknown labels."""
    task_columns: Collection[str] | None = None
    """If the file holds predictions, the headers of the task's own files."""

    def read_file(self, path: Path, layout: Layout) -> LabelFile:
        """Raise `HarnessError` if an id is missing, repeated or unknown, or a label is unknown."""
        selection = self._select_columns(path, layout)
        present_columns = filter(selection.table.has_column, self.extra_columns)
        return self._read_rows(path, selection, {column: column for column in present_columns})

    def read_submission_format(self, path: Path, layout: Layout) -> LabelFile | None:
        """Read a file that has the columns of `spec.submission`, or return None for another.

        The rows' `cells` are keyed by the index of their column in that format.
        """
        columns = self.spec.submission.columns
        if not (columns and (opened := self._open_submission_format(path, layout))):
            return None
        table, id_column, addresses = opened
        labels = tuple(addresses[i] for i in addresses if columns[int(i)].value == "label")
        return self._read_rows(path, _Selection(table, id_column, labels[:1]), addresses)

    def _open_submission_format(
        self, path: Path, layout: Layout
    ) -> tuple[Table, Column | None, dict[Column, Column]] | None:
        """Return the table, its id column, and where it has each of the format's predictions."""
        submission = self.spec.submission
        columns = dict(enumerate(submission.columns))
        id_index = next((index for index in columns if columns[index].value == "id"), None)
        has_names = submission.header or submission.format in (*JSON_FORMATS, "parquet")
        if submission.format == "json_object":
            names = {i: "id" if i == id_index else c.name or "value" for i, c in columns.items()}
        else:
            names = {index: column.name or "" for index, column in columns.items()}
        addresses: dict[Column, Column] = {
            index: (names[index] or index) if has_names else index
            for index, column in columns.items()
            if column.is_prediction or index == id_index
        }
        options: dict[str, Any] = {"header": has_names, "delimiter": submission.cell_delimiter}
        if submission.format == "lines":
            options["quoting"] = False
        options |= layout.model_dump(exclude_none=True)
        try:
            required_columns, limits = list(addresses.values()), self._get_limits(path)
            table = open_table(path, required_columns, Layout(**options), limits=limits)
        except (MissingColumnError, MalformedRowError):
            return None
        id_column = None if id_index is None else addresses.pop(id_index)
        if table.width != len(columns):
            is_predict_output = all(map(table.has_column, self.extra_columns))
            if is_predict_output or not has_names:
                return None
        if has_names and id_column is None:
            id_column = self._find_id_column(table, list(addresses.values()))
        elif not has_names and not self._has_only_data(table, id_column):
            return None
        return table, id_column, addresses

    def _check_unambiguous_predictions(self, path: Path, selection: _Selection) -> None:
        """Refuse predictions beside a column of gold labels, unless their name tells them apart."""
        table, _, label_columns = selection
        if self.task_columns is None or not label_columns:
            return
        name = table.get_column_name(label_columns[0])
        if normalize_label(name) in _PREDICTION_COLUMNS:
            return
        known_names = {*self.task_columns, *map(table.get_column_name, label_columns)}
        known_names |= {column.name or "" for column in self.spec.submission.columns}
        if name == "label":  # as `predict` writes it
            known_names |= set(map(str, self.extra_columns))
        for other in table.names:
            if other not in known_names and self._may_hold_predictions(table, other):
                raise HarnessError(
                    f"{path.name} has both {name!r} and {other!r}. Put the predictions in a "
                    "column called label, and remove any column of gold labels."
                )

    def _may_hold_predictions(self, table: Table, name: str) -> bool:
        if normalize_label(name) in ("label", *_PREDICTION_COLUMNS) or name in self.extra_columns:
            return True
        keys = {normalize_label(cell) for _, (cell,) in table.iter_rows([name])}
        return len(keys) > 1 and keys <= self._label_keys

    def _has_only_data(self, table: Table, id_column: Column | None) -> bool:
        """Whether a table that was read without a header has neither one nor undeclared ids."""
        if id_column is not None:
            return self._parse_id(next(table.iter_rows([id_column]))[1][0]) in self._known_ids
        rows = [cells[0] for _, cells in table.iter_rows([0])]
        tokens = set(re.split(r'[\s,;|"{}]+', " ".join(rows)))  # a line may be a whole row
        has_ids = 2 * len(tokens & self._known_ids - self._label_keys) > len(self.ids)
        return len(rows) <= len(self.ids) and not has_ids

    def _read_rows(
        self, path: Path, selection: _Selection, extra_columns: Mapping[Column, Column]
    ) -> LabelFile:
        """`extra_columns` maps each key of the rows' `cells` to its column."""
        table, id_column, label_columns = selection
        id_columns = () if id_column is None else (id_column,)
        self._check_unambiguous_predictions(path, selection)
        columns = tuple(dict.fromkeys([*id_columns, *label_columns, *extra_columns.values()]))
        names = list(map(table.get_column_name, label_columns))
        ids, rows = [], []
        for line, values in table.iter_rows(columns, id_column=id_column):
            cells = dict(zip(columns, values, strict=True))
            label = merge_label_cells(names, [cells[column] for column in label_columns])
            if self.task_columns is not None and normalize_label(label) not in self._label_keys:
                label = unescape_csv_formula(label)
            ids += [self._parse_id(cells[column]) for column in id_columns]
            rows.append(LabelRow(line, label, {k: cells[c] for k, c in extra_columns.items()}))
        reader = self if label_columns else replace(self, labels=())
        if id_columns:
            return LabelFile(reader._match_ids(path, ids, rows), table.layout, columns, True)
        is_line_file = table.width == 1 and not table.names and self.spec.task_type == "multi_label"
        if is_line_file and len(rows) < len(self.ids) == len(rows) + table.skipped.blank:
            # The table omits trailing blank lines, which are texts with no label.
            rows_by_line = {row.line: row for row in rows}
            blank_cells = dict.fromkeys(extra_columns, "")
            lines = range(1, len(self.ids) + 1)
            rows = [rows_by_line.get(line, LabelRow(line, "", blank_cells)) for line in lines]
        return LabelFile(reader._match_lines(path, rows), table.layout, columns, False)

    def _parse_id(self, cell: str) -> str:
        """Remove the escape that `predict` and `export-texts` add for spreadsheets."""
        row_id = cell.strip()
        return row_id if row_id in self._known_ids else unescape_csv_formula(row_id)

    def _get_limits(self, path: Path) -> Limits:
        return replace(Limits.from_file(path), max_rows=2 * len(self._known_ids) + MAX_EXTRA_ROWS)

    @cached_property
    def _known_ids(self) -> set[str]:
        return {*self.ids, *self.optional_ids}

    @cached_property
    def _label_keys(self) -> set[str]:
        return set(map(normalize_label, self.labels))

    def _select_columns(self, path: Path, layout: Layout) -> _Selection:
        limits = self._get_limits(path)

        def open_columns(id_column: Column | None, label_columns: tuple[Column, ...]) -> _Selection:
            columns = label_columns if id_column is None else (id_column, *label_columns)
            table = open_table(path, columns, layout, is_data=self._is_data, limits=limits)
            return _Selection(table, id_column, label_columns)

        id_names, label_names = _list_candidate_columns(self.spec, layout)
        if self.task_columns is not None:
            label_names += [(name,) for name in _PREDICTION_COLUMNS]
        for id_column, label_columns in product(id_names, label_names):
            with suppress(MissingColumnError):
                return open_columns(id_column, label_columns)
        for label_columns in label_names:
            with suppress(MissingColumnError):
                table = open_columns(None, label_columns).table
                id_index = self._find_id_column(table, label_columns)
                if id_index is not None or table.width == len(label_columns):
                    return _Selection(table, id_index, label_columns)
        # Lines of several labels can look like a table, or like a ragged one.
        has_classes = self.spec.task_type == "single_label"
        with suppress(MissingColumnError, *([] if has_classes else [MalformedRowError])):
            selection = open_columns(0, (1,))
            if has_classes or self._find_id_column(selection.table, (1,)) == 0:
                return selection
        return _Selection(open_lines(path, layout), None, (0,))

    def _is_data(self, cells: Sequence[str]) -> bool:
        return any(
            self._parse_id(cell) in self._known_ids or normalize_label(cell) in self._label_keys
            for cell in cells
        )

    def _find_id_column(self, table: Table, label_columns: Sequence[Column]) -> int | None:
        """Return the first other column whose values are most of the ids."""
        label_names = set(map(table.get_column_name, label_columns))
        for column in range(table.width):
            if table.get_column_name(column) not in label_names:
                values = {self._parse_id(cell) for _, (cell,) in table.iter_rows([column])}
                if 2 * len(values & self._known_ids) > len(self.ids):
                    return column
        return None

    def _match_ids(self, path: Path, ids: list[str], rows: list[LabelRow]) -> list[LabelRow | None]:
        check_distinct_ids([row_id for row_id in self.ids if row_id not in self.optional_ids])
        rows_by_id = dict(zip(ids, rows, strict=True))
        absent_ids = (row_id for row_id in self.ids if row_id not in rows_by_id)
        required_ids = [row_id for row_id in ids if row_id not in self.optional_ids]
        invalid_values = {
            "missing ids": [row_id for row_id in absent_ids if row_id not in self.optional_ids],
            "repeated ids": _find_repeated_ids(required_ids),
            "unknown ids": [row_id for row_id in rows_by_id if row_id not in self._known_ids],
            "unknown labels": self._find_unknown_labels(zip(ids, rows, strict=True)),
        }
        self._check_no_invalid_values(path, invalid_values)
        return [rows_by_id.get(row_id) for row_id in self.ids]

    def _match_lines(self, path: Path, rows: list[LabelRow]) -> list[LabelRow | None]:
        if len(rows) != len(self.ids):
            raise HarnessError(
                f"{path.name} has {len(rows):,} rows and no ids, so it cannot be matched to the "
                f"{len(self.ids):,} texts. Each row needs an id and a label, or else the file "
                "needs one label for each text, in their order."
            )
        unknown_labels = self._find_unknown_labels(zip(self.ids, rows, strict=True))
        self._check_no_invalid_values(path, {"unknown labels": unknown_labels})
        return list(rows)

    def _find_unknown_labels(self, rows: Iterable[tuple[str, LabelRow]]) -> list[str]:
        """Cells of several labels or of probabilities are validated when they are parsed."""
        if not self.labels or self.spec.task_type != "single_label":
            return []
        cells = {row.label for row_id, row in rows if row_id not in self.optional_ids}
        unknown = (cell for cell in cells if normalize_label(cell) not in self._label_keys)
        return sorted(repr(cell) for cell in unknown if not is_collection(cell))

    def _check_no_invalid_values(self, path: Path, invalid_values: dict[str, list[str]]) -> None:
        if details := "".join(
            f"\n  {kind} ({len(values)}): {format_truncated_list(values)}"
            for kind, values in invalid_values.items()
            if values and not (self.allows_missing and kind in ("missing ids", "unknown labels"))
        ):
            required_count = sum(row_id not in self.optional_ids for row_id in self.ids)
            labels = format_truncated_list(filter(None, self.labels))
            raise HarnessError(
                f"{path.name} does not match the task's texts:{details}\n"
                f"It needs a row for each of the {required_count:,} ids"
                f"{labels and f', labelled {labels}'}. "
                "The columns are those headed id and label, or else the first two."
            )


def _list_candidate_columns(
    spec: TaskSpec, layout: Layout
) -> tuple[list[Column], list[tuple[Column, ...]]]:
    """List the id columns and the label columns that a file may have, in order of preference."""
    header = spec.submission.get_column_name("id"), spec.submission.get_column_name("label")
    ids = [header[0], spec.id, *(source.id for source in (*spec.test, *spec.train)), "id"]
    id_columns: list[Column] = [name for name in ids if isinstance(name, str)]
    options = [to_columns(option) for option in (header[1], spec.label, "label") if option]
    if spec.task_type != "single_label" and not any(map(str.isdecimal, spec.labels or ["0"])):
        options.append(spec.labels)  # a number would be taken for a column index
    label_columns = [option for option in options if all(isinstance(c, str) for c in option)]
    if isinstance(layout, SourceSpec):
        id_columns = id_columns if layout.id is None else [layout.id]
        label_columns = label_columns if layout.label is None else [to_columns(layout.label)]
    return list(dict.fromkeys(id_columns)), list(dict.fromkeys(label_columns))


def check_distinct_ids(ids: Sequence[str]) -> None:
    if repeated_ids := _find_repeated_ids(ids):
        raise HarnessError(
            f"The texts repeat ids ({format_truncated_list(repeated_ids)}), so rows cannot be "
            "matched by id. Name a column of distinct ids with `harness task add --update --id`."
        )


def _find_repeated_ids(ids: Iterable[str]) -> list[str]:
    return [row_id for row_id, count in Counter(ids).items() if count > 1]
