import pytest

from harness.reporting.summary import summarize_leaderboard


def test_summary_leads_with_the_recommendation(build_record, build_leaderboard):
    leaderboard = build_leaderboard(
        build_record("far", 120),
        build_record("top", 180),
        build_record("near", 179, validation=190, trials=1),
    )
    assert summarize_leaderboard(leaderboard) == (
        "Recommended: near (accuracy 0.950), selected on adjusted validation. top scores best on "
        "test (accuracy 0.900), but 1 of the other 2 systems cannot be told apart from it."
    )


def test_equal_test_scores_have_no_single_best(build_record, build_leaderboard):
    leaderboard = build_leaderboard(
        build_record("x", 180),
        build_record("y", 180, validation=190, trials=1),
        build_record("z", 120),
    )
    assert summarize_leaderboard(leaderboard) == (
        "Recommended: y (accuracy 0.950), selected on adjusted validation. "
        "The best test score (accuracy 0.900) is shared by x, y."
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "Recommended: x (accuracy 0.950, equal to y)"),
        ({"test": None}, "selected on adjusted validation. There are no test scores."),
        ({"size": 100, "correct_count": 190}, "x, y tie as best with 100 labels"),
    ],
)
def test_summary_names_every_tied_system(build_record, build_leaderboard, fields, expected):
    tied_records = [build_record(name, validation=190, trials=1, **fields) for name in ("x", "y")]
    other_record = build_record("z", **fields | {"correct_count": 180})
    assert expected in summarize_leaderboard(build_leaderboard(*tied_records, other_record))


def test_curves_are_compared_at_the_largest_size(build_record, build_leaderboard):
    leaderboard = build_leaderboard(
        build_record("far", 190, size=50),
        build_record("far", 120, size=100),
        build_record("near", 179, size=100),
        build_record("top", 180, size=100),
    )
    assert summarize_leaderboard(leaderboard) == (
        "On the learning curves, top scores best with 100 labels (accuracy 0.900), "
        "but 1 of the other 2 systems cannot be told apart from it."
    )


def test_summary_reports_cross_validation_where_it_exists(compared_leaderboard):
    summary = summarize_leaderboard(compared_leaderboard)
    assert summary.startswith(
        "Recommended: cnn/glove (accuracy 0.810), selected by cross-validation."
    )
    assert summary.endswith(
        "helps cnn in cross-validation (+0.040, 95% interval +0.021 to +0.059)."
    )


@pytest.mark.parametrize(
    ("correct_count", "expected"),
    [
        (151, "new, which has no folds, does not beat it by one standard error on adjusted"),
        (170, "There it beats cnn/glove, the best by cross-validation, by more than one standard"),
    ],
)
def test_summary_gives_the_scores_of_a_system_without_folds_against_the_incumbent(
    compared_leaderboard, build_record, build_leaderboard, correct_count, expected
):
    records = [*compared_leaderboard.records, build_record("new", correct_count)]
    summary = summarize_leaderboard(build_leaderboard(*records))
    assert expected in summary
    assert f"({correct_count / 200:.3f} against 0.750, standard error 0.010)" in summary
