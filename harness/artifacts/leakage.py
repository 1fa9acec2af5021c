"""Keeps a saved model from being tested on texts that it was trained on."""

from pathlib import Path

from harness.artifacts.saved_models import iter_trained_metadata
from harness.datasets.extra_data import ExtraDataReference, count_held_out_rows, restore_extra_data
from harness.datasets.hierarchy import load_hierarchy
from harness.datasets.task import Task
from harness.storage.workspace import Workspace
from harness.systems.providers import PROVIDERS
from harness.utils.errors import HarnessError


def check_no_leakage(directory: Path, task: Task, workspace: Workspace) -> None:
    """Refuse a model or ensemble whose other training data has texts that are now held out."""
    models = list(iter_trained_metadata(directory))
    for reference in {reference for model in models for reference in model.references}:
        PROVIDERS[reference.kind](workspace).check_no_leakage(reference, task)
    extra_systems = {model.variant.extra_data: model.system for model in models}
    for extra_reference, system in extra_systems.items():
        if extra_reference:
            _check_extra_data(extra_reference, system, task, workspace)
    joint_models = [model for model in models if model.hierarchy]
    fingerprint = load_hierarchy(task.name, workspace).fingerprint if joint_models else None
    for model in joint_models:
        if model.hierarchy != fingerprint:
            raise HarnessError(
                f"The levels that {model.system} was trained on have changed, or a test set now "
                "holds some of their texts. Sweep it again, with --replace."
            )


def _check_extra_data(
    reference: ExtraDataReference, system: str, task: Task, workspace: Workspace
) -> None:
    extra_data = restore_extra_data(reference, task, workspace)
    if count := count_held_out_rows(extra_data, task, workspace):
        raise HarnessError(
            f"{system} was trained on extra rows, and a test set now holds the texts of {count:,}. "
            "Sweep it again, with --replace, which removes those rows."
        )
