"""Trains a system's chosen configuration on fresh seeds, and saves the models."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.artifacts.saved_models import read_model_metadata, read_state
from harness.core.space import Value
from harness.execution.jobs import Job, JobResult
from harness.execution.run_groups import RunGroup
from harness.experiments.saved_fits import SavedFit, compute_finalist_key
from harness.results.adjusted_validation import add_adjusted_validation
from harness.results.description import describe_system
from harness.results.records import ResultRecord, SearchSummary, SeedResult, TaskMetadata
from harness.results.rows import LeaderboardRow
from harness.storage.workspace import Workspace
from harness.systems.system import System


@dataclass(frozen=True, eq=False)
class Finalist:
    """A system with the configuration that won its search, or that the user fixed."""

    system: System
    config: dict[str, Value]
    seed_count: int
    workspace: Workspace
    search: SearchSummary | None = None
    search_score: float | None = None
    """See `compute_cross_fitted_score`."""

    @property
    def key(self) -> str:
        return compute_finalist_key(self.system.fingerprint, self.config)

    @property
    def fits(self) -> dict[int, SavedFit]:
        """By seed."""
        return {
            seed: SavedFit(self.system, self.config, seed, self.key, self.workspace)
            for seed in range(1, self.seed_count + 1)
        }

    def build_training_group(self, on_saved: Callable[["Finalist"], None]) -> RunGroup[SavedFit]:
        """Return the jobs for the seeds that have no intact saved model."""
        missing_fits = [fit for fit in self.fits.values() if not fit.has_model()]
        uses_seed = self.system.architecture.uses_seed(self.config)

        def save_result(trained_fit: SavedFit, result: JobResult) -> None:
            for fit in [trained_fit] if uses_seed else missing_fits:
                fit.save_result(result)
            on_saved(self)

        trained_fits = missing_fits if uses_seed else missing_fits[:1]
        return RunGroup(trained_fits, SavedFit.build_job, save_result)

    def build_test_group(self) -> RunGroup[int]:
        """Return the jobs that predict the test texts with the saved models."""

        def build_job(seed: int) -> Job:
            state, texts = read_state(self.fits[seed].directory), self.system.task.test.texts
            return Job.from_system(
                self.system, self.config, seed, state=state, texts=texts, measures_cost=seed == 1
            )

        return RunGroup(self.fits, build_job)

    def build_record(self, metadata: TaskMetadata, test_withheld: bool) -> ResultRecord:
        runs = {seed: read_model_metadata(fit.directory).run for seed, fit in self.fits.items()}
        record = ResultRecord(
            **describe_system(self.system, self.system.name),
            finalist=self.key,
            config=self.config,
            search=self.search,
            seeds=[SeedResult.from_run(seed, run) for seed, run in runs.items()],
            test_withheld=test_withheld,
        )
        row = LeaderboardRow(record, metadata)
        return add_adjusted_validation(row, self.system.task, self.workspace, self.search_score)
