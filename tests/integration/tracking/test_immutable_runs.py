import math
import os
import shutil

import pytest
from pandas.testing import assert_frame_equal

import harness
from harness.tracking.tracker import Tracker

TEXTS = ["lovely tea", "awful soup", "door rain"]


@pytest.fixture
def workspace_root(one_trial):
    return one_trial


def test_registered_model_is_unchanged_by_later_sweeps_and_a_move(
    workspace_root, sweep, use_store, get_named_run, mlflow_runs, tmp_path
):
    mlflow = use_store(workspace_root)
    registered = harness.load("toy", workspace=workspace_root).predict(TEXTS)
    mlflow.register_model(f"runs:/{get_named_run(workspace_root).info.run_id}/model", "reviews")

    replacement = {"trials": 2, "replace": True, "sampler": "grid"}
    for options in ({"trials": 6, "seeds": 1}, {"trials": 6, "seeds": 3}, replacement):
        sweep(**options)
        expected = harness.load("toy", workspace=workspace_root).predict(TEXTS)
        assert not expected.equals(registered)
        run_id = get_named_run(workspace_root).info.run_id
        current_model = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
        assert_frame_equal(current_model.predict(TEXTS), expected)
        children = mlflow_runs(workspace_root)[2]
        parent_ids = [run.data.tags["mlflow.parentRunId"] for run in children]
        assert parent_ids.count(run_id) == options["trials"]

    moved = workspace_root.rename(tmp_path / "moved 100% über")
    Tracker(harness.Workspace(moved), "toy").sync_runs()
    use_store(moved)
    assert_frame_equal(mlflow.pyfunc.load_model("models:/reviews/1").predict(TEXTS), registered)


def test_corruption_of_saved_models_does_not_change_an_export(one_trial, use_store, get_named_run):
    shutil.rmtree(one_trial / "mlflow" / "artifacts")  # copying the fixture broke any hard links
    Tracker(harness.Workspace(one_trial), "toy").sync_runs()
    expected = harness.load("toy", "counting", workspace=one_trial).predict(TEXTS)
    for path in one_trial.glob(".harness/tasks/toy/models/*/*/*"):
        os.truncate(path, 10)
    model = use_store(one_trial).pyfunc.load_model(
        f"runs:/{get_named_run(one_trial).info.run_id}/model"
    )
    assert_frame_equal(model.predict(TEXTS), expected)


def test_unchanged_results_add_no_runs(swept, mlflow_runs):
    run_ids = {run.info.run_id for run in mlflow_runs(swept)[1]}
    Tracker(harness.Workspace(swept), "toy").sync_runs()
    assert {run.info.run_id for run in mlflow_runs(swept)[1]} == run_ids


def test_finalist_without_test_scores_shows_none(new_workspace, sweep, get_named_run, mlflow_runs):
    root = new_workspace()
    tested = sweep(trials=1, workspace=root).iloc[0]
    untested = sweep(trials=6, test=False, workspace=root).iloc[0]
    assert untested.val_f1 != tested.val_f1
    run = get_named_run(root)
    assert run.data.metrics["val_f1"] == untested.val_f1
    assert not [name for name in [*run.data.metrics, *run.data.tags] if name.startswith("test")]
    assert not mlflow_runs(root)[0].list_artifacts(run.info.run_id, "plots/scores.png")
    superseded = get_named_run(root, "counting (superseded)")
    assert superseded.data.metrics["test_f1"] == tested.test_f1
    assert run.data.metrics["rank"] == 1 and math.isnan(superseded.data.metrics["rank"])
    models = mlflow_runs(root)[0].search_logged_models([run.info.experiment_id])
    assert {model.source_run_id: model.tags["current"] for model in models} == {
        run.info.run_id: "true",
        superseded.info.run_id: "false",
    }
    assert superseded.data.tags["best.noise"] != run.data.tags["best.noise"]


def test_changed_gold_labels_give_a_new_run_that_shares_the_weights(
    workspace_root, reviews, write_table, get_named_run
):
    old_score = harness.leaderboard(workspace=workspace_root).iloc[0].test_f1
    rows = [(row_id, text, "bad") for row_id, text, _ in reviews(80, seed=1)[:30]]
    rows += reviews(80, seed=1)[30:]
    test_file = write_table(workspace_root / "corrected.csv", [("id", "text", "label"), *rows])
    harness.add_task("toy", test=test_file, update=True, workspace=workspace_root)

    new_score = harness.leaderboard(workspace=workspace_root).iloc[0].test_f1
    assert get_named_run(workspace_root).data.metrics["test_f1"] == new_score != old_score
    assert (
        get_named_run(workspace_root, "counting (superseded)").data.metrics["test_f1"] == old_score
    )
    first, second = workspace_root.glob("mlflow/artifacts/toy/*/artifacts/model/model.safetensors")
    assert first.samefile(second)


def test_changed_metric_updates_finalists_and_curve_points(workspace_root, sweep, get_named_run):
    harness.curve("toy", arch="counting", sizes=[20], seeds=1, workers=1, workspace=workspace_root)
    harness.add_task("toy", metric="accuracy", update=True, workspace=workspace_root)
    sweep(trials=1, seeds=1)
    harness.curve("toy", arch="counting", sizes=[20], seeds=1, workers=1, workspace=workspace_root)
    for name in ("counting", "counting on 20 labels"):
        data = get_named_run(workspace_root, name).data
        assert data.tags["metric"] == "accuracy"
        assert data.metrics["test_score"] == data.metrics["test_accuracy"]
        assert data.metrics["test_score"] != data.metrics["test_f1"]
