"""Variants of delimited text, and unreadable files."""

import gzip

import pytest
from pydantic import ValidationError

from harness.tables.columns import MissingColumnError, normalize_text_key
from harness.tables.layout import Layout
from harness.tables.limits import MAX_CELL_CHARACTERS, MAX_FILE_BYTES
from harness.tables.reader import open_table
from harness.utils.errors import HarnessError

COLUMNS = ("id", "text", "label")
CLEAN = 'id,text,label\n007,"Café, ""naïve""",NA\n1234567890123456789,null,None\n'
CELLS = [("007", 'Café, "naïve"', "NA"), ("1234567890123456789", "null", "None")]


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write_file


def read_cells(path, columns=COLUMNS, **layout):
    return [cells for _, cells in open_table(path, columns, Layout(**layout)).iter_rows(columns)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("id,text,label", ' ID ,"Text",LABEL\xa0'),
        "Round 2, final\n\n" + CLEAN,
        "Annotations,,\nBy,us,\n" + CLEAN,
        'sep=:\nid:text:label\n007:"Café, ""naïve""":NA\n1234567890123456789:null:None\n',
        'id;text;label\n007;"Café, ""naïve""";NA\n1234567890123456789;null;None\n',
        'label|id|text\nNA|007|Café, "naïve"\nNone|1234567890123456789|null\n',
    ],
)
def test_formatting_variants_give_the_same_cells(write_file, content):
    assert read_cells(write_file(content)) == CELLS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_usual_encodings_need_no_option(write_file, encoding):
    row = ("8", "it’s the best café in the town", "A")
    assert read_cells(write_file(CLEAN + ",".join(row), encoding)) == [*CELLS, row]


def test_one_late_accent_makes_a_file_windows_1252(write_file):
    path = write_file("text\n" + "plain words\n" * 10_000 + "It’s 5 €\n", "cp1252")
    assert read_cells(path, ["text"])[-1] == ("It’s 5 €",)


def test_rows_are_numbered_by_their_first_line_and_can_be_read_again(write_file):
    path = write_file('Title\r\n\r\nid,text\r\n1,"two\r\nlines"\r\n,\r\n2,b\r\n')
    table = open_table(path, ["text"])
    assert list(table.iter_rows(["text", 0])) == [(4, ("two\nlines", "1")), (7, ("b", "2"))]
    assert [line for line, _ in table.iter_rows(["id"])] == [4, 7]
    assert (table.skipped.title, table.skipped.blank) == (1, 2)


def test_table_reports_its_detected_layout(write_file):
    table = open_table(write_file("Id;Text;;\n1;it’s a café;;\n", "cp1252"), ["text"])
    assert (table.names, table.width) == (("Id", "Text"), 2)
    assert table.layout == Layout(encoding="cp1252", delimiter=";", quoting=True, header=True)
    assert [table.has_column(column) for column in ("ID", 1, "1")] == [True] * 3
    assert [table.has_column(column) for column in ("label", 2, -1)] == [False] * 3


def test_digits_are_a_name_if_the_header_has_it_and_otherwise_a_number(write_file):
    assert read_cells(write_file("text,x,1\na,b,c\n"), ["text", "1", "2"]) == [("a", "c", "c")]


def test_a_name_inside_a_text_does_not_move_the_header(write_file):
    assert read_cells(write_file("id;text\n1;a,text,b\n2;c\n"), ["text"]) == [("a,text,b",), ("c",)]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("text\nWell, yes\nNo; never, ever\n", ["Well, yes", "No; never, ever"]),
        ("text\nWell, yes\nNo, never\n", ["Well, yes", "No, never"]),
        ('text\n"Well, yes"\n"two\nlines"\n', ["Well, yes", "two\nlines"]),
        ('text\n"Well" he said, twice\nNo\n', ['"Well" he said, twice', "No"]),
        ('text,,\n"Well, yes",,\n', ["Well, yes"]),
    ],
)
def test_a_single_column_keeps_its_commas(write_file, content, texts):
    assert read_cells(write_file(content), ["text"]) == [(text,) for text in texts]


def test_plain_lines_are_one_column(write_file):
    lines = ["First", "Well, yes", "No, no, no", "Last"]
    assert read_cells(write_file("\n".join(lines)), [0]) == [(line,) for line in lines]


def test_delimiter_none_keeps_lines_whole(write_file):
    assert read_cells(write_file("a, b\nc, d\n"), [0], delimiter="none") == [("a, b",), ("c, d",)]


def test_quotes_are_text_if_any_row_breaks_csv_quoting(write_file):
    texts = ['"whole"'] + ["filler"] * 10_000 + ['"Part" of it']
    path = write_file("text\tlabel\n" + "".join(f"{text}\tA\n" for text in texts))
    assert read_cells(path, ["text"]) == [(text,) for text in texts]


def test_quotes_that_would_merge_rows_need_an_option(write_file):
    path = write_file('text\tlabel\n"opens\tA\nbetween\tB\ncloses"\tA\n')
    with pytest.raises(HarnessError, match=r"table\.csv, line 2: .*--quoting.*--no-quoting"):
        read_cells(path, ["text"])
    assert read_cells(path, ["text"], quoting=False) == [('"opens',), ("between",), ('closes"',)]
    assert read_cells(path, ["text"], quoting=True) == [("opens\tA\nbetween\tB\ncloses",)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text,label\n1,a,X\n2,b\n", "line 3: the row has 2 cells"),
        ("id,text,label\n1,a, b,X\n2,c,X\n", "line 2: the row has 4 cells"),
        ("id,text,label\n1,a,\n2,b, c,\n", "line 3: the row has 4 cells"),
        ('id,text,label\n1,"a, b",X\n2,"cut', "line 3: a quote opens"),
        ('"id","text","label"\n"1","a","X"\n"2","b","Y', "line 3: a quote opens"),
        ('id\ttext\tlabel\n1\t"a" b\tX\n2\tc\n', "line 3: the row has 2 cells"),
    ],
)
def test_a_broken_row_is_refused_with_its_line(write_file, content, message):
    with pytest.raises(HarnessError, match=message):
        read_cells(write_file(content))


@pytest.mark.parametrize("text", ["plain", '"Quoted" in part'])
def test_unknown_column_error_suggests_the_closest_name(write_file, text):
    path = write_file(f"A title\nid\ttweet\n1\t{text}\n")
    with pytest.raises(MissingColumnError, match=r"table\.csv: .*Did you mean 'tweet'.*id, tweet"):
        read_cells(path, ["twet"])


def test_a_number_past_the_last_column_is_missing(write_file):
    with pytest.raises(MissingColumnError, match=r"no column 3\. The file has 3"):
        read_cells(write_file(CLEAN), ["id", 3])


def test_duplicate_column_name_is_refused_only_if_requested(write_file):
    path = write_file("id,text,Text \n1,a,b\n")
    assert read_cells(path, ["id"]) == [("1",)]
    with pytest.raises(HarnessError, match="columns 1 and 2 are both called 'text'"):
        read_cells(path, ["text"])


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        (b"", {}, "is empty"),
        (b"\n,,\n", {}, "is empty"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", {}, r"old \.xls"),
        (gzip.compress(gzip.compress(b"text\na\n", mtime=0), mtime=0), {}, "Unpack"),
        (b"PK\x03\x04cut", {}, "damaged, or is not xlsx"),
        (b"PAR1cut", {}, "damaged, or is not Parquet"),
        (b"text\n\x81\x8d\n", {}, "--encoding"),
        ("text\na\n".encode("utf-16-le"), {}, "--encoding utf-16-le"),
        (b"text\n\xe9\n", {"encoding": "utf-8"}, "line 2: byte 0xE9 .* not valid utf-8"),
        (b"text\na\n", {"encoding": "utf-9"}, "no encoding 'utf-9'"),
    ],
)
def test_unreadable_file_is_refused(write_file, content, layout, message):
    with pytest.raises(HarnessError, match=message):
        read_cells(write_file(content), ["text"], **layout)


def test_missing_file_or_directory_is_refused(tmp_path):
    with pytest.raises(HarnessError, match="no file"):
        read_cells(tmp_path / "absent.csv")
    with pytest.raises(HarnessError, match="is a directory"):
        read_cells(tmp_path)


@pytest.mark.parametrize("excess", [1, MAX_CELL_CHARACTERS])
def test_a_cell_may_reach_the_limit_but_not_pass_it(write_file, excess):
    longest = "a" * MAX_CELL_CHARACTERS
    assert read_cells(write_file(f"id,text\n1,{longest}\n"), ["text"]) == [(longest,)]
    with pytest.raises(HarnessError, match=r"line 2: .*limit of 100,000"):
        read_cells(write_file(f"id,text\n1,{longest}{'a' * excess}\n"), ["text"])


def test_a_file_over_the_limit_is_refused(write_file):
    path = write_file(CLEAN)
    with path.open("r+b") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(HarnessError, match="limit of 1,000,000,000 bytes"):
        read_cells(path)


def test_text_key_ignores_case_whitespace_and_composition():
    assert (
        normalize_text_key("  Cafe\u0301 \xa0STRASSE\n")
        == normalize_text_key("café Straße")
        == "café strasse"
    )


def test_delimiter_is_one_character_or_an_alias():
    assert Layout(delimiter="tab") == Layout(delimiter="\\t") == Layout(delimiter="\t")
    for delimiter in ("", ",,", '"'):
        with pytest.raises(ValidationError, match="one character"):
            Layout(delimiter=delimiter)
