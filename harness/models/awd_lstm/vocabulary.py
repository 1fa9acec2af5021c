"""A language model's vocabulary, and the hashes of its training lines."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from harness.text.tokenizer import tokenise

SPECIAL_TOKENS = ("<unknown>", "<line>")
"""The prefix of every vocabulary. `<line>` precedes each line or text."""
UNKNOWN_ID, LINE_START_ID = range(2)


def lookup_token_ids(vocabulary: Sequence[str], words: Iterable[str]) -> NDArray[np.int64]:
    id_by_word = {word: index for index, word in enumerate(vocabulary)}
    return np.array([id_by_word.get(word, UNKNOWN_ID) for word in words], np.int64)


def hash_tokens(tokens: Sequence[str]) -> int:
    """Return a 64-bit hash, which is equal for texts with equal tokens."""
    return int.from_bytes(hashlib.blake2b(" ".join(tokens).encode(), digest_size=8).digest())


def hash_texts(texts: Iterable[str], tokenizer_version: int | None = None) -> NDArray[np.uint64]:
    return np.array([hash_tokens(tokenise(text, tokenizer_version)) for text in texts], np.uint64)
