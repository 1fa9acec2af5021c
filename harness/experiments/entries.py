"""Scores a submission, and optionally adds it to the leaderboard as an entry."""

import re
from pathlib import Path

import numpy as np

from harness.datasets.submissions.reading import read_submission
from harness.datasets.task import Task
from harness.experiments.publishing import open_results
from harness.experiments.test_evaluation import TestEvaluator
from harness.reporting.writer import write_leaderboard
from harness.results.predictions import Predictions
from harness.results.records import RecordKind, ResultRecord
from harness.results.rows import LeaderboardRow
from harness.results.store import ResultStore
from harness.storage import registry
from harness.storage.workspace import Workspace
from harness.tables.layout import Layout
from harness.utils.console import print_message
from harness.utils.errors import HarnessError


def score_submission(
    task: Task, path: Path, layout: Layout, name: str | None, workspace: Workspace
) -> LeaderboardRow:
    """Nothing is stored unless the submission has a `name`."""
    evaluator = TestEvaluator(task, workspace, keep_systems=True)
    if evaluator.gold is None:
        raise HarnessError(
            f"Task {task.name} has no test labels. Attach them with: "
            f"harness task add {task.name} --update --test-labels FILE"
        )
    predictions = Predictions.from_submission(task, read_submission(path, task, layout))
    title = " ".join((name or "").split())
    record = ResultRecord(system=title, arch=title)
    if name is None:
        return LeaderboardRow(
            record.with_test(evaluator.gold.evaluate(predictions)), evaluator.metadata
        )
    check_row_name(title, "entry", task, workspace)
    evaluator = open_results(task, workspace, keep_systems=True)
    entries = [other for other in evaluator.store.read_records() if other.system == title]
    latest = max(entries, key=lambda entry: entry.created, default=None)
    if latest and _has_predictions(latest, predictions, evaluator):
        record = latest
    elif latest:
        print_message(
            f"This replaces the entry called {title}. Its earlier score is kept among the "
            f"superseded results in {evaluator.store.directory / 'README.md'}."
        )
    record = evaluator.save_record(record, predictions)
    write_leaderboard(workspace)
    return LeaderboardRow(record, evaluator.metadata)


def _has_predictions(entry: ResultRecord, expected: Predictions, evaluator: TestEvaluator) -> bool:
    stored = Predictions.load(evaluator.store.get_predictions_path(entry))
    return stored is not None and all(
        map(np.array_equal, vars(stored).values(), vars(expected).values())
    )


def check_row_name(name: str, kind: RecordKind, task: Task, workspace: Workspace) -> None:
    """Refuse an empty `name`, and that of an architecture or of another `kind` of row."""
    records = ResultStore(workspace, task.name).read_records()
    kinds = {record.kind for record in records if record.system == name}
    is_reserved = re.split("[/@]", name)[0] in registry.discover_architectures(workspace)
    if not name or is_reserved or kinds - {kind}:
        raise HarnessError(f"--name must not be empty or a system's name, as {name!r} is.")
