"""Builds the table of a submission, and chooses the file format that it is written in."""

import re
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from harness.core.metrics import Array
from harness.core.targets import TargetType
from harness.datasets.labels.names import index_labels, normalize_label
from harness.datasets.rows import get_columns
from harness.datasets.submissions.schema import (
    SubmissionColumn,
    SubmissionFormat,
    append_label,
    list_default_columns,
)
from harness.datasets.task import Split, Task
from harness.tables.writer import OutputFormat, OutputTable, is_generic_suffix, split_suffixes
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError

_SUFFIXES = {"lines": ".csv", "json_object": ".json"}
"""The writer of each format that is not named after its extension."""


def choose_output_format(submission: SubmissionFormat, path: PurePath | None) -> OutputFormat:
    """Return the format to write at `path`, which is None for standard output.

    Raises:
        HarnessError: The extension of `path` names another format than `submission`.
    """
    suffix, compression = split_suffixes(path or PurePath())
    if submission.format is None:
        output_format = OutputFormat.from_path(path or PurePath())
    else:
        table_suffix = _SUFFIXES.get(submission.format, f".{submission.format}")
        default_name = "submission" + (".txt" if submission.format == "lines" else table_suffix)
        file_name = PurePath(submission.file_name or default_name)
        if not (suffix in (table_suffix, file_name.suffix.lower()) or is_generic_suffix(suffix)):
            expected_suffix = f".{submission.compression}" if submission.compression else ""
            expected = f"NAME{'' if expected_suffix == '.zip' else file_name.suffix}"
            if compression != ".zip" or OutputFormat.has_writer(suffix):
                raise HarnessError(
                    f"Cannot write {path}: the task's submission format is {submission.format}, "
                    f"not {suffix}. Name the file {expected}{expected_suffix}, or change `format` "
                    "under [submission] in the task file."
                )
        is_keyed = submission.format == "json_object"
        output_format = OutputFormat(
            table_suffix, compression, submission.cell_delimiter, default_name, is_keyed
        )
        if output_format.is_binary and (path is None or compression not in ("", ".zip")):
            raise HarnessError(f"A {submission.format} submission needs a {table_suffix} file.")
    if path and submission.compression and compression != f".{submission.compression}":
        print_warning(
            f"The task's submission is a .{submission.compression} file, and {path.name} will not "
            f"be one. To upload it, use a name that ends in .{submission.compression}."
        )
    return replace(output_format, member=submission.file_name or output_format.member)


def build_submission_table(
    task: Task, probabilities: Array, is_in_scope: Array, output_format: OutputFormat
) -> OutputTable:
    """Return the rows of `task.submitted_items`. Ids and labels are written verbatim.

    Args:
        task: The task, whose `[submission]` table gives the columns.
        probabilities: Shape (n_items, n_labels).
        is_in_scope: False for each item that gets the format's `cascade_label`.
        output_format: The result of `choose_output_format`.
    """
    submission = task.spec.submission
    columns = submission.columns or list_default_columns(task.spec.task_type)
    if output_format.is_keyed:
        columns = tuple(sorted(columns, key=lambda column: column.value != "id"))
    formatter = _ColumnFormatter(task, probabilities, is_in_scope, output_format.is_json)
    values = list(map(formatter.list_values, columns))
    names = [
        str(index) if column.name is None else column.name for index, column in enumerate(columns)
    ]
    if output_format.is_keyed and submission.columns and columns[1].name is not None:
        fields = [dict(zip(names[1:], row, strict=True)) for row in zip(*values[1:], strict=True)]
        names, values = ["id", "value"], [values[0], fields]
    return OutputTable(
        name="submission",
        columns={name: type(cells[0]) for name, cells in zip(names, values, strict=True)},
        rows=zip(*values, strict=True),
        has_header=submission.header,
        escape_formulas=False,
        quotes_cells=not _can_omit_quotes(task, values, output_format),
    )


def _can_omit_quotes(task: Task, values: list[list[Any]], output_format: OutputFormat) -> bool:
    """Whether a TSV that echoes the texts can be read as the test file is, without added quotes."""
    if output_format.table_suffix != ".tsv" or output_format.delimiter not in (None, "\t"):
        return False
    indices = {origin.source_index for origin in task.submitted_items.origins}
    is_quoted = any(task.source_tables[x].table.layout.quoting is not False for x in indices)
    needs_quotes = re.compile(r'[\t\n]|^"' if is_quoted else r"[\t\n]")
    has_texts = any(column.value == "text" for column in task.spec.submission.columns)
    return has_texts and not any(needs_quotes.search(str(x)) for cells in values for x in cells)


def _read_verbatim_texts(task: Task, items: Split) -> list[str]:
    """Return the text cells of `items`, with the outer spaces that `items.texts` lacks."""
    texts: dict[tuple[int, int], str] = {}
    for index in {origin.source_index for origin in items.origins}:
        source_table = task.source_tables[index]
        columns = get_columns(task.spec, source_table.source, "text")
        rows = source_table.table.iter_rows(columns, text_columns=columns)
        texts |= {(index, line): text for line, (text,) in rows}
    return [texts[origin] for origin in items.origins]


class _ColumnFormatter:
    """Treats the cascade's label as one more label, of probability 1 where a text is ruled out."""

    def __init__(self, task: Task, probabilities: Array, is_in_scope: Array, is_json: bool) -> None:
        submission = task.spec.submission
        self._task = task
        self._items = task.submitted_items
        self._is_json = is_json
        labels = append_label(task.labels, submission.cascade_label)
        self._indices = index_labels(labels)
        self._type: TargetType = replace(task.target_type, labels=submission.rename_labels(labels))
        self._probabilities = np.pad(probabilities, [(0, 0), (0, len(labels) - len(task.labels))])
        if submission.cascade_label:
            self._probabilities[~is_in_scope] = 0
            self._probabilities[~is_in_scope, self._get_index(submission.cascade_label)] = 1
        self._decisions = self._type.decode(self._probabilities)

    def list_values(self, column: SubmissionColumn) -> list[Any]:
        match column.value:
            case None:
                return [column.constant] * len(self._items.ids)
            case "id":
                return [_convert_text(row_id, column) for row_id in self._items.ids]
            case "text":
                return _read_verbatim_texts(self._task, self._items)
            case "label" | "labels":
                return self._list_labels(column)
            case "probabilities":
                rows = self._probabilities.tolist()
                return [dict(zip(self._type.labels, row, strict=True)) for row in rows]
        numbers = self._probabilities
        if column.value in ("indicator", "indicator_list"):
            indicator_type = bool if column.type == "boolean" else int
            numbers = self._type.to_probabilities(self._decisions).astype(indicator_type)
        if column.label is None:
            return numbers[:, : len(self._task.labels)].tolist()
        return numbers[:, self._get_index(column.label)].tolist()

    def _get_index(self, label: str) -> int:
        return self._indices[normalize_label(label)]

    def _list_labels(self, column: SubmissionColumn) -> list[Any]:
        is_multi_label = self._type.name == "multi_label"
        if column.value == "label" and not (is_multi_label and self._is_json):
            cells = self._type.format_decisions(self._decisions)
            return [_convert_text(cell, column) for cell in cells]
        decisions = self._type.to_labels(self._decisions)
        label_lists = decisions if is_multi_label else [[label] for label in decisions]
        if column.separator:
            return list(map(column.separator.join, label_lists))
        return [[_convert_text(label, column) for label in labels] for labels in label_lists]


def is_integer_text(text: str) -> bool:
    """Whether `int` preserves `text`, unlike `007`."""
    return bool(re.fullmatch(r"0|-?[1-9][0-9]*", text))


def _convert_text(text: str, column: SubmissionColumn) -> str | int:
    if column.type != "integer":
        return text
    if not is_integer_text(text):
        raise HarnessError(
            f"The submission's column {column.name!r} has the type integer, and the "
            f"{column.value} {text!r} is not one. Remove its `type` under [submission]."
        )
    return int(text)
