"""Encodes texts as token ids."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, count, islice

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from harness.core.contract import Data
from harness.nn.kernels.arithmetic import IndexArray
from harness.nn.sequences import Sequences, concatenate_ranges, find_unique_indices
from harness.text.pairs import flatten_pairs
from harness.text.tokenizer import get_tokenizer, get_tokenizer_version, use_tokenizer_version
from harness.training.targets import list_training_texts

MAX_TOKENS = 512
"""Longer texts are truncated."""

EMPTY_TOKEN = ""
"""The placeholder for a text with no tokens."""


@dataclass(frozen=True, eq=False)
class EncodedTexts:
    """Concatenated texts. Token `t` is `words[token_ids[t]]`."""

    words: list[str]
    token_ids: IndexArray
    starts: IndexArray
    lengths: IndexArray

    def embed_batch(
        self, text_indices: IndexArray, lookup_rows: Callable[[IndexArray], Tensor]
    ) -> Sequences:
        """Embed the texts at `text_indices`. `lookup_rows` maps unique token ids to vectors."""
        lengths = self.lengths[text_indices]
        token_ids = self.token_ids[concatenate_ranges(self.starts[text_indices], lengths)]
        unique_ids, index = find_unique_indices(token_ids, len(self.words))
        return Sequences(lookup_rows(unique_ids), index, lengths)


def encode_texts(texts: Iterable[str], initial_words: Sequence[str] = ()) -> EncodedTexts:
    """Assign ids to `initial_words`, then to the other words in order of first occurrence."""
    # Python handles each distinct chunk's tokens once, and NumPy repeats them for each occurrence.
    chunks, chunk_ids, chunk_offsets = _index_chunks(texts)
    tokens_by_chunk = list(map(get_tokenizer().tokenize_chunk, chunks))
    id_by_word = defaultdict(count(len(initial_words)).__next__, zip(initial_words, count()))
    ids = np.fromiter(map(id_by_word.__getitem__, chain.from_iterable(tokens_by_chunk)), np.int64)
    sizes = np.fromiter(map(len, tokens_by_chunk), np.int64)
    occurrence_sizes = sizes[chunk_ids]
    token_ids = ids[concatenate_ranges((sizes.cumsum() - sizes)[chunk_ids], occurrence_sizes)]
    offsets = np.concatenate([[0], occurrence_sizes.cumsum()])[chunk_offsets]
    encoded = EncodedTexts(list(id_by_word), token_ids, offsets[:-1], offsets[1:] - offsets[:-1])
    if encoded.lengths.all() and encoded.lengths.max(initial=0) <= MAX_TOKENS:
        return encoded
    return _remove_unused_words(_clip_lengths(encoded), len(initial_words))


def _index_chunks(texts: Iterable[str]) -> tuple[list[str], IndexArray, list[int]]:
    """Return the distinct chunks, each occurrence's index in them, and each text's offset."""
    tokenizer = get_tokenizer()
    id_by_chunk: defaultdict[str, int] = defaultdict(count().__next__)
    chunk_ids: list[int] = []
    offsets = [0]
    for chunks in map(tokenizer.split_chunks, texts):
        if len(chunks) > MAX_TOKENS:
            chunks = list(islice(filter(tokenizer.tokenize_chunk, chunks), MAX_TOKENS))
        chunk_ids += map(id_by_chunk.__getitem__, chunks)
        offsets.append(len(chunk_ids))
    return list(id_by_chunk), np.fromiter(chunk_ids, np.int64), offsets


def _clip_lengths(texts: EncodedTexts) -> EncodedTexts:
    """Truncate each text to `MAX_TOKENS`, and give `EMPTY_TOKEN` to one that has no tokens."""
    words = list(dict.fromkeys([*texts.words, EMPTY_TOKEN]))
    starts = np.where(texts.lengths > 0, texts.starts, len(texts.token_ids))
    lengths = texts.lengths.clip(1, MAX_TOKENS)
    token_ids = np.append(texts.token_ids, words.index(EMPTY_TOKEN))
    return EncodedTexts(
        words, token_ids[concatenate_ranges(starts, lengths)], lengths.cumsum() - lengths, lengths
    )


def _remove_unused_words(texts: EncodedTexts, initial_count: int) -> EncodedTexts:
    """Keep the first `initial_count` words, then the words that occur, by first occurrence."""
    token_count = len(texts.token_ids)
    first_positions = np.full(len(texts.words), token_count)
    np.minimum.at(first_positions, texts.token_ids, np.arange(token_count))
    first_positions[:initial_count] = -1
    order = first_positions.argsort(kind="stable")
    words = [texts.words[index] for index in order[first_positions[order] < token_count].tolist()]
    return EncodedTexts(words, order.argsort()[texts.token_ids], texts.starts, texts.lengths)


@dataclass(frozen=True, eq=False)
class EncodedCorpus:
    """A task's texts. `train.words` is a prefix of `validation.words`, so they share a table."""

    train: EncodedTexts
    validation: EncodedTexts
    pretrained: tuple[NDArray[np.float32], NDArray[np.bool_]] | None
    """Each word's pretrained vector, and a mask of the words that have a vector."""


def encode_corpus(data: Data, splits_pairs: bool = False) -> EncodedCorpus:
    """With `splits_pairs`, texts 2i and 2i + 1 are those of pair i."""
    return _encode_corpus(data, splits_pairs, get_tokenizer_version())


@lru_cache(maxsize=4)
def _encode_corpus(data: Data, splits_pairs: bool, tokenizer_version: int) -> EncodedCorpus:
    list_texts = flatten_pairs if splits_pairs else list
    with use_tokenizer_version(tokenizer_version):
        train = encode_texts(list_texts(list_training_texts(data)))
        validation = encode_texts(list_texts(data.validation.texts), initial_words=train.words)
        pretrained = None if data.vectors is None else data.vectors.lookup(validation.words)
    return EncodedCorpus(train, validation, pretrained)
