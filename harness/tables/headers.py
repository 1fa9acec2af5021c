"""Distinguishes a table's title and header rows from its data rows."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from harness.tables.columns import TableRequest, normalize_text_key, parse_column_index
from harness.tables.layout import Column
from harness.utils.errors import HarnessError

Cells = Sequence[str]
NumberedRow = tuple[int, Cells]
"""A 1-based line or row number, and the cells found there."""

MAX_TITLE_ROWS = 20
MAX_UNNAMED_TITLE_ROWS = 5  # with no name to look for, skipping is riskier
MAX_NAME_CHARACTERS = 40

COMMON_COLUMN_NAME = re.compile(
    r"(\w+[_.-])?(id|index|text|tweet|sentence|comment|label|class|category|target|prediction)s?"
)
_SHORT_PHRASE = re.compile(r"\w[\w.-]*( \w[\w.-]*){0,2}")
_NUMBER_OR_ID = re.compile(r"[^\s\d]*\d\S*")
_DIGITS = re.compile(r"\d+")


class AmbiguousHeaderError(HarnessError):
    """A table's first row is neither like a header nor like the rows below it."""


class HeaderInfo(NamedTuple):
    """The number of title rows, and the column names if there is a header."""

    title_rows: int
    names: tuple[str, ...] = ()


def find_header_info(request: TableRequest, head_rows: Sequence[NumberedRow]) -> HeaderInfo:
    """Find the title and header in `head_rows`, the table's first non-blank rows."""
    if request.layout.header is False:
        return HeaderInfo(_count_title_rows(request, head_rows))
    rows = [cells for _, cells in head_rows]
    header_index = (
        _find_header_by_names(request, rows)
        if request.names or any(map(request.count_names, rows[: MAX_TITLE_ROWS + 1]))
        else _find_header_by_content(request, rows)
    )
    if header_index is None and request.layout.header:
        header_index = _count_single_cell_rows(rows)
    if header_index is not None:
        return HeaderInfo(header_index, tuple(rows[header_index]))
    title_rows = _count_title_rows(request, head_rows)
    _check_first_row_is_data(
        request, head_rows[title_rows][0], rows[title_rows], rows[title_rows + 1 :]
    )
    return HeaderInfo(title_rows)


def _find_header_by_names(request: TableRequest, rows: Sequence[Cells]) -> int:
    """Return the index of the row with the most required names, or else of the likeliest header."""
    match_counts = [request.count_names(cells) for cells in rows[: MAX_TITLE_ROWS + 1]]
    return (
        match_counts.index(max(match_counts))
        if any(match_counts)
        else _count_single_cell_rows(rows)
    )


def _find_header_by_content(request: TableRequest, rows: Sequence[Cells]) -> int | None:
    """Return the index of the last clear header above the first plausible data row."""
    header_index = None
    for index, cells in enumerate(rows[: MAX_UNNAMED_TITLE_ROWS + 1]):
        rows_below = rows[index + 1 :]
        if _is_plausible_data(request, cells, rows_below):
            break
        if _is_clearly_header(cells, rows_below):
            header_index = index
    return header_index


def _count_title_rows(request: TableRequest, head_rows: Sequence[NumberedRow]) -> int:
    """Count the title's rows where no header marks its end."""
    rows = [cells for _, cells in head_rows]
    count = _count_single_cell_rows(rows)
    if not count or any(_is_plausible_data(request, row, rows[count:]) for row in rows[:count]):
        return 0
    # A single cell directly above the data may be a text with a missing label.
    is_followed_by_blank = head_rows[count][0] > head_rows[count - 1][0] + 1
    return count if is_followed_by_blank or request.is_data else 0


def _check_first_row_is_data(
    request: TableRequest, line: int, cells: Cells, rows_below: Sequence[Cells]
) -> None:
    """Reject a first row that is inconsistent with `request.is_data` or the labels below it."""
    has_labels = request.label is not None and any(
        _get_cell(row, request.label) for row in rows_below
    )
    if (request.is_data or has_labels) and not _is_plausible_data(request, cells, rows_below):
        raise AmbiguousHeaderError(
            f"{request.path}, line {line}: cannot tell whether {', '.join(cells)[:60]!r} is a "
            "header or data, as it is unlike the rows below. "
            "Specify --header or --no-header, or remove it if it is a title."
        )


def _is_plausible_data(request: TableRequest, cells: Cells, rows_below: Sequence[Cells]) -> bool:
    """Whether the caller accepts a row, its label recurs, or it has an id like those below."""
    if request.is_data and request.is_data(cells):
        return True
    labels = request.columns if request.label is None else [request.label]
    return any(
        normalize_text_key(_get_cell(cells, column))
        in {normalize_text_key(_get_cell(row, column)) for row in rows_below} - {""}
        for column in labels
    ) or any(
        _mask_digits(_get_cell(cells, column)) in {_mask_digits(row[column]) for row in rows_below}
        for column in _find_numeric_columns(rows_below)
    )


def _is_clearly_header(cells: Cells, rows_below: Sequence[Cells]) -> bool:
    """Whether a row has a common column name, or only words with one above a column of numbers."""
    names = [normalize_text_key(cell) for cell in cells if cell.strip()]
    is_title = len(names) == 1 and any(
        _count_filled_cells(row) > min(2, len(cells)) for row in rows_below
    )
    if is_title or any(name.isdecimal() or len(name) > MAX_NAME_CHARACTERS for name in names):
        return False
    if any(map(COMMON_COLUMN_NAME.fullmatch, names)):
        return True
    numeric_column_names = [
        _get_cell(cells, column).strip() for column in _find_numeric_columns(rows_below)
    ]
    return all(map(_SHORT_PHRASE.fullmatch, names)) and any(
        len(name) > 1 and not _DIGITS.search(name) for name in numeric_column_names
    )


def _count_single_cell_rows(rows: Sequence[Cells]) -> int:
    """Count the few leading rows that have one cell each, above a wider table."""
    count = len(list(takewhile(lambda cells: _count_filled_cells(cells) == 1, rows)))
    return count if count < len(rows) and count <= MAX_UNNAMED_TITLE_ROWS else 0


def _find_numeric_columns(rows: Sequence[Cells]) -> list[int]:
    """Return the indices of the columns that contain only numbers, or ids with a digit."""
    return [
        index
        for index, column in enumerate(zip(*rows, strict=False))
        if all(_NUMBER_OR_ID.fullmatch(cell.strip()) for cell in column)
    ]


def _mask_digits(cell: str) -> str:
    return _DIGITS.sub("0", cell.strip())


def _get_cell(cells: Cells, column: Column) -> str:
    index = parse_column_index(column)
    return cells[index] if index is not None and 0 <= index < len(cells) else ""


def _count_filled_cells(cells: Cells) -> int:
    return sum(bool(cell.strip()) for cell in cells)
