import os
import shutil

import pytest
from pandas.testing import assert_frame_equal

import harness
from harness.tracking.tracker import Tracker


def test_registered_model_survives_a_move_and_damage_to_saved_models(
    released_workspace, released_outputs, mlflow_runs
):
    from mlflow import pyfunc

    client, runs, trials = mlflow_runs(released_workspace)
    [run] = [run for run in runs if run.info.run_name == "tfidf"]
    model_path = f"mlflow/artifacts/toy/{run.info.run_id}/artifacts/model"
    texts = released_outputs["texts"]
    expected = pyfunc.load_model(str(released_workspace / model_path)).predict(texts)
    client.create_registered_model("early")
    # Registered before an earlier move, after which format 1 updated only experiments and runs.
    client.create_model_version("early", f"file:///earlier/{model_path}", run.info.run_id)
    saved_weights = released_workspace / ".harness" / "linked.safetensors"
    saved_weights.hardlink_to(released_workspace / model_path / "model.safetensors")

    Tracker(harness.Workspace(released_workspace), "toy").sync_runs()
    os.truncate(saved_weights, 10)

    model = pyfunc.load_model(client.get_model_version_download_uri("early", "1"))
    assert_frame_equal(model.predict(texts), expected)
    _, new_runs, new_trials = mlflow_runs(released_workspace)
    [current_run] = [run for run in new_runs if run.info.run_name == "tfidf"]
    assert current_run.data.tags["current"] == "true"
    assert current_run.data.metrics["test_f1"] == pytest.approx(run.data.metrics["test_f1"])
    assert len(new_trials) == len(trials)


def test_language_model_runs_are_rebuilt(released_workspace, mlflow_runs):
    def get_perplexities():
        runs = mlflow_runs(released_workspace, "language models")[1]
        return sorted(run.data.metrics["perplexity"] for run in runs)

    expected = get_perplexities()
    shutil.rmtree(released_workspace / "mlflow")
    shutil.rmtree(released_workspace / ".harness" / "tasks")  # logging their models is slow
    Tracker(harness.Workspace(released_workspace), "no-results").sync_runs()
    assert get_perplexities() == expected != []
