"""A compiled parser for the usual line of a vector file: a word without spaces, and decimals."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from harness.utils.compilation import compile_function

ParsedBlock = tuple[list[bytes], NDArray[np.float32]]
"""The words, and their vectors of shape (n_words, dimension)."""

_NEWLINE, _RETURN, _SPACE, _MINUS, _POINT, _ZERO, _E = b"\n\r -.0e"
_NEGATIVE_POWERS_OF_TEN = 10.0 ** -np.arange(64)


def parse_simple_block(block: bytes, dimension: int) -> ParsedBlock | None:
    """Parse a block with `_scan_block`. Return None if any line has another format."""
    text = np.frombuffer(block, np.uint8)
    line_count = np.count_nonzero(text == _NEWLINE)
    if not block.endswith(b"\n") or line_count * dimension > len(block):
        return None
    spans = np.empty((2, line_count), np.int64)
    matrix = np.empty((line_count, dimension), np.float32)
    if _compile_scanner()(text, spans, matrix) and np.isfinite(matrix).all():
        return [block[span] for span in map(slice, *spans.tolist())], matrix
    return None


@functools.cache
def _compile_scanner() -> Callable[..., bool]:
    return compile_function(_scan_block)


def _scan_block(
    text: NDArray[np.uint8], spans: NDArray[np.int64], matrix: NDArray[np.float32]
) -> bool:
    """Fill `spans` and `matrix`, and return whether every line had the simple format.

    Three times as fast as a CSV reader.

    Args:
        text: (n_bytes,) the block. It must end in a newline, which terminates every loop.
        spans: (2, n_lines) output: the start and end offset of each word.
        matrix: (n_lines, dimension) output: the vectors.
    """

    def parse_digits(offset: int, value: float) -> tuple[int, float]:
        while _ZERO <= text[offset] <= _ZERO + 9:
            value = 10 * value + (text[offset] - _ZERO)
            offset += 1
        return offset, value

    offset = 0
    for row in range(len(matrix)):
        spans[0, row] = offset
        while text[offset] != _SPACE and text[offset] != _NEWLINE:
            offset += 1
        spans[1, row] = offset
        for column in range(matrix.shape[1]):
            if text[offset] != _SPACE:
                return False
            is_negative = text[offset + 1] == _MINUS
            start = offset + 1 + is_negative
            point_offset, value = parse_digits(start, 0.0)
            fraction_offset = point_offset + (text[point_offset] == _POINT)
            offset, value = parse_digits(fraction_offset, value)
            decimal_count = float(offset - fraction_offset)
            if (
                text[offset] == _E
                and text[offset + 1] == _MINUS
                and _ZERO <= text[offset + 2] <= _ZERO + 9
            ):
                offset, exponent = parse_digits(offset + 2, 0.0)
                decimal_count += exponent
            if point_offset == start or decimal_count >= len(_NEGATIVE_POWERS_OF_TEN):
                return False
            sign = -1 if is_negative else 1
            matrix[row, column] = sign * value * _NEGATIVE_POWERS_OF_TEN[int(decimal_count)]
        while text[offset] == _SPACE or text[offset] == _RETURN:
            offset += 1
        if text[offset] != _NEWLINE:
            return False
        offset += 1
    return True
