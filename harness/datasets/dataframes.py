"""Stores a task's DataFrames as JSON Lines files."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from harness.datasets.rows import SPLIT_WORDS, SourceTable
from harness.datasets.task_file import TaskSpec
from harness.tables.columns import find_column_index, normalize_text_key, parse_column_index
from harness.tables.layout import Column
from harness.tables.table import Table
from harness.utils.errors import HarnessError, format_truncated_list
from harness.utils.files import hash_json, write_text

_PLACEHOLDER_PREFIX = "_dropped_"
_MAX_EXACT_INTEGERS = {np.float32: 2**24, np.float64: 2**53}


class StagedFrame:
    """A DataFrame in a temporary file, from which a task is validated before anything is stored.

    Named index levels become columns after the others.
    """

    def __init__(self, frame: pd.DataFrame, path: Path) -> None:
        names = [str(name) for name in frame.columns]
        if duplicates := {name for name in names if names.count(name) > 1}:
            raise HarnessError(
                f"{path.stem} has duplicate column names: {format_truncated_list(duplicates)}."
            )
        self.path = path
        self._columns: dict[str, Any] = {
            name: frame.iloc[:, index].array for index, name in enumerate(names)
        }
        for level, name in enumerate(frame.index.names):
            if name is not None:
                self._columns.setdefault(str(name), frame.index.get_level_values(level).array)
        self.index_names = list(self._columns)[len(names) :]
        # Invalid bytes are allowed here, because their column may be unused.
        write_text(path, _format_json_lines(self._columns, decode_errors="replace"))

    def has_column(self, column: Column) -> bool:
        return normalize_text_key(str(column)) in map(normalize_text_key, self._columns)

    def check_id_precision(self, id_column: Column) -> None:
        """Refuse floating-point ids that are too large to be exact."""
        name = self._get_name(id_column)
        for value in self._columns[name]:
            if (limit := _MAX_EXACT_INTEGERS.get(type(value))) and abs(value) >= limit:
                raise HarnessError(
                    f"{self.path.stem}, column {name!r}: the id {value} is a float, and has been "
                    "rounded. Read the ids as strings or integers, such as with dtype=str."
                )

    def serialize_columns(self, columns: Sequence[Column]) -> str:
        """JSON Lines of `columns`. Null placeholders keep numbered columns at their indices."""
        used_names = set(map(self._get_name, columns))
        last_index = max((parse_column_index(column) or 0 for column in columns), default=0)
        output = {}
        for index, (name, values) in enumerate(self._columns.items()):
            if name in used_names:
                output[name] = values
            elif index < last_index:
                output[f"{_PLACEHOLDER_PREFIX}{index}"] = [None] * len(values)
        try:
            return _format_json_lines(output, decode_errors="strict")
        except UnicodeDecodeError as error:
            raise HarnessError(
                f"{self.path.stem}: the value {error.object[:60]!r} is binary data that is not "
                "valid UTF-8. Decode its column to strings."
            ) from None

    def _get_name(self, column: Column) -> str:
        names = list(self._columns)
        return names[find_column_index(self.path, column, names, len(names))]


def is_column_stored(table: Table, column: Column) -> bool:
    """Whether a file that was written from a DataFrame has the values of `column`."""
    name = table.get_column_name(column) if table.has_column(column) else _PLACEHOLDER_PREFIX
    return not name.startswith(_PLACEHOLDER_PREFIX)


def has_test_labels(spec: TaskSpec, source_table: SourceTable) -> bool:
    table = source_table.table
    if source_table.split == "test":
        is_label_file = source_table.source == spec.test_labels
        return is_label_file or any(map(table.has_column, spec.label_columns))
    if source_table.split != "train":
        return False
    if source_table.source == spec.train_labels:
        return spec.split_column is not None or spec.test_share > 0
    split_cells = [] if spec.split_column is None else table.iter_rows([spec.split_column])
    has_test_rows = any(
        SPLIT_WORDS[normalize_text_key(cells[0])] == "test" for _, cells in split_cells
    )
    return has_test_rows or spec.test_share > 0


def generate_file_name(content: str, is_private: bool) -> str:
    """A private file's name is random: a hash would allow a brute-force search for its labels."""
    return f"{uuid4().hex if is_private else hash_json(content)}.jsonl"


def _format_json_lines(columns: dict[str, Any], decode_errors: str) -> str:
    records = (
        {name: _replace_missing(value) for name, value in zip(columns, values, strict=True)}
        for values in zip(*columns.values(), strict=True)
    )
    convert_value = partial(_convert_to_json, decode_errors=decode_errors)
    return "".join(f"{json.dumps(record, default=convert_value)}\n" for record in records)


def _replace_missing(value: Any) -> object:
    return None if pd.api.types.is_scalar(value) and pd.isna(value) else value


def _convert_to_json(value: object, decode_errors: str) -> object:
    match value:
        case np.floating():
            return float(str(value))  # float(np.float32(0.1)) is 0.10000000149011612
        case np.ndarray() | np.integer() | np.bool_():
            return value.tolist()
        case set() | frozenset():
            return list(value)
        case bytes():
            return value.decode(errors=decode_errors)
    return str(value)
