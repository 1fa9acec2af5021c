"""`add_task` and `show_task`."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from harness.api.columns import Columns, build_column_settings, list_columns
from harness.datasets.authoring.arguments import RowFilter, TaskArguments
from harness.datasets.authoring.builder import TaskBuilder
from harness.datasets.authoring.task_document import format_source_path, get_task_path
from harness.datasets.submissions.schema import SubmissionFormat
from harness.datasets.summary import summarize_task
from harness.datasets.task import Task, load_task
from harness.datasets.task_file import TaskFile
from harness.experiments.publishing import open_results, publish_results
from harness.results.store import ResultStore
from harness.storage.workspace import PathLike, Workspace, WorkspaceLike
from harness.tables.layout import Column, Layout
from harness.utils.errors import HarnessError
from harness.utils.names import Names, to_name_list

Table = PathLike | pd.DataFrame
Tables = Table | Sequence[Table] | None


def show_task(name: str, *, workspace: WorkspaceLike = None) -> dict[str, Any]:
    """Load a task and summarize it.

    Args:
        name: The name of the task.
        workspace: A path or a `Workspace`. Defaults to `$HARNESS_WORKSPACE`, then to the current
            directory.

    Returns:
        The columns, labels, metric and files of the task, the row, class and duplicate counts of
            each split, and the overlap between splits.

    Raises:
        HarnessError: The task is unknown, or its files are missing or invalid.
    """
    return summarize_task(load_task(TaskFile.from_name(name, Workspace.from_argument(workspace))))


def add_task(
    name: str,
    train: Tables = None,
    *,
    text: Columns = None,
    label: Columns = None,
    soft_label: Columns = None,
    label_separator: str | None = None,
    label_format: str | None = None,
    id: Column | None = None,
    validation: Tables = None,
    test: Tables = None,
    train_labels: Table | None = None,
    validation_labels: Table | None = None,
    test_labels: Table | None = None,
    group: Column | None = None,
    split_column: Column | None = None,
    stratify: Column | Sequence[Column] = (),
    where: Names = (),
    metric: str | None = None,
    scorer: str | None = None,
    submission_like: PathLike | None = None,
    layout: Layout | None = None,
    update: bool = False,
    workspace: WorkspaceLike = None,
) -> dict[str, Any]:
    """Create or update `tasks/NAME.toml` from files or DataFrames.

    A column is a header name or a 0-based index.

    Args:
        name: The name of the task.
        train: The training data: a path, a DataFrame, or a list of them to concatenate.
        text: The text column, or two columns for text pairs.
        label: The label column. Lists, or several columns of 0 and 1, make a multi-label task
            unless every row has exactly one label.
        soft_label: In place of `label`, a column of distributions, shares or votes, or one column
            for each class.
        label_separator: The character between the labels or votes of a cell. With `label`, it
            makes a multi-label task, and "none" declares that each cell is one label.
        label_format: How label cells are read, such as "class", "labels", "counts" or "votes". By
            default, the only format that fits every training row.
        id: The id column. By default it is detected, or else the rows are numbered.
        validation: The validation data, in the same forms as `train`. By default, a stratified 20%
            of the training rows is held out.
        test: The test data, in the same forms as `train`. Its labels are optional.
        train_labels: The labels of `train`, if it has none: a table of ids and labels, or one
            label for each row. `text` and `label` then default to their own names.
        validation_labels: Likewise for `validation`.
        test_labels: Likewise for `test`.
        group: A column, such as the author, whose equal values stay on one side of every
            generated split and fold.
        split_column: A column of `train` that assigns each row to train, validation or test.
        stratify: The columns by which a generated split is stratified.
        where: Row filters, each of the form "COLUMN=A,B" or "COLUMN!=A,B".
        metric: The metric that searches optimize. A new task defaults to "macro_f1", or with
            soft labels to "cross_entropy".
        scorer: "FILE.py:FUNCTION", a function of (gold, predicted) that is the task's metric.
        submission_like: The organiser's sample submission, whose format `submit` then writes and
            `score` reads, or the edited draft that an ambiguous sample gave.
        layout: Options for reading the files of this call. Each option must apply to at least one
            of them. They apply to `submission_like` only if it is the only file.
        update: Whether to modify an existing task. Each argument replaces its stored value, except
            `where`, which is added to the stored filters.
        workspace: A path or a `Workspace`. Defaults to `$HARNESS_WORKSPACE`, then to the current
            directory.

    Returns:
        The summary that `show_task` returns, with the path of the TOML file under "file".

    Raises:
        HarnessError: An argument or a file is invalid, or the task exists with other data and
            `update` is False.
    """
    workspace = Workspace.from_argument(workspace)
    arguments = {
        "train": train,
        "validation": validation,
        "test": test,
        "train_labels": train_labels,
        "validation_labels": validation_labels,
        "test_labels": test_labels,
    }
    tables = {role: items for role, value in arguments.items() if (items := _list_tables(value))}
    settings = build_column_settings(text, label, soft_label, label_separator, label_format)
    has_columns = "train_labels" in tables or {"text", "label"} <= settings.keys()
    if not (update or ("train" in tables and has_columns)):
        raise HarnessError("A new task needs --train, --text and --label.")
    options = {
        "id": id,
        "group": group,
        "split_column": split_column,
        "stratify": list_columns("stratify", stratify) or None,
        "metric": metric,
        "scorer": scorer and _parse_scorer(scorer, workspace),
    }
    settings |= {key: value for key, value in options.items() if value is not None}
    layout, sample = layout or Layout(), None
    has_files = any(isinstance(table, Path) for table in chain(*tables.values()))
    if submission_like is not None:
        sample = Path(submission_like).expanduser(), Layout() if has_files else layout
    elif layout != Layout() and not has_files:
        raise HarnessError("Options for reading a file need that file too, such as --train FILE.")
    filters = list(map(RowFilter.from_text, to_name_list(where)))
    changes = TaskArguments(settings, tables, filters, layout if has_files else Layout())
    path = get_task_path(name, update, workspace)
    stored = TaskFile.from_path(path, workspace).spec if update else None
    with TemporaryDirectory() as staging_directory:
        builder = TaskBuilder(path, stored, changes, workspace, Path(staging_directory))
        task = builder.build_task(sample)
        if path.exists() and not update:
            task = _load_equivalent_task(task, bool(metric or scorer), path, workspace)
        else:
            with workspace.claim_task(name):
                task = builder.save_task(task)
                _update_results(task, workspace)
    return summarize_task(task) | {"file": str(path)}


def _load_equivalent_task(task: Task, has_metric: bool, path: Path, workspace: Workspace) -> Task:
    """Return the stored task if it has all that `task` does. An update may have added to it."""
    with suppress(HarnessError):
        stored = load_task(TaskFile.from_name(task.name, workspace))
        is_same = [
            stored.target_type.name == task.target_type.name,
            stored.compute_fingerprint(task.metric) == task.fingerprint,
            (stored.train.ids, stored.validation.ids) == (task.train.ids, task.validation.ids),
            not has_metric or stored.metric == task.metric,
            task.spec.submission == SubmissionFormat()
            or stored.spec.submission == task.spec.submission,
            not task.test.texts or stored.test_items.ids == task.test_items.ids,
            not task.test.texts or stored.test_items.texts == task.test_items.texts,
            not task.test.is_labelled or stored.test.content == task.test.content,
        ]
        if all(is_same):
            return stored
    raise HarnessError(
        f"{path} exists, with other data, metric or submission format. Add --update to change it, "
        "or choose another name."
    )


def _parse_scorer(scorer: str, workspace: Workspace) -> dict[str, Any]:
    """Return the `[scorer]` table. Its direction is found once the task is loaded."""
    file, _, function = scorer.rpartition(":")
    if not (file and function.isidentifier()):
        raise HarnessError(f"Invalid scorer {scorer!r}: expected FILE.py:FUNCTION.")
    path = format_source_path(Path(file), workspace)
    return {"file": path, "function": function, "lower_is_better": False}


def _list_tables(value: Tables) -> list[Path | pd.DataFrame]:
    if value is None:
        return []
    tables: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    return [table if isinstance(table, pd.DataFrame) else Path(table) for table in tables]


def _update_results(task: Task, workspace: Workspace) -> None:
    if ResultStore(workspace, task.name).read_task_metadata():
        open_results(task, workspace)
        publish_results(task.name, workspace)
