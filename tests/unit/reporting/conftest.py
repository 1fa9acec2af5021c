import pytest

from harness.results.records import CrossValidationResult

MARKUP = "=a|b `c` <script>x</script> [y](z) 50% & $_^{#} ~\\ *d*"


@pytest.fixture
def markup_leaderboard(build_record, build_leaderboard):
    """`MARKUP` is its title, a label, and the name of its first row."""
    record = build_record("x", 160).model_copy(update={"system": MARKUP})
    return build_leaderboard(build_record("plain"), record, labels=(MARKUP, "b"), title=MARKUP)


@pytest.fixture
def compared_leaderboard(build_record, build_leaderboard):
    """`cnn/glove` is best in cross-validation, and `cnn/learnt` on test."""

    def build_folds(*correct_counts):
        evaluations = [build_record("x", count).seeds[0].validation for count in correct_counts]
        return [CrossValidationResult(fold_count=len(evaluations), evaluations=evaluations)]

    return build_leaderboard(
        build_record("cnn/glove", 150, cross_validations=build_folds(160, 162, 164, 160, 164)),
        build_record("cnn/learnt", 180, cross_validations=build_folds(*[154] * 5)),
    )
