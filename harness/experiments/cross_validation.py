"""Cross-validates the configurations of stored records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from harness.artifacts.loading import load_plugin
from harness.artifacts.saved_models import read_model_metadata
from harness.core.resources import Reference, VectorsReference
from harness.datasets.folds import DEFAULT_FOLD_COUNT, Fold, make_task_folds
from harness.datasets.task import Task
from harness.execution.dispatch import Executor
from harness.execution.executors import open_executor
from harness.execution.jobs import Job, JobResult
from harness.execution.run_groups import RunGroup, execute_groups
from harness.experiments.model_selection import load_training_task
from harness.experiments.options import SweepOptions
from harness.experiments.progress import SweepProgress
from harness.experiments.publishing import (
    open_results,
    publish_results,
    refresh_results,
    render_on_interruption,
)
from harness.experiments.saved_fits import SavedFit, compute_finalist_key
from harness.experiments.selection import claim_task
from harness.results.finalists import has_models, list_model_directories
from harness.results.leaderboard import Leaderboard, read_leaderboard
from harness.results.out_of_fold import OutOfFoldStore
from harness.results.records import ResultRecord
from harness.results.rows import LeaderboardRow
from harness.results.store import ResultStore
from harness.storage import registry
from harness.storage.workspace import Workspace
from harness.systems.plugins import Plugin
from harness.systems.system import System
from harness.utils.console import print_message, print_warning
from harness.utils.errors import HarnessError

DEFAULT_SEED_COUNT = 5
FIRST_FOLD_SEED = 1001
"""Each fold has its own seed, distinct from those of the final models."""


def plan_folds(task: Task, options: SweepOptions, workspace: Workspace) -> Sequence[Fold]:
    """Return the folds that `options` request, or as many as the task is large enough for."""
    fold_count = _read_fold_count(task, workspace) if options.folds is None else options.folds
    if fold_count == 0 or options.seeds == 0:
        return []
    folds = make_task_folds(task, fold_count, options.repeats, workspace)
    actual_count = folds[0].partition.fold_count if folds else 0
    if actual_count < fold_count:
        print_message(f"Task {task.name} has enough distinct texts for {actual_count} folds.")
    return folds


def _read_fold_count(task: Task, workspace: Workspace) -> int:
    """Return the number that most of the task's rows have, so that new scores are paired."""
    store = ResultStore(workspace, task.name)
    metadata = store.read_task_metadata()
    fold_count = Leaderboard(metadata, store.read_records()).fold_count if metadata else None
    return fold_count or DEFAULT_FOLD_COUNT


def is_cross_validated(system: System, options: SweepOptions) -> bool:
    architecture = system.architecture
    is_requested = options.folds is not None or options.repeats > 1
    replaces_seeds = architecture.folds_replace_seeds and options.seeds is None
    return is_requested or replaces_seeds or architecture.cross_validates_by_default


def count_seeds(system: System, options: SweepOptions) -> int:
    if options.seeds is not None:
        return options.seeds
    has_folds_instead = system.architecture.folds_replace_seeds and options.folds != 0
    return 1 if has_folds_instead else DEFAULT_SEED_COUNT


def list_fold_systems(systems: Sequence[System], folds: Sequence[Fold]) -> list[System]:
    """Return what an executor must be opened for, to run `systems` on `folds`."""
    return [replace(system, fold=fold) for system in systems for fold in folds]


@dataclass(eq=False)
class CrossValidation:
    """One record's folds. Each is stored as it finishes, so an interrupted run resumes."""

    system: System
    record: ResultRecord
    folds: Sequence[Fold]
    workspace: Workspace

    @property
    def store(self) -> OutOfFoldStore:
        return OutOfFoldStore(self.record, self.system.task, self.workspace)

    def build_job(self, fold: Fold) -> Job:
        """The model stops early on the validation split. Only the fold's texts are sent."""
        texts = [self.system.task.train.texts[row] for row in fold.rows]
        measures_cost = fold.number == 0 and self.record.inference is None
        return self._get_fit(fold).build_job(
            texts=texts, measures_cost=measures_cost, returns_model=fold.keeps_model
        )

    def build_group(self, on_fold: Callable[[System], None]) -> RunGroup[Fold]:
        def save_fold(fold: Fold, result: JobResult) -> None:
            assert result.probabilities is not None
            if fold.keeps_model and not self._get_fit(fold).has_model():
                self._get_fit(fold).save_result(result)
            self.store.save_fold(fold, result.probabilities)
            if result.cost:
                self.record = self.record.model_copy(update={"inference": result.cost})
            on_fold(self.system)

        missing = [fold for fold in self.folds if not self.store.has_fold(fold)]
        return RunGroup(missing, self.build_job, save_fold)

    def build_record(self) -> ResultRecord:
        predictions = self.store.read_folds(self.folds)
        assert predictions, "every fold has finished"
        return self.record.with_cross_validation(predictions.evaluate_folds())

    def save_record(self) -> None:
        if (record := self.build_record()) != self.record:
            ResultStore(self.workspace, self.system.task.name).save_record(record)

    def _get_fit(self, fold: Fold) -> SavedFit:
        system, seed = replace(self.system, fold=fold), FIRST_FOLD_SEED + fold.number
        return SavedFit(system, self.record.config, seed, str(self.record.finalist), self.workspace)


def run_cross_validations(
    items: Sequence[CrossValidation],
    executor: Executor,
    progress: SweepProgress,
    on_success: Callable[[CrossValidation], None] = CrossValidation.save_record,
) -> dict[str, str]:
    """Train the missing folds, and pass each finished item on. Return errors by system."""
    groups = {item: item.build_group(lambda s: progress.on_run(s, "folds")) for item in items}
    for item, group in groups.items():
        progress.start_stage(item.system, len(item.folds), len(group.keys))
        if group.keys and item.system.architecture.uses_language_model:
            print_warning(
                f"If the language model of {item.record.system} was pretrained on this task, it "
                "has seen each fold's texts without their labels."
            )
    errors = execute_groups(groups, executor, on_success)
    return {item.record.system: f"a fold failed: {error}" for item, error in errors.items()}


def cross_validate_rows(
    task_name: str, names: Sequence[str], options: SweepOptions, workspace: Workspace
) -> tuple[Leaderboard, dict[str, str]]:
    """Add folds to the rows called `names`, or to all that have or get them by default."""
    with claim_task(task_name, workspace):
        refresh_results(task_name, workspace)
        rows = _select_rows(read_leaderboard(workspace, task_name), names, options, workspace)
        task = load_training_task(rows[0], workspace)
        open_results(task, workspace)
        folds = plan_folds(task, options, workspace)
        if not folds:
            raise HarnessError(f"Task {task_name} is too small to cross-validate.")
        items, errors = _restore_rows(rows, task, folds, workspace)
        systems = [item.system for item in items]
        fold_systems = list_fold_systems(systems, folds)
        with (
            render_on_interruption(workspace),
            open_executor(
                fold_systems,
                workspace,
                options.workers,
                options.cluster,
                options.device,
                len(fold_systems),
            ) as executor,
            SweepProgress(systems, [], dict.fromkeys(systems, len(folds))) as progress,
        ):
            errors |= run_cross_validations(items, executor, progress)
        for name, error in errors.items():
            print_warning(f"No cross-validation for {name}: {error}")
        return publish_results(task_name, workspace), errors


def _restore_rows(
    rows: Sequence[LeaderboardRow], task: Task, folds: Sequence[Fold], workspace: Workspace
) -> tuple[list[CrossValidation], dict[str, str]]:
    """Return the rows that can be trained as they were, at least one, and the others' errors."""
    items, errors = [], {}
    for row in rows:
        try:
            system = _restore_system(row.record, task, workspace)
            items.append(CrossValidation(system, row.record, folds, workspace))
        except HarnessError as error:
            errors[row.name] = str(error)
    if not items:
        raise HarnessError("\n".join(errors.values()))
    return items, errors


def _select_rows(
    leaderboard: Leaderboard, names: Sequence[str], options: SweepOptions, workspace: Workspace
) -> list[LeaderboardRow]:
    rows = list(dict.fromkeys(map(leaderboard.get_row, names)))
    for row in rows:
        if row.record.kind != "system":
            raise HarnessError(
                f"{row.name} is not a trained system. For an ensemble or thresholds, "
                "cross-validate its members, then repeat the command that made it."
            )
    rows = rows or [
        row
        for row in leaderboard.rows
        if row.record.kind == "system" and (row.cv or _has_folds_by_default(row, workspace))
    ]
    if not rows:
        raise HarnessError(f"Task {leaderboard.task.name} has no system to cross-validate.")
    return rows


def _has_folds_by_default(row: LeaderboardRow, workspace: Workspace) -> bool:
    plugin = _read_plugin(row.record, row.task.name, workspace)
    return plugin.load_architecture().cross_validates_by_default


def _read_plugin(record: ResultRecord, task: str, workspace: Workspace) -> Plugin:
    """A format-1 record has no `code`, so only its saved models can show an edit."""
    if has_models(record, task, workspace):
        directory = list_model_directories(record, task, workspace)[0]
        return load_plugin(read_model_metadata(directory), workspace)
    entries = registry.discover_architectures(workspace)
    return Plugin.from_entry(registry.get_entry("architecture", record.arch, entries))


def _restore_system(record: ResultRecord, task: Task, workspace: Workspace) -> System:
    references: list[Reference] = [record.pretrained] if record.pretrained else []
    if vectors := record.vectors:
        references.insert(0, VectorsReference(checksum=vectors.checksum, argument=vectors.argument))
    plugin = _read_plugin(record, task.name, workspace)
    system = System.from_references(
        task, plugin, references, record.joint, workspace, record.variant
    )
    if record.code not in (None, plugin.fingerprint):
        _reject_changed_input(record, task, str(plugin.path))
    if system.hierarchy and record.hierarchy not in (None, system.hierarchy.fingerprint):
        _reject_changed_input(record, task, "the data of another level")
    if system.extra_data and system.extra_data.format < 3 and task.train.groups:
        raise HarnessError(
            f"The extra rows of {record.system} were stored without their groups, so no fold can "
            "exclude them. Repeat its sweep with --replace."
        )
    system = replace(system, tokenizer_version=record.tokenizer_version)
    if not _has_same_code(record, system):
        raise HarnessError(
            f"{record.system} was trained by another version of {record.arch}, so new folds would "
            f"score other code than its row. Run: harness sweep --task {task.name} "
            f"--arch {record.arch}"
        )
    return system


def _has_same_code(record: ResultRecord, system: System) -> bool:
    """A finalist's key covers its code. Format 1 had other keys, and only training version 1."""
    if record.is_format_1_system:
        return system.architecture.training_version == 1
    fingerprint = system.compute_fingerprint(record.system, str(record.data))
    return compute_finalist_key(fingerprint, record.config) == record.finalist


def _reject_changed_input(record: ResultRecord, task: Task, changed_input: str) -> NoReturn:
    raise HarnessError(
        f"{record.system} was trained before {changed_input} was edited. Undo the edit, or run: "
        f"harness sweep --task {task.name} --arch {record.arch} --replace"
    )
