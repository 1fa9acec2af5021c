"""Runs with no trials and no model: a point of a learning curve, or a stage of pretraining."""

from mlflow.entities import Run

from harness.models.awd_lstm.serialization import PretrainingStage
from harness.results.rows import LeaderboardRow
from harness.tracking.datasets import log_row_inputs
from harness.tracking.experiment import KEY_TAG, Experiment, RunContent, RunSubject, is_deleted
from harness.tracking.finalists import build_score_tags
from harness.tracking.metric_names import rename_metrics
from harness.utils.files import hash_json


def describe_point(row: LeaderboardRow) -> RunSubject:
    record = row.record
    key = hash_json(record.finalist, len(record.seeds), row.task.test)
    start_time = int(1000 * (record.created.timestamp() - _sum_seconds(row)))
    return RunSubject(KEY_TAG, key, f"{record.system} on {record.size} labels", {}, start_time)


def _sum_seconds(row: LeaderboardRow) -> float:
    return sum(seed.seconds for seed in row.record.seeds)


def log_point(experiment: Experiment, row: LeaderboardRow) -> Run:
    record = row.record
    params = record.config | {
        "system": record.system,
        "size": record.size,
        "seeds": len(record.seeds),
    }
    metrics = rename_metrics("test", row.test, row.task.metric)
    result = RunContent(metrics, params, build_score_tags(row))
    run = experiment.log_result(describe_point(row), result)
    if not is_deleted(run):
        experiment.set_duration(run, _sum_seconds(row))
        log_row_inputs(experiment.client, run, row)
    return run


def log_stage_run(experiment: Experiment, stage: PretrainingStage, size: str, seed: int) -> None:
    subject = RunSubject(KEY_TAG, stage.key, stage.corpus)
    # The key determines the result, so a finished run is up to date.
    if experiment.open_run(subject).info.status != "FINISHED":
        params = {"size": size, "seed": seed, "corpus": stage.corpus}
        metrics = stage.model_dump(exclude={"corpus", "files", "key", "device"})
        experiment.log_result(
            subject, RunContent(metrics, params | {"files": ", ".join(stage.files)})
        )
