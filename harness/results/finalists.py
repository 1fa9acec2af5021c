"""Locates a record's saved models."""

from pathlib import Path

from harness.artifacts.saved_models import get_seed_directory, read_model_metadata
from harness.results.records import ResultRecord, TaskMetadata
from harness.storage.workspace import Workspace


def list_model_directories(record: ResultRecord, task: str, workspace: Workspace) -> list[Path]:
    seeds = (result.seed for result in record.seeds)
    return [get_seed_directory(workspace, task, str(record.finalist), seed) for seed in seeds]


def has_models(record: ResultRecord, task: str, workspace: Workspace) -> bool:
    """A fresh clone has records but no models, and other hardware may train different ones."""
    directories = list_model_directories(record, task, workspace)
    if not (directories and all(directory.exists() for directory in directories)):
        return False
    evaluation = read_model_metadata(directories[0]).run.evaluation
    return evaluation is not None and evaluation.identity == record.seeds[0].validation.identity


def get_best_model_directory(
    record: ResultRecord, task: TaskMetadata, workspace: Workspace
) -> Path:
    """Return the directory of the seed with the best validation score."""
    best = max(record.seeds, key=lambda seed: task.compute_signed_score(seed.validation))
    return get_seed_directory(workspace, task.name, str(record.finalist), best.seed)
