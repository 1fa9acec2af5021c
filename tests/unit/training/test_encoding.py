import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.text.tokenizer import tokenise
from harness.training import encoding
from harness.training.encoding import EMPTY_TOKEN, encode_texts

CHUNKS = ["a", "B", "c!", "#dE", "don't", "\u200b", "f,g,h,i,j", "<b>", "SOOO"]
TEXTS = st.lists(st.lists(st.sampled_from(CHUNKS), max_size=6).map(" ".join), max_size=5)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(TEXTS, st.sampled_from([[], ["z", "c"], ["h", EMPTY_TOKEN]]))
def test_ids_follow_the_first_occurrence_of_each_word_after_truncation(texts, initial_words):
    expected = [tokenise(text)[:4] or [EMPTY_TOKEN] for text in texts]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoding, "MAX_TOKENS", 4)
        encoded = encode_texts(texts, initial_words)
    tokens = [encoded.words[index] for index in encoded.token_ids]
    ranges = zip(encoded.starts, encoded.lengths, strict=True)
    assert [tokens[start : start + length] for start, length in ranges] == expected
    assert encoded.words == list(dict.fromkeys([*initial_words, *tokens]))
    assert {encoded.token_ids.dtype, encoded.lengths.dtype} == {np.dtype(np.int64)}
