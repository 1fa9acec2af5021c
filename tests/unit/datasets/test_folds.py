import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness.datasets.folds import make_folds
from harness.datasets.task import Split
from harness.text.pairs import join_pair

WORDS = [first + second for first in "bcdfgh" for second in "aeiou"]
EXAMPLES = st.lists(st.tuples(st.sampled_from(WORDS), st.integers(0, 2)), min_size=1, max_size=80)


def build_split(examples):
    texts, targets = zip(*examples, strict=True)
    return Split(list(texts), list(texts), np.array(targets))


def list_fold_texts(split, *arguments):
    return [sorted(split.texts[row] for row in fold.rows) for fold in make_folds(split, *arguments)]


@given(EXAMPLES, st.integers(2, 6))
def test_each_repeat_partitions_the_rows_and_keeps_copies_together(examples, fold_count):
    split = build_split([(f"@user{i} {word}", label) for i, (word, label) in enumerate(examples)])
    folds = make_folds(split, fold_count, 2)
    for repeat in {fold.repeat for fold in folds}:
        rows = [row for fold in folds if fold.repeat == repeat for row in fold.rows]
        assert sorted(rows) == list(range(len(examples)))
    for fold in folds:
        is_held_out = fold.held_out.mask_rows(split.texts, [])
        assert np.flatnonzero(is_held_out).tolist() == fold.rows.tolist()
        assert len(set(np.delete(split.targets, fold.rows))) >= 2


@given(EXAMPLES)
def test_folds_ignore_the_order_of_rows_and_the_number_of_repeats(examples):
    expected = list_fold_texts(build_split(examples), 3, 1)
    assert list_fold_texts(build_split(examples[::-1]), 3, 2)[: len(expected)] == expected


@given(st.lists(st.tuples(st.sampled_from(WORDS[:6]), st.sampled_from(WORDS[:6])), min_size=20))
def test_both_orders_of_a_pair_share_a_fold(pairs):
    split = build_split([(join_pair(*pair), index % 2) for index, pair in enumerate(pairs)])
    for fold in make_folds(split, 3):
        held_out = {frozenset(pairs[row]) for row in fold.rows}
        assert [row for row, pair in enumerate(pairs) if set(pair) in held_out] == list(fold.rows)


def test_folds_are_stratified():
    split = build_split([(word, int(index < 5)) for index, word in enumerate(WORDS)])
    counts = [np.bincount(split.targets[fold.rows]).tolist() for fold in make_folds(split, 5)]
    assert counts == [[5, 1]] * 5


def test_folds_are_those_that_stored_results_were_scored_on():
    split = build_split([(word, index % 2) for index, word in enumerate(WORDS[:8])])
    assert [fold.rows.tolist() for fold in make_folds(split, 2, 2)] == [
        [2, 5, 6, 7],
        [0, 1, 3, 4],
        [0, 1, 5, 6],
        [2, 3, 4, 7],
    ]
