"""Word vectors in a memory-mapped file, with fallbacks for out-of-vocabulary tokens."""

import hashlib
import math
import re
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from harness.text.tokenizer import compute_word_key, get_tokenizer_version, tokenise
from harness.utils.errors import HarnessError

# Only GloVe Twitter has the tokenizer's markers. Other vectors use these words instead.
_MARKER_WORDS = {
    "<user>": "user",
    "<url>": "url",
    "<hashtag>": "hashtag",
    "<number>": "number",
    "<allcaps>": "shouting",
    "<elong>": "elongated",
    "<repeat>": "repeat",
    "<smile>": "smile",
    "<sadface>": "sad",
    "<lolface>": "laugh",
    "<neutralface>": "neutral",
    "<heart>": "heart",
}
_MAX_FALLBACK_LENGTH = 40
# Most short strings are rare words, so a shorter compound part must have a higher frequency rank.
# Otherwise "brexit" would split into "bre" and "xit".
_MAX_ROW_BY_PART_LENGTH = {1: 100, 2: 500, 3: 10_000, 4: 30_000}


class _HashIndex:
    """The CRC-32s of strings in ascending order, and the row of each."""

    def __init__(self, hashes: Any, rows: Any) -> None:
        # Reading one item from a memoryview is several times as fast as from an array.
        self.hashes = np.from_dlpack(hashes).data
        self.rows = np.from_dlpack(rows).data

    def find_rows(self, key: str) -> memoryview:
        """Return the rows whose hash equals that of `key`, in ascending order."""
        expected = zlib.crc32(key.encode(errors="replace"))
        start = end = bisect_left(self.hashes, expected)
        while end < len(self.hashes) and self.hashes[end] == expected:
            end += 1
        return self.rows[start:end]


def _hash_strings(strings: Iterable[str]) -> NDArray[np.uint32]:
    return np.fromiter(map(zlib.crc32, map(str.encode, strings)), np.uint32)


def _sort_hashes(hashes: NDArray[np.uint32]) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    rows = hashes.argsort(kind="stable")  # The first of a repeated word stays first.
    return hashes[rows], rows.astype(np.uint32)


def _compute_crc32(batch: pa.RecordBatch) -> bytes:
    """Checksum the values of every column, excluding the padding of Arrow's buffers."""
    _, offset_buffer, characters = batch["word"].buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(batch) + 1)
    crc32 = zlib.crc32(memoryview(characters)[: offsets[-1]], zlib.crc32(offsets.data))
    for column in (batch["vector"].values, *batch.drop_columns(["word", "vector"]).columns):
        crc32 = zlib.crc32(np.from_dlpack(column).data, crc32)
    return b"%d" % crc32


class Vectors:
    """Words and their vectors, as one Arrow record batch that holds its own index.

    Besides `word` and `vector`, the columns are `hash`, the words' CRC-32s in ascending order, and
    `row`, the row of each hash. `key_hash` and `key_row` index `compute_word_key` in the same way.
    Opening a file therefore builds no index, and processes share all its pages.
    """

    def __init__(self, batch: pa.RecordBatch, path: Path | None = None) -> None:
        self.path = path
        self.checksum: str = batch.schema.metadata[b"checksum"].decode()
        self.width: int = batch["vector"].type.list_size
        self._batch = batch
        self._words = batch["word"]
        # Arrow's own `to_numpy` would import pandas into every worker.
        self._matrix = np.from_dlpack(batch["vector"].values).reshape(-1, self.width)
        self._word_index = _HashIndex(batch["hash"], batch["row"])

    @classmethod
    def from_words(cls, words: Sequence[str], matrix: ArrayLike, checksum: str = "") -> Self:
        """Create in-memory vectors from a (n_words, dimension) `matrix`.

        `checksum` defaults to a hash of `words` and `matrix`.
        """
        values = np.ascontiguousarray(matrix, dtype=np.float32)
        if values.ndim != 2 or len(values) != len(words) or not values.size:
            raise ValueError(f"A matrix of shape {values.shape} does not fit {len(words)} words.")
        hashes = _hash_strings(words)
        columns = {
            "word": pa.array(words, pa.large_string()),
            "vector": pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]),
        }
        columns["hash"], columns["row"] = _sort_hashes(hashes)
        key_hashes = _hash_strings(map(compute_word_key, words))
        columns["key_hash"], columns["key_row"] = _sort_hashes(key_hashes)
        batch = pa.RecordBatch.from_pydict(columns)
        checksum = checksum or hashlib.sha1(hashes.tobytes() + values.tobytes()).hexdigest()
        metadata = {"checksum": checksum, "crc32": _compute_crc32(batch)}
        return cls(batch.replace_schema_metadata(metadata))

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Memory-map a file that `write_file` wrote."""
        try:
            return cls(pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0), path)
        except (OSError, pa.ArrowException, LookupError, TypeError, ValueError) as error:
            raise HarnessError(
                f"Cannot open the parsed vectors {path}: {error}. "
                "Delete the file if it is there, and load the vectors again."
            ) from error

    def write_file(self, path: Path) -> None:
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, self._batch.schema) as ipc:
            ipc.write_batch(self._batch)

    @property
    def is_current_format(self) -> bool:
        """False for a file of format 1, which has neither a CRC-32 nor an index of word keys."""
        return b"crc32" in self._batch.schema.metadata

    def is_damaged(self) -> bool:
        """Compare the content with its stored CRC-32. This reads the whole file."""
        stored = self._batch.schema.metadata.get(b"crc32")
        try:
            return stored is not None and stored != _compute_crc32(self._batch)
        except (pa.ArrowException, LookupError, AttributeError, TypeError, ValueError):
            return True

    def __len__(self) -> int:
        return len(self._matrix)

    def __reduce__(self) -> tuple[Any, ...]:
        """Serialize file-backed vectors as their path, so that another process maps the file."""
        return (Vectors.from_file, (self.path,)) if self.path else (Vectors, (self._batch,))

    def lookup(self, tokens: Sequence[str]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Look up the vector of each token.

        Returns:
            The (n_tokens, dimension) vectors, zero for unknown tokens, and a (n_tokens,) mask of
                the tokens that were found.
        """
        vectors = np.zeros((len(tokens), self.width), np.float32)
        found = np.zeros(len(tokens), np.bool_)
        for index, token in enumerate(tokens):
            if rows := self._find_token_rows(token):
                is_single_row = len(rows) == 1
                vectors[index] = (
                    self._matrix[rows[0]] if is_single_row else self._matrix[rows].mean(axis=0)
                )
                found[index] = True
        return vectors, found

    def compute_coverage(self, texts: Iterable[str]) -> float:
        """Return the fraction of token occurrences in `texts` that `lookup` finds."""
        counts = Counter(token for text in texts for token in tokenise(text))
        covered_count = sum(
            count for token, count in counts.items() if self._find_token_rows(token)
        )
        return covered_count / max(counts.total(), 1)

    def _find_token_rows(self, token: str) -> list[int]:
        """Return the rows to average for `token`: an exact match, or else the first fallback."""
        for variant in _generate_variants(token):
            if rows := self._find_case_variant(variant) or self._find_normalized_word(variant):
                return rows
        name_rows = [
            row for word in _get_emoji_name_words(token) for row in self._find_case_variant(word)
        ]
        return name_rows or self._split_compound(token)

    def _find_case_variant(self, word: str) -> list[int]:
        for variant in (word, word.capitalize(), word.upper()):
            if (row := self._find_exact_row(variant)) is not None:
                return [row]
        return []

    def _find_normalized_word(self, token: str) -> list[int]:
        """Find the first word that the tokenizer normalizes to `token`, such as "iPhone"."""
        if get_tokenizer_version() == 1 or not (key := compute_word_key(token)):
            return []
        for row in self._key_index.find_rows(key):
            if compute_word_key(self._words[row].as_py()) == key:
                return [row]
        return []

    @cached_property
    def _key_index(self) -> _HashIndex:
        if self.is_current_format:
            return _HashIndex(self._batch["key_hash"], self._batch["key_row"])
        keys = map(compute_word_key, self._words.to_pylist())
        return _HashIndex(*_sort_hashes(_hash_strings(keys)))

    def _split_compound(self, token: str) -> list[int]:
        """Return the rows of the most probable parts of a compound such as "lockherup".

        Files list words by decreasing frequency, so by Zipf's law a part costs log(row).
        The offset of 100 keeps the cost of the most frequent words well above zero.
        """
        if len(token) > _MAX_FALLBACK_LENGTH or not token.isalpha():
            return []
        splits: dict[int, tuple[float, list[int]]] = {0: (0.0, [])}  # By prefix length.
        for end in range(1, len(token) + 1):
            candidates = [
                (cost + math.log(row + 100), [*rows, row])
                for start, (cost, rows) in splits.items()
                if (row := self._find_exact_row(token[start:end])) is not None
                and row < _MAX_ROW_BY_PART_LENGTH.get(end - start, math.inf)
            ]
            if candidates:
                splits[end] = min(candidates)
        _, rows = splits.get(len(token), splits[0])
        # Parts that average under 3 characters match almost any string.
        return rows if 3 * len(rows) <= len(token) else []

    def _find_exact_row(self, word: str) -> int | None:
        for row in self._word_index.find_rows(word):
            if self._words[row].as_py() == word:
                return row
        return None


def _generate_variants(token: str) -> Iterator[str]:
    """Yield the token, then its variants: "yall" for "y'all", "what" for "whaat"."""
    yield token
    if token in _MARKER_WORDS:
        yield _MARKER_WORDS[token]
    elif len(token) <= _MAX_FALLBACK_LENGTH:
        if "'" in token.strip("'"):
            yield token.replace("'", "")
        for double_letter in re.finditer(r"(\w)\1", token):
            yield token[: double_letter.start()] + token[double_letter.start() + 1 :]


def _get_emoji_name_words(token: str) -> list[str]:
    """Return the words of an emoji's name, or an empty list for any other token."""
    if token.isascii():
        return []
    import emoji  # Slow to import, and many texts never need it.

    return re.findall(r"[^\W_]+", emoji.EMOJI_DATA.get(token, {}).get("en", "").lower())
