"""Reads JSON and JSON Lines. Values are converted to cell text."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from harness.tables.cells import format_cell
from harness.tables.columns import TableRequest
from harness.tables.decoding import read_lines
from harness.tables.headers import NumberedRow
from harness.tables.json_shapes import find_rows
from harness.tables.layout import Layout
from harness.tables.limits import MAX_FILE_BYTES
from harness.tables.table import MalformedRowError, RowSource, Table, validate_table
from harness.utils.errors import HarnessError

_STRING = r'"(?:[^"\\]|\\.)*"'
_JSON_START = re.compile(
    rf"[\s\[]*\{{\s*{_STRING}\s*:"
    rf"|\s*\[[\s\[]*(?:[-\d.]+\s*,\s*)*{_STRING}\s*[,\]]"
    r"|\s*\[\s*\[\s*[-\d.]+\s*,"
)
_LEADING_COMMENTS = re.compile(r"\A(\s*//.*\n)+")
_DECODER = json.JSONDecoder(strict=False)
_PLAIN_TEXT_HINT = "If the file is not JSON, set --delimiter ('none' for one text per line)."

_NumberedValue = tuple[int, Any]


def is_json(sample: str) -> bool:
    """Whether a file starts with JSON. A value that shares its line with other text is not JSON."""
    sample = _LEADING_COMMENTS.sub("", sample)  # invalid, but the reader's error names the cause
    if not _JSON_START.match(sample):
        return False
    first_line = sample.lstrip().partition("\n")[0]
    try:
        _, end = _DECODER.raw_decode(first_line)
    except (ValueError, RecursionError):
        return True  # the value continues on the next line, or the reader reports the error
    return bool(re.fullmatch(r"[\s,]*([{\[].*)?", first_line[end:]))


def open_json(request: TableRequest, encoding: str) -> Table:
    """Open JSON Lines, or a JSON document, whose rows are numbered by their position."""
    # A document is often written as one line.
    read_all_lines = partial(read_lines, request.file, encoding, MAX_FILE_BYTES)
    if _is_json_lines(read_all_lines()):
        values = partial(_read_json_lines, request, encoding)
        table = _open_values(request, Layout(encoding=encoding), values)
        return replace(table, first_json_value=next(values())[1])
    document = _parse_document(request, "".join(read_all_lines()))
    rows, member = find_rows(document, request)
    table = _open_values(
        request, Layout(encoding=encoding, member=member), partial(enumerate, rows, 1)
    )
    return replace(table, first_json_value=document)


def _is_json_lines(lines: Iterable[str]) -> bool:
    """Whether the first non-blank line is a whole value, and is not the last."""
    non_blank_lines = filter(str.strip, lines)
    first_line = next(non_blank_lines, "")
    if not next(non_blank_lines, None):
        return False
    try:
        _DECODER.decode(first_line)
    except (ValueError, RecursionError):
        return False
    return True


def _parse_document(request: TableRequest, text: str) -> Any:
    # The document is parsed in memory, so upper bounds of its size are checked first.
    max_cell_count = text.count(",") + text.count("[")
    request.limits.check_size(row_count=text.count("{"), cell_count=max_cell_count)
    try:
        return json.loads(
            text, strict=False, object_pairs_hook=partial(_build_object, request.path)
        )
    except (ValueError, RecursionError) as error:
        raise HarnessError(
            f"{request.path} is not valid JSON ({error}). {_PLAIN_TEXT_HINT}"
        ) from error


def _build_object(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, of which `json` would keep only the last value."""
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise HarnessError(f"{path}: an object repeats the key {key!r}. Make its keys distinct.")
    return members


def _read_json_lines(request: TableRequest, encoding: str) -> Iterator[_NumberedValue]:
    for line, text in enumerate(read_lines(request.file, encoding), 1):
        if not text.strip():
            continue
        try:
            yield line, _DECODER.decode(text)
        except (ValueError, RecursionError) as error:
            message = (
                f"this is not valid JSON ({getattr(error, 'msg', error)}). "
                f"JSON Lines has one whole object on each line. {_PLAIN_TEXT_HINT}"
            )
            raise MalformedRowError(request.path, line, message) from error


def _open_values(
    request: TableRequest, layout: Layout, read_values: Callable[[], Iterator[_NumberedValue]]
) -> Table:
    """Open rows that are all objects, all arrays, or all scalars, which form a column `text`."""
    row_type = None
    keys: dict[str, None] = {}
    for line, value in read_values():
        row_type = row_type or _describe_type(value)
        if _describe_type(value) != row_type:
            message = f"expected {row_type} like the first row, not {_describe_type(value)}."
            raise MalformedRowError(request.path, line, message)
        if not isinstance(value, list):
            keys.update(dict.fromkeys(value if isinstance(value, dict) else ["text"]))

    def read_rows() -> Iterator[NumberedRow]:
        for line, value in read_values():
            if isinstance(value, dict):
                yield line, [format_cell(value.get(key)) for key in keys]
            else:
                yield line, list(map(format_cell, value if isinstance(value, list) else [value]))

    return validate_table(request, RowSource(read_rows, layout, tuple(keys)))


def _describe_type(value: object) -> str:
    if isinstance(value, dict):
        return "an object"
    return "an array" if isinstance(value, list) else "a scalar"
