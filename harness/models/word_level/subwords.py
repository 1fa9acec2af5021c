"""Character n-gram embeddings, which give a misspelled word a vector near the correct word's."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from torch import Tensor

from harness.nn import global_mean
from harness.nn.kernels.arithmetic import IndexArray
from harness.training.encoding import EMPTY_TOKEN, EncodedCorpus, EncodedTexts

NGRAM_SIZES = (3, 4, 5)
MAX_WORD_LENGTH = 30
"""Longer words are truncated before their n-grams are extracted."""


def extract_subwords(word: str) -> list[str]:
    """Return the character n-grams of `word`, with a space marking each boundary."""
    padded = f" {word[:MAX_WORD_LENGTH]} "
    return [
        padded[start : start + size]
        for size in NGRAM_SIZES
        for start in range(len(padded) - size + 1)
    ]


def encode_subwords(words: Sequence[str], id_by_subword: Mapping[str, int]) -> EncodedTexts:
    """Encode each word as the sequence of its known subwords, or as id 0 if none is known."""
    sequences = [
        [id_by_subword[ngram] for ngram in extract_subwords(word) if ngram in id_by_subword] or [0]
        for word in words
    ]
    lengths = np.array([len(sequence) for sequence in sequences], np.int64)
    token_ids = np.array([token_id for sequence in sequences for token_id in sequence], np.int64)
    return EncodedTexts(list(id_by_subword), token_ids, lengths.cumsum() - lengths, lengths)


@lru_cache(maxsize=4)
def encode_corpus_subwords(corpus: EncodedCorpus) -> EncodedTexts:
    """Encode a corpus's words with the subwords that occur in at least two training words."""
    counts = Counter(
        subword for word in corpus.train.words for subword in dict.fromkeys(extract_subwords(word))
    )
    subwords = [EMPTY_TOKEN, *(subword for subword, count in counts.items() if count > 1)]
    id_by_subword = {subword: index for index, subword in enumerate(subwords)}
    return encode_subwords(corpus.validation.words, id_by_subword)


def embed_subwords(
    subwords: EncodedTexts, word_ids: IndexArray, lookup_rows: Callable[[IndexArray], Tensor]
) -> Tensor:
    """Return the mean subword embedding of each word, of shape (n_words, dimension)."""
    return global_mean(subwords.embed_batch(word_ids, lookup_rows))
