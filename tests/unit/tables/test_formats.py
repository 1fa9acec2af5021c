"""JSON, JSON Lines, Parquet and xlsx."""

import json
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.tables.columns import MissingColumnError
from harness.tables.layout import Layout
from harness.tables.reader import open_table
from harness.utils.errors import HarnessError

COLUMNS = ("id", "text", "label")
VALUES = [("007", "NA", 1.0), ("8", "two\r\nlines", None), ("9", "=) hello", 0.5)]
CELLS = [("007", "NA", "1"), ("8", "two\nlines", ""), ("9", "=) hello", "0.5")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "misnamed.csv"


def read_cells(path, columns=COLUMNS, **layout):
    return [cells for _, cells in open_table(path, columns, Layout(**layout)).iter_rows(columns)]


def write_json_lines(path, names, rows):
    path.write_text("".join(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows))


def write_json_array(path, names, rows):
    path.write_text(json.dumps([dict(zip(names, row, strict=True)) for row in rows], indent=2))


def write_parquet(path, names, rows):
    pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), names=names), path)


def write_xlsx(path, names, rows):
    write_sheets(path, Data=[names, *rows])


def write_sheets(path, **sheets):
    workbook = openpyxl.Workbook()  # the default sheet stays empty
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)


@pytest.mark.parametrize(
    "write_file", [write_json_lines, write_json_array, write_parquet, write_xlsx]
)
def test_values_are_converted_to_csv_cell_text(path, write_file):
    write_file(path, ["ID", " text", "label"], VALUES)
    assert read_cells(path) == CELLS


@pytest.mark.parametrize("write_file", [write_json_lines, write_json_array, write_parquet])
def test_long_ids_keep_every_digit_beside_a_null(path, write_file):
    write_file(path, ["id", "text"], [(1234567890123456789, "a"), (None, "b")])
    assert read_cells(path, ["id"]) == [("1234567890123456789",), ("",)]


@pytest.mark.parametrize("write_file", [write_parquet, write_xlsx])
def test_truncated_file_is_reported_as_damaged(path, write_file):
    write_file(path, COLUMNS, VALUES)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(HarnessError, match="damaged"):
        read_cells(path)


def test_json_keys_may_differ_between_records(path):
    path.write_text('{"text": "a"}\n\n{"label": "X", "text": "b"}\n', encoding="utf-16")
    rows = open_table(path, ["label"]).iter_rows(["text", "label"])
    assert list(rows) == [(1, ("a", "")), (3, ("b", "X"))]


def test_unpaired_surrogate_in_json_is_replaced(path):
    path.write_text(r'{"text": "\ud83d\ude00 cut \ud83d"}')
    assert read_cells(path, ["text"]) == [("😀 cut \ufffd",)]


@pytest.mark.parametrize("line", ['{"text": "cut', "text"])
def test_invalid_json_line_is_reported_with_its_number(path, line):
    path.write_text(f'{{"text": "a"}}\n{line}\n')
    with pytest.raises(HarnessError, match=r"line 2: .*one whole object on each line"):
        read_cells(path, ["text"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"text": "a"}, {"te', "not valid JSON"),
        ('[{"text": "a"}, 1]', "line 2: expected an object"),
    ],
)
def test_invalid_json_array_is_refused(path, content, message):
    path.write_text(content)
    with pytest.raises(HarnessError, match=message):
        read_cells(path, ["text"])


def test_a_sheet_may_have_a_title_margins_and_gaps(path):
    write_sheets(path, Data=[["Title"], [], [None, "text", "label"], [None, "a"], [], [3, "b", 0]])
    table = open_table(path, ["text"])
    assert list(table.iter_rows(["text", "label"])) == [(4, ("a", "")), (6, ("b", "0"))]
    assert (table.skipped.title, table.skipped.blank) == (1, 2)


def test_the_only_sheet_with_the_columns_is_chosen(path):
    write_sheets(path, Notes=[["Read me"]], Data=[COLUMNS, *VALUES])
    assert open_table(path, COLUMNS).layout.sheet == "Data"
    with pytest.raises(MissingColumnError, match="'Notes', 'Data'"):
        read_cells(path, ["tweet"])


def test_two_sheets_with_the_columns_need_an_option(path):
    write_sheets(path, Train=[["text"], ["a"]], Test=[["text"], ["b"]])
    with pytest.raises(HarnessError, match=r"'Train', 'Test'.*--sheet"):
        read_cells(path, ["text"])
    assert read_cells(path, ["text"], sheet="test") == [("b",)]
    with pytest.raises(HarnessError, match="Did you mean 'Test'"):
        read_cells(path, ["text"], sheet="tests")


def test_reading_a_csv_imports_no_heavy_library(path):
    path.write_text("id,text\n1,a\n")
    script = (
        "import pathlib, sys; from harness.tables.reader import open_table;"
        "open_table(pathlib.Path(sys.argv[1]), ['text']); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert not {"clevercsv", "openpyxl", "pandas", "pyarrow"}.intersection(modules)
