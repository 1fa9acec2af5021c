import random
import zipfile

import pytest

import harness
from harness import HarnessError


@pytest.fixture
def gold(reviews):
    return [(item_id, label) for item_id, _, label in reviews(80, seed=1)]


@pytest.mark.parametrize("name", ["answers.csv", "answers.zip"])
def test_submit_then_score_gives_the_recorded_score(swept, name):
    result = harness.submit("toy", swept / name, workspace=swept)
    assert result["system"] == "counting"
    assert harness.score("toy", swept / name, workspace=swept)["macro_f1"] == result["test_f1"]


def test_the_official_format_has_no_header_and_a_description(swept):
    harness.submit("toy", swept / "out.zip", system="majority", workspace=swept)
    with zipfile.ZipFile(swept / "out.zip") as archive:
        assert archive.read("submission.csv").startswith(b"r1-0,good\nr1-1,good\n")
        assert b"majority" in archive.read("description.txt")


def test_refit_trains_on_both_splits_for_the_median_best_epoch(swept, tmp_path, monkeypatch):
    monkeypatch.setenv("EPOCH_LOG", str(tmp_path / "epochs"))
    monkeypatch.setenv("TRAIN_SIZE_LOG", str(tmp_path / "train_sizes"))
    result = harness.submit("toy", swept / "out.csv", refit=True, workspace=swept)
    assert (tmp_path / "train_sizes").read_text().split() == ["200"]
    assert len((tmp_path / "epochs").read_text().split()) == result["refit_epochs"]
    assert "test_f1" not in result


@pytest.mark.parametrize("header", [[], [("ID", "Prediction")]])
def test_submission_is_matched_by_id_regardless_of_order_case_and_header(
    workspace_root, gold, write_table, header
):
    rows = [(item_id, f" {label.upper()}") for item_id, label in random.Random(0).sample(gold, 80)]
    path = write_table(workspace_root / "mine.csv", [*header, *rows], delimiter=";")
    assert harness.score("toy", path, workspace=workspace_root)["macro_f1"] == 1


def test_invalid_submission_reports_every_error_and_gets_no_score(
    workspace_root, gold, write_table
):
    rows = [(gold[1][0], "meh"), *gold[2:], gold[5], ("extra-id", "good")]
    with pytest.raises(HarnessError) as error:
        harness.score(
            "toy",
            write_table(workspace_root / "mine.csv", rows),
            name="team",
            workspace=workspace_root,
        )
    expected_errors = [
        "missing ids (1): r1-0",
        "repeated ids (1): r1-5",
        "unknown ids (1): extra-id",
        "'meh'",
    ]
    assert all(message in str(error.value) for message in expected_errors)
    assert not (workspace_root / "results").exists()


def test_named_submission_is_ranked_and_can_be_compared(swept, gold, write_table):
    path = write_table(swept / "mine.csv", gold)
    harness.score("toy", path, name="Team 1", workspace=swept)
    assert list(harness.leaderboard(check=True, workspace=swept).system) == [
        "Team 1",
        "counting",
        "majority",
    ]
    result = harness.compare("toy", "majority", "Team 1", workspace=swept)
    assert result["low"] < result["difference"] < result["high"] < 0
    assert result["verdict"] == "worse"
    with pytest.raises(HarnessError, match="system's name"):
        harness.score("toy", path, name="counting", workspace=swept)


def test_entry_with_other_predictions_keeps_the_earlier_score(workspace_root, gold, capsys):
    labels = [label for _, label in gold]
    first, second = labels[:70] + ["bad"] * 10, ["bad"] * 80
    scores, notices = [], []
    for predictions in (first, first, second, second):
        result = harness.score("toy", predictions, name="Team 2", workspace=workspace_root)
        scores.append(result["macro_f1"])
        notices.append("replaces the entry" in capsys.readouterr().err)
    assert notices == [False, False, True, False]
    assert list(harness.leaderboard(workspace=workspace_root).test_f1) == [scores[-1]]
    assert len(list(workspace_root.glob("results/toy/*.record.json"))) == 2
    assert f"{scores[0]:.3f}" in (workspace_root / "results" / "toy" / "README.md").read_text()


def test_test_set_and_labels_can_be_added_after_a_sweep(
    workspace_root, sweep, swept_once, gold, reviews, write_table, monkeypatch
):
    update_options = {"workspace": workspace_root, "update": True}
    harness.add_task(
        "late", workspace_root / "train.csv", text="text", label="label", workspace=workspace_root
    )
    assert sweep("late", trials=12, seeds=3).test_f1.isna().all()
    monkeypatch.setenv("EPOCH_LOG", str(workspace_root / "epochs"))

    texts = write_table(
        workspace_root / "texts.csv", [("id", "text"), *(row[:2] for row in reviews(80, seed=1))]
    )
    harness.add_task("late", test=texts, **update_options)
    assert (
        harness.submit("late", workspace_root / "out.csv", workspace=workspace_root)["rows"] == 80
    )
    assert "no test scores" in (workspace_root / "leaderboard.md").read_text()

    harness.add_task(
        "late", test_labels=write_table(workspace_root / "gold.csv", gold[::-1]), **update_options
    )
    expected_f1 = harness.leaderboard(workspace=swept_once).set_index("system").test_f1["counting"]
    assert list(harness.leaderboard(check=True, workspace=workspace_root).test_f1) == [expected_f1]
    sweep("late", trials=12, seeds=3)
    assert not (workspace_root / "epochs").exists()


def test_a_withheld_test_set_stays_unscored(workspace_root, sweep):
    assert sweep(test=False).test_f1.isna().all()
    harness.add_task("toy", test=workspace_root / "test.csv", update=True, workspace=workspace_root)
    assert harness.leaderboard(workspace=workspace_root).test_f1.isna().all()
    assert sweep().test_f1.notna().all()


def test_escaped_ids_and_labels_are_read_back(workspace_root, sweep, reviews, write_table):
    options = {"workspace": workspace_root}
    files = {}
    for seed, split in enumerate(["train", "test"]):
        rows = enumerate(reviews(60, seed, labels=("-ve", "+ve")))
        rows = [("-+=@"[index % 4] + row_id, *cells) for index, (row_id, *cells) in rows]
        files[split] = write_table(workspace_root / f"{seed}.csv", [("id", "text", "label"), *rows])
    harness.add_task("signs", **files, text="text", label="label", **options)
    expected = sweep("signs", trials=1, seeds=1).test_f1.item()
    answers = {split: workspace_root / f"{split}-answers.csv" for split in ("validation", "test")}
    for split, path in answers.items():
        harness.export_texts("signs", split, workspace_root / f"{split}-texts.csv", **options)
        harness.predict("signs", workspace_root / f"{split}-texts.csv", path, **options)
    assert "\n'-r1-0,'" in answers["test"].read_text()
    assert harness.score("signs", answers["test"], **options)["macro_f1"] == expected
    row = harness.import_predictions("signs", "copy", **answers, **options)
    assert row.test_f1.item() == expected
