"""Retrains a saved model on the training and validation data together."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from harness.artifacts.loading import load_plugin
from harness.artifacts.saved_models import list_member_directories, read_model_metadata
from harness.core.metrics import Array
from harness.datasets.task import Task
from harness.execution.executors import open_executor
from harness.execution.jobs import Job
from harness.execution.run_groups import RunGroup, execute_groups
from harness.storage.workspace import Workspace
from harness.systems.system import System
from harness.utils.console import print_message
from harness.utils.errors import HarnessError


def refit_and_predict(directory: Path, task: Task, epoch_count: int, workspace: Workspace) -> Array:
    """Return the refitted model's probabilities for the test texts.

    A single model trains for `epoch_count` epochs. Each member of an ensemble trains for its own
    best epoch, and tuned thresholds are kept.
    """
    systems = {path: _restore_system(path, task, workspace) for path in _iter_trained(directory)}

    def build_job(path: Path) -> Job:
        metadata, system = read_model_metadata(path), systems[path]
        print_message(f"Refitting {metadata.system}, seed {metadata.seed}.")
        epochs = epoch_count if path == directory else metadata.run.best_epoch
        config = dict(metadata.config)
        if epochs and system.architecture.epochs_parameter in config:
            config[system.architecture.epochs_parameter] = epochs
        return Job.from_system(
            system, config, metadata.seed, is_refit=True, texts=task.submission_items.texts
        )

    group = RunGroup(systems, build_job)
    with open_executor(list(systems.values()), workspace, job_count=len(systems)) as executor:
        if execute_groups({directory: group}, executor):
            raise HarnessError(f"Refitting failed: {group.error}")
    return _combine_members(directory, dict(zip(systems, group.list_probabilities(), strict=True)))


def _iter_trained(directory: Path) -> Iterator[Path]:
    members = list_member_directories(directory)
    if not members:
        yield directory
    for member in members:
        yield from _iter_trained(member)


def _restore_system(directory: Path, task: Task, workspace: Workspace) -> System:
    metadata = read_model_metadata(directory)
    plugin = load_plugin(metadata, workspace)
    is_joint = metadata.hierarchy is not None
    system = System.from_references(
        task, plugin, metadata.references, is_joint, workspace, metadata.variant
    )
    return replace(system, tokenizer_version=metadata.tokenizer_version)


def _combine_members(directory: Path, probabilities: Mapping[Path, Array]) -> Array:
    metadata = read_model_metadata(directory)
    if metadata.blend is None:
        return probabilities[directory]
    outputs = [_combine_members(path, probabilities) for path in list_member_directories(directory)]
    return metadata.blend.combine_probabilities(outputs, metadata.target_type)
