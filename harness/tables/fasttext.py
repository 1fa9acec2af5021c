"""Reads fastText's supervised format: on each line, a text and its `__label__` tokens."""

import re
from collections.abc import Iterator

from harness.tables.cells import format_cell
from harness.tables.columns import TableRequest
from harness.tables.decoding import read_lines
from harness.tables.headers import NumberedRow
from harness.tables.layout import Layout
from harness.tables.table import RowSource, Table, validate_table

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
# In a delimited file, a delimiter or a quote adjoins the label.
_UNDELIMITED_LABEL = re.compile(r'(?<!\S)__label__[^\s,;|"]+(?!\S)')


def is_fasttext(request: TableRequest, sample: str) -> bool:
    """Whether the first line has a label, and is not a row of a TSV with numbered columns."""
    first_line = sample.lstrip().partition("\n")[0]
    is_tsv = "\t" in first_line and not request.names
    return bool(_UNDELIMITED_LABEL.search(first_line)) and not is_tsv


def open_fasttext(request: TableRequest, encoding: str) -> Table:
    """Open the columns `label` and `text`. If any line has several labels, all have a list."""
    is_multi_label = any(
        len(_LABEL.findall(line)) > 1 for line in read_lines(request.file, encoding)
    )

    def read_rows() -> Iterator[NumberedRow]:
        for line_number, line in enumerate(read_lines(request.file, encoding), 1):
            labels = _LABEL.findall(line)
            label = format_cell(labels) if is_multi_label and line.strip() else "".join(labels)
            yield line_number, [label, _LABEL.sub("", line).strip()]

    source = RowSource(read_rows, Layout(encoding=encoding), ("label", "text"))
    return validate_table(request, source)
