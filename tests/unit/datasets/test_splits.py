import random

from hypothesis import given
from hypothesis import strategies as st

from harness.datasets.splits import select_held_out_rows

ROWS = st.lists(st.tuples(st.text("abAB ", max_size=4), st.tuples(st.sampled_from("xy"))))


def list_held_out_rows(rows, split_version=1):
    mask = select_held_out_rows(
        [text for text, _ in rows], [stratum for _, stratum in rows], 0.2, split_version
    )
    return [row for row, is_held_out in zip(rows, mask, strict=True) if is_held_out]


@given(ROWS)
def test_duplicate_texts_stay_in_one_split(rows):
    held_out_rows = list_held_out_rows(rows)
    words = {tuple(text.lower().split()) for text, _ in held_out_rows}
    assert held_out_rows == [row for row in rows if tuple(row[0].lower().split()) in words]


@given(ROWS, st.integers(), st.sampled_from([1, 2]))
def test_the_order_of_rows_does_not_matter(rows, seed, split_version):
    shuffled_rows = random.Random(seed).sample(rows, len(rows))
    assert sorted(list_held_out_rows(rows, split_version)) == sorted(
        list_held_out_rows(shuffled_rows, split_version)
    )


def test_a_fifth_of_each_stratum_is_held_out_but_never_all_of_it():
    sizes = {"many": 500, "some": 30, "two": 2, "one": 1}
    rows = [(f"{name} {n}", (name,)) for name, size in sizes.items() for n in range(size)]
    strata = [stratum for _, (stratum,) in list_held_out_rows(rows)]
    assert [strata.count(name) for name in sizes] == [100, 6, 1, 0]
