import os
import shutil

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from stored_workspaces import read_outputs

import harness
from harness.tracking.tracker import Tracker


def test_registered_model_survives_a_move_and_damage_to_saved_models(
    format_1_workspace, mlflow_runs
):
    from mlflow import pyfunc

    client, runs, trials = mlflow_runs(format_1_workspace)
    [run] = [run for run in runs if run.info.run_name == "tfidf"]
    model_path = f"mlflow/artifacts/toy/{run.info.run_id}/artifacts/model"
    texts = read_outputs(1)["toy"]["texts"]
    expected = pyfunc.load_model(str(format_1_workspace / model_path)).predict(texts)
    client.create_registered_model("early")
    # Registered before an earlier move, after which format 1 updated only experiments and runs.
    client.create_model_version("early", f"file:///earlier/{model_path}", run.info.run_id)
    saved_weights = format_1_workspace / ".harness" / "linked.safetensors"
    saved_weights.hardlink_to(format_1_workspace / model_path / "model.safetensors")

    Tracker(harness.Workspace(format_1_workspace), "toy").sync_runs()
    os.truncate(saved_weights, 10)

    model = pyfunc.load_model(client.get_model_version_download_uri("early", "1"))
    assert_frame_equal(model.predict(texts), expected)
    _, new_runs, new_trials = mlflow_runs(format_1_workspace)
    [current_run] = [run for run in new_runs if run.info.run_name == "tfidf"]
    assert current_run.data.tags["current"] == "true"
    assert current_run.data.metrics["test_f1"] == pytest.approx(run.data.metrics["test_f1"])
    assert len(new_trials) == len(trials)


def test_language_model_runs_are_rebuilt(format_1_workspace, mlflow_runs):
    def get_perplexities():
        runs = mlflow_runs(format_1_workspace, "language models")[1]
        return sorted(run.data.metrics["perplexity"] for run in runs)

    expected = get_perplexities()
    shutil.rmtree(format_1_workspace / "mlflow")
    shutil.rmtree(format_1_workspace / ".harness" / "tasks")  # logging their models is slow
    Tracker(harness.Workspace(format_1_workspace), "no-results").sync_runs()
    assert get_perplexities() == expected != []


@pytest.mark.parametrize("task", ["toy", "tags"])
def test_format_2_runs_keep_their_names_scores_and_models(task, format_2_workspace, mlflow_runs):
    from mlflow import pyfunc

    def read_runs():
        _, parents, children = mlflow_runs(format_2_workspace, task)
        return {run.info.run_id: run for run in parents + children}

    stored_runs = read_runs()
    Tracker(harness.Workspace(format_2_workspace), task).sync_runs()
    runs = read_runs()
    assert runs.keys() == stored_runs.keys()
    for run_id, stored in stored_runs.items():
        assert runs[run_id].info.run_name == stored.info.run_name
        for name in {"val_f1", "cv_f1", "test_f1"} & stored.data.metrics.keys():
            assert runs[run_id].data.metrics[name] == stored.data.metrics[name]
        if "cv_score" in stored.data.metrics:
            expected = pytest.approx(stored.data.metrics["cv_score"])
            assert runs[run_id].data.metrics["5-fold/score"] == expected

    client, outputs = mlflow_runs(format_2_workspace, task)[0], read_outputs(2)[task]
    [run] = [run for run in runs.values() if run.info.run_name == "tfidf"]
    logged_model = client.get_logged_model(run.outputs.model_outputs[0].model_id)
    predictions = pyfunc.load_model(logged_model.artifact_location).predict(outputs["texts"])
    actual = predictions.filter(like="p_")
    np.testing.assert_allclose(actual, outputs["probabilities"]["tfidf"], atol=1e-5)


def test_format_2_run_without_a_record_shows_its_mean_and_no_recommendation(
    format_2_workspace, mlflow_runs
):
    client, [stored], _ = mlflow_runs(format_2_workspace, "votes")
    assert stored.data.metrics["5-fold/score"] != pytest.approx(stored.data.metrics["cv_score"])
    assert stored.data.tags["mlflow.note.content"].startswith("Recommended. Trial")
    shutil.rmtree(format_2_workspace / "results" / "votes")
    for _ in range(2):
        Tracker(harness.Workspace(format_2_workspace), "votes").sync_runs()
    data = client.get_run(stored.info.run_id).data
    assert data.metrics["5-fold/score"] == pytest.approx(stored.data.metrics["cv_score"])
    assert len(client.get_metric_history(stored.info.run_id, "5-fold/score")) == 6
    assert data.tags["mlflow.note.content"].startswith("Trial")
