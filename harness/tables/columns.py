"""Resolves a column name or index."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.tables.archives import InputFile
from harness.tables.layout import Column, Layout
from harness.tables.limits import Limits
from harness.utils.errors import HarnessError, format_unknown_name


class MissingColumnError(HarnessError):
    """A table lacks a required column."""


@dataclass(frozen=True)
class TableRequest:
    """The arguments of `open_table`."""

    file: InputFile
    columns: Sequence[Column]
    layout: Layout
    limits: Limits
    label: Column | None = None
    is_data: Callable[[Sequence[str]], bool] | None = None
    may_be_prose: bool = False
    known_names: Sequence[str] = ()

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def names(self) -> list[str]:
        """The columns that only a header can identify."""
        return [str(column) for column in self.columns if parse_column_index(column) is None]

    def count_names(self, cells: Sequence[str]) -> int:
        """Count the required names in `cells` or, if none is required, the known ones."""
        keys = set(map(normalize_text_key, cells))
        return sum(normalize_text_key(name) in keys for name in self.names or self.known_names)


def normalize_text_key(text: str) -> str:
    """Normalize whitespace, case and Unicode composition, to compare headers and labels."""
    return unicodedata.normalize("NFC", " ".join(text.split()).casefold())


def parse_column_index(column: Column) -> int | None:
    """Return `column` as an index, or None if it is not an integer or a string of digits."""
    if isinstance(column, int):
        return column
    return int(column) if column.strip().isdecimal() else None


def find_column_index(path: Path, column: Column, names: Sequence[str], column_count: int) -> int:
    """Return the index of `column`. A match in `names` takes precedence over a numeric index."""
    if isinstance(column, str):
        matches = [
            index
            for index, name in enumerate(names)
            if normalize_text_key(name) == normalize_text_key(column)
        ]
        if len(matches) > 1:
            raise HarnessError(
                f"{path}: columns {matches[0]} and {matches[1]} are both called {column!r}. "
                "Rename one, or give the column's number."
            )
        if matches:
            return matches[0]
    index = parse_column_index(column)
    if index is None or not 0 <= index < column_count:
        raise MissingColumnError(f"{path}: {_format_missing_column(column, names, column_count)}")
    return index


def _format_missing_column(column: Column, names: Sequence[str], column_count: int) -> str:
    display_names = [" ".join(name.split())[:40] for name in names if name.strip()]
    hint = " If it should have more than one column, set --delimiter." if column_count == 1 else ""
    if parse_column_index(column) is not None:
        return f"There is no column {column}. The file has {column_count}, numbered from 0.{hint}"
    if not display_names:
        return f"There is no column {column!r}, as there is no header. Give its number, from 0."
    return format_unknown_name("column", str(column), display_names) + hint
