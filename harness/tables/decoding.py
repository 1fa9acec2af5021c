"""Decodes a text file into lines."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import TextIOWrapper
from pathlib import Path

import chardet

from harness.tables.archives import InputFile
from harness.tables.limits import MAX_LINE_CHARACTERS
from harness.utils.errors import HarnessError

SAMPLE_BYTES = 200_000
MIN_DISTINCT_BYTES = 5  # with fewer non-ASCII byte values, chardet's ranking is unreliable
WESTERN_CODE_PAGE = "cp1252"
# Rare in Western text, but common letters in Polish, Turkish or Russian code pages.
NON_WESTERN_BYTES = "¹³÷ðýþ".encode(WESTERN_CODE_PAGE)

# Escape-based encodings such as UTF-7 are omitted: they would also match ASCII text.
ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-32"),
    *(f"cp{number}" for number in (866, 874, *range(1250, 1258))),
    *("iso8859-2", "iso8859-5", "iso8859-7", "koi8-r", "mac-roman"),
    *("big5hkscs", "cp932", "cp949", "euc_jis_2004", "gb18030"),
]

_WIDE_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_CODE_FENCE = re.compile(r"(```+) ?[\w-]*")


def detect_encoding(file: InputFile) -> str:
    """Return the encoding that chardet detects, and refuse a file that is too ambiguous."""
    sample = _read_non_ascii_lines(file)
    encoding = chardet.detect(
        sample, include_encodings=ENCODINGS, no_match_encoding=None, compat_names=False
    )["encoding"]
    if encoding and encoding.startswith("utf"):
        return encoding
    if _is_mostly_utf8(sample):
        return "utf-8"  # `read_lines` refuses the invalid bytes; a code page would garble the rest
    if encoding is None:
        raise HarnessError(f"{file.path} is not text in a known encoding. Name it with --encoding.")
    byte_values = set(sample).difference(range(0x80))
    if len(byte_values) < MIN_DISTINCT_BYTES and byte_values.isdisjoint(NON_WESTERN_BYTES):
        _check_unambiguous(file.path, sample, encoding)
        return WESTERN_CODE_PAGE
    return encoding


def read_lines(
    file: InputFile, encoding: str, max_characters: int = MAX_LINE_CHARACTERS
) -> Iterator[str]:
    """Stream a file's lines, with no byte-order mark and with every line break as a line feed.

    A Markdown code fence around the content is removed. The other lines keep their numbers.
    """
    return _remove_code_fence(_decode_lines(file, encoding, max_characters))


def _remove_code_fence(lines: Iterator[str]) -> Iterator[str]:
    """Only the first and last non-blank lines are affected: a quoted text may contain a fence."""
    fence = None
    is_first = True
    pending_lines: list[str] = []  # a possible closing fence, and the blank lines after it
    for line in lines:
        if not (is_first or pending_lines or "```" in line):
            yield line
            continue
        content = line.strip()
        if content and pending_lines:
            yield from pending_lines
            pending_lines.clear()
        if pending_lines or content == fence:
            pending_lines.append(line)
        elif fence is None and (match := _CODE_FENCE.fullmatch(content)):
            fence = match[1]
            yield "\n" if is_first else line
        else:
            yield line
        is_first = is_first and not content


def _decode_lines(file: InputFile, encoding: str, max_characters: int) -> Iterator[str]:
    path = file.path
    try:
        with file.open() as stream, TextIOWrapper(stream, encoding) as text:
            lines = iter(partial(text.readline, max_characters + 1), "")
            for line_number, line in enumerate(lines, 1):
                if len(line) > max_characters:
                    raise HarnessError(
                        f"{path}, line {line_number}: the line is over the limit of "
                        f"{max_characters:,} characters. Put each row on its own line."
                    )
                yield line.removeprefix("\ufeff") if line_number == 1 else line
    except LookupError as error:
        raise HarnessError(
            f"Cannot read {path}: there is no encoding {encoding!r}. "
            "Give --encoding a name such as utf-8, utf-16 or cp1252."
        ) from error
    except UnicodeError as error:
        raise _create_decode_error(file, encoding) from error


def _read_non_ascii_lines(file: InputFile) -> bytes:
    """Return chardet's input. It scores only the first 16 kB, which ASCII lines would fill."""
    sample = bytearray()
    with file.open() as stream:
        while len(sample) <= SAMPLE_BYTES and (block := stream.read(SAMPLE_BYTES)):
            block += stream.readline(MAX_LINE_CHARACTERS)
            if not sample and block.startswith(_WIDE_BYTE_ORDER_MARKS):
                return block  # UTF-16 and UTF-32 cannot be split into lines as bytes
            if not block.isascii():
                lines = block.splitlines(keepends=True)
                sample += b"".join(line for line in lines if not line.isascii())
    return bytes(sample)


def _is_mostly_utf8(sample: bytes) -> bool:
    valid_text = sample.decode(errors="ignore")
    multibyte_count = len(valid_text) - len(valid_text.encode("ascii", "ignore"))
    return multibyte_count >= len(sample.decode(errors="replace")) - len(valid_text)


def _check_unambiguous(path: Path, sample: bytes, encoding: str) -> None:
    """Require the detected `encoding` to give the same text as the most common code page."""
    for word in sample.split():
        western = word.decode(WESTERN_CODE_PAGE, "replace")
        detected = word.decode(encoding, "replace")
        if western != detected:
            raise HarnessError(
                f"{path} is not UTF-8, and has too few non-ASCII characters to identify its "
                f"encoding: it has {western[:60]!r} in {WESTERN_CODE_PAGE}, or "
                f"{detected[:60]!r} in {encoding}. "
                "Name the encoding with --encoding, or save the file as UTF-8."
            )


def _create_decode_error(file: InputFile, encoding: str) -> HarnessError:
    return HarnessError(
        f"{file.path}{_locate_invalid_byte(file, encoding)} is not valid {encoding}. "
        "Correct it, or name the file's encoding with --encoding."
    )


def _locate_invalid_byte(file: InputFile, encoding: str) -> str:
    """Return ', line N: byte X', or '' if the codec cannot escape the byte, as in UTF-16."""
    with suppress(UnicodeError), TextIOWrapper(file.open(), encoding, "surrogateescape") as text:
        for line_number, line in enumerate(text, 1):
            if match := re.search("[\udc80-\udcff]", line):
                byte = match[0].encode(errors="surrogateescape")[0]
                return f", line {line_number}: byte 0x{byte:02X} at character {match.end()}"
    return ""
