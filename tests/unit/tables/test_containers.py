"""Compressed files, JSON shapes, nested fields, fastText's format and quote characters."""

import bz2
import csv
import gzip
import json
import lzma
import tarfile
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile
from harness.tables.columns import MissingColumnError
from harness.tables.layout import Layout
from harness.tables.reader import open_lines, open_table
from harness.utils.errors import HarnessError

CASES = Path(__file__).parents[2] / "cases"
COLUMNS = ("text", "label")
FRAGMENTS = ["tea", "é", "😀", "'", '"', "\\", ",", ";", "{", "[1]", "NA", "a b"]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=4).map("".join)
ROWS = st.lists(st.tuples(TEXTS, st.sampled_from(["yes", "no"])), min_size=1, max_size=5)
fast_settings = settings(derandomize=True, deadline=None, database=None, max_examples=25)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("containers") / "table"


def read_cells(path, columns=COLUMNS, **layout):
    return [cells for _, cells in open_table(path, columns, Layout(**layout)).iter_rows(columns)]


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    "name", ["base.csv.gz", "base.csv.zip", "array.json", "pandas_columns.json"]
)
def test_file_has_the_rows_of_its_csv_copy(name):
    assert read_cells(CASES / name) == read_cells(CASES / "base.csv")


@pytest.mark.parametrize("compression", [gzip, bz2, lzma, None])
@pytest.mark.parametrize("method", ["to_csv", "to_json", "to_parquet", "to_excel"])
def test_every_format_may_be_compressed(path, method, compression):
    options = {"engine": "openpyxl"} if method == "to_excel" else {}
    with path.open("wb") as file:
        getattr(pd.DataFrame([("thé", "yes")], columns=COLUMNS), method)(file, **options)
    if compression:
        path.write_bytes(compression.compress(path.read_bytes()))
    else:
        write_zip(path, {"table": path.read_bytes()})
    assert read_cells(path) == [("thé", "yes")]


def test_zip_made_by_macos_has_one_table(path):
    members = ["data/", "__MACOSX/data/._a.csv", "data/.DS_Store", "data/README.md"]
    write_zip(path, dict.fromkeys(members, "") | {"data/a.csv": "text\ntea\n"})
    assert read_cells(path, ["text"]) == [("tea",)]


def test_zip_with_several_tables_needs_a_member(path):
    write_zip(path, {"data/train.csv": "text\ntea\n", "data/test.csv": "text\nsoup\n"})
    with pytest.raises(HarnessError, match=r"data/train\.csv, data/test\.csv.*--member"):
        read_cells(path, ["text"])
    with pytest.raises(HarnessError, match=r"dev\.csv"):
        read_cells(path, ["text"], member="dev.csv")
    assert read_cells(path, ["text"], member="test.csv") == [("soup",)]


def test_truncated_gzip_and_tar_are_refused(path):
    path.write_bytes((CASES / "base.csv.gz").read_bytes()[:-9])
    with pytest.raises(HarnessError, match="damaged"):
        read_cells(path)
    with tarfile.open(path, "w:gz") as archive:
        archive.add(CASES / "base.csv", "base.csv")
    with pytest.raises(HarnessError, match="tar archive"):
        read_cells(path)


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "lines"])
@fast_settings
@given(rows=ROWS, indent=st.sampled_from([0, 2]))
def test_pandas_json_round_trips(path, orient, rows, indent):
    frame = pd.DataFrame(rows, columns=COLUMNS)
    if orient == "lines":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_json(path, orient=orient, indent=indent)
    assert read_cells(path) == rows


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
@pytest.mark.parametrize("ids", [["7"], ["a", "b", "c"], ["t9", "t1"]])
@pytest.mark.parametrize("columns", [("id", "text", "label"), (0, 1, 2)])
def test_keys_become_the_id_column(path, orient, ids, columns):
    pd.DataFrame({"text": "tea", "label": "yes"}, index=ids).to_json(path, orient=orient)
    assert read_cells(path, columns) == [(row_id, "tea", "yes") for row_id in ids]


@pytest.mark.parametrize(
    ("document", "columns", "expected"),
    [
        ({"text": ["a", "b"], "label": [0, 1]}, COLUMNS, [("a", "0"), ("b", "1")]),
        ({"version": 1, "data": [{"text": "a", "label": 0}]}, COLUMNS, [("a", "0")]),
        ({"text": "a", "label": 0, "spans": [{"start": 1}]}, COLUMNS, [("a", "0")]),
        ([["text", "label"], ["a", 0]], COLUMNS, [("a", "0")]),
        ([["a", "x"], ["b", "x"]], (0, 1), [("a", "x"), ("b", "x")]),
        (["a", "", "b"], ["text"], [("a",), ("",), ("b",)]),
        ({"7": "x", "8": ["x", "y"]}, ("id", "value"), [("7", "x"), ("8", '["x", "y"]')]),
        ({"k": {"id": 7, "text": "a"}}, ("key", "id", "text"), [("k", "7", "a")]),
        ({"test": {"7": {"text": "a"}}}, ("id", "text"), [("7", "a")]),
    ],
)
def test_json_shape_is_detected(path, document, columns, expected):
    path.write_text(json.dumps(document))
    assert read_cells(path, columns) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"1": {"text": "a"}, "1": {"text": "b"}}', "repeats the key '1'"),
        ('// exported\n[{"text": "a"}]', "not valid JSON .*line 1"),
        ('{"text": ["a", "b"], "label": [0]}', "text has 2, label has 1"),
        ('{"columns": ["text"], "data": [["a", 0]]}', "each of the 1 'columns'"),
        ('{"old": [{"text": "a"}], "new": [{"text": "b"}]}', "old, new.*--member"),
    ],
)
def test_json_that_would_lose_rows_is_refused(path, content, message):
    path.write_text(content)
    with pytest.raises(HarnessError, match=message):
        read_cells(path, ["text"])


def test_splits_are_never_mixed():
    path = CASES / "splits.json"
    with pytest.raises(HarnessError, match=r"train, test.*--member.*--split-column split"):
        read_cells(path, (0, 1))
    assert read_cells(path, (0, 1), member="train") == read_cells(CASES / "base.csv")
    splits = [split for _, split in read_cells(path, (0, "split"))]
    assert splits == ["train"] * 40 + ["test"] * 6


def test_new_task_uses_the_keys_as_its_splits(tmp_path):
    harness.add_task("t", train=CASES / "splits.json", text=0, label=1, workspace=tmp_path)
    task = load_task(TaskFile.from_name("t", harness.Workspace(tmp_path)))
    assert (len(task.train.texts) + len(task.validation.texts), len(task.test.texts)) == (40, 6)


@pytest.mark.parametrize("file_format", ["keyed", "lines", "parquet"])
def test_collections_stay_whole_and_members_are_dotted_columns(path, file_format):
    records = [
        {"labels": ["a", "é"], "soft": {"0": 0.83, "1": 0.17}, "info": {"a b": {"c": "x"}}},
        {"labels": [], "soft": {"0": 0.5, "1": 0.5}, "info": None},
    ]
    if file_format == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif file_format == "lines":
        path.write_text("\n".join(map(json.dumps, records)))
    else:
        path.write_text(json.dumps(dict(enumerate(records))))
    assert read_cells(path, ["labels", "soft", "soft.1", "info.a b", "info.a b.c"]) == [
        ('["a", "é"]', '{"0": 0.83, "1": 0.17}', "0.17", '{"c": "x"}', "x"),
        ("[]", '{"0": 0.5, "1": 0.5}', "0.5", "", ""),
    ]
    with pytest.raises(MissingColumnError, match=r"soft\.1"):
        read_cells(path, ["soft.2"])


def test_json_document_may_exceed_the_line_limit(path):
    path.write_text(json.dumps([{"text": "a" * 90_000}] * 120))
    assert len(read_cells(path, ["text"])) == 120


@fast_settings
@given(
    rows=st.lists(
        st.tuples(TEXTS, st.lists(st.sampled_from(["a", "b-c"]), min_size=1, unique=True)),
        min_size=1,
    ),
    template=st.sampled_from(["{labels} {text}\n", "{labels}\t{text}\n\n", "{text} {labels}\n"]),
)
def test_fasttext_round_trips(path, rows, template):
    lines = (
        template.format(text=text, labels=" ".join(f"__label__{label}" for label in labels))
        for text, labels in rows
    )
    path.write_text("".join(lines), "utf-8")
    is_multi_label = any(len(labels) > 1 for _, labels in rows)
    expected = [(text, json.dumps(row) if is_multi_label else row[0]) for text, row in rows]
    assert read_cells(path) == expected


def test_fasttext_keeps_commas_and_a_csv_with_its_labels_stays_a_csv(path):
    rows = read_cells(CASES / "fasttext.txt")
    assert (len(rows), rows[0]) == (40, ("the tea was lovely , as ever", "praise"))
    path.write_text("__label__a,the tea\n__label__a,the soup\n")
    assert read_cells(path, (0, 1)) == [("__label__a", "the tea"), ("__label__a", "the soup")]


def test_single_quotes_are_detected_from_ragged_rows():
    rows = read_cells(CASES / "single_quotes.csv", (1, 0))
    assert (len(rows), rows[0]) == (40, ('the tea was lovely; she said "so"', "praise"))


@fast_settings
@given(
    rows=ROWS,
    delimiter=st.sampled_from(",;\t"),
    quote=st.sampled_from("'~"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_other_quote_characters_round_trip(path, rows, delimiter, quote, quoting):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quotechar=quote, quoting=quoting)
        writer.writerows([COLUMNS, *rows])
    is_detectable = (quote, quoting) == ("'", csv.QUOTE_ALL)
    assert read_cells(path, quote=None if is_detectable else quote) == rows


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("text,label\n'it\\'s, so',a\nb,a\n", ["it's, so", "b"]),
        ("text,label\nso\\, so,a\n", ["so, so"]),
        ("text,label\n'tis so,a\n'so',a\nb,a\n", ["'tis so", "'so'", "b"]),
    ],
)
def test_escapes_are_removed_and_apostrophes_kept(path, content, texts):
    path.write_text(content)
    assert read_cells(path, ["text"]) == [(text,) for text in texts]


def test_single_quotes_inside_double_quotes_are_text(path):
    path.write_text("""1,"['a','b','c']"\n""" * 3)
    assert read_cells(path, (0, 1)) == [("1", "['a','b','c']")] * 3


def test_apostrophes_do_not_merge_ragged_rows(path):
    path.write_text("text,label\n'tis so,a\nb,c,a\nthe boys',a\n")
    with pytest.raises(HarnessError, match="line 2: a single quote opens"):
        read_cells(path)


def test_lines_are_one_column_whatever_they_contain(path):
    lines = ['{"text": "a"}', "text", "", '"Well, yes"', "a\tb"]
    path.write_text("\n".join(lines) + "\n\n")
    assert [text for _, (text,) in open_lines(path).iter_rows([0])] == lines


def test_prose_with_commas_on_most_lines_is_one_column(path):
    lines = ["Well, yes", "No, never", "Fine"]
    path.write_text("\n".join(lines))
    assert read_cells(path, [0]) == [(line,) for line in lines]
