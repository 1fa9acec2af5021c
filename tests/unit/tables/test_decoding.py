"""A text file is decoded correctly, or refused with the cause."""

import csv
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from harness.tables.archives import open_input_file
from harness.tables.decoding import SAMPLE_BYTES, detect_encoding, read_lines
from harness.tables.layout import Layout
from harness.tables.limits import Limits
from harness.tables.reader import open_table
from harness.utils.errors import HarnessError

CASES = Path(__file__).parents[2] / "cases"
ASCII_LINES = "text\n" + "the tea was lovely\n" * 2000


@pytest.fixture(scope="module")
def decode(tmp_path_factory):
    path = tmp_path_factory.mktemp("decoding") / "table.csv"

    def decode_bytes(content, encoding=None):
        path.write_bytes(content)
        file = open_input_file(path, Limits.from_file(path))
        return "".join(read_lines(file, encoding or detect_encoding(file)))

    return decode_bytes


@pytest.mark.parametrize("encoding", ["cp1250", "cp1251", "cp1254", "gbk"])
def test_table_in_legacy_encoding_equals_its_utf8_copy(encoding):
    with (CASES / f"{encoding}.expected.csv").open(encoding="utf-8") as file:
        expected = [row["text"] for row in csv.DictReader(file)]
    rows = open_table(CASES / f"{encoding}.csv", ["text"]).iter_rows(["text"])
    assert [text for _, (text,) in rows] == expected


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Чай был холодный, официант грубил", "cp1251"),
        ("Чай был холодный, официант грубил", "koi8-r"),
        ("Το τσάι ήταν κρύο και ο σερβιτόρος αγενής", "cp1253"),
        ("Herbata była zimna, a obsługa świetna", "iso8859-2"),
        ("Çay çok soğuktu, garson hiç ilgilenmedi", "cp1254"),
        ("お茶は冷たくて、店員の態度も悪かった。料理は最高です", "shift_jis"),
        ("차가 차가웠고 직원이 불친절했다", "euc-kr"),
        ("茶是涼的，服務員態度很差", "big5"),
        ("الشاي كان باردا", "cp1256"),
        ("Der Kaffee war schön heiß, die Bedienung im Café höflich, süß und spät", "mac-roman"),
    ],
)
def test_encoding_is_detected_after_many_ascii_lines(decode, text, encoding):
    expected = ASCII_LINES + f"{text}\n" * 20
    assert decode(expected.encode(encoding)) == expected


@pytest.mark.parametrize("header", ["", "id,text\n", ASCII_LINES], ids=["none", "short", "long"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ["£5 for a tea", "à la carte", "è così", "20°C ½ price"]),
        ("Café, naïve", "cp1252"),
        ("była", "cp1250"),
        ("чай", "cp1251"),
        ("it’s good", "mac-roman"),
    ],
)
def test_few_accents_are_decoded_correctly_or_refused(decode, header, text, encoding):
    expected = f"{header}{text}\n"
    try:
        assert decode(expected.encode(encoding)) == expected
    except HarnessError as error:
        assert "too few non-ASCII characters" in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "José",
        "it’s “good” – really…",
        "the café was lovely and the waiter was naïve",
        "they charged £5 for the tea, which was cold",
        "Der Kaffee war schön heiß, die Bedienung höflich",
        "El niño comió, ¿qué pasó?",
    ],
)
def test_western_text_is_windows_1252(decode, text):
    expected = f"{ASCII_LINES}{text}\n"
    assert decode(expected.encode("cp1252")) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["tea", "schön\ntea\n上海😀\ntea"])
def test_byte_order_mark_identifies_the_encoding(decode, text, encoding):
    assert decode(f"text\n{text}\n".encode(encoding)) == f"text\n{text}\n"


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")))
@example("😀")
@example("text\nGIF89a é")
@example("+AGE- ~{ab~}")
@example('<meta charset="windows-1251"> é')
@example("\x1b$B ab \x1b(B")
def test_valid_utf8_is_read_as_utf8(decode, text):
    assert decode(text.encode()) == text


def test_utf8_with_one_invalid_byte_is_refused_with_its_position():
    with pytest.raises(HarnessError, match=r"byte\.csv, line 62: byte 0xC3 at character 7"):
        open_table(CASES / "utf8_one_bad_byte.csv", ["text"])


@pytest.mark.parametrize("line_count", [1, SAMPLE_BYTES])
@pytest.mark.parametrize("last_line", [b"caf\xe9\n", b"caf\xe9"])
def test_invalid_byte_is_refused_inside_and_after_the_sample(decode, line_count, last_line):
    with pytest.raises(HarnessError, match=f"line {line_count + 1}: byte 0xE9 .* not valid utf-8"):
        decode("schön\n".encode() * line_count + last_line)


def test_ambiguous_file_is_refused_with_both_readings_until_the_encoding_is_named(decode):
    content = "à la carte\n".encode("cp1252")
    with pytest.raises(HarnessError, match=r"'à' in cp1252, or .* in cp1251.*--encoding"):
        decode(content)
    assert decode(content, "cp1252") == "à la carte\n"


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("```csv\ntext\na\nb\n```\n\n", ["a", "b"]),
        ("Here it is:\n\n```\ntext\na\n```", ["a"]),
        ("```\nid,text\n1,a\n```\n", ["a"]),
        ('```json\n{"text": "a"}\n{"text": "b"}\n```\n', ["a", "b"]),
        ('```json\n[{"text": "a"}]\n```\n', ["a"]),
        ('text\n"a\n```\nb\n```\n\nc"\nd\n', ["a\n```\nb\n```\n\nc", "d"]),
        ("text\na\n```\n", ["a", "```"]),
    ],
)
def test_only_a_code_fence_around_the_table_is_removed(tmp_path, content, texts):
    path = tmp_path / "table.csv"
    path.write_text(content)
    rows = open_table(path, ["text"], Layout(quoting=True)).iter_rows(["text"])
    assert [text for _, (text,) in rows] == texts
