"""Logs a finalist's cross-validation to the run that holds its model.

Folds are not part of the run's immutable result. They depend only on the finalist, task metric and
data, all of which that result fixes, so a finalist that gains folds or repeats keeps its run.

The series `K-fold/score` has a step for each fold, and then one for their mean: tables and
comparisons show a metric's last step as the run's value.
"""

import math
from operator import attrgetter

from mlflow.entities import Metric, Run
from mlflow.utils.time import get_current_time_millis

from harness.results.rows import LeaderboardRow
from harness.tracking.metric_names import rename_metrics
from harness.tracking.store import Store

SERIES_SUFFIX = "-fold/score"


def log_folds(store: Store, run: Run, row: LeaderboardRow) -> None:
    """Log the folds that the leaderboard shows for `row`, if it has any."""
    result = row.cross_validation
    if result is None:
        return
    assert row.cv_interval
    metric = row.task.metric
    scores = row.compute_fold_scores(metric).tolist()
    _log_series(store, run, f"{result.fold_count}{SERIES_SUFFIX}", scores, row.cv[metric])
    summary = rename_metrics("cv", row.cv, metric) | {
        "cv_low": row.cv_interval[0],
        "cv_high": row.cv_interval[1],
        "cv_folds": result.fold_count,
        "cv_repeats": result.repeat_count,
    }
    store.update_metrics(run, summary)


def _log_series(store: Store, run: Run, name: str, scores: list[float], mean: float) -> None:
    """Log the steps that are new or differ. MLflow cannot delete one, and shows the highest."""
    history = store.client.get_metric_history(run.info.run_id, name)
    latest = {point.step: point.value for point in sorted(history, key=attrgetter("timestamp"))}
    values = dict(enumerate(scores, start=1))
    values[max([len(scores) + 1, *latest])] = mean
    now = get_current_time_millis()
    metrics = [
        Metric(name, value, now, step)
        for step, value in values.items()
        if not math.isclose(value, latest.get(step, math.nan))
    ]
    store.client.log_batch(run.info.run_id, metrics)
