"""Cells are validated for their roles, and empty texts keep their rows."""

import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from label_reading import read_label_file

import harness
from harness.datasets.prediction_inputs import read_texts
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.tables.layout import Layout
from harness.tables.reader import open_table
from harness.utils.errors import HarnessError

CASES = Path(__file__).parents[2] / "cases"
LONG_ID = 1234567890123456789


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


@pytest.fixture
def add_task(tmp_path, write_table, reviews):
    train_rows = [("text", "label"), *(row[1:] for row in reviews(40))]
    defaults = {"train": write_table(tmp_path / "train.csv", train_rows), "workspace": tmp_path}

    def add_and_load(**options):
        harness.add_task("t", text="text", label="label", **defaults | options)
        return TaskFile.from_name("t", harness.Workspace(tmp_path))

    return add_and_load


def write_json_lines(path, **columns):
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_parquet(path, **columns):
    pq.write_table(pa.table(columns), path)


def write_xlsx(path, **columns):
    workbook = openpyxl.Workbook()
    for row in [list(columns), *zip(*columns.values(), strict=True)]:
        workbook.active.append(row)
    workbook.save(path)


def read_column(path, role):
    options = {"text": {"text_columns": [role]}, "id": {"id_column": role}}.get(role, {})
    rows = open_table(path, [role]).iter_rows([role], **options)
    return [cell for _, (cell,) in rows]


def read_new_texts(path, task):
    with read_texts(path, task, None, None, Layout()) as rows:
        return list(rows)


@pytest.mark.parametrize("write", [write_json_lines, write_parquet])
def test_token_list_is_joined_for_tasks_and_predictions(path, add_task, write):
    write(path, text=[["the", "tea"], [], ["é", '"']])
    task = add_task(test=path)
    assert load_task(task).test.texts == ["the tea", "", 'é "']
    assert read_new_texts(path, task) == [("1", "the tea"), ("2", ""), ("3", 'é "')]


@pytest.mark.parametrize("write", [write_json_lines, write_parquet])
@pytest.mark.parametrize("value", [{"en": "tea"}, [101, 7], [["tea"]]])
def test_other_collection_as_text_is_refused(path, write, value):
    write(path, text=[value, value])
    with pytest.raises(HarnessError, match=r"line 1: the text .* is (a list|an object)"):
        read_column(path, "text")


def test_invalid_bytes_are_refused_only_in_a_used_column(path):
    write_parquet(path, text=["café".encode()], label=["café".encode("cp1252")])
    assert read_column(path, "text") == ["café"]
    with pytest.raises(HarnessError, match=r"line 1: the value b'caf\\xe9' .* not valid UTF-8"):
        read_column(path, "label")


@pytest.mark.parametrize(
    ("write", "ids"),
    [
        (write_xlsx, [LONG_ID]),
        (write_xlsx, [10**15 + 10]),
        (write_json_lines, [float(LONG_ID)]),
        (write_parquet, [float(LONG_ID)]),
        (write_parquet, pa.array([123456789.0], pa.float32())),
        (write_parquet, ["1.23457E+18"]),
        (write_parquet, ["1,23457E+11"]),
        (write_parquet, ["1.2345678901234568e+18"]),
    ],
)
def test_rounded_id_is_refused_for_tasks_and_predictions(
    path, add_task, write_table, reviews, write, ids
):
    train_path = write_table(path.with_name("ids.csv"), [("id", "text", "label"), *reviews(40)])
    write(path, id=ids, text=["tea"])
    with pytest.raises(HarnessError, match=r"the id .* rounded"):
        add_task(test=path, train=train_path)
    with pytest.raises(HarnessError, match=r"the id .* rounded"):
        read_new_texts(path, add_task())


@pytest.mark.parametrize(
    ("write", "value", "expected"),
    [
        (write_xlsx, 10**15 - 1, "9" * 15),
        (write_xlsx, str(LONG_ID), str(LONG_ID)),
        (write_json_lines, LONG_ID, str(LONG_ID)),
        (write_parquet, LONG_ID, str(LONG_ID)),
        (write_parquet, 7.0, "7"),
        (write_parquet, "1e+05", "1e+05"),
        (write_parquet, "3e41", "3e41"),
    ],
)
def test_exact_id_is_read(path, write, value, expected):
    write(path, id=[value])
    assert read_column(path, "id") == [expected]


@pytest.mark.parametrize("write", [write_json_lines, write_parquet, write_xlsx])
def test_empty_text_in_one_column_is_a_row(path, write):
    write(path, text=["", "a", None, "b"])
    assert read_column(path, "text") == ["", "a", "", "b"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('text\na\n""\nb\n', ["a", "", "b"]),
        ("text\na\n  \nb\n", ["a", "b"]),
        ("text\na\n\nb\n\n\n", ["a", "b"]),
        ('\ntext\n""\na\n""\n', ["", "a", ""]),
        ('text\r\r\na\r\r\n""\r\r\nb\r\r\n', ["a", "", "b"]),
    ],
)
def test_empty_text_keeps_its_row_number_for_tasks_and_predictions(
    path, add_task, content, expected
):
    path.write_bytes(content.encode())
    task = add_task(test=path)
    test_split = load_task(task).test
    expected_rows = list(zip("123", expected, strict=False))
    assert list(zip(test_split.ids, test_split.texts, strict=True)) == expected_rows
    assert read_new_texts(path, task) == expected_rows


@pytest.mark.parametrize(
    "lines",
    [
        ["you can call, text, or email"],
        ["you can call, text, or email", "the tea was lovely"],
        ["you can call, text, or email", "tea, cake, and soup"],
        ["Text, call or email me", "fine, thanks"],
        ["lovely", "call;text;email"],
        ["lovely", "text", "awful"],
        ['{"text": true} is all the till showed', "the tea was lovely"],
        ['["so" she said]', "the tea was lovely"],
        ['{"so" she said}', "the tea was lovely"],
    ],
)
def test_prose_that_contains_the_column_name_has_no_header(tmp_path, add_task, lines):
    path = tmp_path / "new.txt"
    path.write_text("\n".join(lines))
    assert [text for _, text in read_new_texts(path, add_task())] == lines


@pytest.mark.parametrize(
    "content",
    ["text\ntea", "text,star rating\ntea,5", "id, text\n1,tea", "Title\ntext\tn\ntea\t5"],
)
def test_txt_file_may_have_a_header(tmp_path, add_task, content):
    path = tmp_path / "new.txt"
    path.write_text(content)
    assert read_new_texts(path, add_task()) == [("1", "tea")]


def test_empty_line_is_a_row_without_a_header_and_keeps_its_number_in_predictions(
    tmp_path, add_task
):
    path = tmp_path / "new.txt"
    path.write_text("\nthe tea\n\nthe soup\n\n\n")
    rows = open_table(path, [0]).iter_rows([0])
    assert [text for _, (text,) in rows] == ["", "the tea", "", "the soup"]
    assert read_new_texts(path, add_task()) == [("2", "the tea"), ("4", "the soup")]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["101.0", "102", "-3.00", ""], ["101", "102", "-3", ""]),
        (["1.0", "1.1"], ["1.0", "1.1"]),
        (["999", "1.000"], ["999", "1.000"]),
    ],
)
def test_integer_ids_lose_a_zero_fraction(path, ids, expected):
    path.write_text("id,text\n" + "".join(f"{row_id},tea\n" for row_id in ids))
    rows = open_table(path, ["id"]).iter_rows(["id"], id_column="id")
    assert [row_id for _, (row_id,) in rows] == expected


def test_answer_ids_formatted_as_floats_match_the_test_ids(path):
    path.write_text("102.0,b\n101.0,a\n")
    assert read_label_file(path, ["101", "102"], ["a", "b"], Layout()) == ["a", "b"]


def test_backslash_escaped_quotes_are_unescaped(path):
    texts = read_column(CASES / "backslash_quotes.csv", "text")
    assert (len(texts), texts[0]) == (40, 'the tea was lovely and "so" it goes')
    path.write_text("text,label\n" + r'"\"so\", C:\dir \\",a' + "\n" + r"¯\_(ツ)_/¯,b", "utf-8")
    assert read_column(path, "text") == ['"so", C:\\dir \\', r"¯\_(ツ)_/¯"]


def test_backslash_is_literal_in_standard_csv(path):
    path.write_text('text,label\n"ends, in \\",a\n"\\""so\\""",b\n')
    assert read_column(path, "text") == ["ends, in \\", '\\"so\\"']


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("header", [[], [("rewire_id", "label_pred")]])
@pytest.mark.parametrize("labels", [["1. threats, plans", "2. other"], ["a;b", "c;d"], ["0"]])
def test_every_submission_format_is_read(path, write_table, labels, header, delimiter, is_zipped):
    ids = [f"english-{index}" for index in range(len(labels))]
    write_table(path, [*header, *zip(ids, labels, strict=True)], delimiter=delimiter)
    if is_zipped:
        with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
            archive.write(path, path.name)
        path = path.with_suffix(".zip")
    assert read_label_file(path, ids, labels, Layout()) == labels
