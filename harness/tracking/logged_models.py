"""Logs a finalist's model as an MLflow logged model, whose files never change.

`runs:/RUN/model` resolves to a run's `model` directory, or else to its logged model of that name.
The local store has both, since it keeps equal weights once, and so the logged model can have its
system's name. A server gets a single copy, as the logged model named `model`.
"""

import re

from mlflow import MlflowException
from mlflow.entities import LoggedModel, LoggedModelOutput, LoggedModelStatus, Metric, Run

from harness.artifacts.bundles import write_bundle
from harness.artifacts.loading import MLFLOW_MODEL_FILE
from harness.artifacts.saved_models import METADATA_FILE, read_model_metadata
from harness.results.finalists import get_best_model_directory, has_models
from harness.results.rows import LeaderboardRow
from harness.tracking.descriptions import render_model_description
from harness.tracking.experiment import DESCRIPTION_TAG, MODEL_TAG, RECOMMENDED_TAG, Experiment
from harness.tracking.model_files import write_mlflow_files
from harness.tracking.store import Store
from harness.utils.files import link_or_copy
from harness.utils.temporary import create_temporary_directory

_RUN_MODEL_NAME = "model"
_SHARED_METRICS = re.compile(r"(val|cv|test)_(score|f1)|selection_score")


def log_model(experiment: Experiment, run: Run, row: LeaderboardRow) -> None:
    """Log whatever is missing of `row`'s model. A model that a user deleted is skipped."""
    if row.record.is_imported:
        return
    store = experiment.store
    try:
        model_id = run.data.tags.get(MODEL_TAG)
        model = store.client.get_logged_model(model_id) if model_id else None
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return
        raise
    if model is None or _list_missing_locations(store, run, model):
        if not has_models(row.record, row.task.name, store.workspace):
            return
        source = get_best_model_directory(row.record, row.task, store.workspace)
        with create_temporary_directory(store.workspace.private_directory) as temporary_directory:
            directory = temporary_directory / _RUN_MODEL_NAME
            write_bundle(source, directory, store.workspace, link_or_copy)
            seed = read_model_metadata(source).seed
            model = model or _create_model(experiment, run, row, seed)
            signature = write_mlflow_files(directory, run.info.run_id, model.model_id)
            if DESCRIPTION_TAG not in model.tags:
                description = render_model_description(row, seed, signature, model.model_id)
                store.client.set_logged_model_tags(model.model_id, {DESCRIPTION_TAG: description})
            for location in _list_missing_locations(store, run, model):
                store.log_model_files(directory, location)
    if model.status != LoggedModelStatus.READY:
        store.client.finalize_logged_model(model.model_id, LoggedModelStatus.READY)
    _log_metrics(store, run, model)


def _list_missing_locations(store: Store, run: Run, model: LoggedModel) -> list[str]:
    locations = [model.artifact_location]
    if model.name != _RUN_MODEL_NAME:
        locations.insert(0, f"{run.info.artifact_uri}/{_RUN_MODEL_NAME}")
    expected = {MLFLOW_MODEL_FILE, METADATA_FILE}
    return [location for location in locations if not expected <= store.list_files(location)]


def _create_model(experiment: Experiment, run: Run, row: LeaderboardRow, seed: int) -> LoggedModel:
    record = row.record
    run_id = run.info.run_id
    tags = {"system": record.system, "task": row.task.name, "metric": row.task.metric}
    tags["current"] = run.data.tags.get("current", "true")
    if RECOMMENDED_TAG in run.data.tags:
        tags[RECOMMENDED_TAG] = "true"
    # MLflow refuses these characters in a name.
    name = re.sub(r"""[/:.%"']""", "-", record.system)
    params = run.data.params | {"seed": str(seed)}
    model = experiment.client.create_logged_model(
        experiment.id, name if experiment.store.artifacts else _RUN_MODEL_NAME, run_id, tags, params
    )
    experiment.client.set_tag(run_id, MODEL_TAG, model.model_id)
    experiment.client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
    return model


def _log_metrics(store: Store, run: Run, model: LoggedModel) -> None:
    """Link the run's scores to `model`. With their own timestamps, the run gets no second point."""
    logged = {(metric.key, metric.timestamp) for metric in model.metrics or ()}
    run = store.client.get_run(run.info.run_id)
    assert run.inputs
    datasets = {item.tags[0].value: item.dataset for item in run.inputs.dataset_inputs if item.tags}
    metrics = []
    for metric in run.data.to_proto().metrics:
        if _SHARED_METRICS.fullmatch(metric.key) and (metric.key, metric.timestamp) not in logged:
            dataset = datasets["testing" if metric.key.startswith("test") else "training"]
            values = metric.key, metric.value, metric.timestamp, metric.step
            metrics.append(Metric(*values, model.model_id, dataset.name, dataset.digest))
    store.client.log_batch(run.info.run_id, metrics)
