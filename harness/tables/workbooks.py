"""Tables in xlsx workbooks."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from harness.tables.archives import convert_read_errors
from harness.tables.cells import format_cell
from harness.tables.columns import MissingColumnError, TableRequest, normalize_text_key
from harness.tables.headers import NumberedRow
from harness.tables.layout import Layout
from harness.tables.table import RowSource, Table, validate_table
from harness.utils.errors import HarnessError, format_truncated_list, format_unknown_name

MAX_EXACT_INTEGER = 10**15 - 1  # spreadsheets keep 15 significant digits

SheetValues = dict[int, tuple[Any, ...]]
"""A sheet's non-empty rows, by 1-based row number."""


def open_workbook(request: TableRequest) -> Table:
    """Open the requested sheet, or else the only visible sheet that has the columns."""
    path = request.path
    with convert_read_errors(path, "xlsx"):
        sheets = _read_sheets(request)
    tables = []
    errors = []
    for title, values in sheets.items():
        source = RowSource(partial(_format_rows, values), Layout(sheet=title))
        try:
            tables.append(validate_table(request, source))
        except MissingColumnError as error:
            errors.append(error)
        except HarnessError as error:
            raise HarnessError(f"{error} That is on sheet {title!r}: see --sheet.") from error
    if len(tables) > 1:
        titles = format_truncated_list(repr(table.layout.sheet) for table in tables)
        raise HarnessError(f"{path} has the columns on sheets {titles}. Choose one with --sheet.")
    if tables:
        return tables[0]
    if len(errors) > 1:
        titles = format_truncated_list(map(repr, sheets))
        raise MissingColumnError(
            f"{errors[0]} That is the first of the sheets {titles}: see --sheet."
        )
    raise errors[0] if errors else HarnessError(f"{path} is empty.")


def _read_sheets(request: TableRequest) -> dict[str, SheetValues]:
    """Return the values of each non-empty sheet, by title."""
    with request.file.open() as file, ZipFile(file) as archive:
        request.limits.check_size(byte_count=sum(member.file_size for member in archive.infolist()))
    sheets = _read_values(request, computed=False)
    # A text that starts with "=" is often stored as a formula with no result. Keep it as typed.
    rows = (row for values in sheets.values() for row in values.values())
    if any(isinstance(value, str) and value[:1] == "=" for row in rows for value in row):
        results = _read_values(request, computed=True)
        sheets = {
            title: _merge_formula_results(values, results[title])
            for title, values in sheets.items()
        }
    return {title: values for title, values in sheets.items() if values}


def _read_values(request: TableRequest, computed: bool) -> dict[str, SheetValues]:
    # Given a path, openpyxl validates the extension. Its warnings are about styles.
    with (
        request.file.open() as file,
        warnings.catch_warnings(action="ignore"),
        closing(load_workbook(file, read_only=True, data_only=computed)) as workbook,
    ):
        sheets: dict[str, SheetValues] = {}
        cell_count = 0
        for sheet in _select_sheets(workbook, request):
            sheet.reset_dimensions()  # some writers understate them, which would drop rows
            sheets[sheet.title] = {}
            for row_number, row in enumerate(sheet.values, 1):
                cell_count += len(row)
                request.limits.check_size(row_count=row_number, cell_count=cell_count)
                if any(value is not None and str(value).strip() for value in row):
                    sheets[sheet.title][row_number] = row
        return sheets


def _select_sheets(workbook: Any, request: TableRequest) -> list[Any]:
    title = request.layout.sheet
    if title is None:
        return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    if sheets := [
        sheet
        for sheet in workbook.worksheets
        if normalize_text_key(sheet.title) == normalize_text_key(title)
    ]:
        return sheets
    raise HarnessError(
        f"{request.path}: {format_unknown_name('sheet', title, workbook.sheetnames)}"
    )


def _merge_formula_results(formulas: SheetValues, computed: SheetValues) -> SheetValues:
    return {
        row_number: tuple(
            value if result is None else result
            for value, result in zip(row, computed.get(row_number, row), strict=True)
        )
        for row_number, row in formulas.items()
    }


def _format_rows(values: SheetValues) -> Iterator[NumberedRow]:
    """Yield rows of equal width, and one empty cell for a blank row."""
    column_count = max(map(len, values.values()))
    for row_number in range(1, max(values) + 1):
        cells = [_format_value(value) for value in values.get(row_number, ())]
        yield row_number, cells + [""] * (column_count - len(cells)) if any(cells) else [""]


def _format_value(value: object) -> str:
    # Excel writes a carriage return as _x000D_.
    return format_cell(unescape(value) if isinstance(value, str) else value, MAX_EXACT_INTEGER)
