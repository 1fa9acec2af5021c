"""Adds predictions that were made elsewhere, such as by an LLM, to the leaderboard."""

from collections.abc import Mapping
from hashlib import sha256

import numpy as np

from harness.artifacts.imported import ImportedPredictions
from harness.artifacts.saved_models import discard_if_damaged, get_seed_directory, save_model
from harness.core.metrics import Array
from harness.datasets.folds import DEFAULT_FOLD_COUNT, make_task_folds, restore_folds
from harness.datasets.task import Task
from harness.datasets.task_file import SplitName
from harness.experiments.entries import check_row_name
from harness.experiments.publishing import open_results, publish_results
from harness.experiments.untrained_rows import build_metadata, check_replaceable, save_row
from harness.results.adjusted_validation import add_adjusted_validation
from harness.results.leaderboard import Leaderboard, read_leaderboard
from harness.results.out_of_fold import OutOfFoldPredictions
from harness.results.records import ResultRecord, SeedResult
from harness.results.rows import LeaderboardRow
from harness.storage.workspace import Workspace
from harness.utils.files import hash_json

_SEED = 1


def add_imported_row(
    task: Task, name: str, answers: Mapping[SplitName, Array], replace: bool, workspace: Workspace
) -> Leaderboard:
    """Save, score and publish each split's probabilities. The caller has claimed the task."""
    check_row_name(name, "imported", task, workspace)
    evaluator = open_results(task, workspace)
    test_texts = task.get_unlabelled_split("test").texts if "test" in answers else []
    checksums = {split: sha256(array.tobytes()).hexdigest() for split, array in answers.items()}
    record = ResultRecord(
        system=name,
        arch="imported",
        is_imported=True,
        data=task.fingerprint,
        finalist=hash_json(name, task.fingerprint, test_texts, checksums),
        test_withheld="test" not in answers,
    )
    replaces_rows = check_replaceable(record, evaluator, replace)
    metadata = build_metadata(record, answers["validation"], _SEED, task)
    directory = get_seed_directory(workspace, task.name, str(record.finalist), _SEED)
    discard_if_damaged(directory)
    if not directory.exists():
        state = ImportedPredictions.build_state(test_texts, answers.get("test", np.empty(0)))
        save_model(directory, metadata, state, answers["validation"])
    record = record.model_copy(update={"seeds": [SeedResult.from_run(_SEED, metadata.run)]})
    record = add_adjusted_validation(LeaderboardRow(record, evaluator.metadata), task, workspace)
    folds = _split_into_folds(answers["train"], task, workspace) if "train" in answers else None
    save_row(record, folds, evaluator, replaces_rows, workspace)
    return publish_results(task.name, workspace)


def _split_into_folds(
    probabilities: Array, task: Task, workspace: Workspace
) -> OutOfFoldPredictions | None:
    """Use the folds and repeats that the leaderboard has, so that the scores are paired."""
    leaderboard = read_leaderboard(workspace, task.name)
    results = [row.cross_validation for row in leaderboard.rows if row.cross_validation]
    repeat_count = max((result.repeat_count for result in results), default=1)
    stored = (restore_folds(task, item, repeat_count, workspace) for item in leaderboard.partitions)
    folds = next(filter(None, stored), None)
    folds = folds or make_task_folds(
        task, leaderboard.fold_count or DEFAULT_FOLD_COUNT, repeat_count, workspace
    )
    by_fold = [probabilities[fold.rows] for fold in folds]
    return OutOfFoldPredictions(task, folds, by_fold) if folds else None
