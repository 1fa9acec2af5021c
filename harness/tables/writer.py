"""Writes a stream of rows in the format that a file name's extension specifies."""

import bz2
import csv
import gzip
import json
import lzma
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any, Self, TextIO
from zipfile import ZIP_DEFLATED, ZipFile

from harness.tables.layout import NO_DELIMITER
from harness.utils.errors import HarnessError

PARQUET_ROW_GROUP_SIZE = 65_536
XLSX_MAX_ROWS = 1_048_576
XLSX_MAX_CELL_LENGTH = 32_767

_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?!\d*\.?\d*$)")


@dataclass(frozen=True)
class OutputTable:
    """Rows to write. `rows` is consumed once."""

    name: str
    """The stem of the table's member in a zip archive."""
    columns: Mapping[str, type]
    """Lists and dicts are written as JSON, also in the cells of other formats."""
    rows: Iterable[Sequence[Any]]
    has_header: bool = True
    """Applies to CSV, TSV and xlsx. The other formats always name their columns."""
    escape_formulas: bool = True
    """Applies to CSV and TSV. The other formats have typed values."""
    quotes_cells: bool = True
    """Applies to CSV and TSV. If False, no cell may contain the delimiter or a line break."""
    extra_zip_members: Mapping[str, str] = field(default_factory=dict)

    def iterate_flat_rows(self) -> Iterable[Sequence[Any]]:
        if {list, dict}.isdisjoint(self.columns.values()):
            return self.rows
        return (list(map(_serialize_collection, row)) for row in self.rows)

    def iterate_with_header(self) -> Iterable[Sequence[Any]]:
        return chain([list(self.columns)] if self.has_header else [], self.iterate_flat_rows())

    def iterate_json_objects(self) -> Iterator[str]:
        for row in self.rows:
            yield json.dumps(dict(zip(self.columns, row, strict=True)), ensure_ascii=False)


def _serialize_collection(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _write_delimited(table: OutputTable, stream: TextIO, delimiter: str) -> None:
    rows = table.iterate_with_header()
    if delimiter == NO_DELIMITER or not table.quotes_cells:
        stream.writelines(delimiter.join(map(str, row)) + "\n" for row in rows)
        return
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    writer.writerows(map(_escape_row, rows) if table.escape_formulas else rows)


def _escape_row(row: Sequence[object]) -> list[object]:
    return [escape_csv_formula(cell) if isinstance(cell, str) else cell for cell in row]


def _write_json_lines(table: OutputTable, stream: TextIO) -> None:
    stream.writelines(f"{line}\n" for line in table.iterate_json_objects())


def _write_json(items: Iterable[str], stream: TextIO, brackets: str) -> None:
    stream.write(brackets[0])
    for index, line in enumerate(items):
        stream.write(f",\n{line}" if index else f"\n{line}")
    stream.write(f"\n{brackets[1]}\n")


def _write_parquet(table: OutputTable, path: Path) -> None:
    import pyarrow as pa  # slow to import
    from pyarrow.parquet import ParquetWriter

    types = {float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
    schema = pa.schema({name: types.get(kind, pa.string()) for name, kind in table.columns.items()})
    rows = iter(table.iterate_flat_rows())
    with ParquetWriter(path, schema) as writer:
        while batch := list(islice(rows, PARQUET_ROW_GROUP_SIZE)):
            writer.write_table(pa.table(list(zip(*batch, strict=True)), schema=schema))


def _write_xlsx(table: OutputTable, path: Path) -> None:
    from openpyxl import Workbook  # slow to import
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet(table.name)

    def create_cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        # XML cannot hold control characters, so xlsx encodes them as _xHHHH_.
        text = ILLEGAL_CHARACTERS_RE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        if len(text) > XLSX_MAX_CELL_LENGTH:
            raise HarnessError(f"An xlsx cell holds {XLSX_MAX_CELL_LENGTH:,} characters. Use .csv.")
        cell = Cell(sheet, row=1, column=1, value=text)
        cell.data_type = "s"  # openpyxl infers a formula from "=1+1", and an error from "#N/A"
        return cell

    try:
        for row_number, row in enumerate(table.iterate_with_header(), start=1):
            if row_number > XLSX_MAX_ROWS:
                raise HarnessError(f"An xlsx sheet holds {XLSX_MAX_ROWS:,} rows. Use .csv.")
            sheet.append(list(map(create_cell, row)))
    finally:
        sheet.close()
    workbook.save(path)


_TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".json")
_BINARY_WRITERS = {".parquet": _write_parquet, ".xlsx": _write_xlsx}
_OPENERS: dict[str, Any] = {"": open, ".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")
# Suffixes that specify no format. A number (run.1) or mktemp's random suffix is no extension.
_GENERIC_SUFFIX = re.compile(r"|\.(txt|out|dat|tmp|\d+|.{9,})")


def split_suffixes(path: PurePath) -> tuple[str, str]:
    """Return the lower-case suffixes of the table and of the compression. Either may be empty."""
    name = PurePath(path.name.lower())
    if name.suffix in _COMPRESSIONS:
        return PurePath(name.stem).suffix, name.suffix
    return name.suffix, ""


def is_generic_suffix(suffix: str) -> bool:
    return bool(_GENERIC_SUFFIX.fullmatch(suffix))


@dataclass(frozen=True)
class OutputFormat:
    table_suffix: str
    compression_suffix: str
    delimiter: str | None = None
    """By default, that of `table_suffix`."""
    member: str | None = None
    """The table's name in a zip archive. By default, `OutputTable.name` and `table_suffix`."""
    is_keyed: bool = False
    """Whether `.json` is an object that maps the first of two columns to the second."""

    @classmethod
    def from_path(cls, path: PurePath) -> Self:
        """Parse the extensions of `path`, and refuse one whose format cannot be written."""
        suffix, compression = split_suffixes(path)
        if suffix in _TEXT_SUFFIXES or (suffix in _BINARY_WRITERS and not compression):
            return cls(suffix, compression)
        # A zip archive names its own member, so run.final.zip is not misnamed.
        is_zip_of_csv = compression == ".zip" and suffix not in _BINARY_WRITERS
        if is_zip_of_csv or is_generic_suffix(suffix):
            return cls(".csv", compression)
        raise HarnessError(
            f"Cannot write {path}: unsupported extension {suffix}{compression}. Expected "
            f"{', '.join(_BINARY_WRITERS)}, or one of {', '.join(_TEXT_SUFFIXES)} optionally "
            f"followed by one of {', '.join(_COMPRESSIONS)}."
        )

    @staticmethod
    def has_writer(suffix: str) -> bool:
        return suffix in (*_TEXT_SUFFIXES, *_BINARY_WRITERS)

    @property
    def is_binary(self) -> bool:
        return self.table_suffix in _BINARY_WRITERS

    @property
    def is_json(self) -> bool:
        return self.table_suffix in (".json", ".jsonl")

    def write_table(self, table: OutputTable, path: Path) -> None:
        if self.compression_suffix == ".zip":
            self._write_zip(table, path)
        elif self.is_binary:
            _BINARY_WRITERS[self.table_suffix](table, path)
        else:
            opener = _OPENERS[self.compression_suffix]
            with opener(path, "wt", encoding="utf-8", newline="") as stream:
                self.write_text(table, stream)

    def write_text(self, table: OutputTable, stream: TextIO) -> None:
        """Write a format that is not binary, without compression."""
        if self.is_keyed:
            objects = (json.dumps({key: value}, ensure_ascii=False) for key, value in table.rows)
            _write_json((text[1:-1] for text in objects), stream, "{}")
        elif self.table_suffix == ".json":
            _write_json(table.iterate_json_objects(), stream, "[]")
        elif self.table_suffix == ".jsonl":
            _write_json_lines(table, stream)
        else:
            default_delimiter = "\t" if self.table_suffix == ".tsv" else ","
            _write_delimited(table, stream, self.delimiter or default_delimiter)

    def _write_zip(self, table: OutputTable, path: Path) -> None:
        # ZipFile.write records the member's size, time and permissions; ZipFile.open does not.
        with TemporaryDirectory() as directory:
            member_path = Path(directory, table.name + self.table_suffix)
            replace(self, compression_suffix="").write_table(table, member_path)
            with ZipFile(path, "w", ZIP_DEFLATED) as archive:
                archive.write(member_path, self.member or member_path.name)
                for name, text in table.extra_zip_members.items():
                    archive.writestr(name, text)


def escape_csv_formula(cell: object) -> object:
    """Prefix a text that a spreadsheet would evaluate as a formula. Numbers are unchanged."""
    if isinstance(cell, str) and _FORMULA.match(cell):
        return f"'{cell}"
    return cell


def unescape_csv_formula(cell: str) -> str:
    """Return the text for which `escape_csv_formula` gives `cell`."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell, 1) else cell
