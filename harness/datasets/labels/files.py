"""Files of labels or predictions, whose rows are matched to texts by id or by line."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.datasets.labels.cells import parse_flag
from harness.datasets.labels.names import index_labels, normalize_label
from harness.datasets.task_file import TaskSpec
from harness.tables.headers import AmbiguousHeaderError
from harness.tables.layout import Column, Layout
from harness.tables.limits import Limits
from harness.tables.reader import open_lines, open_table
from harness.tables.table import MalformedRowError, Table
from harness.tables.writer import unescape_csv_formula
from harness.utils.errors import HarnessError, format_truncated_list

MAX_EXTRA_ROWS = 200_000  # beyond two for each id, as in a double-spaced file
PREDICTION_NAMES = ("prediction", "predictions", "predicted", "pred", "label_pred", "answer")

LabelRow = tuple[int, dict[Column, str]]
"""A line number, and the cells by column."""


class LabelFile:
    """A file that is opened by matching its cells against real ids, labels and column names.

    Args:
        path: A table, or a file with a label on each line.
        layout: Options that override detection.
        spec: Names the columns that the file may have.
        ids: The ids of the texts that it labels, in their order.
        labels: The labels that it may use, if they are known.
    """

    def __init__(
        self, path: Path, layout: Layout, spec: TaskSpec, ids: Sequence[str], labels: Sequence[str]
    ) -> None:
        self.path, self.ids = path, ids
        self._layout, self._spec = layout, spec
        self._id_set, self._label_keys = set(ids), index_labels(labels)
        id_names = [spec.submission.get_column_name("id"), spec.id, *(x.id for x in spec.sources)]
        self.id_names = [name for name in (*id_names, "id") if isinstance(name, str)]
        names = [*self.id_names, *spec.label_columns, "label", *PREDICTION_NAMES]
        names += [*(x.name or "" for x in spec.submission.columns), *(f"p_{x}" for x in labels)]
        self._names = [x for x in names if x and isinstance(x, str) and not self.is_label(x)]
        self.table = self._open_table()

    def is_label(self, cell: str) -> bool:
        return normalize_label(cell) in self._label_keys

    def is_id(self, cell: str) -> bool:
        return self._parse_id(cell) in self._id_set

    def has_name(self, name: Column | None) -> bool:
        """Whether the header has `name`. Digits are not taken for an index."""
        names = map(normalize_label, self.table.names)
        return isinstance(name, str) and normalize_label(name) in names

    def read_column(self, column: Column) -> list[str]:
        return [cell.strip() for _, (cell,) in self.table.iter_rows([column])]

    def list_other_columns(self, columns: Iterable[Column | None]) -> list[int]:
        """Return the indices of the columns that are not among `columns`."""
        present = [x for x in columns if x is not None and self.table.has_column(x)]
        used_indices = set(map(self.table.get_column_index, present))
        return [index for index in range(self.table.width) if index not in used_indices]

    def find_id_column(self, label_columns: Iterable[Column], needs_ids: bool) -> Column | None:
        """Return the column that is named like the ids, or else the one that has most of them.

        With `needs_ids`, a first column of distinct values holds ids too, which are then unknown.
        """
        if name := next(filter(self.has_name, self.id_names), None):
            return name
        indices = self.list_other_columns(label_columns) if self.table.width > 1 else []
        for index in indices:
            if self._has_most_ids(self.read_column(index)):
                return index
        cells = self.read_column(0) if needs_ids and 0 in indices else []
        return 0 if cells and len(set(cells)) == len(cells) else None

    def find_label_columns(
        self, options: Iterable[Sequence[Column | None]], ignored: Iterable[Column] = ()
    ) -> tuple[Column | None, list[Column]]:
        """Return the id column, and the first of `options` of which the header has a name.

        Without one, the labels are in the columns other than `ignored` or, if there are neither ids
        nor a header, on whole lines.
        """
        option = next((option for option in options if any(map(self.has_name, option))), ())
        label_columns: list[Column] = [column for column in option if column is not None]
        needs_ids = bool(self.table.names) or self._spec.task_type == "single_label"
        id_column = self.find_id_column(label_columns, needs_ids)
        if id_column is None and not self.table.names and self.table.width > 1:
            self.table = open_lines(self.path, self._layout)
        other_columns = self.list_other_columns([id_column, *filter(self.has_name, ignored)])
        if not (label_columns or other_columns):
            raise HarnessError(f"{self.path} has no column of labels.")
        return id_column, label_columns or [*other_columns]

    def match_rows(
        self, id_column: Column | None, columns: Sequence[Column], optional_ids: Collection[str]
    ) -> tuple[list[list[LabelRow]], dict[str, list[str]]]:
        """Return the rows of each of `ids`, and the ids that are missing, repeated or unknown."""
        columns = [*columns] if id_column is None else [id_column, *columns]
        rows = [
            (line, dict(zip(columns, cells, strict=True)))
            for line, cells in self.table.iter_rows(columns, id_column=id_column)
        ]
        if id_column is None:
            return [[row] for row in self._match_lines(rows, columns)], {}
        required_ids = [row_id for row_id in self.ids if row_id not in optional_ids]
        check_distinct_ids(required_ids)
        rows_by_id = defaultdict(list)
        for row in rows:
            rows_by_id[self._parse_id(row[1][id_column])].append(row)
        problems = {
            "unknown ids": [x for x in rows_by_id if not (x in self._id_set or x in optional_ids)],
            "missing ids": [row_id for row_id in required_ids if row_id not in rows_by_id],
            "repeated ids": [row_id for row_id in required_ids if len(rows_by_id[row_id]) > 1],
        }
        return [rows_by_id[row_id] for row_id in self.ids], problems

    def check_problems(self, problems: Mapping[str, Sequence[str]], hint: str) -> None:
        if details := "".join(
            f"\n  {kind} ({len(values)}): {format_truncated_list(values)}"
            for kind, values in problems.items()
            if values
        ):
            raise HarnessError(
                f"{self.path.name} does not match the task's texts:{details}\n{hint}"
            )

    def _match_lines(self, rows: list[LabelRow], columns: Sequence[Column]) -> list[LabelRow]:
        table, count = self.table, len(self.ids)
        has_lines = table.width == 1 and not table.names and self._spec.task_type == "multi_label"
        if has_lines and len(rows) < count == len(rows) + table.skipped.blank:
            # The table omits trailing blank lines, which are texts with no label.
            cells = dict(rows)
            return [(x, cells.get(x, dict.fromkeys(columns, ""))) for x in range(1, count + 1)]
        if len(rows) != count:
            raise HarnessError(
                f"{self.path.name} has {len(rows):,} rows and no ids, so it cannot be matched to "
                f"the {count:,} texts. Each row needs an id and a label, or else the file needs "
                "one label for each text, in their order."
            )
        return rows

    def _parse_id(self, cell: str) -> str:
        """Remove the escape that `predict` and `export-texts` add for spreadsheets."""
        row_id = cell.strip()
        return row_id if row_id in self._id_set else unescape_csv_formula(row_id)

    def _has_most_ids(self, cells: Iterable[str]) -> bool:
        ids = {cell for cell in cells if self.is_id(cell) or self.is_id(cell.removesuffix(".0"))}
        return 2 * len(ids) > len(self._id_set)

    def _is_data(self, cells: Sequence[str]) -> bool:
        return any(self.is_id(cell) or self.is_label(cell) for cell in cells)

    def _open_table(self) -> Table:
        path, layout = self.path, self._layout
        limits = replace(Limits.from_file(path), max_rows=2 * len(self.ids) + MAX_EXTRA_ROWS)
        open_with = partial(
            open_table, path, [0], is_data=self._is_data, known_names=self._names, limits=limits
        )
        try:
            table, error = open_with(layout), None
        except (MalformedRowError, AmbiguousHeaderError) as caught:
            table, error = open_lines(path, layout), caught
        rows = [cells for _, cells in table.iter_rows(range(table.width))]
        if table.width == 1 and (delimiter := self._find_rare_delimiter(rows)):
            return open_with(layout.model_copy(update={"delimiter": delimiter}))
        if error and not self._has_label_lines(rows):
            raise error
        if not table.names and layout.header is None and self._has_label_header(rows):
            return open_with(layout.model_copy(update={"header": True}))
        return table

    def _find_rare_delimiter(self, rows: Sequence[Sequence[str]]) -> str | None:
        """Return the submission's delimiter if each line has it, or a space that sets ids apart."""
        declared = self._spec.submission.delimiter
        lines = [line.split(declared) for (line,) in rows]
        if self._layout.delimiter or min(map(len, lines), default=0) < 2:
            return None
        columns = [cells for cells in zip(*lines, strict=False) if len(set(cells)) == len(cells)]
        return declared or (" " if any(self.is_id(cells[-1]) for cells in columns) else None)

    def _has_label_lines(self, rows: Sequence[Sequence[str]]) -> bool:
        """Whether a file that is not a valid table has labels, and no ids, on its lines."""
        items = {item for (line,) in rows for item in re.findall(r'[^,;|\t:"{}]+', line)}
        others = [item for item in items if item.strip() and not self.is_label(item)]
        return not others or (len(rows) == len(self.ids) and not self._has_most_ids(others))

    def _has_label_header(self, rows: Sequence[Sequence[str]]) -> bool:
        """Whether the first row has a label above a number."""
        return len(rows) > 1 and any(
            self.is_label(name) and parse_flag(name) is None and parse_flag(cell) is not None
            for name, cell in zip(rows[0], rows[1], strict=True)
            if not self.is_label(cell)
        )


def check_distinct_ids(ids: Sequence[str]) -> None:
    if repeated_ids := [row_id for row_id, count in Counter(ids).items() if count > 1]:
        raise HarnessError(
            f"The texts repeat ids ({format_truncated_list(repeated_ids)}), so rows cannot be "
            "matched by id. Name a column of distinct ids with `harness task add --update --id`."
        )
