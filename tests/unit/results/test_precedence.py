from datetime import UTC, datetime

import pytest

from harness.results.precedence import (
    is_continuation,
    makes_obsolete,
    makes_redundant,
)

EARLIER = {"system": "cnn", "finalist": "a", "created": datetime(2020, 1, 1, tzinfo=UTC)}
LATER = EARLIER | {"created": datetime(2020, 1, 2, tzinfo=UTC)}
WITHHELD = {"test": None, "test_withheld": True}
OTHER_FINALIST = {"finalist": "b"}
OTHER_HARDWARE = {"validation": 140}
FIXED = {"trials": None}
FIXED_FORMAT_1 = {"trials": 0}
CURVE_POINT = {"trials": None, "size": 100}
ENSEMBLE = {"trials": None, "seeds": 1, "members": {"tfidf": ("c", 5)}}

# The record's fields, the other record's fields, and the expected values of
# is_continuation, makes_obsolete and makes_redundant.
TRUTH_TABLE = {
    "repeated sweep": ({}, {}, True, True, True),
    "more trials": ({"trials": 30}, {}, True, True, True),
    "fewer trials": ({"trials": 10}, {}, False, False, False),
    "more seeds": ({"seeds": 6}, {}, True, True, True),
    "more trials, fewer seeds": ({"trials": 30, "seeds": 4}, {}, False, False, False),
    "test added": ({}, WITHHELD, True, True, True),
    "test withheld": (WITHHELD, {}, False, False, False),
    "both withheld": (WITHHELD, WITHHELD, True, True, True),
    "not tested yet": ({"test": None}, {}, True, True, False),
    "older record": ({"created": datetime(2019, 1, 1, tzinfo=UTC)}, {}, True, False, True),
    "other finalist, tested": (OTHER_FINALIST, {}, True, False, False),
    "other finalist, untested": (OTHER_FINALIST, WITHHELD, True, True, False),
    "other hardware": (OTHER_HARDWARE, {}, True, False, False),
    "other study": ({"search": {"study": "other"}}, {}, False, False, False),
    "other data": ({"data": "other"}, {}, False, False, False),
    "other system": ({"system": "lstm", "search": {"study": "cnn"}}, {}, False, False, False),
    "fixed, repeated": (FIXED, FIXED, True, True, True),
    "fixed, fewer seeds": (FIXED | {"seeds": 4}, FIXED, False, False, False),
    "fixed, other finalist": (FIXED | OTHER_FINALIST, FIXED | WITHHELD, False, False, False),
    "fixed after format 1": (FIXED, FIXED_FORMAT_1, True, True, True),
    "fixed after search": (FIXED, {}, False, False, False),
    "search after fixed": ({}, FIXED, False, False, False),
    "search after format 1": ({}, FIXED_FORMAT_1, False, False, False),
    "point, repeated": (CURVE_POINT, CURVE_POINT, True, True, True),
    "point, other size": (CURVE_POINT | {"size": 200}, CURVE_POINT, False, False, False),
    "point, other finalist": (CURVE_POINT | OTHER_FINALIST, CURVE_POINT, False, False, False),
    "ensemble, other members": (ENSEMBLE | OTHER_FINALIST, ENSEMBLE | WITHHELD, True, True, False),
}

# Two records' fields, oldest first, and the indices of those that get a row, in order.
VARIANT_TABLE = {
    "newest at equal budget": ({}, {"validation": 140}, [1]),
    "most trials": ({"trials": 30}, {"validation": 160}, [0]),
    "tested before most seeds": ({}, WITHHELD | {"seeds": 9}, [0]),
    "other settings": (
        {"search": {"settings": {}}},
        {"search": {"settings": {"lr": "1"}}, "validation": 160, "trials": 2},
        [1, 0],
    ),
    "other sampler": (
        {"search": {"settings": {}}},
        {"search": {"settings": {}, "sampler": "grid"}, "validation": 140},
        [0, 1],
    ),
    "fixed, same config": (FIXED_FORMAT_1, FIXED | {"validation": 140}, [1]),
    "fixed, other config": (FIXED, FIXED | {"config": {"lr": 1}, "validation": 140}, [0, 1]),
    "fixed and search": ({}, FIXED | {"validation": 160}, [1, 0]),
    "identical models": (FIXED, {}, [1]),
}


@pytest.mark.parametrize("case", TRUTH_TABLE)
def test_precedence_between_two_records(build_record, case):
    fields, other_fields, *expected = TRUTH_TABLE[case]
    record = build_record(**LATER | fields)
    other = build_record(**EARLIER | other_fields)
    assert [
        is_continuation(record, other),
        makes_obsolete(record, other),
        makes_redundant(record, other, "test"),
    ] == expected


@pytest.mark.parametrize("case", VARIANT_TABLE)
def test_records_that_get_a_row(build_record, build_leaderboard, case):
    earlier_fields, later_fields, expected_indices = VARIANT_TABLE[case]
    records = [build_record(**EARLIER | earlier_fields), build_record(**LATER | later_fields)]
    rows = sorted(build_leaderboard(*records).rows, key=lambda row: not row.is_primary)
    assert [records.index(row.record) for row in rows] == expected_indices
