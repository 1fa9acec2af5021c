"""Reads delimited text. The dialect is inferred from a sample, and validated on all rows."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from harness.tables.archives import InputFile
from harness.tables.columns import MissingColumnError, TableRequest
from harness.tables.decoding import read_lines
from harness.tables.headers import NumberedRow
from harness.tables.layout import NO_DELIMITER, Layout
from harness.tables.limits import MAX_CELL_CHARACTERS
from harness.tables.sniffing import find_delimiter, find_header, is_single_quoted
from harness.tables.table import MalformedRowError, RowSource, Table, validate_table
from harness.utils.errors import HarnessError

_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?[,;\t]*$', re.IGNORECASE | re.MULTILINE)
_UNUSED_CHARACTER = "\udfff"  # a lone surrogate, which no strict decoder gives


class _Quoting(NamedTuple):
    """The character that encloses a cell, if any. Inside, it is doubled or follows a backslash."""

    quote: str | None
    has_escapes: bool = False


_NO_QUOTING = _Quoting(None)


def open_delimited(request: TableRequest, encoding: str, sample: str) -> Table:
    """Open a file that starts with `sample`."""
    hint = _EXCEL_HINT.match(sample)
    delimiter = request.layout.delimiter or (hint[1] if hint else find_delimiter(request, sample))
    if delimiter:
        return _open_with_detected_quoting(request, encoding, delimiter, sample)
    # One column. It is a CSV if all its commas are inside quotes, and otherwise plain lines.
    with suppress(MalformedRowError):
        table = _open_with_detected_quoting(request, encoding, ",", sample)
        if table.width == 1 and table.layout.quoting:
            return table
    return _open_with_detected_quoting(request, encoding, NO_DELIMITER, sample)


def _list_quotings(layout: Layout, sample: str, delimiter: str) -> list[_Quoting]:
    """List the dialects that `layout` allows, in order of preference."""
    if layout.quoting is False:
        return [_NO_QUOTING]
    quotes: list[str | None]
    if layout.quote:
        quotes = [layout.quote]
    elif is_single_quoted(sample, delimiter):
        quotes = ["'", '"', None]
    else:
        quotes = ['"', None, "'"]  # Apostrophes are more often text than quotes.
    return [
        _Quoting(quote, has_escapes)
        for quote in quotes
        if quote != delimiter and (quote or not layout.quoting)
        for has_escapes in ((False, True) if quote else (False,))
    ]


def _open_with_detected_quoting(
    request: TableRequest, encoding: str, delimiter: str, sample: str
) -> Table:
    """Use the first dialect with which every row is valid."""

    line_breaks: dict[_Quoting, int] = {}

    def open_with_quoting(quoting: _Quoting, request: TableRequest = request) -> Table:
        rows = partial(_read_rows, request.file, encoding, delimiter, quoting, line_breaks)
        layout = Layout(
            encoding=encoding,
            delimiter=delimiter,
            quoting=quoting != _NO_QUOTING,
            quote=request.layout.quote if quoting.quote == '"' else quoting.quote,
        )
        return validate_table(request, RowSource(rows, layout))

    if request.layout.quote == delimiter:
        raise HarnessError(f"{request.path}: quote and delimiter are both {delimiter!r}.")
    errors: list[MalformedRowError] = []
    for quoting in _list_quotings(request.layout, sample, delimiter):
        try:
            table = open_with_quoting(quoting)
        except MalformedRowError as error:
            errors.append(error)
            continue
        except MissingColumnError:
            if errors and delimiter != NO_DELIMITER and find_header(request, sample, delimiter):
                break  # the header has the names, but quoted
            raise
        is_declared = request.layout.quoting or request.layout.quote
        if quoting in line_breaks and not is_declared:
            line = line_breaks[quoting]
            if errors and quoting.quote == "'":
                raise _create_apostrophe_error(request.path, line)
            structural_request = replace(request, label=None, is_data=None)
            _check_no_merged_rows(
                request.path, line, partial(open_with_quoting, _NO_QUOTING, structural_request)
            )
        return table
    # The dialect that parsed the most lines is the likeliest.
    raise max(errors, key=lambda error: error.line)


def _create_apostrophe_error(path: Path, line: int) -> HarnessError:
    """Two apostrophes in a malformed file could otherwise merge the rows between them."""
    return HarnessError(
        f"{path}, line {line}: a single quote opens here and closes on a later line. "
        'Use --quote "\'" if that is one text with line breaks, or else correct the rows.'
    )


def _check_no_merged_rows(path: Path, line: int, read_unquoted: Callable[[], Table]) -> None:
    """Reject the quoted line break at `line` if the file is also a valid table without quoting."""
    try:
        read_unquoted()
    except (MalformedRowError, MissingColumnError):
        return
    raise HarnessError(
        f"{path}, line {line}: a quote opens here and closes on a later line, yet each "
        "line is also a whole row. Use --quoting if that is one text with line breaks, "
        "or --no-quoting if the quotes belong to separate texts."
    )


def _read_rows(
    file: InputFile,
    encoding: str,
    delimiter: str,
    quoting: _Quoting,
    line_breaks: dict[_Quoting, int],
) -> Iterator[NumberedRow]:
    """Yield the rows, and set `line_breaks[quoting]` to the first one that spans several lines."""
    lines = _remove_excel_hint(read_lines(file, encoding))
    if quoting.has_escapes:
        lines = _escape_literal_backslashes(lines, delimiter, quoting.quote or "")
    reader = csv.reader(
        lines,
        delimiter=_UNUSED_CHARACTER if delimiter == NO_DELIMITER else delimiter,
        quotechar=quoting.quote,
        quoting=csv.QUOTE_MINIMAL if quoting.quote else csv.QUOTE_NONE,
        escapechar="\\" if quoting.has_escapes and "\\" not in (delimiter, quoting.quote) else None,
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line:
                line_breaks.setdefault(quoting, line)
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        message = (
            f"a cell is over the limit of {MAX_CELL_CHARACTERS:,} characters. "
            "Shorten it, or close the quote that opens it."
            if "field limit" in str(error)
            else "a quote opens a cell and does not close at its end. "
            "Correct it, or use --no-quoting if quotes are part of the texts."
        )
        raise MalformedRowError(file.path, line, message) from error


def _escape_literal_backslashes(lines: Iterator[str], delimiter: str, quote: str) -> Iterator[str]:
    """Double each backslash that escapes no quote, backslash or delimiter, so `csv` keeps it."""
    pattern = re.compile(rf'(\\(?:"|\\|{re.escape(quote)}|{re.escape(delimiter)}))|\\')
    return (pattern.sub(lambda match: match[1] or r"\\", line) for line in lines)


def _remove_excel_hint(lines: Iterator[str]) -> Iterator[str]:
    """Blank Excel's `sep=;` line, so that the other lines keep their numbers."""
    first_line = next(lines, "")
    return chain(["\n" if _EXCEL_HINT.match(first_line) else first_line], lines)
