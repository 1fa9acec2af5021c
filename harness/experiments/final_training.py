"""Trains a system's chosen configuration on fresh seeds, and saves the models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from harness.artifacts.saved_models import (
    ModelMetadata,
    discard_if_damaged,
    get_seed_directory,
    read_model_metadata,
    read_state,
    save_model,
)
from harness.core.contract import State
from harness.core.space import Value
from harness.execution.jobs import Job, JobResult
from harness.execution.run_groups import RunGroup
from harness.results.description import describe_system
from harness.results.records import ResultRecord, SearchSummary, SeedResult
from harness.storage.workspace import Workspace
from harness.systems.system import System
from harness.utils.files import hash_json


@dataclass(frozen=True, eq=False)
class Finalist:
    """A system with the configuration that won its search, or that the user fixed."""

    system: System
    config: dict[str, Value]
    search: SearchSummary | None
    seed_count: int
    workspace: Workspace

    @property
    def key(self) -> str:
        """Names the directory of its saved models."""
        return hash_json(self.system.fingerprint, self.config)

    @property
    def seeds(self) -> range:
        return range(1, self.seed_count + 1)

    def get_directory(self, seed: int) -> Path:
        return get_seed_directory(self.workspace, self.system.task.name, self.key, seed)

    def build_training_group(self, on_saved: Callable[["Finalist"], None]) -> RunGroup[int]:
        """Return the jobs for the seeds that have no intact saved model."""
        missing_seeds = [seed for seed in self.seeds if not self._has_model(seed)]
        uses_seed = self.system.architecture.uses_seed(self.config)

        def save_result(trained_seed: int, result: JobResult) -> None:
            for seed in [trained_seed] if uses_seed else missing_seeds:
                self._save_model(seed, result)
            on_saved(self)

        trained_seeds = missing_seeds if uses_seed else missing_seeds[:1]
        return RunGroup(trained_seeds, self._build_training_job, save_result)

    def build_test_group(self) -> RunGroup[int]:
        """Return the jobs that predict the test texts with the saved models."""

        def build_job(seed: int) -> Job:
            state, texts = read_state(self.get_directory(seed)), self.system.task.test.texts
            return Job.from_system(
                self.system, self.config, seed, state=state, texts=texts, measures_cost=seed == 1
            )

        return RunGroup(self.seeds, build_job)

    def build_record(self, test_withheld: bool) -> ResultRecord:
        runs = {seed: read_model_metadata(self.get_directory(seed)).run for seed in self.seeds}
        return ResultRecord(
            **describe_system(self.system, self.system.name),
            finalist=self.key,
            config=self.config,
            search=self.search,
            seeds=[SeedResult.from_run(seed, run) for seed, run in runs.items()],
            test_withheld=test_withheld,
        )

    def _has_model(self, seed: int) -> bool:
        discard_if_damaged(self.get_directory(seed))
        return self.get_directory(seed).exists()

    def _build_training_job(self, seed: int) -> Job:
        state = self._derive_state(self._find_joint_model(seed))
        return Job.from_system(self.system, self.config, seed, state=state, returns_model=True)

    def _find_joint_model(self, seed: int) -> Path | None:
        """Return the directory of this model as another level of the hierarchy trained it."""
        if self.system.hierarchy is None or self.system.extra_data:  # those rows are this level's
            return None
        for task in self.system.hierarchy.tasks:
            sibling = replace(self, system=replace(self.system, task=task))
            if sibling._has_model(seed):
                return sibling.get_directory(seed)
        return None

    def _derive_state(self, joint_model: Path | None) -> State | None:
        system = self.system
        if joint_model is None or system.hierarchy is None:
            return None
        level_index = system.hierarchy.get_level_index(system.task)
        return system.architecture.for_level(read_state(joint_model), level_index)

    def _save_model(self, seed: int, result: JobResult) -> None:
        assert result.state and result.validation is not None, "the job returns its model"
        run = result.run
        source = None if run.epochs else self._find_joint_model(seed)
        if source:
            source_run = read_model_metadata(source).run
            run = run.model_copy(update={"seconds": source_run.seconds})
            run = run.with_hardware(source_run.device, source_run.thread_count)
        metadata = ModelMetadata.from_system(self.system, self.config, seed, run, result.state)
        save_model(self.get_directory(seed), metadata, result.state, result.validation, source)
