import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import harness
from harness import HarnessError
from harness.cli import main
from harness.datasets.submissions.frames import open_predictions
from harness.datasets.submissions.reading import read_answers
from harness.datasets.task import load_task
from harness.datasets.task_file import TaskFile

SPLITS = ("train", "validation", "test")


def build_correct_answers(root, split):
    gold = pd.concat(pd.read_csv(root / name) for name in ("train.csv", "test.csv"))
    return harness.export_texts("toy", split, workspace=root).merge(gold[["id", "label"]])


def run_command(root, *arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--workspace", str(root), "--json"])
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def parse_answers(root, answers, missing="error", **columns):
    """Read `answers` for the first texts of a new task with these label columns."""
    frame = pd.DataFrame(columns | {"text": ["word " * (index + 1) for index in range(60)]})
    harness.add_task("mine", frame, text="text", workspace=root, **{key: key for key in columns})
    task = load_task(TaskFile.from_name("mine", harness.Workspace(root)))
    ids = [f"id{index}" for index in range(len(answers))]
    with open_predictions(answers, "validation", task, ids) as path:
        return read_answers(path, task, ids, harness.Layout(), missing).tolist()


def test_an_imported_row_is_compared_and_ensembled_but_never_selected(swept, capsys, mlflow_runs):
    answers = {split: build_correct_answers(swept, split) for split in SPLITS}
    options = {"workspace": swept}
    row = harness.import_predictions("toy", "oracle", **answers, **options)
    assert row[["cv_f1", "val_f1", "test_f1"]].values.tolist() == [[1, 1, 1]]
    records = {path: path.read_bytes() for path in swept.glob("results/toy/*.json")}
    assert harness.import_predictions("toy", "oracle", **answers, **options).equals(row)
    assert records == {path: path.read_bytes() for path in swept.glob("results/toy/*.json")}
    for split in ("cv", "validation", "test"):
        result = harness.compare("toy", "oracle", "majority", on=split, **options)
        assert result["verdict"] == "better"

    ensemble = harness.ensemble("toy", ["oracle", "counting"], name="both", **options)
    assert ensemble[["cv_f1", "test_f1", "selected"]].values.tolist() == [[1, 1, False]]
    assert harness.compare("toy", "ensemble/both", "majority", **options)["verdict"] == "better"
    harness.submit("toy", swept / "out.csv", system="ensemble/both", **options)
    assert harness.score("toy", swept / "out.csv", **options)["accuracy"] == 1
    assert harness.errors("toy", "oracle", **options)["systems"] == ["oracle"]
    assert harness.load("toy", **options).system == "counting"
    assert "oracle" not in harness.ensemble("toy", **options)["system"].item()
    for system in ("oracle", "ensemble/both"):
        for call in (
            lambda name: harness.predict("toy", ["tea"], system=name, **options),
            lambda name: harness.load("toy", name, **options),
            lambda name: harness.export("toy", swept / "model", system=name, **options),
            lambda name: harness.submit("toy", swept / "o.csv", system=name, refit=True, **options),
        ):
            with pytest.raises(HarnessError, match="imported predictions"):
                call(system)
    assert "| oracle (imported) |" in (swept / "leaderboard.md").read_text()
    assert {"oracle", "ensemble/both"} <= {run.info.run_name for run in mlflow_runs(swept)[1]}
    assert "MLflow" not in capsys.readouterr().err


def test_missing_answers_are_refused_or_counted_as_wrong(swept):
    for split in ("validation", "test"):
        path = swept / f"{split}.jsonl"
        run_command(swept, "export-texts", "--task", "toy", "--split", split, "--out", path)
        assert list(pd.read_json(path, lines=True)) == ["id", "text"]
        answers = build_correct_answers(swept, split)[2:]
        answers.iloc[:2, -1] = ["I cannot say.", ""]
        answers[::-1].to_csv(swept / f"{split}-answers.csv", index=False)
    files = {split: swept / f"{split}-answers.csv" for split in ("validation", "test")}
    with pytest.raises(HarnessError, match=r"4 of the 40 ids: .*no row.*I cannot.*--missing wrong"):
        harness.import_predictions("toy", "llm", **files, workspace=swept)
    arguments = ["--task", "toy", "--name", "llm", "--missing", "wrong"]
    arguments += ["--validation", files["validation"], "--test", files["test"]]
    run_command(swept, "import-predictions", *arguments)
    for split, expected in {"validation": 36 / 40, "test": 76 / 80}.items():
        result = harness.compare(
            "toy", "llm", "majority", on=split, metric="accuracy", workspace=swept
        )
        assert result["scores"][0] == pytest.approx(expected)
    harness.ensemble("toy", ["llm", "counting"], name="both", workspace=swept)
    table = harness.errors("toy", ["llm", "ensemble/both"], on="test", workspace=swept)[
        "predictions"
    ]
    assert (table["label:llm"] == "").sum() == 4
    assert set(table["label:ensemble/both"]) == {"good", "bad"}
    assert harness.thresholds("toy", "llm", workspace=swept)["test_f1"].item() < 1


def test_other_predictions_replace_a_tested_row_only_on_request(workspace_root):
    options = {"workspace": workspace_root}
    validation, test = (build_correct_answers(workspace_root, split) for split in SPLITS[1:])
    harness.import_predictions("toy", "llm", validation, **options)
    harness.import_predictions("toy", "llm", validation, test=test, **options)
    with pytest.raises(HarnessError, match="test score from other predictions"):
        harness.import_predictions("toy", "llm", validation, test=["bad"] * 80, **options)
    harness.import_predictions("toy", "llm", validation, test=["bad"] * 80, replace=True, **options)
    assert harness.leaderboard(**options)["test_f1"].item() < 0.5
    for name, answers, message in [
        ("tfidf", validation, "a system's name"),
        ("other", test, "unknown ids"),
        ("other", pd.concat([validation, validation[:1]]), "repeated ids"),
        ("other", validation.rename(columns={"label": "reply"}), "column called label"),
        ("other", validation.assign(label="unsure"), "40 of the 40 ids"),
    ]:
        with pytest.raises(HarnessError, match=message):
            harness.import_predictions("toy", name, answers, missing="wrong", **options)


def test_probabilities_are_imported_from_columns_or_an_array(tmp_path):
    expected = [[0.25, 0.75], [1, 0]]
    columns = {"label": ["a", "b"] * 30}
    assert parse_answers(tmp_path, np.array(expected), **columns) == expected
    assert (
        parse_answers(tmp_path, pd.DataFrame(expected, columns=["p_a", "p_b"]), **columns)
        == expected
    )
    with pytest.raises(HarnessError, match="1 of the 2 ids: id0"):
        parse_answers(tmp_path, np.array([[0.9, 0.9], [1, 0]]), **columns)


def test_multi_label_answers(tmp_path):
    answers = [["a", "b"], [], "b", {"a": 0.75, "b": 0.5}, ["c"]]
    expected = [[1, 1], [0, 0], [0, 1], [0.75, 0.5], [0, 0]]
    labels = [["a"], ["b"], ["a", "b"]] * 20
    assert parse_answers(tmp_path, answers, "wrong", label=labels) == expected
    with pytest.raises(HarnessError, match="1 of the 5 ids: id4"):
        parse_answers(tmp_path, answers, label=labels)


def test_soft_label_answers(tmp_path):
    labels = [{"1": 0.75, "2": 0.25}, {"1": 0.25, "2": 0.75}] * 30
    answers = [1, 2, [0.25, 0.75], "unsure"]
    expected = [[1, 0], [0, 1], [0.25, 0.75], [0, 0]]
    assert parse_answers(tmp_path, answers, "wrong", soft_label=labels) == expected
    task = load_task(TaskFile.from_name("mine", harness.Workspace(tmp_path)))
    targets, outputs = np.array([[0.0, 1]] * 2), np.array([[1.0, 0], [0, 0]])
    predicted = task.target_type.decode(outputs)
    wrong, missing = task.target_type.score_examples("js_distance", targets, predicted, outputs)
    assert missing == pytest.approx(wrong)
