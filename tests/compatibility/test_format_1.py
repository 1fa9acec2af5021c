"""What commit ff375de stored opens whole, and gives the outputs that it gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import harness

SYSTEMS = json.loads(Path(__file__).with_name("format_1.json").read_bytes())["probabilities"]
SCORE_COLUMNS = ["trials", "seeds", "val_f1", "test_f1", "test_low", "test_high"]


def assert_released_rows(workspace, released_outputs):
    rows = harness.leaderboard(workspace=workspace).set_index("system")
    for expected in released_outputs["leaderboard"]:
        actual = rows.loc[expected["system"], SCORE_COLUMNS].to_numpy(float)
        values = np.array([expected[column] for column in SCORE_COLUMNS], float)
        np.testing.assert_allclose(actual, values, atol=1e-9, err_msg=expected["system"])


@pytest.mark.parametrize("system", SYSTEMS)
def test_saved_model_gives_its_stored_probabilities(system, released_workspace, released_outputs):
    model = harness.load("toy", system, workspace=released_workspace)
    actual = model.probabilities(released_outputs["texts"])
    np.testing.assert_allclose(actual, SYSTEMS[system], atol=1e-5)


def test_records_give_the_same_leaderboard(released_workspace, released_outputs):
    assert_released_rows(released_workspace, released_outputs)
    assert "40 labels" in (released_workspace / "results/toy/README.md").read_text(encoding="utf-8")


def test_studies_list_the_same_trials(released_workspace, released_outputs):
    expected = released_outputs["trials"]
    trials = harness.runs("toy", workspace=released_workspace)
    assert trials[list(expected[0])].to_dict("records") == expected


def test_task_keeps_its_splits(released_workspace, released_outputs):
    task = harness.show_task("toy", workspace=released_workspace)
    assert task["fingerprint"] == released_outputs["task"]["fingerprint"]


def test_new_entry_is_paired_with_the_stored_one(released_workspace, released_outputs):
    entry = released_workspace / "entry.csv"
    harness.score("toy", entry, name="Team 2", workspace=released_workspace)
    result = harness.compare("toy", "Team 1", "Team 2", workspace=released_workspace)
    assert (result["low"], result["high"]) == (0, 0)
    assert_released_rows(released_workspace, released_outputs)


def test_stored_models_can_be_ensembled_and_submitted(released_workspace, tmp_path):
    options = {"workspace": released_workspace}
    rows = harness.ensemble("toy", ["keywords", "bilstm/learnt/joint"], name="new", **options)
    harness.submit("toy", tmp_path / "run.csv", system="ensemble/new", **options)
    scores = harness.score("toy", tmp_path / "run.csv", **options)
    assert scores["macro_f1"] == pytest.approx(rows.test_f1.item())


def test_language_model_fine_tunes_to_the_same_model(released_workspace, released_outputs):
    options = {"search": False, "seeds": 2, "workers": 1, "workspace": released_workspace}
    harness.sweep("toy", arch="ulmfit", settings={"epochs": 3}, replace=True, **options)
    model = harness.load("toy", "ulmfit/toy", workspace=released_workspace)
    actual = model.probabilities(released_outputs["texts"])
    np.testing.assert_allclose(actual, SYSTEMS["ulmfit/toy"], atol=1e-3)


@pytest.mark.parametrize("system", ["tfidf", "keywords", "bilstm/vectors.txt", "ensemble/three"])
def test_mlflow_model_gives_its_stored_probabilities(
    system, released_workspace, released_outputs, mlflow_runs
):
    import mlflow

    _, runs, _ = mlflow_runs(released_workspace)
    [run_id] = [run.info.run_id for run in runs if run.info.run_name == system]
    directory = released_workspace / "mlflow" / "artifacts" / "toy" / run_id / "artifacts" / "model"
    predictions = mlflow.pyfunc.load_model(str(directory)).predict(released_outputs["texts"])
    np.testing.assert_allclose(predictions[["p_bad", "p_good"]], SYSTEMS[system], atol=1e-5)


def test_scores_return_when_an_edit_of_the_test_file_is_undone(
    released_workspace, released_outputs
):
    shutil.rmtree(released_workspace / ".harness")
    path = released_workspace / "test.csv"
    header, *rows = path.read_bytes().splitlines(keepends=True)
    for order in (rows[::-1], rows):
        path.write_bytes(b"".join([header, *order]))
        harness.leaderboard(workspace=released_workspace)
    assert_released_rows(released_workspace, released_outputs)
