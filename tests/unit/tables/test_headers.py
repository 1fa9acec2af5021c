"""Header detection when columns are specified by index."""

import pytest

from harness.tables.columns import MissingColumnError
from harness.tables.layout import Layout
from harness.tables.reader import open_table
from harness.utils.errors import HarnessError

LABEL_ROWS = [("101", "OFF"), ("102", "NOT"), ("103", "OFF")]
LABEL_LINES = "101,OFF\n102,NOT\n103,OFF\n"
TEXTS = [("You again", "OFF"), ("Good morning", "NOT"), ("Go away", "OFF")]
TEXT_LINES = "You again\tOFF\nGood morning\tNOT\nGo away\tOFF\n"


@pytest.fixture
def read_cells(tmp_path):
    def read_cells(content, columns=(0, 1), header=None, **options):
        path = tmp_path / "table.txt"
        path.write_text(content, encoding="utf-8")
        table = open_table(path, columns, Layout(header=header), **options)
        return [cells for _, cells in table.iter_rows(columns)]

    return read_cells


def is_label_row(cells):
    return cells[0] in {"101", "102", "103"} and cells[1] in {"OFF", "NOT"}


@pytest.mark.parametrize(
    "preamble",
    [
        "",
        "id,label\n",
        "Kennung,Klasse\n",
        "tweet_id,task1\n",
        ",label\n",
        "Our best run\n",
        "Team A, run 3\n\nID,Predicted label (A)\n",
        "a; b\nc\nd\ne\n",
    ],
)
def test_title_and_header_of_a_label_file_are_skipped(read_cells, preamble):
    assert read_cells(preamble + LABEL_LINES, is_data=is_label_row) == LABEL_ROWS


@pytest.mark.parametrize("preamble", ["", "id,label\n"])
@pytest.mark.parametrize("mistyped", [("100", "OFFF"), ("1O0", "OFF"), ("999", "X"), ("100", "")])
def test_mistyped_first_row_is_returned_as_data(read_cells, preamble, mistyped):
    content = f"{preamble}{','.join(mistyped)}\n{LABEL_LINES}"
    assert read_cells(content, is_data=is_label_row) == [mistyped, *LABEL_ROWS]


def test_first_id_without_a_label_is_not_a_title(read_cells):
    with pytest.raises(HarnessError, match="the row has 2 cells"):
        read_cells("100\n" + LABEL_LINES, is_data=is_label_row)


@pytest.mark.parametrize("preamble", ["", "text\tlabel\n", "Title\nTweet\tGold\n", "Title\n\n"])
def test_texts_are_read_with_or_without_a_heading(read_cells, preamble):
    assert read_cells(preamble + TEXT_LINES, label=1) == TEXTS


def test_a_rare_label_under_a_header_is_data(read_cells):
    assert read_cells("text\tlabel\nHi\tRARE\n" + TEXT_LINES, label=1) == [("Hi", "RARE"), *TEXTS]


def test_a_name_with_a_digit_is_not_taken_for_a_numeric_label(read_cells):
    assert read_cells("text,level_1\nHi,0\nBye,1\n", label=1) == [("Hi", "0"), ("Bye", "1")]


def test_two_rows_with_ids_are_both_data(read_cells):
    assert read_cells("101,OFF\n102,NOT\n", label=1) == LABEL_ROWS[:2]


@pytest.mark.parametrize("first_row", [("Nachricht", "Urteil"), ("some text", "RARE")])
def test_ambiguous_first_row_requires_the_header_option(read_cells, first_row):
    content = "\t".join(first_row) + "\n" + TEXT_LINES
    with pytest.raises(HarnessError, match=r"line 1: .*--header or --no-header"):
        read_cells(content, label=1)
    assert read_cells(content, label=1, header=True) == TEXTS
    assert read_cells(content, label=1, header=False) == [first_row, *TEXTS]


def test_a_first_text_with_no_label_is_not_taken_for_a_title(read_cells):
    with pytest.raises(HarnessError, match="line 1"):
        read_cells("Hello there\n" + TEXT_LINES, label=1)


def test_missing_label_column_does_not_make_the_first_row_ambiguous(read_cells):
    assert read_cells("Hello\nBye\n", [0], label=1) == [("Hello",), ("Bye",)]


def test_a_name_is_missing_from_a_file_with_no_header(read_cells):
    with pytest.raises(MissingColumnError, match="no header"):
        read_cells("text\tlabel\n" + TEXT_LINES, ["text"], header=False)


@pytest.mark.parametrize("delimiter", "\t;|")
def test_commas_in_most_texts_do_not_hide_the_delimiter(read_cells, delimiter):
    rows = [("Well, yes", "A"), ("No, never\0", "A"), ("Fine", "B")]
    assert read_cells("\n".join(map(delimiter.join, rows)), label=1) == rows


@pytest.mark.parametrize("delimiter", "\t;|")
def test_a_comma_in_every_text_does_not_hide_the_delimiter(read_cells, delimiter):
    rows = [("Well, yes", "A"), ("No, never", "A")]
    assert read_cells("\n".join(map(delimiter.join, rows)), label=1) == rows


def test_two_equally_good_delimiters_need_an_option(read_cells):
    with pytest.raises(HarnessError, match=r"',' or ';'.*--delimiter"):
        read_cells("a,b;c\nd,e;f\n")
