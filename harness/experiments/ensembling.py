"""Adds an ensemble, or a system with tuned thresholds, to the leaderboard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

import numpy as np

from harness.artifacts.saved_models import (
    discard_if_damaged,
    get_seed_directory,
    iter_metadata,
    read_model_metadata,
    read_validation_probabilities,
    save_ensemble,
)
from harness.core.metrics import Array
from harness.datasets.task import Task
from harness.experiments.ensemble_fitting import (
    FittedEnsemble,
    Member,
    fit_average,
    fit_greedy,
    fit_thresholds,
)
from harness.experiments.model_selection import (
    filter_by_saved_models,
    load_training_task,
    select_model,
)
from harness.experiments.publishing import open_results, publish_results
from harness.experiments.test_evaluation import TestEvaluator
from harness.experiments.untrained_rows import build_metadata, check_replaceable, save_row
from harness.results.finalists import list_model_directories
from harness.results.leaderboard import Leaderboard, read_leaderboard
from harness.results.out_of_fold import OutOfFoldStore
from harness.results.predictions import Predictions
from harness.results.records import ResultRecord, SeedResult
from harness.results.rows import LeaderboardRow
from harness.storage import registry
from harness.storage.workspace import Workspace
from harness.systems.plugins import Plugin
from harness.utils.console import print_message, print_warning
from harness.utils.errors import HarnessError, format_truncated_list
from harness.utils.files import hash_json
from harness.utils.versions import get_library_versions

DEFAULT_MEMBER_COUNT = 3
_FITTERS: dict[str, Callable[[Sequence[Member], Task], FittedEnsemble]] = {
    "average": fit_average,
    "greedy": fit_greedy,
    "thresholds": fit_thresholds,
}


@dataclass(frozen=True)
class EnsembleRequest:
    method: str
    """A key of `_FITTERS`."""
    name: str
    members: Sequence[LeaderboardRow]
    test: bool
    replace: bool
    is_numbered: bool = False
    """Whether to append a number to `name`, if a row of that name has other models."""

    @property
    def arch(self) -> str:
        return "thresholds" if self.method == "thresholds" else "ensemble"

    @property
    def system(self) -> str:
        return f"{self.arch}/{self.name}"


def select_members(task: str, names: Sequence[str], workspace: Workspace) -> list[LeaderboardRow]:
    """Return the rows called `names` or else the best trained systems, sorted by name."""
    rows = [select_model(task, name, workspace).row for name in names]
    if not rows:
        select_model(task, None, workspace)  # raises with a remedy if there is no model
        leaderboard = filter_by_saved_models(read_leaderboard(workspace, task), workspace)
        candidates = (
            row for row in leaderboard.selection_order if is_member_candidate(row, workspace)
        )
        rows = [row for row, _ in zip(candidates, range(DEFAULT_MEMBER_COUNT), strict=False)]
    members = sorted({row.name: row for row in rows}.values(), key=lambda row: row.name)
    if sum(len(row.record.seeds) for row in members) < 2:
        raise HarnessError("An ensemble needs two models. Name more systems, or add seeds.")
    return members


def select_untuned_row(task: str, name: str | None, workspace: Workspace) -> LeaderboardRow:
    """Return the row whose thresholds are to be tuned. For a row of thresholds, its member."""
    model = select_model(task, name, workspace)
    if model.row.record.arch == "thresholds":
        model = select_model(task, next(iter(model.row.record.members)), workspace)
    if any(metadata.arch == "thresholds" for metadata in iter_metadata(model.directory)):
        raise HarnessError(
            f"{model.row.name} holds tuned thresholds, and tuning them again would bias its "
            "score upward. Name a system that holds none."
        )
    return model.row


def add_ensemble(request: EnsembleRequest, workspace: Workspace) -> Leaderboard:
    """Save the row and publish it. The caller has claimed the task."""
    save_ensemble_row(request, workspace)
    return publish_results(request.members[0].task.name, workspace)


def save_ensemble_row(request: EnsembleRequest, workspace: Workspace) -> LeaderboardRow:
    """Fit, save and score it, and return its row. The caller has claimed the task."""
    task = load_training_task(request.members[0], workspace)
    evaluator = open_results(task, workspace)
    members = [_read_member(row, task, workspace) for row in request.members]
    fitted = _FITTERS[request.method](members, task)
    _warn_of_dominant_member(request.members, members)
    _warn_of_withheld_members(request)
    if request.is_numbered:
        record = _build_numbered_record(request, fitted, evaluator)
    else:
        record = _build_record(request, fitted, task)
    replaces_rows = check_replaceable(record, evaluator, request.replace)
    record = _save_models(record, fitted, task, workspace)
    predictions = _combine_test_predictions(request.members, members, fitted, evaluator)
    save_row(record, fitted.out_of_fold, evaluator, replaces_rows, workspace, predictions)
    row = read_leaderboard(workspace, task.name).get_row(record.system)
    _print_scores(row, request.members)
    return row


def is_member_candidate(row: LeaderboardRow, workspace: Workspace) -> bool:
    """A baseline that ignores the texts would only shift the others towards the class prior."""
    if row.record.kind != "system" or not row.is_primary:
        return False
    entry = registry.discover_architectures(workspace).get(row.record.arch)
    return entry is not None and Plugin.from_entry(entry).load_architecture().reads_texts


def _read_member(row: LeaderboardRow, task: Task, workspace: Workspace) -> Member:
    out_of_fold = OutOfFoldStore(row.record, task, workspace).read_recorded_folds(row.fold_count)
    if row.cross_validation and not out_of_fold:
        print_warning(
            f"The folds of {row.name} are not in this workspace, so validation is used. To train "
            f"them, run: harness cross-validate --task {task.name} {row.name}"
        )
    return Member(list_model_directories(row.record, task.name, workspace), out_of_fold)


def _warn_of_dominant_member(rows: Sequence[LeaderboardRow], members: Sequence[Member]) -> None:
    for row, member in zip(rows, members, strict=True):
        is_half = len(rows) == 2 and row.record.kind == "imported"
        if is_half and np.isin(read_validation_probabilities(member.directories[0]), (0, 1)).all():
            print_warning(
                f"{row.name} has labels and no probabilities, so one other member cannot outvote "
                "it. Add a third member, or import probabilities."
            )


def _warn_of_withheld_members(request: EnsembleRequest) -> None:
    withheld = [row.name for row in request.members if row.record.test_withheld]
    if request.test and withheld:
        print_warning(
            f"{request.system} gets no test score until {format_truncated_list(withheld)} is run "
            "without --no-test or imported with --test, and then this command again."
        )


def _build_record(request: EnsembleRequest, fitted: FittedEnsemble, task: Task) -> ResultRecord:
    identity: list[object] = [request.system, [row.record.model_key for row in request.members]]
    if request.method != "average":  # it depends on what it was fitted on and for
        last_fold = fitted.out_of_fold.folds[-1].name if fitted.out_of_fold else None
        identity += [last_fold, task.metric]
    return ResultRecord(
        system=request.system,
        arch=request.arch,
        members={row.name: row.record.model_key for row in request.members},
        weights=list(fitted.weights),
        is_imported=any(row.record.is_imported for row in request.members),
        data=task.fingerprint,
        finalist=hash_json(*identity),
        test_withheld=not request.test or any(row.record.test_withheld for row in request.members),
        versions=get_library_versions(),
    )


def _build_numbered_record(
    request: EnsembleRequest, fitted: FittedEnsemble, evaluator: TestEvaluator
) -> ResultRecord:
    """Return the record under the first of NAME, NAME-2, ... that no other models have."""
    stored = evaluator.store.read_records()
    names = chain([request.name], (f"{request.name}-{number}" for number in count(2)))
    records = (_build_record(replace(request, name=name), fitted, evaluator.task) for name in names)
    return next(
        record
        for record in records
        if all(item.finalist == record.finalist for item in stored if item.system == record.system)
    )


def _save_models(
    record: ResultRecord, fitted: FittedEnsemble, task: Task, workspace: Workspace
) -> ResultRecord:
    seeds = []
    for seed, model in enumerate(fitted.models, start=1):
        directory = get_seed_directory(workspace, task.name, str(record.finalist), seed)
        discard_if_damaged(directory)
        if not directory.exists():
            metadata = build_metadata(record, model.validation, seed, task, model.config)
            save_ensemble(directory, metadata, model.members, model.validation)
        seeds.append(SeedResult.from_run(seed, read_model_metadata(directory).run))
    return record.model_copy(update={"seeds": seeds})


def _combine_test_predictions(
    rows: Sequence[LeaderboardRow],
    members: Sequence[Member],
    fitted: FittedEnsemble,
    evaluator: TestEvaluator,
) -> Predictions | None:
    """Combine the members' stored test probabilities, if all have them, so that no model runs."""
    task = evaluator.task
    outputs: dict[Path, Array] = {}
    for row, member in zip(rows, members, strict=True):
        stored = Predictions.load(evaluator.store.get_predictions_path(row.record))
        aligned = stored and stored.align_to(task)
        if not aligned or aligned.probabilities is None:
            return None
        outputs.update(zip(member.directories, aligned.probabilities, strict=True))
    probabilities = [
        model.config.combine_probabilities([outputs[p] for p in model.members], task.target_type)
        for model in fitted.models
    ]
    return Predictions.from_probabilities(task, probabilities)


def _print_scores(row: LeaderboardRow, members: Sequence[LeaderboardRow]) -> None:
    uses_folds = all(item.cv for item in [row, *members])

    def format_row(item: LeaderboardRow) -> str:
        return f"{item.name} ({(item.cv if uses_folds else item.validation)[row.task.metric]:.3f})"

    if weights := dict(zip(row.record.members, row.record.weights, strict=False)):
        listed = ", ".join(f"{name} {weight:.2f}" for name, weight in weights.items())
        print_message(f"Weights: {listed}.")
    print_message(
        f"Made {format_row(row)} from {format_truncated_list(map(format_row, members))}. "
        f"These scores are {'cross-validated' if uses_folds else 'on validation'}."
    )
