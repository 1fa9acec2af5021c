import harness
from harness.results.leaderboard import read_leaderboard
from harness.tracking.tracker import Tracker


def read_recommended(client, run):
    """Return the names of the recommended runs, and the systems of the recommended models."""
    search = [run.info.experiment_id], "tags.recommended = 'true'"
    runs, models = client.search_runs(*search), client.search_logged_models(*search)
    return [run.info.run_name for run in runs], [model.tags["system"] for model in models]


def test_recommendation_moves_to_the_selected_row(workspace_root, sweep, mlflow_runs):
    options = {"search": False, "trials": None, "seeds": 1}
    sweep(arch="majority", **options)
    client, [run], _ = mlflow_runs(workspace_root)
    assert read_recommended(client, run) == (["majority"], ["majority"])
    sweep(**options)
    assert read_recommended(client, run) == (["counting"], ["counting"])
    tags = {run.info.run_name: run.data.tags for run in mlflow_runs(workspace_root)[1]}
    assert "selected on adjusted validation" in tags["counting"]["recommendation"]
    assert "recommendation" not in tags["majority"]


def test_selection_score_follows_the_row_when_it_gains_folds(one_trial, mlflow_runs):
    workspace = harness.Workspace(one_trial)
    [row] = read_leaderboard(workspace, "toy").rows
    client, [run], _ = mlflow_runs(one_trial)
    assert run.data.tags["selected_by"] == "validation"

    harness.cross_validate("toy", folds=2, workers=1, workspace=workspace)
    Tracker(workspace, "toy").sync_runs()
    data = client.get_run(run.info.run_id).data
    assert (data.tags["selected_by"], data.tags["current"]) == ("cv", "true")
    history = client.get_metric_history(run.info.run_id, "selection_score")
    assert [point.value for point in history] == [row.selection_score, data.metrics["cv_score"]]
    assert data.metrics["selection_score"] == data.metrics["cv_score"] != row.selection_score
    [model] = client.search_logged_models([run.info.experiment_id])
    scores = [metric for metric in model.metrics if metric.key == "selection_score"]
    assert max(scores, key=lambda metric: metric.timestamp).value == data.metrics["cv_score"]
