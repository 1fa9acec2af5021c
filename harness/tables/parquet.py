"""Reads Parquet. Values are converted to cell text."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.tables.archives import InputFile, convert_read_errors
from harness.tables.cells import format_cell
from harness.tables.columns import TableRequest
from harness.tables.headers import NumberedRow
from harness.tables.layout import Layout
from harness.tables.limits import Limits
from harness.tables.table import RowSource, Table, validate_table

MAX_BATCH_ROWS = 1024

_MAX_EXACT_INTEGERS = {"halffloat": 2**11 - 1, "float": 2**24 - 1}


def open_parquet(request: TableRequest) -> Table:
    with _open_parquet_file(request.file) as file:
        names = tuple(file.schema_arrow.names)
        chunks = _list_column_chunks(file.metadata)
        request.limits.check_size(
            byte_count=sum(chunk.total_uncompressed_size for chunk in chunks),
            row_count=file.metadata.num_rows,
            cell_count=sum(chunk.num_values for chunk in chunks),
        )
        batch_size = _get_batch_size(chunks, request.limits)

    def read_rows() -> Iterator[NumberedRow]:
        with _open_parquet_file(request.file) as file:
            batches = (
                map(_format_column, batch.columns) for batch in file.iter_batches(batch_size)
            )
            yield from enumerate((row for batch in batches for row in zip(*batch, strict=True)), 1)

    return validate_table(request, RowSource(read_rows, Layout(), names))


def _list_column_chunks(metadata: Any) -> list[Any]:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [group.column(index) for group in groups for index in range(group.num_columns)]


def _get_batch_size(chunks: list[Any], limits: Limits) -> int:
    """Bound a batch's memory: with dictionary encoding, every row may repeat a whole chunk."""
    chunk_bytes: dict[str, int] = {}
    for chunk in chunks:
        name = chunk.path_in_schema
        chunk_bytes[name] = max(chunk_bytes.get(name, 0), chunk.total_uncompressed_size)
    row_bytes = max(sum(chunk_bytes.values()), 1)
    return min(max(limits.max_bytes // row_bytes, 1), MAX_BATCH_ROWS)


def _format_column(column: Any) -> list[str]:
    max_exact_integer = _MAX_EXACT_INTEGERS.get(str(column.type), math.inf)
    values = column.to_pylist()
    if str(column.type).startswith("map<"):  # Arrow gives a map as a list of pairs
        values = [{str(key): value for key, value in pairs or ()} for pairs in values]
    return [format_cell(value, max_exact_integer) for value in values]


@contextmanager
def _open_parquet_file(file: InputFile) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with convert_read_errors(file.path, "Parquet"), file.open() as stream:
        yield ParquetFile(stream)
