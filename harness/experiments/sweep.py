"""The sweep: search, train the final models, evaluate them on test, cross-validate, publish."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

from harness.execution.dispatch import Executor
from harness.execution.executors import open_executor
from harness.execution.local import prestart_workers
from harness.execution.run_groups import execute_groups
from harness.experiments.cross_validation import (
    CrossValidation,
    count_seeds,
    is_cross_validated,
    list_fold_systems,
    plan_folds,
    run_cross_validations,
)
from harness.experiments.final_training import Finalist
from harness.experiments.options import SweepOptions
from harness.experiments.planning import SweepPlan, resolve_systems
from harness.experiments.progress import SweepProgress, print_plan, print_row_name
from harness.experiments.publishing import open_results, publish_results, render_on_interruption
from harness.experiments.selection import claim_task, find_plugins
from harness.experiments.variants import print_extra_data, print_missing_baselines
from harness.results.leaderboard import Leaderboard
from harness.results.predictions import Predictions
from harness.results.records import ResultRecord
from harness.search.cross_fitting import compute_cross_fitted_score
from harness.search.scheduler import run_searches
from harness.search.search import HyperparameterSearch, build_study_info
from harness.search.study import StudyStore, Trial
from harness.storage.workspace import Workspace
from harness.systems.variants import Variant
from harness.tracking.tracker import Tracker
from harness.utils.console import print_message, print_warning
from harness.utils.errors import HarnessError
from harness.utils.names import to_name_list


@dataclass(frozen=True)
class SweepResult:
    leaderboard: Leaderboard
    errors: dict[str, str]
    """The cause of each system's failure, by its name."""


def run_sweeps(
    tasks: Sequence[str], options: SweepOptions, workspace: Workspace
) -> list[SweepResult]:
    """Sweep each task in turn. They share `options.timeout` equally."""
    start_time = time.monotonic()
    with ExitStack() as stack:
        for task in tasks:
            stack.enter_context(claim_task(task, workspace))
        if not options.cluster:
            plugins = find_plugins(to_name_list(options.arch), workspace)
            stack.enter_context(prestart_workers(plugins, options.workers))
        plans = resolve_systems(tasks, options, workspace)
        results = []
        for number, plan in enumerate(plans, start=1):
            deadline = options.timeout and start_time + options.timeout * number / len(plans)
            results.append(SweepRunner(plan, options, workspace).run_sweep(deadline))
    return results


class SweepRunner:
    """Runs one task's sweep and makes all its writes. The caller has claimed the task."""

    def __init__(self, plan: SweepPlan, options: SweepOptions, workspace: Workspace) -> None:
        self._plan = plan
        self._options = options
        self._workspace = workspace
        self._evaluator = open_results(plan.task, workspace)
        self._tracker = Tracker(workspace, plan.task.name)
        self._searches = self._open_searches() if options.search else []
        self._folds = plan_folds(plan.task, options, workspace)
        self._cross_validated = [
            system for system in plan.systems if self._folds and is_cross_validated(system, options)
        ]
        self._seed_counts = {system: count_seeds(system, options) for system in plan.systems}
        run_counts = self._seed_counts | {
            system: self._seed_counts[system] + len(self._folds) for system in self._cross_validated
        }
        self._progress = SweepProgress(plan.systems, self._searches, run_counts)
        self._errors: dict[str, str] = {}

    def run_sweep(self, deadline: float | None) -> SweepResult:
        print_plan(self._plan, self._searches)
        self._save_extra_data()
        with (
            render_on_interruption(self._workspace),
            self._tracker.log_in_background(),
            self._open_executor() as executor,
            self._progress,
        ):
            finalists = self._search_configs(executor, deadline)
            finalists = self._train_final_models(finalists, executor)
            metadata, test_withheld = self._evaluator.metadata, not self._options.test
            records = {item: item.build_record(metadata, test_withheld) for item in finalists}
            successors = self._cross_validate_successors(records, executor)
            records = self._evaluate_on_test(records | successors, executor)
            others = {key: record for key, record in records.items() if key not in successors}
            self._errors |= run_cross_validations(
                list(self._plan_cross_validations(others)), executor, self._progress
            )
        leaderboard = publish_results(self._plan.task.name, self._workspace, self._tracker)
        self._report_outcome(leaderboard, list(records.values()))
        return SweepResult(leaderboard, self._plan.load_errors | self._errors)

    def _save_extra_data(self) -> None:
        if extra_data := self._plan.systems[0].extra_data:
            extra_data.save_copy(self._plan.task.name, self._workspace)
            print_extra_data(extra_data, self._plan.task, self._folds)

    def _open_executor(self) -> AbstractContextManager[Executor]:
        options = self._options
        systems = [*self._plan.systems, *list_fold_systems(self._cross_validated, self._folds)]
        job_count = max(
            sum(search.trial_budget for search in self._searches),
            sum(self._seed_counts.values()),
            len(self._cross_validated) * len(self._folds),
        )
        return open_executor(
            systems, self._workspace, options.workers, options.cluster, options.device, job_count
        )

    def _open_searches(self) -> list[HyperparameterSearch]:
        store = StudyStore(self._workspace.get_task_directory(self._plan.task.name))
        return [
            HyperparameterSearch(
                system,
                config,
                store.open_study(build_study_info(system, config)),
                self._options.trials,
                self._on_trial,
            )
            for system, config in self._plan.search_configs.items()
        ]

    def _on_trial(self, search: HyperparameterSearch, trial: Trial) -> None:
        self._progress.on_trial(search, trial)
        self._tracker.notify_trial(search.study)

    def _search_configs(self, executor: Executor, deadline: float | None) -> list[Finalist]:
        seed_counts, workspace = self._seed_counts, self._workspace
        if not self._options.search:
            return [
                Finalist(system, dict(config.initial_config), seed_counts[system], workspace)
                for system, config in self._plan.search_configs.items()
            ]
        directory = workspace.get_task_directory(self._plan.task.name)
        final_run_count = max(seed_counts.values()) + len(self._folds)
        run_searches(self._searches, executor, directory, deadline, final_run_count)
        finalists = []
        for search in self._searches:
            if search.best_trial is None:
                cause = search.study.trials[-1].run.error
                self._errors[search.system.name] = f"every trial failed, the last with {cause}"
            elif seed_count := seed_counts[search.system]:
                finalist = Finalist(
                    search.system,
                    search.best_trial.config,
                    seed_count,
                    workspace,
                    search.summarize_trials(),
                    compute_cross_fitted_score([trial.run for trial in search.study.trials]),
                )
                finalists.append(finalist)
        return finalists

    def _train_final_models(self, finalists: list[Finalist], executor: Executor) -> list[Finalist]:
        """Return the finalists whose seeds all succeeded."""

        def on_saved(finalist: Finalist) -> None:
            self._progress.on_run(finalist.system, "seeds")

        groups = {finalist: finalist.build_training_group(on_saved) for finalist in finalists}
        for finalist, group in groups.items():
            self._progress.start_stage(finalist.system, finalist.seed_count, len(group.keys))
        errors = execute_groups(groups, executor)
        for finalist, error in errors.items():
            self._errors[finalist.system.name] = f"a seed of its best configuration failed: {error}"
        return [finalist for finalist in finalists if finalist not in errors]

    def _cross_validate_successors(
        self, records: dict[Finalist, ResultRecord], executor: Executor
    ) -> dict[Finalist, ResultRecord]:
        """Return the new records of systems that had folds, with theirs.

        Saved without folds, such a record would leave its system without any after an interruption.
        """
        stored = self._evaluator.store.read_records()
        names = {record.system for record in stored if record.cross_validations}
        keys = {record.finalist for record in stored}
        items = self._plan_cross_validations(
            {f: r for f, r in records.items() if r.system in names and r.finalist not in keys}
        )
        successors = {finalist: item.record for item, finalist in items.items()}

        def add_folds(item: CrossValidation) -> None:
            successors[items[item]] = item.build_record()

        self._errors |= run_cross_validations(list(items), executor, self._progress, add_folds)
        return successors

    def _evaluate_on_test(
        self, untested: dict[Finalist, ResultRecord], executor: Executor
    ) -> dict[Finalist, ResultRecord]:
        """Save each finalist's record, scored on test if it may be, unless one is stored."""
        evaluator, replace = self._evaluator, self._options.replace
        records, groups = {}, {}
        for finalist, record in untested.items():
            if stored := None if replace else evaluator.find_equivalent_record(record):
                records[finalist] = self._update_baseline(stored, record.variant)
            elif evaluator.can_test(record):
                records[finalist], groups[finalist] = record, finalist.build_test_group()
            else:
                records[finalist] = evaluator.save_record(record, None, replace)

        def save_record(finalist: Finalist) -> None:
            print_message(f"Scoring {finalist.system.name} on the test set.")
            probabilities = groups[finalist].list_probabilities()
            predictions = Predictions.from_probabilities(self._plan.task, probabilities)
            record = records[finalist].model_copy(
                update={"inference": groups[finalist].results[1].cost}
            )
            records[finalist] = evaluator.save_record(record, predictions, replace)

        for finalist, error in execute_groups(groups, executor, save_record).items():
            self._errors[finalist.system.name] = f"its saved model failed: {error}"
            del records[finalist]
        return records

    def _update_baseline(self, stored: ResultRecord, variant: Variant) -> ResultRecord:
        """An ablation that is repeated with another first value trains nothing again."""
        if stored.variant == variant or not (variant.ablation and variant.ablation.baseline):
            return stored
        return self._evaluator.save_record(stored.model_copy(update={"variant": variant}), None)

    def _plan_cross_validations(
        self, records: dict[Finalist, ResultRecord]
    ) -> dict[CrossValidation, Finalist]:
        return {
            CrossValidation(finalist.system, record, self._folds, self._workspace): finalist
            for finalist, record in records.items()
            if finalist.system in self._cross_validated
        }

    def _report_outcome(self, leaderboard: Leaderboard, records: list[ResultRecord]) -> None:
        messages = [f"{name}: {cause}" for name, cause in self._errors.items()]
        if not records and len(messages) == len(self._plan.systems):
            raise HarnessError("\n  ".join(["No system could be trained.", *messages]))
        for message in messages:
            print_warning(f"Incomplete result for {message}")
        if leaderboard.task.test_leakage:
            print_warning(leaderboard.task.test_leakage)
        for record in records:
            print_row_name(record, leaderboard)
        print_missing_baselines(records, leaderboard)
