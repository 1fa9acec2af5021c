"""A corpus as token ids on disk, and the windows that training reads from it.

Memory grows with the number of lines and of distinct words, but not with the number of tokens.
"""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numpy.typing import NDArray

from harness.models.awd_lstm.corpora import TextCorpus
from harness.models.awd_lstm.sizes import LanguageModelSize
from harness.models.awd_lstm.vocabulary import (
    LINE_START_ID,
    SPECIAL_TOKENS,
    hash_tokens,
    lookup_token_ids,
)
from harness.nn.kernels.arithmetic import IndexArray
from harness.nn.sequences import concatenate_ranges
from harness.text.tokenizer import tokenise
from harness.utils.errors import HarnessError

HELD_OUT_FRACTION = 0.05
MAX_HELD_OUT_TOKENS = 20_000
MIN_COUNT = 3
"""The minimum frequency, in a stage's training lines, of a new vocabulary word."""
_CHUNK_SIZE = 1 << 22


@dataclass(frozen=True, eq=False)
class EncodedLines:
    """Concatenated lines, each preceded by `LINE_START_ID`. Token `t` is `words[token_ids[t]]`."""

    words: list[str]
    token_ids: NDArray[np.int32]
    lengths: IndexArray
    hashes: NDArray[np.uint64]
    excluded_count: int

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.hashes.astype("<u8").tobytes()).hexdigest()


def read_lines(
    corpus: TextCorpus, excluded_hashes: NDArray[np.uint64], temporary_directory: Path
) -> EncodedLines:
    """Encode `corpus`, except lines with `excluded_hashes`, into a memory-mapped temporary file."""
    excluded = set(excluded_hashes.tolist())
    excluded_count = 0
    id_by_word = defaultdict(count(len(SPECIAL_TOKENS)).__next__, zip(SPECIAL_TOKENS, count()))
    lengths, hashes = array("q"), array("Q")
    with TemporaryFile(dir=temporary_directory) as file:
        for tokens in filter(None, map(tokenise, corpus.iter_lines())):
            if (line_hash := hash_tokens(tokens)) in excluded:
                excluded_count += 1
                continue
            # Lines without words, such as a bare URL, equal a test text of many tasks. Always
            # skipping them lets those tasks reuse the same stage.
            if not any(token[0].isalpha() for token in tokens):
                continue
            file.write(array("i", [LINE_START_ID, *map(id_by_word.__getitem__, tokens)]))
            lengths.append(len(tokens) + 1)
            hashes.append(line_hash)
        if not hashes or min(hashes) == max(hashes):
            exclusions = (
                f" besides {excluded_count:,} validation and test texts" if excluded_count else ""
            )
            raise HarnessError(
                f"The corpus {corpus.name} has fewer than two different lines{exclusions}. "
                "Give a file with a text on each line."
            )
        file.flush()
        token_ids = np.memmap(file, np.int32, "r")
    return EncodedLines(
        list(id_by_word), token_ids, np.array(lengths), np.array(hashes), excluded_count
    )


class TokenStream:
    """One stage's text, split into training and held-out lines, in that stage's vocabulary."""

    def __init__(
        self, lines: EncodedLines, known_words: Sequence[str], size: LanguageModelSize, seed: int
    ) -> None:
        self.lines = lines
        self.size = size
        self.seed = seed
        self._starts = lines.lengths.cumsum() - lines.lengths
        is_held_out = _select_held_out_lines(lines)
        self.training_lines = np.flatnonzero(~is_held_out)
        held_out_ids = lines.token_ids[
            concatenate_ranges(self._starts[is_held_out], lines.lengths[is_held_out])
        ]
        counts = _count_tokens(lines.token_ids, len(lines.words)) - _count_tokens(
            held_out_ids, len(lines.words)
        )

        self.vocabulary = [
            *known_words,
            *_list_new_words(lines.words, counts, known_words)[: size.new_words],
        ]
        self._vocabulary_ids = lookup_token_ids(self.vocabulary, lines.words)
        self.counts = np.bincount(self._vocabulary_ids, counts, len(self.vocabulary))
        self.held_out = np.append(self._vocabulary_ids[held_out_ids], LINE_START_ID)

        self._token_count = int(counts.sum())
        self.tokens_per_step = size.batch_size * size.window
        self._steps_per_pass = -(-self._token_count // self.tokens_per_step)
        self.step_count = max(
            1, min(size.passes * self._steps_per_pass, size.tokens // self.tokens_per_step)
        )

    def iter_windows(self, start: int = 0) -> Iterator[IndexArray]:
        """Yield token ids of shape (window + 1, batch_size) for each step from `start`.

        Each column continues the same column of the previous step. Each pass reshuffles the lines.
        """
        size = self.size
        columns = np.arange(size.batch_size) * (self._token_count // size.batch_size)
        grid = np.arange(size.window + 1)[:, None] + columns
        for step in range(start, self.step_count):
            pass_index, pass_step = divmod(step, self._steps_per_pass)
            if step == start or pass_step == 0:
                order = np.random.default_rng([self.seed, pass_index]).permutation(
                    self.training_lines
                )
                ends = self.lines.lengths[order].cumsum()
                shifts = self._starts[order] + self.lines.lengths[order] - ends
            positions = (grid + pass_step * size.window) % self._token_count
            file_offsets = positions + shifts[ends.searchsorted(positions, side="right")]
            yield self._vocabulary_ids[self.lines.token_ids[file_offsets]]


def _select_held_out_lines(lines: EncodedLines) -> NDArray[np.bool_]:
    """Select the lowest hashes: a deterministic sample that keeps duplicates in the same split."""
    distinct, first_lines = np.unique(lines.hashes, return_index=True)
    totals = lines.lengths[first_lines].cumsum()
    last = totals.searchsorted(min(HELD_OUT_FRACTION * totals[-1], MAX_HELD_OUT_TOKENS))
    return lines.hashes <= distinct[min(last, len(distinct) - 2)]


def _count_tokens(token_ids: NDArray[np.int32], word_count: int) -> IndexArray:
    counts = np.zeros(word_count, np.int64)
    for start in range(0, len(token_ids), _CHUNK_SIZE):
        counts += np.bincount(token_ids[start : start + _CHUNK_SIZE], minlength=word_count)
    return counts


def _list_new_words(words: list[str], counts: IndexArray, known_words: Sequence[str]) -> list[str]:
    """Return the words to add to `known_words`, in descending order of frequency."""
    ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= MIN_COUNT)]
    known = set(known_words)
    return [words[index] for index in ranked if words[index] not in known]
