"""What each earlier release stored opens whole, and gives the outputs that it gave then."""

import shutil
from functools import cache

import numpy as np
import pytest
from stored_workspaces import FORMAT_VERSIONS, assert_stored_rows, extract_workspace, read_outputs

import harness

TASKS = [(version, task) for version in FORMAT_VERSIONS for task in read_outputs(version)]
MODELS = [
    (version, task, system)
    for version, task in TASKS
    for system in read_outputs(version)[task]["probabilities"]
]
MLFLOW_MODELS = [
    *((1, "toy", name) for name in ("tfidf", "keywords", "bilstm/vectors.txt", "ensemble/three")),
    *((2, "toy", name) for name in ("bayes", "frozen-encoder/tiny-bert", "ensemble/greedy")),
    (2, "tags", "thresholds/tfidf"),
    (2, "votes", "tfidf"),
]


@pytest.fixture(scope="module")
def get_shared_workspace(tmp_path_factory):
    """Returns one copy of a format's workspace, for the tests that only read it."""
    return cache(lambda version: extract_workspace(version, tmp_path_factory.mktemp("stored")))


@pytest.mark.parametrize(("version", "task", "system"), MODELS)
def test_saved_model_gives_its_stored_probabilities(version, task, system, get_shared_workspace):
    outputs = read_outputs(version)[task]
    model = harness.load(task, system, workspace=get_shared_workspace(version))
    actual = model.probabilities(outputs["texts"])
    np.testing.assert_allclose(actual, outputs["probabilities"][system], atol=1e-5)


@pytest.mark.parametrize(("version", "task", "system"), MLFLOW_MODELS)
def test_mlflow_model_gives_its_stored_probabilities(version, task, system, tmp_path, mlflow_runs):
    from mlflow import pyfunc

    workspace, outputs = extract_workspace(version, tmp_path), read_outputs(version)[task]
    _, runs, _ = mlflow_runs(workspace, task)
    [run_id] = [run.info.run_id for run in runs if run.info.run_name == system]
    directory = workspace / "mlflow" / "artifacts" / task / run_id / "artifacts" / "model"
    predictions = pyfunc.load_model(str(directory)).predict(outputs["texts"])
    columns = [f"p_{label}" for label in outputs["task"]["labels"]]
    np.testing.assert_allclose(predictions[columns], outputs["probabilities"][system], atol=1e-5)


@pytest.mark.parametrize(("version", "task"), TASKS)
def test_records_give_the_same_leaderboard(version, task, tmp_path):
    assert_stored_rows(extract_workspace(version, tmp_path), version, task)


@pytest.mark.parametrize(("version", "task"), TASKS)
def test_studies_list_the_same_trials(version, task, get_shared_workspace):
    expected = read_outputs(version)[task]["trials"]
    trials = harness.runs(task, workspace=get_shared_workspace(version))
    assert trials[list(expected[0])].to_dict("records") == expected


@pytest.mark.parametrize(("version", "task"), TASKS)
def test_task_keeps_its_labels_and_splits(version, task, get_shared_workspace):
    expected = read_outputs(version)[task]["task"]
    actual = harness.show_task(task, workspace=get_shared_workspace(version))
    for key in ("labels", "metric", "fingerprint"):
        assert actual[key] == expected[key]
    assert actual["splits"]["test"]["labels"] == expected["splits"]["test"]["labels"]


@pytest.mark.parametrize("version", FORMAT_VERSIONS)
def test_new_entry_is_paired_with_the_stored_one(version, tmp_path):
    workspace = extract_workspace(version, tmp_path)
    harness.score("toy", workspace / "entry.csv", name="Team 2", workspace=workspace)
    result = harness.compare("toy", "Team 1", "Team 2", workspace=workspace)
    assert (result["low"], result["high"]) == (0, 0)
    assert_stored_rows(workspace, version, "toy")


@pytest.mark.parametrize(("version", "plugin"), [(1, "keywords"), (2, "bayes")])
def test_stored_models_can_be_ensembled_and_submitted(version, plugin, tmp_path):
    options = {"workspace": extract_workspace(version, tmp_path)}
    rows = harness.ensemble("toy", [plugin, "bilstm/learnt/joint"], name="new", **options)
    harness.submit("toy", tmp_path / "run.csv", system="ensemble/new", **options)
    scores = harness.score("toy", tmp_path / "run.csv", **options)
    assert scores["macro_f1"] == pytest.approx(rows.test_f1.item())


@pytest.mark.parametrize("version", FORMAT_VERSIONS)
def test_scores_return_when_an_edit_of_the_test_file_is_undone(version, tmp_path):
    workspace = extract_workspace(version, tmp_path)
    shutil.rmtree(workspace / ".harness")
    path = workspace / "test.csv"
    header, *rows = path.read_bytes().splitlines(keepends=True)
    for order in (rows[::-1], rows):
        path.write_bytes(b"".join([header, *order]))
        harness.leaderboard(workspace=workspace)
    assert_stored_rows(workspace, version, "toy")
