"""Logs a run's data sets by name and fingerprint. No text or label leaves the workspace."""

import json

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Run

from harness.results.rows import LeaderboardRow


def build_training_input(task: str, fingerprint: str) -> DatasetInput:
    """The fingerprint covers the training and validation splits."""
    return _build_input(task, task, fingerprint, "training")


def log_row_inputs(client: MlflowClient, run: Run, row: LeaderboardRow) -> None:
    task = row.task
    inputs = [build_training_input(task.name, str(row.record.data))]
    if row.test:
        inputs.append(_build_input(task.name, f"{task.name} test", str(task.test), "testing"))
    log_missing_inputs(client, run, inputs)


def log_missing_inputs(client: MlflowClient, run: Run, inputs: list[DatasetInput]) -> None:
    logged = {item.dataset.name for item in run.inputs.dataset_inputs} if run.inputs else set()
    if missing := [item for item in inputs if item.dataset.name not in logged]:
        client.log_inputs(run.info.run_id, missing)


def _build_input(task: str, name: str, fingerprint: str, context: str) -> DatasetInput:
    dataset = Dataset(name, fingerprint, "code", json.dumps({"tags": {"task": task}}))
    return DatasetInput(dataset, [InputTag("mlflow.data.context", context)])
