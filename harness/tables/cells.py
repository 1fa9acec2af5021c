"""Converts typed values to cell text, and validates a cell for its role, such as id or text."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from decimal import Decimal
from typing import Self

MAX_EXACT_FLOAT64 = 2**53 - 1

# Spreadsheets switch to scientific notation at 1E+11. R writes the exact id 100000 as 1e+05.
_ROUNDED_NUMBER = re.compile(r"-?\d([.,]\d+)?[eE]\+0?(1[1-9]|[2-9]\d)|-?\d{17,}\.0+")
# Three zeros may be a group of thousands, as in 1.000.
_INTEGER = re.compile(r"\s*(-?\d+)(?:[.,]00?)?\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")


class InvalidCellError(ValueError):
    """A cell's value is not valid for the role of its column."""


class TypedCell(str):
    """Cell text that keeps its source `value`: a collection, bytes or a rounded number."""

    value: object

    def __new__(cls, text: str, value: object) -> Self:
        cell = super().__new__(cls, text)
        cell.value = value
        return cell


def format_cell(value: object, max_exact_integer: float = math.inf) -> str:
    """Return the text that a CSV file would contain for `value`.

    `max_exact_integer` is the precision of the source's numeric type, if it is below float64's.
    """
    match value:
        case str():
            return _replace_surrogates(value).replace("\r\n", "\n").replace("\r", "\n")
        case None:
            return ""
        case float() if math.isnan(value):
            return ""
        case float() if value.is_integer():
            # Decimal keeps the printed digits: int(1e23) ends in 1611392.
            integer = int(Decimal(repr(value)))
            return format_cell(integer, min(max_exact_integer, MAX_EXACT_FLOAT64))
        case int() if abs(value) > max_exact_integer:
            return TypedCell(str(value), value)
        case bytes():
            try:
                return format_cell(value.decode())
            except UnicodeDecodeError:
                return TypedCell(value.decode(errors="replace"), value)
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case list() | dict():
            text = json.dumps(value, ensure_ascii=False, default=str)
            return TypedCell(_replace_surrogates(text), value)
    return str(value)


def _replace_surrogates(text: str) -> str:
    """Replace the unpaired surrogate that ends a truncated tweet: UTF-8 cannot encode it."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def list_nested_keys(value: object) -> Iterator[tuple[str, ...]]:
    """Yield the sequence of keys that leads to each member of an object, at any depth."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield (key,)
            yield from ((key, *keys) for keys in list_nested_keys(member))


def get_nested_cell(cell: str, keys: Sequence[str]) -> str:
    """Return the member of an object that `keys` lead to, or "" if it has no such member."""
    value = cell.value if isinstance(cell, TypedCell) else None
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return format_cell(value)


def parse_id(cell: str) -> str:
    value = _get_value(cell, "id")
    if isinstance(value, int) or _ROUNDED_NUMBER.fullmatch(cell.strip()):
        raise InvalidCellError(
            f"the id {cell} was stored as a floating-point number, which has rounded it. "
            "Export the ids again from their source, in a column of type text."
        )
    return str(cell)


def is_integer(cell: str) -> bool:
    return bool(_INTEGER.fullmatch(cell))


def remove_zero_fraction(cell: str) -> str:
    """Return `101` for `101.0`, as pandas and spreadsheets format it in a float column."""
    match = _INTEGER.fullmatch(cell)
    return match[1] if match else cell


def parse_text(cell: str) -> str:
    """Return the text, or a list of tokens joined with spaces."""
    if not isinstance(cell, TypedCell):
        return cell
    value = _get_value(cell, "text")
    if isinstance(value, list) and all(isinstance(token, str | bytes) for token in value):
        return " ".join(parse_text(format_cell(token)) for token in value)
    if isinstance(value, list | dict):
        kind = "a list" if isinstance(value, list) else "an object"
        raise InvalidCellError(
            f"the text {cell[:60]} is {kind}: expected a string or a list "
            "of strings. Choose another column with --text, or convert this one."
        )
    return str(cell)


def parse_value(cell: str) -> str:
    _get_value(cell, "value")
    return str(cell)


def _get_value(cell: str, role: str) -> object:
    """Return the cell's source value. Undecodable bytes are invalid in every role."""
    value = cell.value if isinstance(cell, TypedCell) else cell
    if isinstance(value, bytes):
        raise InvalidCellError(
            f"the {role} {value[:60]!r} is binary data that is not valid UTF-8. "
            "Decode the column and save it as strings."
        )
    return value
