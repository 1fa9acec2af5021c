import csv
import io

import pandas as pd
import pytest

import harness
from harness import HarnessError


def test_predict_on_a_file_matches_the_loaded_model(swept, write_table, monkeypatch):
    monkeypatch.setattr("harness.experiments.prediction.PREDICTION_BATCH_SIZE", 2)
    rows = [("lovely tea", "007"), ("", "=1+1"), ("awful\nsoup", "-3")]
    path = write_table(swept / "new.csv", [("Text", "ID"), *rows])
    harness.predict("toy", path, swept / "out.csv", workspace=swept)

    written = pd.read_csv(swept / "out.csv", dtype={"id": str})
    assert list(written.id) == ["007", "'=1+1", "-3"]
    expected = harness.load("toy", workspace=swept).predict([text for text, _ in rows])
    pd.testing.assert_frame_equal(written.drop(columns="id"), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("stdin", "expected_ids"),
    [
        ('lovely tea, "lovely" lovely\n\nawful soup\n', ["1", "3"]),
        ("lovely\ntext\nawful\n", ["1", "2", "3"]),
        ("id,text\na,lovely\nb,awful\n", ["a", "b"]),
    ],
)
def test_standard_input_is_a_table_or_one_text_per_line(swept_once, cli, stdin, expected_ids):
    stdout = cli("predict", "--task", "toy", cwd=swept_once, stdin=stdin).stdout
    rows = [(row["id"], row["label"]) for row in csv.DictReader(io.StringIO(stdout))]
    assert [item_id for item_id, _ in rows] == expected_ids
    assert (rows[0][1], rows[-1][1]) == ("good", "bad")


def test_predict_writes_no_file_on_invalid_arguments(swept, write_table):
    path = write_table(swept / "new.csv", [("id", "body"), ("1", "lovely")])
    with pytest.raises(HarnessError, match="would overwrite"):
        harness.predict("toy", path, path, text="body", workspace=swept)
    with pytest.raises(HarnessError, match="would overwrite"):
        harness.predict("toy", path, swept / "train.csv", text="body", workspace=swept)
    with pytest.raises(HarnessError, match="column 'text'"):
        harness.predict("toy", path, swept / "out.csv", workspace=swept)
    assert not (swept / "out.csv").exists()


def test_mistakes_are_misclassified_and_sorted_by_confidence(swept_once):
    errors = harness.mistakes("toy", 3, workspace=swept_once)
    assert len(errors) == 3 and (errors.gold != errors.label).all()
    assert errors.confidence.is_monotonic_decreasing


def test_plain_text_is_not_split_at_commas_for_a_task_with_column_indices(workspace_root, sweep):
    harness.add_task(
        "numbered", workspace_root / "train.csv", text=1, label=2, workspace=workspace_root
    )
    sweep("numbered")
    (workspace_root / "new.txt").write_text("awful awful, lovely\nlovely lovely, awful\n")
    arguments = ("numbered", workspace_root / "new.txt", workspace_root / "out.csv")
    with pytest.raises(HarnessError, match="--delimiter none"):
        harness.predict(*arguments, workspace=workspace_root)
    harness.predict(*arguments, layout=harness.Layout(delimiter="none"), workspace=workspace_root)
    assert list(pd.read_csv(workspace_root / "out.csv").id) == [1, 2]

    arguments = ("numbered", workspace_root / "new.csv", workspace_root / "out.csv")
    for content in ("text,id\nlovely,7\n", "id,text,label\n7,lovely,\n"):
        (workspace_root / "new.csv").write_text(content)
        harness.predict(*arguments, workspace=workspace_root)
        [row] = pd.read_csv(workspace_root / "out.csv").itertuples()
        assert (row.id, row.label) == (7, "good")
    (workspace_root / "new.csv").write_text("lovely,7\nawful,8\n")
    with pytest.raises(HarnessError, match="not laid out like"):
        harness.predict(*arguments, workspace=workspace_root)
