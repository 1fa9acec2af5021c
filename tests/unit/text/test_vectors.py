import pickle
import random
import zlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.text.tokenizer import tokenise, use_tokenizer_version
from harness.text.vectors import Vectors
from harness.utils.errors import HarnessError

WORDS = [
    "tea",
    "time",
    "for",
    "user",
    "hot",
    "beverage",
    "Paris",
    "NASA",
    "really",
    "yall",
    "<url>",
]
WORDS += ["url", "a", "t", "e"]
VECTORS = Vectors.from_words(WORDS, np.eye(len(WORDS)))


def get_word_weights(token):
    (vector,), _ = VECTORS.lookup([token])
    return {
        word: pytest.approx(weight) for word, weight in zip(WORDS, vector, strict=True) if weight
    }


def test_lookup_gives_zeros_for_a_missing_token():
    vectors = Vectors.from_words(["tea", "cake"], [[1, 2], [3, 4]])
    matrix, found = vectors.lookup(["cake", "soup", "tea"])
    assert (len(vectors), vectors.width, matrix.dtype) == (2, 2, np.float32)
    assert matrix.tolist() == [[3, 4], [0, 0], [1, 2]]
    assert found.tolist() == [True, False, True]


def test_no_tokens_give_no_rows():
    matrix, found = VECTORS.lookup([])
    assert (matrix.shape, found.shape) == ((0, len(WORDS)), (0,))


def test_the_first_of_a_repeated_word_wins():
    vectors = Vectors.from_words(["tea", "cake"] * 50, np.arange(100).reshape(-1, 1))
    assert vectors.lookup(["tea", "cake"])[0].tolist() == [[0], [1]]


def test_hash_collisions_are_resolved():
    assert zlib.crc32(b"plumless") == zlib.crc32(b"buckeroo")
    both = Vectors.from_words(["plumless", "buckeroo"], [[1], [2]])
    assert both.lookup(["buckeroo", "plumless"])[0].tolist() == [[2], [1]]
    assert not Vectors.from_words(["plumless"], [[1]]).lookup(["buckeroo"])[1].any()


@pytest.mark.parametrize(
    ("token", "words"),
    [
        ("<url>", ["<url>"]),
        ("<user>", ["user"]),
        ("paris", ["Paris"]),
        ("nasa", ["NASA"]),
        ("reeally", ["really"]),
        ("y'all", ["yall"]),
        ("☕", ["hot", "beverage"]),
        ("timefortea", ["time", "for", "tea"]),
        ("teatimez", []),
        ("ate", []),
    ],
)
def test_unknown_token_gets_the_mean_of_its_fallback_words(token, words):
    assert get_word_weights(token) == {word: 1 / len(words) for word in words}


def test_compound_is_not_split_into_short_rare_words():
    words = [*map(str, range(10_000)), "bre", "xit"]
    assert not Vectors.from_words(words, np.ones((len(words), 1))).lookup(["brexit"])[1].any()


def test_a_compound_splits_into_its_commoner_parts():
    vectors = Vectors.from_words(["tea", "stall", "teas", "tall"], np.eye(4))
    assert vectors.lookup(["teastall"])[0].tolist() == [[0.5, 0.5, 0, 0]]


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(st.sampled_from([*WORDS, "teatime", "☕", "<user>"]) | st.text(max_size=5)))
def test_a_vector_does_not_depend_on_the_other_tokens(tokens):
    expected = [VECTORS.lookup([token])[0][0].tolist() for token in tokens]
    assert VECTORS.lookup(tokens)[0].tolist() == expected


REWRITTEN_WORDS = [
    "iPhone",
    "İstanbul",
    "Kaffeeernte",
    "ＮＨＫ",
    "شَاي",
    "ㅋㅋㅋㅋ",
    "❤\ufe0f",
    "ﬁn",
]
ALPHABETS = {
    "Latin": "aAeEfsSßẞİıiIǅﬁｔº\u0301\u0307",
    "Greek": "σςΣάΐᾳµΩ",
    "Cyrillic": "еЕйЁї\u0301",
    "Armenian and Georgian": "ևաԱაᲐ",
    "Arabic": "میهاﻻﻣ\u0640\u064e\u0651\u0654\u200c",
    "Hebrew": "שוה\ufb2a\u05b8\u05bc",
    "Indic": "कष\u0958ि्ന്\u200c\u200d",
    "Thai and Lao": "นำ้ຫຳໜ",
    "Hangul": "ㅋㅠ커\uffbb\u110f\u1161",
}


@pytest.mark.parametrize("word", REWRITTEN_WORDS)
def test_normalized_token_finds_the_vector_of_its_word(word):
    vectors = Vectors.from_words(REWRITTEN_WORDS, np.arange(1, 9).reshape(-1, 1))
    assert vectors.lookup(tokenise(word))[0][0].tolist() == [REWRITTEN_WORDS.index(word) + 1]


@pytest.mark.parametrize("alphabet", ALPHABETS.values(), ids=ALPHABETS)
def test_no_word_of_any_script_loses_its_vector(alphabet):
    generator = random.Random(0)
    for _ in range(300):
        word = alphabet[0] + "".join(generator.choices(alphabet, k=generator.randint(0, 7)))
        vectors = Vectors.from_words(["other", word], [[1], [2]])
        assert vectors.lookup(tokenise(word))[0][0].tolist() == [2], ascii(word)


def test_an_exact_match_precedes_a_rewritten_word():
    vectors = Vectors.from_words(["iPhone", "iphone", "میروم", "می\u200cروم"], [[1], [2], [3], [4]])
    assert vectors.lookup(tokenise("iphone میروم می\u200cروم"))[0].tolist() == [[2], [3], [4]]


def test_the_blank_token_does_not_match_an_invisible_word():
    assert not Vectors.from_words(["\u200b"], [[1]]).lookup([""])[1].any()


def test_tokenizer_version_1_does_not_find_rewritten_words():
    with use_tokenizer_version(1):
        assert not Vectors.from_words(["iPhone"], [[1]]).lookup(["iphone"])[1].any()


def test_coverage_counts_token_occurrences():
    assert VECTORS.compute_coverage(["Tea tea", "@someone soup"]) == 0.75
    assert VECTORS.compute_coverage([""]) == 0


def test_the_checksum_of_toy_vectors_follows_their_contents():
    contents = [("tea", 1), ("tea", 1), ("tea", 2), ("cake", 1)]
    assert len({Vectors.from_words([word], [[x]]).checksum for word, x in contents}) == 3


def test_a_matrix_must_have_a_row_for_each_word():
    with pytest.raises(ValueError, match="does not fit 2 words"):
        Vectors.from_words(["tea", "cake"], [[1.0]])


def test_saved_vectors_are_mapped_and_never_copied(tmp_path):
    path = tmp_path / "wide.arrow"
    saved = Vectors.from_words(["tea"], np.ones((1, 10_000)))
    saved.write_file(path)
    allocated = pa.total_allocated_bytes()
    opened = Vectors.from_file(path)
    assert pa.total_allocated_bytes() <= allocated
    payload = pickle.dumps(opened)
    assert len(payload) < 1000
    received = pickle.loads(payload)
    assert (received.path, received.checksum) == (path, saved.checksum)
    assert received.lookup(["tea"])[0].sum() == 10_000


def test_a_damaged_parsed_file_is_refused(tmp_path):
    path = tmp_path / "cut.arrow"
    VECTORS.write_file(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(HarnessError, match=r"cut\.arrow.*Delete"):
        Vectors.from_file(path)
