import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import harness
from harness.results.leaderboard import read_leaderboard
from harness.results.store import ResultStore
from harness.search.study import StudyStore
from harness.tracking.tracker import Tracker

STATUS = {"complete": "FINISHED", "pruned": "FINISHED", "failed": "FAILED"}


def download_artifact(client, run, name, directory):
    return Path(client.download_artifacts(run.info.run_id, name, str(directory)))


def test_every_trial_is_a_child_run_with_its_parameters_and_metrics(
    swept_once, mlflow_runs, tmp_path
):
    client, parents, children = mlflow_runs(swept_once)
    parent_ids = {run.info.run_name: run.info.run_id for run in parents}
    by_name = {run.info.run_name: run for run in children}
    trials = harness.runs("toy", workspace=swept_once)
    assert len(children) == len(trials) == 13
    for trial in trials.itertuples():
        suffix = " (pruned)" if trial.state == "pruned" else ""
        run = by_name[f"{trial.system} #{trial.trial}{suffix}"]
        assert run.data.tags["mlflow.parentRunId"] == parent_ids[trial.system]
        assert run.info.status == STATUS[trial.state]
        assert run.data.params == {
            name: str(value) for name, value in (trial.params | {"seed": trial.seed}).items()
        }
        assert run.data.tags["data_fingerprint"] == trial.data and run.data.tags["version.torch"]
        curve = [
            point.value for point in client.get_metric_history(run.info.run_id, "epoch/val_f1")
        ]
        assert len(curve) == trial.epochs_run
        assert run.data.metrics["val_f1"] == max(curve) == trial.val_f1
    assert {"val_accuracy", "val_kappa", "val_auc", "val_recall/bad"} <= run.data.metrics.keys()
    matrix = json.loads(
        download_artifact(client, run, "confusion_matrix.json", tmp_path).read_text()
    )
    assert sum(map(sum, matrix["gold_by_predicted"])) == 40


def test_a_moved_workspace_keeps_its_artifacts_and_its_mlflow_model(
    workspace_root, sweep, mlflow_runs, tmp_path
):
    from mlflow import pyfunc

    row = sweep().iloc[0]
    moved = workspace_root.rename(tmp_path / "moved 100% über")
    sweep(workspace=moved)
    client, [parent], children = mlflow_runs(moved)
    assert len(children) == 3
    assert parent.data.metrics["test_f1"] == row.test_f1
    for name in ("confusion_matrix.png", "plots/scores.png", "plots/search.png"):
        assert download_artifact(client, parent, name, tmp_path).read_bytes().startswith(b"\x89PNG")

    texts = ["lovely tea", "awful soup", ""]
    expected = harness.load("toy", workspace=moved).predict(texts)
    directory = download_artifact(client, parent, "model", tmp_path)
    shutil.rmtree(moved)
    model = pyfunc.load_model(str(directory))
    for model_input in (texts, pd.DataFrame({"tweet": texts}), {"text": texts}):
        pd.testing.assert_frame_equal(model.predict(model_input), expected)
    assert not [path for path in directory.rglob("*") if path.suffix in (".pkl", ".pt", ".pickle")]


@pytest.fixture(scope="module")
def compared_embeddings(new_workspace):
    """A workspace with a network on learnt embeddings and on vectors, which are then deleted."""
    root = new_workspace()
    (root / "vectors.txt").write_text("awful -1 0.5\nlovely 1 0.5\ndelightful 1 0.5\n")
    systems = {"arch": "bilstm", "embeddings": ["learnt", "vectors.txt"]}
    options = {"search": False, "seeds": 2, "folds": 0, "workers": 1, "workspace": root}
    harness.sweep("toy", **systems, **options, settings={"lr": 0.02, "epochs": 3})
    (root / "vectors.txt").unlink()
    shutil.rmtree(harness.Workspace(root).parsed_vectors)
    return root


def test_an_exported_network_includes_its_vectors(compared_embeddings, get_named_run, use_store):
    run = get_named_run(compared_embeddings, "bilstm/vectors.txt")
    model = use_store(compared_embeddings).pyfunc.load_model(f"runs:/{run.info.run_id}/model")
    seen, unseen, unknown = model.predict(["lovely tea", "delightful tea", "qqq tea"]).p_good
    assert unseen == pytest.approx(seen) != pytest.approx(unknown)


def test_runs_have_the_embeddings_plot_of_their_task(compared_embeddings, mlflow_runs, tmp_path):
    expected = (compared_embeddings / "results" / "embeddings.png").read_bytes()
    client, runs, _ = mlflow_runs(compared_embeddings)
    paths = (download_artifact(client, run, "plots/embeddings.png", tmp_path) for run in runs)
    assert [path.read_bytes() for path in paths] == [expected] * 2


def test_a_lost_store_or_a_deleted_experiment_is_rebuilt(one_trial, sweep, mlflow_runs):
    client, [parent], _ = mlflow_runs(one_trial)
    client.delete_experiment(parent.info.experiment_id)
    without_store = shutil.ignore_patterns("mlflow")
    for root in (one_trial, shutil.copytree(one_trial, f"{one_trial} copy", ignore=without_store)):
        sweep(trials=1, seeds=1, workspace=root)
        _, [parent], [trial] = mlflow_runs(Path(root))
        assert parent.data.tags["best_trial"] == trial.info.run_name


def test_a_partially_written_run_is_finished_and_not_repeated(workspace_root, sweep, mlflow_runs):
    sweep(seeds=0)
    client, [parent], children = mlflow_runs(workspace_root)
    last = next(run for run in children if run.info.run_name.endswith("#2"))
    client.update_run(last.info.run_id, "RUNNING")
    client.set_tag(parent.info.run_id, "harness.delivered", 2)
    sweep(seeds=0)
    assert [run.info.status for run in mlflow_runs(workspace_root)[2]] == ["FINISHED"] * 3
    assert len(client.get_metric_history(last.info.run_id, "val_f1")) == 1


def test_fixed_settings_get_one_top_level_run_with_the_model(
    workspace_root, sweep, mlflow_runs, use_store
):
    for _ in range(2):
        row = sweep(search=False, trials=None, settings={"noise": 2}).iloc[0]
    [record] = ResultStore(harness.Workspace(workspace_root), "toy").read_records()
    _, [run], children = mlflow_runs(workspace_root)
    assert (run.info.run_name, run.info.status, children) == ("counting", "FINISHED", [])
    config = {name: str(value) for name, value in record.config.items()}
    assert run.data.params == config | {"arch": "counting"}
    assert run.data.metrics["test_f1"] == row.test_f1
    model = use_store(workspace_root).pyfunc.load_model(f"runs:/{run.info.run_id}/model")
    expected = harness.load("toy", workspace=workspace_root).predict(["lovely tea"])
    pd.testing.assert_frame_equal(model.predict(["lovely tea"]), expected)


def test_runs_of_a_search_and_of_fixed_settings_are_named_after_their_rows(
    swept, sweep, mlflow_runs
):
    rows = sweep(search=False, trials=None, settings={"noise": 50}, workspace=swept)
    assert len(rows) == 3
    scores = {run.info.run_name: run.data.metrics["val_f1"] for run in mlflow_runs(swept)[1]}
    assert scores == dict(zip(rows.system, rows.val_f1, strict=True))


def test_failed_trials_are_logged_with_their_error_and_the_others_finish(
    workspace_root, sweep, mlflow_runs
):
    settings = {"fault": ["none", "memory"], "noise": 0.5, "smoothing": 1.0, "epochs": 4}
    sweep(sampler="grid", trials=None, seeds=1, settings=settings)
    client, [parent], children = mlflow_runs(workspace_root)
    runs = {run.data.params["fault"]: run for run in children}
    assert (runs["memory"].info.status, runs["none"].info.status) == ("FAILED", "FINISHED")
    assert "MemoryError: no room" in runs["memory"].data.tags["error"]
    assert "val_f1" not in runs["memory"].data.metrics
    assert parent.data.tags["best_trial"] == runs["none"].info.run_name
    experiment = client.get_experiment(parent.info.experiment_id)
    for view, fault in {"Trials": "none", "Failed-trials": "memory"}.items():
        state = json.loads(json.loads(experiment.tags[f"mlflow.sharedViewState.{view}"])["state"])
        [run] = client.search_runs([experiment.experiment_id], state["searchFilter"])
        assert run.data.params["fault"] == fault


def test_durations_and_epoch_times_are_those_of_training(swept_once, mlflow_runs):
    client, parents, children = mlflow_runs(swept_once)
    leaderboard = read_leaderboard(harness.Workspace(swept_once), "toy")
    for run in parents:
        seconds = leaderboard.get_row(run.info.run_name).seconds
        assert run.info.end_time - run.info.start_time == round(1000 * seconds)
    studies = StudyStore(harness.Workspace(swept_once).get_task_directory("toy")).list_studies()
    [study] = [study for study in studies if study.info.system == "counting"]
    [run] = [run for run in children if run.info.run_name == "counting #0"]
    history = client.get_metric_history(run.info.run_id, "epoch/loss")
    assert [point.timestamp - run.info.start_time for point in history] == [
        int(1000 * epoch.seconds) for epoch in study.trials[0].run.epochs
    ]


def test_each_system_has_a_logged_model_with_its_parameters_metrics_and_data(
    swept_once, get_named_run, use_store
):
    mlflow = use_store(swept_once)
    client = mlflow.MlflowClient()
    run = get_named_run(swept_once)
    models = {model.name: model for model in client.search_logged_models([run.info.experiment_id])}
    assert models.keys() == {"counting", "majority"}
    model = models["counting"]
    assert (model.status, model.source_run_id) == ("READY", run.info.run_id)
    assert run.data.params["noise"] == model.params["noise"]
    task = read_leaderboard(harness.Workspace(swept_once), "toy").task
    metrics = {metric.key: (metric.value, metric.dataset_digest) for metric in model.metrics}
    assert metrics["cv_f1"] == (run.data.metrics["cv_f1"], task.data)
    assert metrics["test_f1"] == (run.data.metrics["test_f1"], task.test)
    assert len(client.get_metric_history(run.info.run_id, "test_f1")) == 1
    assert b"lovely" not in (swept_once / "mlflow" / "mlflow.db").read_bytes()
    expected = harness.load("toy", "counting", workspace=swept_once).predict(["lovely tea"])
    predictions = mlflow.pyfunc.load_model(model.model_uri).predict(["lovely tea"])
    pd.testing.assert_frame_equal(predictions, expected)


def test_users_descriptions_and_deletions_are_kept(swept, get_named_run, mlflow_runs):
    client = mlflow_runs(swept)[0]
    run = get_named_run(swept)
    client.set_tag(run.info.run_id, "mlflow.note.content", "Mine")
    client.set_experiment_tag(run.info.experiment_id, "mlflow.note.content", "Also mine")
    client.delete_logged_model(run.outputs.model_outputs[0].model_id)
    Tracker(harness.Workspace(swept), "toy").sync_runs()
    assert get_named_run(swept).data.tags["mlflow.note.content"] == "Mine"
    assert client.get_experiment(run.info.experiment_id).tags["mlflow.note.content"] == "Also mine"
    models = client.search_logged_models([run.info.experiment_id])
    assert [model.name for model in models] == ["majority"]
