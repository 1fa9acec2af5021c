"""Adds an ensemble, or a system with tuned thresholds, to the leaderboard."""

import shlex
from collections.abc import Callable, Mapping, Sequence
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
from harness.reporting.formatting import format_score
from harness.results.adjusted_validation import add_adjusted_validation
from harness.results.comparisons import find_shared_partition
from harness.results.finalists import list_model_directories
from harness.results.leaderboard import Leaderboard, read_leaderboard
from harness.results.out_of_fold import OutOfFoldStore
from harness.results.predictions import Predictions
from harness.results.records import ResultRecord, SeedResult
from harness.results.rows import LeaderboardRow
from harness.results.store import ResultStore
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
    members: Mapping[str, LeaderboardRow]
    """From `name_members`."""
    test: bool
    replace: bool
    is_numbered: bool = False
    """Whether to append a number to `name`, if a row of that name has other models."""
    uses_fold_models: bool = False
    """Whether each member contributes the models of its folds, instead of its seeds."""

    @property
    def rows(self) -> list[LeaderboardRow]:
        return list(self.members.values())

    @property
    def arch(self) -> str:
        return "thresholds" if self.method == "thresholds" else "ensemble"

    @property
    def system(self) -> str:
        return f"{self.arch}/{self.name}"


def select_members(task: str, names: Sequence[str], workspace: Workspace) -> list[LeaderboardRow]:
    """Return the rows called `names` or else the best trained systems."""
    rows = [select_model(task, name, workspace).row for name in names]
    if not rows:
        select_model(task, None, workspace)  # raises with a remedy if there is no model
        leaderboard = filter_by_saved_models(read_leaderboard(workspace, task), workspace)
        candidates = (
            row for row in leaderboard.selection_order if is_member_candidate(row, workspace)
        )
        rows = [row for row, _ in zip(candidates, range(DEFAULT_MEMBER_COUNT), strict=False)]
    return rows


def name_members(rows: Sequence[LeaderboardRow], workspace: Workspace) -> dict[str, LeaderboardRow]:
    """Return the distinct `rows` by name, in sorted order.

    A later sweep can take over a row's name. If a stored row has these members, their names and
    order are therefore taken from it, so that repeating its command gives the same row.
    """
    rows_by_model = {row.record.model_key: row for row in rows}
    for record in ResultStore(workspace, rows[0].task.name).read_records():
        if set(record.members.values()) == rows_by_model.keys():
            return {name: rows_by_model[key] for name, key in record.members.items()}
    return {row.name: row for row in sorted(rows, key=lambda row: row.name)}


def select_untuned_row(task: str, name: str | None, workspace: Workspace) -> LeaderboardRow:
    """Return the row whose thresholds are to be tuned. For a row of thresholds, its member."""
    model = select_model(task, name, workspace)
    if model.row.record.arch == "thresholds":
        names = [row.qualified_name for row in model.row.member_rows] or model.row.record.members
        model = select_model(task, next(iter(names)), workspace)
    if any(metadata.arch == "thresholds" for metadata in iter_metadata(model.directory)):
        raise HarnessError(
            f"{model.row.name} holds tuned thresholds, and tuning them again would bias its "
            "score upward. Name a system that holds none."
        )
    return model.row


def add_ensemble(request: EnsembleRequest, workspace: Workspace) -> Leaderboard:
    """Save the row and publish it. The caller has claimed the task."""
    save_ensemble_row(request, workspace)
    return publish_results(request.rows[0].task.name, workspace)


def save_ensemble_row(request: EnsembleRequest, workspace: Workspace) -> LeaderboardRow:
    """Fit, save and score it, and return its row. The caller has claimed the task."""
    task = load_training_task(request.rows[0], workspace)
    evaluator = open_results(task, workspace)
    members = _read_members(request, task, workspace)
    if request.arch == "ensemble" and sum(len(member.directories) for member in members) < 2:
        raise HarnessError("An ensemble needs two models. Name more systems, or add seeds.")
    fitted = _FITTERS[request.method](members, task)
    _warn_of_dominant_member(request.rows, members)
    _warn_of_withheld_members(request)
    if request.is_numbered:
        record = _build_numbered_record(request, fitted, evaluator)
    else:
        record = _build_record(request, fitted, task)
    replaces_rows = check_replaceable(record, evaluator, request.replace)
    record = _save_models(record, fitted, task, workspace)
    record = add_adjusted_validation(replace(request.rows[0], record=record), task, workspace)
    predictions = _combine_test_predictions(request, members, fitted, evaluator)
    save_row(record, fitted.out_of_fold, evaluator, replaces_rows, workspace, predictions)
    row = read_leaderboard(workspace, task.name).get_row(record.system)
    _print_scores(row, request.rows)
    return row


def is_member_candidate(row: LeaderboardRow, workspace: Workspace) -> bool:
    """A baseline that ignores the texts would only shift the others towards the class prior."""
    if row.record.kind != "system" or not row.is_primary:
        return False
    entry = registry.discover_architectures(workspace).get(row.record.arch)
    return entry is not None and Plugin.from_entry(entry).load_architecture().reads_texts


def _read_members(request: EnsembleRequest, task: Task, workspace: Workspace) -> list[Member]:
    """Return each member's models, and its predictions on folds that all members have."""
    partition = find_shared_partition(request.rows)
    members = []
    for row in request.rows:
        store = OutOfFoldStore(row.record, task, workspace)
        out_of_fold = store.read_recorded_folds(partition) if partition else None
        directories = list_model_directories(row.record, task.name, workspace)
        if request.uses_fold_models:
            folds = [fold for fold in out_of_fold.folds if fold.keeps_model] if out_of_fold else []
            directories = list(map(store.get_model_directory, filter(store.has_fold, folds)))
            if not folds or len(directories) < len(folds):
                raise HarnessError(
                    _explain_missing_folds(request, "lack the models of shared folds")
                )
        members.append(Member(directories, out_of_fold))
    if all(row.cv for row in request.rows) and not all(item.out_of_fold for item in members):
        problem = "have no shared folds in this workspace, so validation is used"
        print_warning(_explain_missing_folds(request, problem))
    return members


def _explain_missing_folds(request: EnsembleRequest, problem: str) -> str:
    names = [row.name for row in request.rows if row.record.kind == "system"]
    command = shlex.join(["harness", "cross-validate", "--task", request.rows[0].task.name, *names])
    return f"The members of {request.system} {problem}. To train them, run: {command}"


def _warn_of_dominant_member(rows: Sequence[LeaderboardRow], members: Sequence[Member]) -> None:
    for row, member in zip(rows, members, strict=True):
        is_half = len(rows) == 2 and row.record.kind == "imported"
        if is_half and np.isin(read_validation_probabilities(member.directories[0]), (0, 1)).all():
            print_warning(
                f"{row.name} has labels and no probabilities, so one other member cannot outvote "
                "it. Add a third member, or import probabilities."
            )


def _warn_of_withheld_members(request: EnsembleRequest) -> None:
    withheld = [row.name for row in request.rows if row.record.test_withheld]
    if request.test and withheld:
        print_warning(
            f"{request.system} gets no test score until {format_truncated_list(withheld)} is run "
            "without --no-test or imported with --test, and then this command again."
        )


def _build_record(request: EnsembleRequest, fitted: FittedEnsemble, task: Task) -> ResultRecord:
    rows = request.rows
    folds = fitted.out_of_fold.folds if fitted.out_of_fold else []
    identity: list[object] = [request.system, [row.record.model_key for row in rows]]
    if request.method != "average":  # it depends on what it was fitted on and for
        identity += [folds[-1].name if folds else None, task.metric]
    if request.uses_fold_models:
        identity.append(folds[0].partition)
    return ResultRecord(
        system=request.system,
        arch=request.arch,
        members={name: row.record.model_key for name, row in request.members.items()},
        weights=list(fitted.weights),
        fold_model_count=folds[0].partition.fold_count if request.uses_fold_models else 0,
        is_imported=any(row.record.is_imported for row in rows),
        data=task.fingerprint,
        finalist=hash_json(*identity),
        test_withheld=not request.test or any(row.record.test_withheld for row in rows),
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
    request: EnsembleRequest,
    members: Sequence[Member],
    fitted: FittedEnsemble,
    evaluator: TestEvaluator,
) -> Predictions | None:
    """Combine the members' stored test probabilities, if all have them, so that no model runs."""
    if request.uses_fold_models:
        return None
    task = evaluator.task
    outputs: dict[Path, Array] = {}
    for row, member in zip(request.rows, members, strict=True):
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
        score = item.cv[row.task.metric] if uses_folds else item.adjusted_score
        return f"{item.name} ({format_score(score)})"

    if weights := dict(zip(row.record.members, row.record.weights, strict=False)):
        listed = ", ".join(f"{name} {weight:.2f}" for name, weight in weights.items())
        print_message(f"Weights: {listed}.")
    print_message(
        f"Made {format_row(row)} from {format_truncated_list(map(format_row, members))}. "
        f"These scores are {'cross-validated' if uses_folds else 'on adjusted validation'}."
    )
