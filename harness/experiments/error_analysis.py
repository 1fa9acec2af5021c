"""Analyses the errors of a task's systems, and writes the tables as CSV."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from harness.core.metrics import Array
from harness.datasets.slices import slice_by_column, slice_by_length
from harness.datasets.task import Task, load_task
from harness.datasets.task_file import TaskFile
from harness.experiments.comparison import Split
from harness.experiments.error_tables import (
    build_label_error_table,
    build_prediction_table,
    build_slice_table,
)
from harness.experiments.item_predictions import PredictionReader
from harness.experiments.model_selection import load_training_task
from harness.experiments.outputs import OutputFile
from harness.experiments.publishing import refresh_results
from harness.results.leaderboard import Leaderboard, read_leaderboard
from harness.results.rows import LeaderboardRow
from harness.storage import registry
from harness.storage.workspace import Workspace
from harness.tables.layout import Column
from harness.tables.writer import OutputTable
from harness.utils.errors import HarnessError

TABLE_NAMES = ("predictions", "slices", "label_errors")


@dataclass(frozen=True)
class ErrorRequest:
    task: str
    systems: Sequence[str]
    on: Split | None
    columns: Sequence[Column]
    output_directory: Path | None


@dataclass(frozen=True)
class ErrorAnalysis:
    split: Split
    metric: str
    systems: list[str]
    label_error_systems: list[str]
    """Those of `systems` whose out-of-fold probabilities rank the label errors."""
    tables: dict[str, pd.DataFrame]
    paths: dict[str, Path]


def run_error_analysis(request: ErrorRequest, workspace: Workspace) -> ErrorAnalysis:
    """Read the systems' predictions, then build and write each of `TABLE_NAMES`."""
    registry.get_entry("task", request.task, registry.discover_tasks(workspace))
    directory = request.output_directory or workspace.error_reports / request.task
    paths = {name: directory / f"{name}.csv" for name in TABLE_NAMES}
    outputs = {name: OutputFile(path, workspace, ()) for name, path in paths.items()}
    if request.on == "test":
        refresh_results(request.task, workspace)
    rows = _list_rows(read_leaderboard(workspace, request.task), request.systems)
    task = _load_task(rows, workspace)
    if request.on == "test" and not task.test.texts:
        raise HarnessError(f"Task {task.name} has no test set.")

    reader = PredictionReader(task, workspace)
    read_rows = reader.read_named_rows if request.systems else reader.read_best_rows
    on, systems = read_rows(rows, request.on)
    split = task.splits["train" if on == "cv" else on]
    slicings = [slice_by_column(task, split, column) for column in request.columns]
    slicings = slicings or [slice_by_length(split)]
    label_error_systems, probabilities = _compute_mean_probabilities(
        [item.row for item in systems], reader
    )
    tables = {
        "predictions": build_prediction_table(task, split, systems, slicings),
        "slices": build_slice_table(task, split, systems, slicings),
        "label_errors": build_label_error_table(task, probabilities),
    }

    workspace.ignore_private_directory()
    for name, table in tables.items():
        outputs[name].write_table(_to_output_table(name, table))
    names = [item.row.name for item in systems]
    return ErrorAnalysis(on, task.metric, names, label_error_systems, tables, paths)


def _list_rows(leaderboard: Leaderboard, names: Sequence[str]) -> list[LeaderboardRow]:
    """Return the rows called `names`, or else all rows, in an order that ignores test scores."""
    if names:
        return list(dict.fromkeys(map(leaderboard.get_row, names)))
    if not leaderboard.rows:
        name = leaderboard.task.name
        raise HarnessError(f"Task {name} has no current results. Run: harness sweep --task {name}")
    others = [row for row in leaderboard.rows if row not in leaderboard.selection_order]
    return leaderboard.selection_order + sorted(others, key=lambda row: row.name)


def _load_task(rows: Sequence[LeaderboardRow], workspace: Workspace) -> Task:
    """Stored probabilities match the items only if the data is what the models were trained on."""
    if trained := [row for row in rows if row.record.kind != "entry"]:
        return load_training_task(trained[0], workspace)
    return load_task(TaskFile.from_name(rows[0].task.name, workspace))


def _compute_mean_probabilities(
    rows: Sequence[LeaderboardRow], reader: PredictionReader
) -> tuple[list[str], Array]:
    """Return the names of the contributing rows, and their mean out-of-fold probabilities.

    A baseline that gives all texts equal probabilities is left out: it would only contradict the
    rare labels. With no contributing row, the probabilities are 0.
    """
    names = []
    total = np.zeros((len(reader.task.train.texts), len(reader.task.labels)))
    for row in rows:
        folds = reader.read_folds(row)
        if folds and any(np.ptp(item, axis=0).any() for item in folds.probabilities):
            names.append(row.name)
            total += folds.stack_repeats().mean(axis=0)
    return names, total / max(len(names), 1)


def _to_output_table(name: str, table: pd.DataFrame) -> OutputTable:
    numeric = set(table.select_dtypes("number"))
    columns = {column: float if column in numeric else str for column in table.columns}
    cells = table.astype(object).where(table.notna(), None)
    return OutputTable(name, columns, cells.itertuples(index=False, name=None))
