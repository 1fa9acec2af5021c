import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import accuracy_score, f1_score

import harness
from harness import HarnessError
from harness.cli import main

FLIPPED_ROWS = (7, 30, 101)
FORMULA = "=SUM(A1) awful"


@pytest.fixture(scope="module")
def annotated_once(new_workspace, write_table):
    """A task with two training files, a filter, repeated ids and texts, and flipped labels."""
    root = new_workspace()
    keywords = {"bad": "awful", "good": "lovely", "mixed": "okay"}
    labels = list(keywords)
    rows = []
    for index in range(180):
        label = labels[(index + (index in FLIPPED_ROWS)) % 3]
        text = keywords[labels[index % 3]] + " tea" * (index % 7) + " cake" * (index % 5)
        rows.append((index % 10, text, label, index, f"site{index % 4}", index % 11 > 0))
    rows += [(0, FORMULA, "bad", index, "site0", True) for index in (180, 181)]
    header = ("id", "text", "label", "serial", "site", "keep")
    write_table(root / "first.csv", [header, *rows[:90]])
    write_table(root / "second.csv", [row[::-1] for row in [header, *rows[90:]]])
    validation = [(f"{keyword} soup", label, True) for label, keyword in keywords.items()]
    write_table(root / "validation.csv", [("text", "label", "keep"), *validation])
    (root / "tasks" / "annotated.toml").write_text(
        'text = "text"\nlabel = "label"\nmetric = "f1:good"\nsplit_version = 2\n'
        'where = { keep = "True" }\nvalidation = { file = "../validation.csv" }\n'
        'train = [{ file = "../first.csv" }, { file = "../second.csv" }]\n'
    )
    options = {"search": False, "seeds": 1, "folds": 3, "repeats": 2, "workers": 1}
    harness.sweep("annotated", arch="counting", settings={"noise": 0.01}, workspace=root, **options)
    harness.sweep("annotated", arch="majority", workspace=root, **options)
    return root


@pytest.fixture
def annotated(annotated_once, tmp_path):
    return shutil.copytree(annotated_once, tmp_path / "annotated")


def test_items_are_matched_to_their_rows_in_the_files(annotated):
    result = harness.errors("annotated", by=["serial", "site"], workspace=annotated)
    files = {name: pd.read_csv(annotated / name, dtype=str) for name in ("first.csv", "second.csv")}
    expected = pd.concat(files).query("keep == 'True'")
    actual = result["predictions"]
    columns = {"id": "id", "text": "text", "gold": "label", "by:serial": "serial"}
    assert actual[list(columns)].values.tolist() == expected[list(columns.values())].values.tolist()
    assert actual["by:site"].tolist() == expected["site"].tolist()
    assert list(zip(actual["file"], actual["line"] - 2, strict=True)) == expected.index.tolist()


def test_slice_scores_equal_those_of_scikit_learn(annotated):
    result = harness.errors("annotated", by=["site", "length", "label"], workspace=annotated)
    predictions, slices = result["predictions"], result["slices"]
    assert slices.groupby(["by", "system"])["count"].sum().tolist() == [len(predictions)] * 8
    for row in slices.to_dict("records"):
        items = predictions
        if row["by"]:
            items = predictions[predictions[f"by:{row['by']}"] == row["value"]]
        labels = items["gold"], items[f"label:{row['system']}"]
        assert row["count"] == len(items)
        assert row["accuracy"] == pytest.approx(accuracy_score(*labels))
        assert row["macro_f1"] == pytest.approx(f1_score(*labels, average="macro"))
        [good_f1] = f1_score(*labels, labels=["good"], average=None, zero_division=0)
        assert row["score"] == pytest.approx(good_f1)


def test_default_slices_are_ranges_of_the_token_count(annotated):
    predictions = harness.errors("annotated", workspace=annotated)["predictions"]
    assert predictions["by:length"].nunique() == 4
    for text, value in zip(predictions["text"], predictions["by:length"], strict=True):
        low, _, high, _ = value.split()
        assert int(low) <= len(harness.tokenise(text)) <= int(high)


def test_flipped_labels_rank_first_among_label_errors(annotated):
    result = harness.errors("annotated", by="serial", workspace=annotated)
    assert result["systems"] == ["counting", "majority"]
    assert result["label_error_systems"] == ["counting"]
    suspects = result["label_errors"].merge(result["predictions"], on=["file", "line"])
    assert suspects["margin"].is_monotonic_decreasing
    assert set(suspects["by:serial"][:3].astype(int)) == set(FLIPPED_ROWS)


def test_out_of_fold_predictions_need_no_saved_model(annotated):
    expected = harness.errors("annotated", workspace=annotated)["predictions"]
    for directory in annotated.glob(".harness/tasks/annotated/models/*/*"):
        if directory.name != "folds":
            shutil.rmtree(directory)
    pd.testing.assert_frame_equal(
        harness.errors("annotated", workspace=annotated)["predictions"], expected
    )
    with pytest.raises(HarnessError, match="counting has no validation predictions"):
        harness.errors("annotated", on="validation", workspace=annotated)


def test_default_output_is_ignored_by_git_and_escapes_formulas(annotated):
    (annotated / ".harness" / ".gitignore").unlink()
    result = harness.errors("annotated", workspace=annotated)
    path = Path(result["files"]["predictions"])
    assert path.is_relative_to(annotated / ".harness")
    assert (annotated / ".harness" / ".gitignore").exists()
    expected = result["predictions"]["text"].replace(FORMULA, f"'{FORMULA}")
    assert pd.read_csv(path)["text"].tolist() == expected.tolist()
    assert f"'{FORMULA}" in expected.tolist()


@pytest.mark.parametrize("directory_name", [None, "report"])
def test_edited_output_is_not_overwritten(annotated, directory_name):
    options = {"out": directory_name and annotated / directory_name, "workspace": annotated}
    harness.errors("annotated", **options)
    path = Path(harness.errors("annotated", **options)["files"]["label_errors"])
    path.write_text("reviewed")
    with pytest.raises(HarnessError, match="would overwrite"):
        harness.errors("annotated", **options)
    assert path.read_text() == "reviewed"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "sight"}, "column 'sight'"),
        ({"on": "train"}, "split 'train'"),
        ({"on": "test"}, "has no test set"),
        ({"out": "errors.csv"}, "expected a directory"),
    ],
)
def test_invalid_option_is_refused(annotated, options, message):
    with pytest.raises(HarnessError, match=message):
        harness.errors("annotated", workspace=annotated, **options)


def test_without_folds_the_predict_model_is_listed_on_validation(workspace_root, sweep):
    sweep(trials=1, seeds=3, test=False)
    result = harness.errors("toy", workspace=workspace_root)
    assert result["on"] == "validation"
    assert result["label_errors"].empty
    predictions = result["predictions"]
    expected = harness.load("toy", workspace=workspace_root).probabilities(predictions["text"])
    assert predictions["confidence:counting"].tolist() == pytest.approx(expected.max(1), abs=1e-5)
    with pytest.raises(HarnessError, match="harness cross-validate --task toy counting"):
        harness.errors("toy", "counting", on="cv", workspace=workspace_root)
    with pytest.raises(HarnessError, match="without --no-test"):
        harness.errors("toy", on="test", workspace=workspace_root)


def test_entries_are_listed_on_test(swept, reviews, write_table):
    rows = [(row_id, label) for row_id, _, label in reviews(80, seed=1)]
    harness.score("toy", write_table(swept / "entry.csv", rows[::-1]), name="text", workspace=swept)
    predictions = harness.errors("toy", ["text", "counting"], on="test", workspace=swept)
    predictions = predictions["predictions"]
    assert predictions["label:text"].tolist() == predictions["gold"].tolist()
    expected = harness.load("toy", "counting", workspace=swept).probabilities(predictions["text"])
    assert predictions["confidence:counting"].tolist() == pytest.approx(expected.max(1), abs=1e-5)
    with pytest.raises(HarnessError, match="only on test"):
        harness.errors("toy", "text", workspace=swept)


def test_unlabelled_test_set_has_predictions_and_no_scores(annotated, write_table):
    rows = [("id", "text"), ("a", "lovely tea"), ("b", "awful cake")]
    path = write_table(annotated / "unlabelled.csv", rows)
    harness.add_task("annotated", test=path, update=True, workspace=annotated)
    result = harness.errors("annotated", on="test", workspace=annotated)
    assert result["predictions"]["label:counting"].tolist() == ["good", "bad"]
    assert "score" not in result["slices"]


def test_command_prints_a_summary_or_json(annotated):
    arguments = ["errors", "--task", "annotated", "--by", "serial", "--workspace", str(annotated)]
    summary = CliRunner().invoke(main, arguments, catch_exceptions=False).stdout
    assert "f1:good by slice" in summary and "Suspected label errors" in summary
    assert len(summary.splitlines()) < 40
    result = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    assert len(result["predictions"]) == result["slices"][0]["count"] == 165
