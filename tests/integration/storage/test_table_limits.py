"""Limits apply to a table's unpacked size, rows and cells."""

import gzip
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from label_reading import read_label_file

from harness.tables.layout import Layout
from harness.tables.limits import MAX_LINE_CHARACTERS
from harness.tables.reader import open_table
from harness.utils.errors import HarnessError

CASES = Path(__file__).parents[2] / "cases"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


def test_workbook_with_stray_cells_is_read_in_little_memory():
    tracemalloc.start()
    try:
        rows = list(open_table(CASES / "stray_cells.xlsx", ["text"]).iter_rows(["text", "label"]))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (len(rows), rows[0]) == (40, (2, ("the tea was lovely", "praise")))
    assert peak_bytes < 100_000_000


def test_workbook_over_the_cell_limit_is_refused(path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "text"
    for row in range(2, 700):
        workbook.active.cell(row, 16_384, "x")
    workbook.save(path)
    with pytest.raises(HarnessError, match="limit of 10,485,760 cells"):
        open_table(path, ["text"])


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize(
    ("text_length", "row_count", "limit"),
    [(90_000, 100_000, "104,857,600 bytes"), (1, 2_000_000, "1,048,576 rows")],
)
def test_small_parquet_file_that_expands_past_a_limit_is_refused(
    path, text_length, row_count, limit, store_schema
):
    column = pa.DictionaryArray.from_arrays(pa.repeat(0, row_count), ["a" * text_length])
    pq.write_table(pa.table({"text": column}), path, compression="zstd", store_schema=store_schema)
    assert path.stat().st_size < 10_000
    with pytest.raises(HarnessError, match=f"limit of {limit}"):
        open_table(path, ["text"])


@pytest.mark.parametrize(
    ("row", "row_count", "limit"),
    [(b"1,a\n", 10_000_000, "200,002 rows"), (b"a" * 1000, 110_000, "104,857,600 bytes")],
)
def test_zipped_label_file_over_a_limit_is_refused(path, row, row_count, limit):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("answers.csv", row * row_count)
    with pytest.raises(HarnessError, match=f"limit of {limit}"):
        read_label_file(path, ["1"], ["a"], Layout())


@pytest.mark.parametrize(
    ("block", "block_count", "limit"),
    [(b"a" * 1000, 110_000, "104,857,600 bytes"), (b'[{"a":1},\n', 300_000, "200,002 rows")],
    ids=["bytes", "JSON records"],
)
def test_gzipped_label_file_over_a_limit_is_refused(path, block, block_count, limit):
    path.write_bytes(gzip.compress(block * block_count, compresslevel=1))
    with pytest.raises(HarnessError, match=f"limit of {limit}"):
        read_label_file(path, ["1"], ["a"], Layout())


def test_line_over_the_limit_is_refused(path):
    path.write_text("text\n" + "," * MAX_LINE_CHARACTERS + "\n")
    with pytest.raises(HarnessError, match=r"line 2: .* limit of 10,000,000 characters"):
        open_table(path, ["text"])


def test_memory_error_is_not_reported_as_damage(monkeypatch):
    def raise_memory_error(*args, **kwargs):
        raise MemoryError

    monkeypatch.setattr("harness.tables.workbooks.load_workbook", raise_memory_error)
    with pytest.raises(HarnessError, match="not enough memory"):
        open_table(CASES / "stray_cells.xlsx", ["text"])
