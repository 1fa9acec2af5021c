"""Scores survive changes to the test set, the metric and the order of rows."""

import json
import shutil
from pathlib import Path

import pytest
from sklearn.metrics import accuracy_score, f1_score

import harness
from harness import HarnessError

CASES = Path(__file__).parents[2] / "cases"
HEADER = ("id", "text", "label")


@pytest.fixture
def test_rows(reviews):
    return reviews(80, seed=1)


@pytest.fixture
def entry_labels(test_rows):
    return ["good" if "lovely" in text else "bad" for _, text, _ in test_rows]


@pytest.fixture
def workspace(swept, test_rows, entry_labels, write_table):
    """`counting`, `majority` and the entry `A` are on its leaderboard."""
    rows = zip((row[0] for row in test_rows), entry_labels, strict=True)
    harness.score("toy", write_table(swept / "a.csv", rows), name="A", workspace=swept)
    return swept


def read_scores(workspace, column="test_score"):
    return harness.leaderboard(workspace=workspace).set_index("system")[column].to_dict()


def reverse_labels(rows, indices):
    flipped = {"good": "bad", "bad": "good"}
    return [(*row[:2], flipped[row[2]]) if i in indices else row for i, row in enumerate(rows)]


def test_perfect_entry_scores_1_when_test_set_lacks_a_class(workspace_root):
    files = {"train": CASES / "three_class_train.csv", "test": CASES / "two_class_test.csv"}
    harness.add_task("t", **files, text="text", label="label", workspace=workspace_root)
    result = harness.score("t", CASES / "two_class_gold.csv", workspace=workspace_root)
    assert [result[key] for key in ("macro_f1", "balanced_accuracy", "low", "high")] == [1] * 4


@pytest.mark.parametrize("keeps_class_counts", [False, True])
def test_corrected_gold_labels_rescore_every_row(
    workspace, test_rows, entry_labels, write_table, keeps_class_counts
):
    before = read_scores(workspace)
    gold = [row[2] for row in test_rows]
    correct = [i for i in range(80) if gold[i] == entry_labels[i]]
    indices = [next(i for i in correct if gold[i] == label) for label in ("good", "bad")]
    corrected = reverse_labels(test_rows, indices[: 1 + keeps_class_counts])
    write_table(workspace / "test.csv", [HEADER, *corrected])

    submitted = harness.submit("toy", workspace / "run.csv", workspace=workspace)
    assert (
        submitted["test_f1"]
        == harness.score("toy", submitted["out"], workspace=workspace)["macro_f1"]
    )
    after = read_scores(workspace)
    expected = f1_score([row[2] for row in corrected], entry_labels, average="macro")
    assert after["A"] == pytest.approx(expected) != before["A"]
    assert after["counting"] != before["counting"]
    page = (workspace / "results/toy/README.md").read_text()
    earlier = page.split("Scores on earlier test sets")[1]
    assert f"| 80 | {before['A']:.3f} |" in earlier


def test_reordered_rows_change_nothing(workspace, test_rows, reviews, write_table):
    before = harness.leaderboard(workspace=workspace)
    write_table(workspace / "test.csv", [HEADER, *test_rows[::-1]])
    write_table(workspace / "train.csv", [HEADER, *reviews(200)[::-1]])
    harness.score("toy", workspace / "a.csv", name="A", workspace=workspace)
    assert harness.leaderboard(workspace=workspace).equals(before)
    assert harness.load("toy", workspace=workspace).predict(["lovely"]).label[0] == "good"


def test_scoring_an_entry_keeps_systems_whose_training_data_changed(
    workspace, reviews, write_table
):
    before = read_scores(workspace)
    write_table(workspace / "train.csv", [HEADER, *reviews(150)])
    harness.score("toy", workspace / "a.csv", name="B", workspace=workspace)
    assert read_scores(workspace) == before | {"B": before["A"]}


def test_another_metric_rescores_every_row(workspace, test_rows, entry_labels):
    before = read_scores(workspace)
    harness.add_task("toy", metric="accuracy", update=True, workspace=workspace)
    expected = accuracy_score([row[2] for row in test_rows], entry_labels)
    assert read_scores(workspace)["A"] == pytest.approx(expected)
    assert read_scores(workspace, "test_f1") == before
    assert harness.submit("toy", workspace / "run.csv", workspace=workspace)["rows"] == 80


def test_new_test_set_keeps_earlier_scores(workspace, reviews, test_rows, write_table, capsys):
    before = read_scores(workspace)
    # The same ids, for other texts.
    rows = [(old[0], *new[1:]) for old, new in zip(test_rows, reviews(80, seed=2), strict=True)]
    final = write_table(workspace / "final.csv", [HEADER, *rows])
    harness.add_task("toy", test=final, update=True, workspace=workspace)
    assert "no predictions on it for A" in capsys.readouterr().err
    assert read_scores(workspace).keys() == {"counting", "majority"}
    harness.score("toy", workspace / "a.csv", name="A", workspace=workspace)
    harness.add_task("toy", test=workspace / "test.csv", update=True, workspace=workspace)
    assert read_scores(workspace) == before


def test_fresh_clone_pairs_new_entries_with_committed_ones(workspace):
    shutil.rmtree(workspace / ".harness")
    harness.score("toy", workspace / "a.csv", name="B", workspace=workspace)
    result = harness.compare("toy", "A", "B", workspace=workspace)
    assert (result["low"], result["high"]) == (0, 0)


def test_committed_files_do_not_depend_on_which_texts_of_a_small_test_set_have_a_label(
    new_workspace, test_rows, write_table
):
    committed = []
    for offset in (0, 1):
        workspace = new_workspace()
        rows = [
            (*row[:2], ("bad", "good")[(i + offset) % 2]) for i, row in enumerate(test_rows[:20])
        ]
        write_table(workspace / "test.csv", [HEADER, *rows])
        entry = write_table(workspace / "a.csv", [(row[0], "good") for row in rows])
        harness.score("toy", entry, name="A", workspace=workspace)
        [record] = workspace.glob("results/toy/a.*")
        metadata = (workspace / "results/toy/task.json").read_text()
        committed.append((metadata, json.loads(record.read_text())["test"]))
    assert committed[0] == committed[1]


@pytest.mark.parametrize("split", ["validation", "train"])
def test_test_set_that_is_not_held_out_gives_no_test_score(workspace_root, sweep, split, capsys):
    test = workspace_root / ("test.csv" if split == "validation" else "train.csv")
    files = {
        "train": workspace_root / "train.csv",
        "validation": workspace_root / "test.csv",
        "test": test,
    }
    harness.add_task("leaky", **files, text="text", label="label", workspace=workspace_root)
    rows = sweep("leaky")
    assert rows.val_f1.notna().all() and rows.test_f1.isna().all()
    assert f"also in the {split} split" in (workspace_root / "leaderboard.md").read_text()
    with pytest.raises(HarnessError, match=f"also in the {split} split"):
        harness.compare("leaky", "counting", "counting", on="test", workspace=workspace_root)


def test_record_size_is_linear_in_the_classes(workspace_root, write_table):
    def write_split(name, copies):
        words = ["".join(chr(97 + int(digit)) + "x" for digit in str(n)) for n in range(1000)]
        rows = [(f"{name} {word} {copy}", word) for word in words for copy in copies]
        return write_table(workspace_root / f"{name}.csv", [("text", "label"), *rows])

    files = {name: write_split(name, "a") for name in ("train", "validation", "test")}
    harness.add_task("many", **files, text="text", label="label", workspace=workspace_root)
    harness.sweep("many", arch="majority", seeds=2, workers=1, workspace=workspace_root)
    assert sum(path.stat().st_size for path in workspace_root.glob("results/many/*.json")) < 200_000
