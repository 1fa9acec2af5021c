from operator import attrgetter

import pytest

import harness
from harness.results.leaderboard import read_leaderboard
from harness.tracking.tracker import Tracker

CV_METRICS = ["cv_score", "cv_f1", "cv_low", "cv_high"]


@pytest.fixture
def check_run(get_named_run, mlflow_runs):
    """Asserts that a row's run shows the leaderboard's folds, and returns the run."""

    def check_named_run(root, name, fold_count, repeat_count):
        run = get_named_run(root, name)
        exported = harness.leaderboard(workspace=root).set_index("system").loc[name]
        metrics = run.data.metrics
        assert [metrics[key] for key in CV_METRICS] == exported[CV_METRICS].tolist()
        assert (metrics["cv_folds"], metrics["cv_repeats"]) == (fold_count, repeat_count)
        row = read_leaderboard(harness.Workspace(root), "toy").get_row(name)
        client = mlflow_runs(root)[0]
        history = client.get_metric_history(run.info.run_id, f"{fold_count}-fold/score")
        latest = {item.step: item.value for item in sorted(history, key=attrgetter("timestamp"))}
        expected = [*row.compute_fold_scores("macro_f1"), exported.cv_score]
        assert latest == dict(enumerate(expected, start=1))
        assert len(expected) == fold_count * repeat_count + 1
        assert metrics[f"{fold_count}-fold/score"] == exported.cv_score
        return run

    return check_named_run


def test_runs_of_systems_and_ensembles_show_their_folds(swept, check_run, mlflow_runs):
    harness.ensemble("toy", ["counting", "majority"], name="both", workspace=swept)
    metrics = check_run(swept, "counting", 5, 1).data.metrics
    assert metrics[min(metrics)] == metrics["cv_score"], "a comparison opens on the first metric"
    check_run(swept, "ensemble/both", 5, 1)
    assert len(mlflow_runs(swept)[2]) == len(harness.runs("toy", workspace=swept))


def test_run_is_kept_when_its_record_gains_folds(one_trial, check_run, get_named_run, mlflow_runs):
    original = get_named_run(one_trial)
    assert "cv_score" not in original.data.metrics
    for fold_count, repeat_count in [(2, 1), (2, 2), (3, 1)]:
        options = {"folds": fold_count, "repeats": repeat_count, "workers": 1}
        harness.cross_validate("toy", workspace=one_trial, **options)
        run = check_run(one_trial, "counting", fold_count, repeat_count)
        assert run.info.run_id == original.info.run_id
    Tracker(harness.Workspace(one_trial), "toy").sync_runs()
    client, [parent], _ = mlflow_runs(one_trial)
    assert len(client.get_metric_history(parent.info.run_id, "cv_score")) == 3


def test_new_finalist_does_not_inherit_folds(workspace_root, sweep, get_named_run):
    earlier = sweep(trials=1, folds=2).iloc[0]
    assert sweep(trials=6).iloc[0].val_f1 != earlier.val_f1
    assert "cv_score" not in get_named_run(workspace_root).data.metrics
    superseded = get_named_run(workspace_root, "counting (superseded)")
    assert superseded.data.metrics["cv_score"] == earlier.cv_score
