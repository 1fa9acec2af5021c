"""Parses the text and binary formats of GloVe, word2vec and fastText."""

import codecs
import hashlib
import re
from collections.abc import Iterator
from itertools import chain, takewhile

import numpy as np

from harness.text.vector_scanner import ParsedBlock, parse_simple_block
from harness.text.vectors import Vectors
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError

MAX_LINE_BYTES = 1 << 20
DOWNLOAD_HINT = "Download or export the file again."

_HEADER = re.compile(rb"(\d{1,12}) ([1-9]\d{0,5}) *\r?\n")
_NUMBER = re.compile(rb"(?i)[-+]?(?:(?:\d++\.?\d*+|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)")
_FASTTEXT_MODEL_SIGNATURE = (793712314).to_bytes(4, "little")


def parse_vectors(blocks: Iterator[bytes], name: str) -> Vectors:
    """Parse a file's `blocks` of complete lines. Messages call the file `name`."""
    sha1 = hashlib.sha1()

    def hash_block(block: bytes) -> bytes:
        sha1.update(block)
        return block

    declared_count, parsed_blocks = _parse_blocks(map(hash_block, blocks), name)
    words: list[str] = []
    matrix_bytes = bytearray()  # Grows in place, where joining arrays would need twice the memory.
    row_count = 0
    for encoded_words, matrix in parsed_blocks:
        row_count += len(encoded_words)
        decoded_words = list(map(_decode_word, encoded_words))
        words += [word for word in decoded_words if word is not None]
        if None in decoded_words:
            matrix = matrix[[word is not None for word in decoded_words]]
        matrix_bytes += matrix.tobytes()
    if not words:
        raise HarnessError(f"{name} contains no vectors of UTF-8 words. {DOWNLOAD_HINT}")
    if declared_count not in (None, row_count):
        raise HarnessError(
            f"{name}, line 1: the header declares {declared_count:,} words, "
            f"but {row_count:,} follow. "
            f"{DOWNLOAD_HINT} If you changed its rows intentionally, correct the header."
        )
    if skipped_count := row_count - len(words):
        print_warning(
            f"{name}: skipped {skipped_count:,} of {row_count:,} words that are not valid UTF-8. "
            "If the file has another encoding, convert it to UTF-8."
        )
    matrix = np.frombuffer(matrix_bytes, np.float32).reshape(len(words), -1)
    return Vectors.from_words(words, matrix, sha1.hexdigest())


def _decode_word(word: bytes) -> str | None:
    """Return None for invalid UTF-8: word2vec truncates long words inside a character."""
    try:
        return word.decode()
    except UnicodeDecodeError:
        return None


def _parse_blocks(blocks: Iterator[bytes], name: str) -> tuple[int | None, Iterator[ParsedBlock]]:
    """Detect the format. Return the word count that the header declares, if any, and the rows."""
    head = (next(blocks, b"") + next(blocks, b"")).removeprefix(codecs.BOM_UTF8)
    if head.startswith(_FASTTEXT_MODEL_SIGNATURE):
        raise HarnessError(f"{name} is a fastText model. Pass its .vec file of word vectors.")
    header = _HEADER.match(head)
    if header is None:
        return None, _parse_text_blocks(chain([head], blocks), 0, name, 1)
    declared_count, dimension = map(int, header.groups())
    head = head[header.end() :]
    if _is_binary(head, dimension):
        return declared_count, _parse_binary_blocks(chain([head], blocks), dimension, name)
    return declared_count, _parse_text_blocks(chain([head], blocks), dimension, name, 2)


def _is_binary(head: bytes, dimension: int) -> bool:
    """Whether the first row is not text, and its word is followed by a non-text byte."""
    first_vector = head.partition(b" ")[2][: 4 * dimension]
    values = _split_line(head.lstrip(b"\r\n").partition(b"\n")[0])[1]
    return len(values) < min(dimension, 2) and bool(re.search(rb"[^\t\n\r -~]", first_vector))


def _parse_binary_blocks(
    blocks: Iterator[bytes], dimension: int, name: str
) -> Iterator[ParsedBlock]:
    """Parse rows of a word, a space, little-endian float32 values and an optional newline."""
    row = re.compile(rb"\n?([^ ]*) (.{%d})" % (4 * dimension), re.DOTALL)
    remainder = b""
    for block in blocks:
        remainder += block
        words = []
        values = bytearray()
        offset = 0
        while match := row.match(remainder, offset):
            words.append(match[1])
            values += match[2]
            offset = match.end()
        remainder = remainder[offset:]
        matrix = np.frombuffer(values, "<f4").reshape(-1, dimension).astype(np.float32)
        if not np.isfinite(matrix).all():
            raise HarnessError(f"{name}: a binary vector is NaN or infinite. {DOWNLOAD_HINT}")
        yield words, matrix
        if len(remainder) > MAX_LINE_BYTES + 4 * dimension:
            break
    if remainder.strip():
        raise HarnessError(
            f"{name} has an incomplete binary vector: expected a word and {dimension} float32 "
            f"values. The file is truncated or corrupt. {DOWNLOAD_HINT}"
        )


def _parse_text_blocks(
    blocks: Iterator[bytes], dimension: int, name: str, line_number: int
) -> Iterator[ParsedBlock]:
    """Parse lines from `line_number` on. A `dimension` of 0 is inferred from the first."""
    for block in blocks:
        if block.strip():
            dimension = dimension or _infer_dimension(block)
            compiled_rows = parse_simple_block(block, dimension)
            yield compiled_rows or _parse_block_by_line(block, dimension, name, line_number)
        line_number += block.count(b"\n")


def _infer_dimension(block: bytes) -> int:
    """Count the values on the first line. The minimum of 1 makes a line without values invalid."""
    return max(len(_split_line(block.lstrip(b"\r\n").partition(b"\n")[0])[1]), 1)


def _split_line(line: bytes) -> tuple[bytes, list[bytes]]:
    """Split a line into its word, which may contain spaces, and its trailing values."""
    fields = line.rstrip(b" \r").split(b" ")
    start = len(fields) - len(list(takewhile(_NUMBER.fullmatch, reversed(fields[1:]))))
    return b" ".join(fields[:start]), fields[start:]


def _parse_block_by_line(block: bytes, dimension: int, name: str, first_line: int) -> ParsedBlock:
    """Parse a block that may have blank lines and spaces in words. Errors name the line."""
    words = []
    rows = []
    for line_number, line in enumerate(block.split(b"\n"), first_line):
        if not line.strip():
            continue
        location = f"{name}, line {line_number:,}"
        word, values = _split_line(line)
        # A word may end in an integer, as "table 4" does, if no value could be mistaken for one.
        suffix, vector = values[:-dimension], values[-dimension:]
        if suffix and all(map(bytes.isdigit, suffix)) and not any(map(bytes.isdigit, vector)):
            word = b" ".join([word, *suffix])
            values = vector
        words.append(word)
        if len(values) != dimension:
            raise HarnessError(
                f"{location}: expected a word and {dimension} number(s) separated by single "
                f"spaces, but the line ends in {len(values)}. The file is truncated, corrupt or "
                f"not vectors in text format. {DOWNLOAD_HINT}"
            )
        with np.errstate(over="ignore"):
            rows.append(np.array(values, np.float32))
        if not np.isfinite(rows[-1]).all():
            raise HarnessError(
                f"{location}: a number is NaN, infinite or too large. Correct or remove the line."
            )
    return words, np.array(rows)
