"""Detects the delimiter from a file's first lines."""

import csv
import io
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import regex

from harness.tables.columns import TableRequest, normalize_text_key, parse_column_index
from harness.tables.headers import COMMON_COLUMN_NAME, MAX_TITLE_ROWS, NumberedRow
from harness.tables.layout import NO_DELIMITER
from harness.utils.errors import HarnessError

DELIMITERS = ",\t;|"


def find_delimiter(request: TableRequest, sample: str) -> str | None:
    """Return the delimiter that separates the required columns, or None for a single column."""
    headers = [
        (header[0], delimiter, len(header[1]))
        for delimiter in DELIMITERS
        if (header := find_header(request, sample, delimiter))
    ]
    if headers:
        _, delimiter, column_count = min(headers)
        return delimiter if column_count > 1 else None

    valid_delimiters = _find_delimiters_by_validation(request, sample)
    candidates = valid_delimiters or _list_candidate_delimiters(request, sample)
    if len(candidates) > 1:
        return _sniff_delimiter(request.path, sample, candidates)
    return candidates[0] if candidates else None


def find_header(request: TableRequest, sample: str, delimiter: str) -> NumberedRow | None:
    """Return the first row that has all required names or, if there are none, a known name."""
    rows = _split_rows(sample, delimiter)[: MAX_TITLE_ROWS + 1]
    quotes = request.layout.quote or "'"
    for line, cells in rows:
        names = [*cells, *(cell.strip(quotes) for cell in cells)]
        if request.count_names(names) >= max(len(request.names), 1):
            return line, cells
    return None


def is_single_quoted(sample: str, delimiter: str) -> bool:
    """Whether every line after the first, which may be a header, has a cell in single quotes."""
    boundary = "\n" if delimiter == NO_DELIMITER else regex.escape(delimiter)
    # A cell in double quotes is matched too, so that single quotes inside it are skipped.
    quoted_cell = regex.compile(
        rf"""(?<![^{boundary}])(["'])(?:\\\1(?!$|{boundary})|\1\1|(?!\1).)*+\1(?![^{boundary}])"""
    )
    lines = [line for line in sample.split("\n")[:-1] if line.strip()]
    return len(lines) > 1 and all("'" in quoted_cell.findall(line) for line in lines[1:])


def has_table_header(request: TableRequest, sample: str) -> bool:
    """Whether the required names occur in a header, not just as words in a line of prose."""
    return any(
        _is_table_header(header, _split_rows(sample, delimiter), delimiter)
        for delimiter in DELIMITERS
        if (header := find_header(request, sample, delimiter))
    )


def _is_table_header(header: NumberedRow, rows: list[NumberedRow], delimiter: str) -> bool:
    line, cells = header
    names = [normalize_text_key(cell) for cell in cells if cell.strip()]
    if len(cells) == 1:
        return header == rows[0]
    if delimiter == "\t":
        return True
    is_sentence = any(cell[:1] == " " for cell in cells) and any(" " in name for name in names)
    has_data_row = any(row[0] > line and len(row[1]) == len(cells) for row in rows)
    return not is_sentence and (has_data_row or all(map(COMMON_COLUMN_NAME.fullmatch, names)))


def _find_delimiters_by_validation(request: TableRequest, sample: str) -> list[str]:
    """Return the only delimiter that gives rows which `request.is_data` accepts, if any."""
    delimiters = [
        delimiter
        for delimiter in DELIMITERS
        if request.is_data
        and any(
            len(cells) > 1 and request.is_data(cells) for _, cells in _split_rows(sample, delimiter)
        )
    ]
    return delimiters if len(delimiters) == 1 else []


def _list_candidate_delimiters(request: TableRequest, sample: str) -> list[str]:
    """List the plausible delimiters, excluding those that are more likely punctuation."""
    last_column = max((parse_column_index(column) or 0 for column in request.columns), default=0)
    statistics = {
        delimiter: _compute_split_statistics(sample, delimiter) for delimiter in DELIMITERS
    }
    candidates = [delimiter for delimiter, entry in statistics.items() if entry.row_fraction > 0.5]
    if not candidates and last_column:  # more than one column is required
        candidates = [delimiter for delimiter, entry in statistics.items() if entry.row_fraction]
    candidates = [
        delimiter for delimiter in candidates if statistics[delimiter].column_count > last_column
    ] or candidates
    if "\t" in candidates and statistics["\t"].row_fraction == 1:
        return ["\t"]
    unspaced_candidates = [
        delimiter
        for delimiter in candidates
        if 2 * sample.count(f"{delimiter} ") <= sample.count(delimiter)
    ]
    if unspaced_candidates or last_column or request.names:
        return unspaced_candidates or candidates
    # One column is enough, and punctuation that splits the lines unevenly indicates prose.
    return [delimiter for delimiter in candidates if statistics[delimiter].row_fraction == 1]


class _SplitStatistics(NamedTuple):
    column_count: int
    row_fraction: float


def _compute_split_statistics(sample: str, delimiter: str) -> _SplitStatistics:
    """Return the most common cell count above 1, and the fraction of rows that have it."""
    rows = _split_rows(sample, delimiter)
    column_counts = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    if not column_counts:
        return _SplitStatistics(1, 0)
    [(column_count, count)] = column_counts.most_common(1)
    return _SplitStatistics(column_count, count / len(rows))


def _split_rows(sample: str, delimiter: str) -> list[NumberedRow]:
    reader = csv.reader(io.StringIO(sample), delimiter=delimiter)
    return [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]


def _sniff_delimiter(path: Path, sample: str, candidates: list[str]) -> str:
    from clevercsv import Detector  # slow to import, and seldom needed

    dialect = Detector().detect(sample.replace("\0", ""), delimiters=candidates)
    if dialect is None or dialect.delimiter not in candidates:
        raise HarnessError(
            f"{path} could be split at {' or '.join(map(repr, candidates))}. "
            "Choose one with --delimiter."
        )
    return dialect.delimiter
