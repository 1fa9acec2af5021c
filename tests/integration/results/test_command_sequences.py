"""After any sequence of commands, a row's score is that of its own model or file."""

import shutil

import pytest

import harness
from harness import HarnessError


def set_metric(workspace, metric):
    harness.add_task("toy", metric=metric, update=True, workspace=workspace)


def read_test_scores(workspace):
    return harness.leaderboard(workspace=workspace).set_index("system").test_score.to_dict()


def test_thresholds_are_tuned_again_for_another_metric(swept):
    harness.thresholds("toy", "counting", workspace=swept)
    set_metric(swept, "recall:bad")
    with pytest.raises(HarnessError, match="--replace"):
        harness.thresholds("toy", "counting", workspace=swept)
    [row] = harness.thresholds("toy", "counting", replace=True, workspace=swept).itertuples()
    assert row.cv_score > 0.95 and row.test_score > 0.95


def test_replaced_entry_does_not_regain_the_score_of_its_predecessor(
    workspace_root, reviews, write_table
):
    gold = [(row_id, label) for row_id, _, label in reviews(80, seed=1)]
    constant = write_table(workspace_root / "old.csv", [(row_id, "good") for row_id, _ in gold])
    harness.score("toy", constant, name="X", workspace=workspace_root)
    set_metric(workspace_root, "accuracy")
    perfect = write_table(workspace_root / "new.csv", gold)
    harness.score("toy", perfect, name="X", workspace=workspace_root)
    set_metric(workspace_root, "macro_f1")
    assert read_test_scores(workspace_root) == {"X": 1}


def test_replace_deletes_a_record_made_under_an_earlier_metric(swept, sweep):
    set_metric(swept, "accuracy")
    rows = sweep(trials=2, replace=True, workspace=swept)
    assert dict(zip(rows.system, rows.trials, strict=True)) == {"counting": 2, "majority": 1}


def test_untested_ensemble_is_not_replaced_by_other_members(swept):
    options = {"name": "final", "test": False, "workspace": swept}
    harness.ensemble("toy", "counting", **options)
    with pytest.raises(HarnessError, match="has other members"):
        harness.ensemble("toy", "majority", **options)


def test_rows_return_when_the_training_data_is_restored(swept, reviews, write_table):
    expected = read_test_scores(swept)
    original = shutil.copy(swept / "train.csv", swept / "original.csv")
    write_table(swept / "train.csv", [("id", "text", "label"), *reviews(150)])
    set_metric(swept, "macro_f1")
    assert harness.leaderboard(workspace=swept).empty
    shutil.copy(original, swept / "train.csv")
    assert read_test_scores(swept) == expected
