"""The reader for task files, gold labels, submissions and prediction inputs.

The format is detected from the content, not the extension. Every cell is read as text.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.tables.archives import InputFile, open_input_file
from harness.tables.columns import MissingColumnError, TableRequest
from harness.tables.decoding import detect_encoding, read_lines
from harness.tables.delimited import open_delimited
from harness.tables.fasttext import is_fasttext, open_fasttext
from harness.tables.json_files import is_json, open_json
from harness.tables.layout import NO_DELIMITER, Column, Layout
from harness.tables.limits import MAX_FILE_BYTES, Limits
from harness.tables.parquet import open_parquet
from harness.tables.sniffing import has_table_header
from harness.tables.table import Table
from harness.utils.errors import HarnessError

SAMPLE_CHARACTERS = 50_000

_UNSUPPORTED_SIGNATURES = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or has a password. Save it as plain .xlsx or CSV",
    rb"\x1f\x8b": "compressed twice. Unpack it first",
    rb".{257}ustar(\x0000|  \x00)": "a tar archive. Extract the table first",
}


def open_table(
    path: Path,
    columns: Sequence[Column],
    layout: Layout = Layout(),  # noqa: B008 (frozen)
    *,
    label: Column | None = None,
    is_data: Callable[[Sequence[str]], bool] | None = None,
    limits: Limits | None = None,
    may_be_prose: bool = False,
    known_names: Sequence[str] = (),
) -> Table:
    """Open a table, and validate all its rows.

    Args:
        path: The file to read, which may be compressed or a zip archive.
        columns: The required columns. If any is a name, the header is the first row that contains
            the names. Otherwise `label` and `is_data` distinguish a header from data.
        layout: Options that override detection. Those that the format lacks are ignored.
        label: A column whose values recur.
        is_data: Receives a row's cells, and returns whether they are data.
        limits: Size limits. Defaults to `Limits.from_file(path)`.
        may_be_prose: If True, a sentence that contains a column name is not a header.
        known_names: Names that the header may have. They identify it if `columns` has no name.

    Raises:
        MissingColumnError: The table lacks one of `columns`.
        HarnessError: The file is unreadable, malformed or over a limit.
    """
    try:
        limits = limits or Limits.from_file(path)
        file = open_input_file(path, limits, layout.member)
        return _open_by_signature(
            TableRequest(file, columns, layout, limits, label, is_data, may_be_prose, known_names)
        )
    except OSError as error:
        raise HarnessError(f"Cannot read {path}: {error.strerror or error}.") from error


def open_lines(path: Path, layout: Layout = Layout()) -> Table:  # noqa: B008 (frozen)
    """Open a text file as one column, with a row for each line up to the last non-blank one.

    Args:
        path: The file to read. Its delimiters, quotes and JSON are literal text.
        layout: Options that override detection. There is no header unless `header` is True.
    """
    overrides = {"delimiter": NO_DELIMITER, "quoting": False, "header": bool(layout.header)}
    return open_table(path, [0], layout.model_copy(update=overrides))


def _open_by_signature(request: TableRequest) -> Table:
    with request.file.open() as file:
        head = file.read(512)
    signature = head[:4]
    for pattern, description in _UNSUPPORTED_SIGNATURES.items():
        if re.match(pattern, head, re.DOTALL):
            raise HarnessError(f"{request.path} is {description}.")
    if signature == b"PAR1":
        return open_parquet(request)
    if signature == b"PK\x03\x04":
        from harness.tables.workbooks import open_workbook  # openpyxl is slow to import

        return open_workbook(request)
    return _open_text(request)


def _open_text(request: TableRequest) -> Table:
    encoding = request.layout.encoding or detect_encoding(request.file)
    sample = _read_text_sample(request.file, encoding)
    if "\0" in sample[:4]:
        raise HarnessError(
            f"{request.path} is not {encoding} text. If it is UTF-16 with no byte-order mark, "
            "use --encoding utf-16-le or utf-16-be."
        )
    if not request.layout.delimiter:
        if is_json(sample):
            return open_json(request, encoding)
        if is_fasttext(request, sample):
            return open_fasttext(request, encoding)
    if request.may_be_prose and not has_table_header(request, sample):
        raise MissingColumnError(f"{request.path} has no header with the columns {request.names}.")
    return open_delimited(request, encoding, sample)


def _read_text_sample(file: InputFile, encoding: str) -> str:
    """Return the file's first lines. Only a very long line is truncated."""
    sample = ""
    for line in read_lines(file, encoding, MAX_FILE_BYTES):
        sample += line
        if len(sample) > SAMPLE_CHARACTERS:
            break
    return sample[: 2 * SAMPLE_CHARACTERS]
