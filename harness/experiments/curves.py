"""Learning curves: each system trained on nested subsets of the labels, and scored on test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.core.contract import Config
from harness.core.space import get_defaults
from harness.datasets.subsets import subsample_task
from harness.execution.executors import open_executor
from harness.execution.jobs import Job
from harness.execution.run_groups import RunGroup, execute_groups
from harness.experiments.options import SweepOptions
from harness.experiments.planning import SweepPlan, resolve_systems
from harness.experiments.publishing import open_results, publish_results, render_on_interruption
from harness.experiments.selection import claim_task
from harness.experiments.test_evaluation import TestEvaluator
from harness.results.description import describe_system
from harness.results.leaderboard import Leaderboard
from harness.results.predictions import Predictions
from harness.results.records import ResultRecord, SeedResult
from harness.storage.workspace import Workspace
from harness.systems.preprocessing import add_preprocessing
from harness.systems.system import System
from harness.utils.console import print_message
from harness.utils.errors import HarnessError, format_truncated_list
from harness.utils.files import hash_json


@dataclass(frozen=True, eq=False)
class CurvePoint:
    system: System
    config: Config
    size: int
    subsampled_systems: dict[int, System]
    """For each seed, the system with that seed's subset of the labels."""

    @property
    def key(self) -> str:
        return hash_json(self.system.fingerprint, self.config, self.size)

    @property
    def name(self) -> str:
        """The system's name, followed by each setting that is not its default."""
        defaults = get_defaults(add_preprocessing(self.system.space, self.config))
        changed = [f"{key}={value}" for key, value in self.config.items() if value != defaults[key]]
        return " ".join([self.system.name, *changed])

    def find_record(self, evaluator: TestEvaluator) -> ResultRecord | None:
        """Return a stored result of this point on the current test set, with enough seeds."""
        for record in evaluator.store.read_records():
            is_complete = len(record.seeds) >= len(self.subsampled_systems)
            if record.finalist == self.key and is_complete and evaluator.is_tested(record):
                return record
        return None

    def build_job(self, seed: int) -> Job:
        texts = self.system.task.test.texts
        return Job.from_system(self.subsampled_systems[seed], self.config, seed, texts=texts)

    def build_record(self, group: RunGroup[int]) -> ResultRecord:
        return ResultRecord(
            **describe_system(self.system, self.name),
            finalist=self.key,
            config=dict(self.config),
            size=self.size,
            seeds=[SeedResult.from_run(seed, result.run) for seed, result in group.results.items()],
        )


def run_curves(
    task: str, sizes: Sequence[int], options: SweepOptions, workspace: Workspace
) -> Leaderboard:
    """Train the points that are not stored, publish, and return a leaderboard of just these."""
    with claim_task(task, workspace):
        [plan] = resolve_systems([task], options, workspace)
        plan.check_all_loaded()
        if not plan.task.test.is_labelled:
            raise HarnessError(f"A curve is scored on test, and task {task} has no test labels.")
        assert options.seeds
        points = _list_points(plan, sizes, options.seeds)
        evaluator = open_results(plan.task, workspace)
        if evaluator.metadata.test_leakage:
            raise HarnessError(f"A curve is scored on test. {evaluator.metadata.test_leakage}")
        missing = [point for point in points if not point.find_record(evaluator)]
        errors = _train_points(missing, evaluator, options, workspace)
        leaderboard = publish_results(task, workspace)
    for point, error in errors.items():
        raise HarnessError(f"{point.name} failed on {point.size} labels: {error}")
    records = [record for point in points if (record := point.find_record(evaluator))]
    if hidden := {record.system for record in records if record not in leaderboard.records}:
        names = format_truncated_list(sorted(hidden))
        print_message(f"The page keeps earlier curves, of more seeds, for {names}.")
    return Leaderboard(leaderboard.task, records)


def _list_points(plan: SweepPlan, sizes: Sequence[int], seed_count: int) -> list[CurvePoint]:
    points = []
    for size in sorted(set(sizes)):
        subsets = {seed: subsample_task(plan.task, size, seed) for seed in range(1, seed_count + 1)}
        for system, config in plan.search_configs.items():
            systems = {seed: replace(system, task=subset) for seed, subset in subsets.items()}
            points.append(CurvePoint(system, config.initial_config, size, systems))
    return points


def _train_points(
    points: list[CurvePoint], evaluator: TestEvaluator, options: SweepOptions, workspace: Workspace
) -> dict[CurvePoint, str]:
    groups = {point: RunGroup(point.subsampled_systems, point.build_job) for point in points}

    def save_record(point: CurvePoint) -> None:
        probabilities = groups[point].list_probabilities()
        predictions = Predictions.from_probabilities(evaluator.task, probabilities)
        evaluator.save_record(point.build_record(groups[point]), predictions)
        print_message(f"{point.name}: {point.size:,} labels done.")

    systems = [system for point in points for system in point.subsampled_systems.values()]
    with (
        render_on_interruption(workspace),
        open_executor(
            systems, workspace, options.workers, options.cluster, options.device, len(systems)
        ) as executor,
    ):
        return execute_groups(groups, executor, save_record)
