"""The `Table` type, and the validation of all rows of a file."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple

from harness.tables.cells import (
    InvalidCellError,
    TypedCell,
    get_nested_cell,
    is_integer,
    list_nested_keys,
    parse_id,
    parse_text,
    parse_value,
    remove_zero_fraction,
)
from harness.tables.columns import (
    MissingColumnError,
    TableRequest,
    find_column_index,
    normalize_text_key,
)
from harness.tables.headers import HeaderInfo, NumberedRow, find_header_info
from harness.tables.layout import Column, Layout
from harness.tables.limits import MAX_CELL_CHARACTERS
from harness.utils.errors import HarnessError

HEAD_ROW_COUNT = 200  # enough for a label to recur


class MalformedRowError(HarnessError):
    """A row that does not fit the table."""

    def __init__(self, path: Path, line: int, message: str) -> None:
        super().__init__(f"{path}, line {line}: {message}")
        self.line = line


class SkippedRows(NamedTuple):
    """How many rows are neither header nor data."""

    title: int
    header: int
    """Repeats of the header, as in files that were concatenated."""
    blank: int


class _CellAddress(NamedTuple):
    """A column's index and, for a member of an object in that column, the keys that lead to it."""

    column_index: int
    keys: tuple[str, ...] = ()

    def get_cell(self, cells: Sequence[str]) -> str:
        cell = cells[self.column_index] if cells else ""
        return get_nested_cell(cell, self.keys) if self.keys else cell


@dataclass(frozen=True)
class RowSource:
    """One way to read a file as rows."""

    read: Callable[[], Iterable[NumberedRow]]
    layout: Layout
    names: tuple[str, ...] | None = None  # for formats that store column names separately


@dataclass(frozen=True)
class Table:
    """A file whose rows are known to fit its columns.

    A member of an object is also a column, with a dotted name such as `soft_label.1`. It has no
    index, and is not in `names`.
    """

    path: Path
    names: tuple[str, ...]
    width: int
    layout: Layout
    skipped: SkippedRows
    _read_data_rows: Callable[[], Iterator[NumberedRow]]
    _nested_columns: Mapping[str, _CellAddress] = field(default_factory=dict)
    first_json_value: object = None
    """A JSON file's document, or its first line's value."""

    def _find_address(self, column: Column) -> _CellAddress:
        if (index := self.get_column_index(column)) < self.width:
            return _CellAddress(index)
        return self._nested_columns[self.get_column_name(column)]

    def has_column(self, column: Column) -> bool:
        try:
            self._find_address(column)
        except MissingColumnError:
            return False
        return True

    def get_column_index(self, column: Column) -> int:
        """Return the index of `column`. A member of an object has one of `width` or above."""
        return find_column_index(
            self.path, column, (*self.names, *self._nested_columns), self.width
        )

    def get_column_name(self, column: Column) -> str:
        """Return the header of `column` or, in a table without one, its index."""
        index = self.get_column_index(column)
        return (*self.names, *self._nested_columns)[index] if self.names else str(index)

    def iter_rows(
        self,
        columns: Sequence[Column],
        *,
        id_column: Column | None = None,
        text_columns: Sequence[Column] = (),
    ) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Stream each row's 1-based number in the file, with its cells in `columns`.

        The keyword arguments give roles to some of `columns`. A cell that is invalid for its
        role, such as a rounded id or an object as a text, raises `MalformedRowError`.
        """

        @cache
        def has_integer_ids() -> bool:
            rows = self.iter_rows([] if id_column is None else [id_column])
            return all(is_integer(cell) for _, (cell,) in rows if cell.strip())

        def normalize_id(cell: str) -> str:
            """`1.0` is the id `1`, unless the column also has an id such as `1.1`."""
            row_id = parse_id(cell)
            integer_id = remove_zero_fraction(row_id)
            return integer_id if integer_id != row_id and has_integer_ids() else row_id

        parsers: dict[Column | None, Callable[[str], str]] = {id_column: normalize_id}
        parsers.update(dict.fromkeys(text_columns, parse_text))
        fields = [
            (self._find_address(column).get_cell, parsers.get(column, parse_value))
            for column in columns
        ]

        def parse_row(line: int, cells: Sequence[str]) -> tuple[str, ...]:
            try:
                return tuple([parse(get_cell(cells)) for get_cell, parse in fields])
            except InvalidCellError as error:
                raise MalformedRowError(self.path, line, str(error)) from None

        return ((line, parse_row(line, cells)) for line, cells in self._read_data_rows())


class _RowScanner:
    """Checks rows against the limits, yields the non-blank ones, and counts the blank ones."""

    def __init__(self, request: TableRequest, rows: Iterable[NumberedRow]) -> None:
        self.request = request
        self.rows = rows
        self.blank_count = 0
        self.last_line = 0
        """The line of the last row with content, or with one explicitly empty cell such as `""`."""

    def __iter__(self) -> Iterator[NumberedRow]:
        check_size = self.request.limits.check_size
        character_count = cell_count = 0
        for row_count, (line, cells) in enumerate(self.rows, 1):
            text = "".join(cells)
            character_count += len(text)
            cell_count += len(cells)
            check_size(byte_count=character_count, row_count=row_count, cell_count=cell_count)
            if len(text) > MAX_CELL_CHARACTERS and max(map(len, cells)) > MAX_CELL_CHARACTERS:
                message = f"a cell is over the limit of {MAX_CELL_CHARACTERS:,} characters."
                raise MalformedRowError(self.request.path, line, f"{message} Shorten it.")
            has_content = bool(text.strip())
            if has_content or len(cells) == 1:
                self.last_line = line
            if has_content:
                yield line, cells
            else:
                self.blank_count += 1


def validate_table(request: TableRequest, source: RowSource) -> Table:
    """Find the header, check every row against it, and check for the required columns."""
    scanner = _RowScanner(request, source.read())
    rows = iter(scanner)
    head_rows = list(islice(rows, HEAD_ROW_COUNT))
    if source.names:
        header_info = HeaderInfo(0, source.names)
        preamble_row_count = 0
    elif head_rows:
        header_info = find_header_info(request, head_rows)
        preamble_row_count = header_info.title_rows + bool(header_info.names)
    else:
        raise HarnessError(f"{request.path} is empty.")

    # Names come first: a wrong name also makes the rows look ragged, and is the better message.
    for name in [] if source.names else request.names:
        find_column_index(request.path, name, header_info.names, len(header_info.names))
    data_rows: Iterable[NumberedRow] = chain(head_rows[preamble_row_count:], rows)
    addresses: dict[_CellAddress, None] = {}
    header_lines: set[int] = set()
    if source.names:
        data_rows = _collect_nested_addresses(data_rows, addresses)
    else:
        data_rows = _skip_repeated_headers(data_rows, header_info.names, header_lines)
    width = _count_columns(request.path, header_info.names, data_rows)
    names = header_info.names[:width]
    nested_columns = _build_nested_columns(names, addresses)
    for column in request.columns:
        find_column_index(request.path, column, (*names, *nested_columns), width)

    member = request.file.member or source.layout.member
    layout = source.layout.model_copy(update={"header": bool(names), "member": member})
    last_preamble_line = head_rows[preamble_row_count - 1][0] if preamble_row_count else 0
    data_lines = range(last_preamble_line + 1, scanner.last_line + 1)
    # With one column, an empty cell such as `""` is an empty text. Without a header, so is an
    # empty line: such a file is aligned with its labels by line number.
    keeps_blank_rows = width == 1 and scanner.blank_count > 0
    keeps_empty_lines = keeps_blank_rows and not names and not _is_double_spaced(source)

    def is_data_row(cells: Sequence[str]) -> bool:
        is_empty_cell = len(cells) == 1 and bool(source.names or not cells[0])
        return keeps_empty_lines or (keeps_blank_rows and is_empty_cell) or not _is_blank(cells)

    def read_data_rows() -> Iterator[NumberedRow]:
        has_only_data = not scanner.blank_count
        for line, cells in source.read():
            is_data_line = line in data_lines and line not in header_lines
            if is_data_line and (has_only_data or is_data_row(cells)):
                yield line, cells

    kept_count = sum(_is_blank(cells) for _, cells in read_data_rows()) if keeps_blank_rows else 0
    skipped = SkippedRows(
        header_info.title_rows, len(header_lines), scanner.blank_count - kept_count
    )
    return Table(request.path, names, width, layout, skipped, read_data_rows, nested_columns)


def _skip_repeated_headers(
    rows: Iterable[NumberedRow], names: Sequence[str], header_lines: set[int]
) -> Iterator[NumberedRow]:
    """Yield `rows`, except those that repeat `names`, whose lines are added to `header_lines`."""
    keys = list(map(normalize_text_key, names))
    # In one column, or under numbers, a row that equals the header may be data.
    is_distinctive = len(keys) > 1 and any(key[:1].isalpha() for key in keys)
    for line, cells in rows:
        pairs = zip_longest(cells, keys, fillvalue="")
        if is_distinctive and all(normalize_text_key(x.strip('\ufeff"')) == y for x, y in pairs):
            header_lines.add(line)
        else:
            yield line, cells


def _collect_nested_addresses(
    rows: Iterable[NumberedRow], addresses: dict[_CellAddress, None]
) -> Iterator[NumberedRow]:
    """Yield `rows`, and add the members of their objects to the ordered set `addresses`."""
    for line, cells in rows:
        for index, cell in enumerate(cells):
            if isinstance(cell, TypedCell):
                for keys in list_nested_keys(cell.value):
                    addresses[_CellAddress(index, keys)] = None
        yield line, cells


def _build_nested_columns(
    names: Sequence[str], addresses: Iterable[_CellAddress]
) -> dict[str, _CellAddress]:
    """Join each address with dots. A top-level column of the same name takes precedence."""
    columns = {
        ".".join([names[address.column_index], *address.keys]): address for address in addresses
    }
    return {name: address for name, address in columns.items() if name not in names}


def _is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def _is_double_spaced(source: RowSource) -> bool:
    """Whether an empty line follows every row, as when line breaks were written as CR CR LF."""
    has_cells = [bool(cells) for _, cells in islice(source.read(), HEAD_ROW_COUNT)]
    return len(has_cells) > 3 and has_cells[0] and all(a != b for a, b in pairwise(has_cells))


def _count_columns(path: Path, names: Sequence[str], rows: Iterable[NumberedRow]) -> int:
    """Count the columns in use, and refuse a ragged row."""
    width = _count_used_cells(names)
    first_row_length = None
    for line, cells in rows:
        if first_row_length is None:
            first_row_length = len(cells)
        if len(cells) < width or (
            0 < len(names) < len(cells) and _count_used_cells(cells) > len(names)
        ):
            raise _create_ragged_row_error(path, line, len(cells), width)
        # An extra empty cell is also rejected: an unquoted delimiter may have shifted the row.
        if len(cells) != first_row_length:
            raise _create_ragged_row_error(path, line, len(cells), first_row_length)
        if first_row_length > width:
            width = max(width, _count_used_cells(cells))
    return width


def _count_used_cells(cells: Sequence[str]) -> int:
    """Count the cells up to the last non-blank one."""
    return max((count for count, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _create_ragged_row_error(
    path: Path, line: int, actual: int, expected: int
) -> MalformedRowError:
    return MalformedRowError(
        path,
        line,
        f"the row has {actual} {'cell' if actual == 1 else 'cells'} where those above have "
        f"{expected}. Correct it (a text with a delimiter or a line break needs quotes), "
        "or, if the file is being split wrongly, set --quoting/--no-quoting or --delimiter "
        "('none' for one text per line).",
    )
