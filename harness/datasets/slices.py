"""Partitions a split's rows by a column of the task's files, or by text length."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.datasets.rows import RowOrigin, is_label
from harness.datasets.task import Split, Task
from harness.tables.layout import Column
from harness.text.tokenizer import tokenise

TEXT_LENGTH = "length"


@dataclass(frozen=True)
class Slicing:
    name: str
    rows_by_value: dict[str, list[int]]
    """The indices in the split of each slice's rows, in the order in which slices are reported."""

    def list_row_values(self) -> list[str]:
        """Return each row's slice, in the order of the split."""
        values = {row: value for value, rows in self.rows_by_value.items() for row in rows}
        return [values[row] for row in range(len(values))]


def slice_by_length(split: Split) -> Slicing:
    """Return up to four slices, bounded by the quartiles of the token count."""
    lengths = np.array([len(tokenise(text)) for text in split.texts])
    quartiles = np.quantile(lengths, [0.25, 0.5, 0.75]).searchsorted(lengths)
    rows_by_value = {}
    for quartile in np.unique(quartiles):
        rows = np.flatnonzero(quartiles == quartile)
        rows_by_value[f"{lengths[rows].min()} to {lengths[rows].max()} tokens"] = rows.tolist()
    return Slicing(TEXT_LENGTH, rows_by_value)


def slice_by_column(task: Task, split: Split, column: Column) -> Slicing:
    """Return a slice for each value, largest first. A file that lacks `column` has empty values.

    Args:
        task: The task that `split` belongs to.
        split: The rows to partition.
        column: A name or index, or `length` for the text length if no file has such a column.

    Raises:
        MissingColumnError: None of the files of `split` has `column`.
    """
    if split.is_labelled and is_label(column, task.spec):  # gold labels may be in a separate file
        return _group_rows(str(column), task.target_type.format_targets(split.targets))
    indices = sorted({origin.source_index for origin in split.origins})
    tables = {index: task.source_tables[index].table for index in indices}
    matching = {index: table for index, table in tables.items() if table.has_column(column)}
    if not matching and column == TEXT_LENGTH:
        return slice_by_length(split)
    values = {
        RowOrigin(index, line): cell.strip()
        for index, table in (matching or tables).items()  # a table without `column` raises
        for line, (cell,) in table.iter_rows([column])
    }
    return _group_rows(str(column), [values.get(origin, "") for origin in split.origins])


def _group_rows(name: str, values: Sequence[str]) -> Slicing:
    rows_by_value = defaultdict(list)
    for row, value in enumerate(values):
        rows_by_value[value].append(row)
    ordered = sorted(rows_by_value.items(), key=lambda item: (-len(item[1]), item[0]))
    return Slicing(name, dict(ordered))
