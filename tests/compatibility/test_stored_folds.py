import pytest

import harness
from harness import HarnessError


def test_format_1_row_gains_folds_only_from_its_own_training_version(format_1_workspace):
    options = {"folds": 2, "workers": 1, "workspace": format_1_workspace}
    rows = harness.cross_validate("toy", ["keywords", "transformer"], **options).set_index("system")
    assert rows.selected_by["keywords"] == "cv"
    assert "another version of transformer" in rows.error.dropna().item()
    assert rows.cv_score["transformer/tiny-bert"].isna().all()


def test_format_2_folds_are_paired_with_new_ones_only_after_cross_validation(format_2_workspace):
    options = {"workspace": format_2_workspace}
    harness.sweep("pairs", arch="majority", search=False, seeds=1, workers=1, **options)
    with pytest.raises(HarnessError, match="on different folds"):
        harness.compare("pairs", "tfidf", "majority", on="cv", **options)
    rows = harness.cross_validate("pairs", "tfidf", workers=1, **options).set_index("system")
    result = harness.compare("pairs", "tfidf", "majority", on="cv", **options)
    assert result["scores"] == pytest.approx(list(rows.cv_score[["tfidf", "majority"]]))
