"""A written table is read back exactly, or refused with the option that disambiguates it."""

import csv
from contextlib import suppress

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from harness.tables.layout import Layout
from harness.tables.reader import open_table
from harness.utils.errors import HarnessError

NAMES = ("id", "text", "label")
FRAGMENTS = [*",;|\"'\\ ", "a café", "5 € each", "word", "NA", "text", "7"]

fast_settings = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def generate_tables(fragments):
    texts = st.lists(st.sampled_from(fragments), max_size=6).map("".join)
    return st.lists(texts, min_size=1, max_size=6).map(with_ids_and_labels)


def with_ids_and_labels(texts):
    # One plain text, because a character that splits every row equally could be the delimiter.
    return [(f"00{index}", text, "AB"[index % 2]) for index, text in enumerate([*texts, "plain"])]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("round-trips") / "table"


def read_cells(path, columns, quoting=None):
    table = open_table(path, columns, Layout(quoting=quoting), label=2)
    return [cells for _, cells in table.iter_rows(columns)]


@fast_settings
@given(
    rows=generate_tables([*FRAGMENTS, "\t", "\n"]),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    has_header=st.booleans(),
)
def test_csv_writer_output_round_trips(
    path, rows, delimiter, quoting, newline, encoding, has_header
):
    # Without a header, a tab directly before a quote can pass for the delimiter.
    assume(has_header or delimiter == "\t" or not any('\t"' in f'{row[1]}"' for row in rows))
    with path.open("w", encoding=encoding, newline=newline) as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator="\n")
        writer.writerows([NAMES, *rows] if has_header else rows)
    columns = NAMES if has_header else (0, 1, 2)
    try:
        actual = read_cells(path, columns)
    except HarnessError as error:
        is_ambiguous = encoding == "cp1252" and "too few non-ASCII characters" in str(error)
        assert is_ambiguous or "yet each line is also a whole row" in str(error)
        actual = rows if is_ambiguous else read_cells(path, columns, quoting=True)
    assert actual == rows


@fast_settings
@given(rows=generate_tables([*FRAGMENTS, '"', "😀", "\u2028", "\x85"]))
def test_unquoted_rows_are_never_merged(path, rows):
    path.write_text("\n".join(map("\t".join, [NAMES, *rows])), encoding="utf-8")
    assert read_cells(path, NAMES, quoting=False) == rows
    try:
        assert [row_id for row_id, _, _ in read_cells(path, NAMES)] == [
            row_id for row_id, _, _ in rows
        ]
    except HarnessError as error:
        assert "--no-quoting" in str(error)


@fast_settings
@given(
    content=st.lists(st.sampled_from([*FRAGMENTS, *"\t\n\r\0{", "sep="])).map("".join),
    columns=st.sampled_from([["text"], [0], [0, 1], ["text", 1]]),
)
def test_any_text_gives_rows_or_a_harness_error(path, content, columns):
    path.write_text(content, encoding="utf-8", newline="")
    with suppress(HarnessError):
        assert all(len(cells) == len(columns) for cells in read_cells(path, columns))
