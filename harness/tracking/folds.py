"""Logs a finalist's cross-validation to the run that holds its model.

Folds are not part of the run's immutable result. They depend only on the finalist, task metric and
data, all of which that result fixes, so a finalist that gains folds or repeats keeps its run.
"""

from mlflow.entities import Metric, Run
from mlflow.utils.time import get_current_time_millis

from harness.results.rows import LeaderboardRow
from harness.tracking.metric_names import rename_metrics
from harness.tracking.store import Store
from harness.utils.files import hash_json

_FOLDS_TAG = "harness.folds"


def log_folds(store: Store, run: Run, row: LeaderboardRow) -> None:
    """Log the folds that the leaderboard uses."""
    result = row.cross_validation
    if result is None:
        return
    result_hash = hash_json(result.model_dump(mode="json"))
    if run.data.tags.get(_FOLDS_TAG) == result_hash:
        return
    assert row.cv_interval
    summary = rename_metrics("cv", row.cv, row.task.metric) | {
        "cv_low": row.cv_interval[0],
        "cv_high": row.cv_interval[1],
        "cv_folds": result.fold_count,
        "cv_repeats": result.repeat_count,
    }
    now = get_current_time_millis()
    metrics = [Metric(name, value, now, 0) for name, value in summary.items()]
    store.client.log_batch(run.info.run_id, metrics + _list_new_fold_scores(store, run, row, now))
    store.client.set_tag(run.info.run_id, _FOLDS_TAG, result_hash)  # last: a batch is not atomic


def _list_new_fold_scores(
    store: Store, run: Run, row: LeaderboardRow, timestamp: int
) -> list[Metric]:
    """One step for each fold. MLflow cannot delete a step, so each fold count has a metric."""
    name = f"{row.fold_count}-fold/score"
    history = store.client.get_metric_history(run.info.run_id, name)
    logged = {(metric.step, metric.value) for metric in history}
    scores = enumerate(row.compute_fold_scores(row.task.metric).tolist(), start=1)
    return [
        Metric(name, score, timestamp, step)
        for step, score in scores
        if (step, score) not in logged
    ]
