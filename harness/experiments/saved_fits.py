"""A fit whose model is saved. The levels of a hierarchy share it, if their architecture can."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.artifacts.saved_models import (
    ModelMetadata,
    discard_if_damaged,
    get_fold_directory,
    get_seed_directory,
    read_model_metadata,
    read_state,
    save_model,
)
from harness.core.contract import State
from harness.core.space import Value
from harness.execution.jobs import Job, JobResult
from harness.storage.workspace import Workspace
from harness.systems.system import System
from harness.utils.files import hash_json


def compute_finalist_key(system_fingerprint: str, config: dict[str, Value]) -> str:
    """Return the name of the directory of a configuration's saved models."""
    return hash_json(system_fingerprint, config)


@dataclass(frozen=True, eq=False)
class SavedFit:
    """One final seed of a configuration or, if `system` has a fold, that fold."""

    system: System
    config: dict[str, Value]
    seed: int
    finalist: str
    workspace: Workspace

    @property
    def directory(self) -> Path:
        task, fold = self.system.task.name, self.system.fold
        if fold:
            return get_fold_directory(self.workspace, task, self.finalist, fold.name)
        return get_seed_directory(self.workspace, task, self.finalist, self.seed)

    def has_model(self) -> bool:
        discard_if_damaged(self.directory)
        return self.directory.exists()

    def build_job(self, returns_model: bool = True, **fields: Any) -> Job:
        """Return the job that trains the model, or derives it from another level's."""
        state = self._derive_state()
        return Job.from_system(
            self.system, self.config, self.seed, state=state, returns_model=returns_model, **fields
        )

    def save_result(self, result: JobResult) -> None:
        assert result.state and result.validation is not None, "the job returns its model"
        run = result.run
        source = None if run.epochs else self._find_joint_model()
        if source:
            source_run = read_model_metadata(source).run
            run = run.model_copy(update={"seconds": source_run.seconds})
            run = run.with_hardware(source_run.device, source_run.thread_count)
        metadata = ModelMetadata.from_system(self.system, self.config, self.seed, run, result.state)
        save_model(self.directory, metadata, result.state, result.validation, source)

    def _find_joint_model(self) -> Path | None:
        """Return the directory of this model as another level trained it, on the same rows."""
        system = self.system
        has_own_rows = system.extra_data or (system.fold and not system.fold.partition.is_shared)
        if system.hierarchy is None or has_own_rows:
            return None
        for task in system.hierarchy.tasks:
            level_system = replace(system, task=task)
            finalist = compute_finalist_key(level_system.fingerprint, self.config)
            sibling = replace(self, system=level_system, finalist=finalist)
            if sibling.has_model():
                return sibling.directory
        return None

    def _derive_state(self) -> State | None:
        system, joint_model = self.system, self._find_joint_model()
        if joint_model is None or system.hierarchy is None:
            return None
        level_index = system.hierarchy.get_level_index(system.task)
        return system.architecture.for_level(read_state(joint_model), level_index)
