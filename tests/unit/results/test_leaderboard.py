from datetime import UTC, datetime

import pytest

from harness.results.comparisons import ONE_SEED, UNEQUAL_BUDGETS


def test_rows_are_ordered_by_test_score_and_selected_by_validation(build_record, build_leaderboard):
    leaderboard = build_leaderboard(
        build_record("far", 120),
        build_record("top", 180),
        build_record("near", 179, validation=190),
    )
    ranks = [(row.name, row.competition_rank) for row in leaderboard.rows]
    assert ranks == [("top", 2), ("near", 3), ("far", 4)]
    assert leaderboard.selected_row.name == "near"


def test_paired_test_finds_the_rows_tied_with_the_best(build_record, build_leaderboard):
    leaderboard = build_leaderboard(
        build_record("far", 120),
        build_record("top", 180),
        build_record("near", 179),
        build_record("single-seed", 178, seeds=1),
    )
    ties = {row.name: is_tied for row, is_tied in leaderboard.ties_with_best.items()}
    assert ties == {"near": True, "far": False, "single-seed": True}


def test_rows_are_tested_against_a_best_row_that_has_one_seed(build_record, build_leaderboard):
    leaderboard = build_leaderboard(
        build_record("top", 180, seeds=1), build_record("near", 179), build_record("majority", 130)
    )
    ties = {row.name: is_tied for row, is_tied in leaderboard.ties_with_best.items()}
    assert ties == {"near": True, "majority": False}


@pytest.mark.parametrize(
    ("correct_count", "options", "expected"),
    [
        (180, {}, ("better", None)),
        (120, {}, ("worse", None)),
        (150, {}, ("equivalent", None)),
        (180, {"trials": 30}, ("better", UNEQUAL_BUDGETS)),
        (180, {"trials": None}, ("better", UNEQUAL_BUDGETS)),
        (180, {"search": {"sampler": "grid"}}, ("better", UNEQUAL_BUDGETS)),
        (180, {"seeds": 1}, ("better", ONE_SEED)),
    ],
)
def test_verdict_on_vectors(build_record, build_leaderboard, correct_count, options, expected):
    pretrained = build_record("cnn/glove", correct_count, **options)
    [contrast] = build_leaderboard(pretrained, build_record("cnn/learnt", 150)).contrasts
    assert (contrast.get_verdict(), contrast.caveat) == expected


def test_verdict_on_vectors_is_corrected_for_other_contrasts(build_record, build_leaderboard):
    correct_counts = {"near/glove": 154, "near/learnt": 150, "same/glove": 150, "same/learnt": 150}
    records = [build_record(*item) for item in correct_counts.items()]
    near, _ = build_leaderboard(*records).contrasts
    assert near.estimate.p < 0.05 <= near.p
    assert near.get_verdict() == "undecided"


def test_fixed_settings_have_equal_budgets_in_both_formats(build_record, build_leaderboard):
    [contrast] = build_leaderboard(
        build_record("cnn/glove", 180, trials=None), build_record("cnn/learnt", 150, trials=0)
    ).contrasts
    assert contrast.caveat is None


@pytest.mark.parametrize(("trials", "expected"), [(20, 25), (0, 5), (None, 5)])
def test_row_time_sums_trials_and_seeds(build_record, build_leaderboard, trials, expected):
    [row] = build_leaderboard(build_record("cnn", trials=trials, seeds=5)).rows
    assert row.seconds == expected


def test_records_from_other_data_are_omitted(build_record, build_leaderboard):
    leaderboard = build_leaderboard(build_record("new"), build_record("old", 190, data="other"))
    assert [row.name for row in leaderboard.rows] == ["new"]
    assert leaderboard.outdated_count == 1


def test_curve_has_points_from_the_newest_language_model_only(build_record, build_leaderboard):
    points = [
        build_record(
            "ulmfit",
            size=size,
            pretrained={"name": "lm", "key": key},
            created=datetime(2020, 1, day, tzinfo=UTC),
        )
        for size, key, day in [(100, "old", 1), (500, "old", 2), (500, "new", 3)]
    ]
    leaderboard = build_leaderboard(*points)
    assert [point.record for point in leaderboard.curve_points] == points[-1:]
    assert leaderboard.outdated_count == 2
