"""`load`, `predict`, `mistakes` and `submit`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.api.columns import Columns, list_columns
from harness.artifacts.inputs import select_columns
from harness.artifacts.loading import Classifier, find_task_file, load_model
from harness.artifacts.saved_models import METADATA_FILE
from harness.core.devices import DeviceOption
from harness.datasets.prediction_inputs import read_texts
from harness.datasets.submissions.tables import choose_output_format
from harness.datasets.task_file import TaskFile
from harness.experiments.model_selection import select_model, select_runnable_model
from harness.experiments.outputs import is_standard_output, prepare_output
from harness.experiments.prediction import (
    PredictionStream,
    describe_model,
    list_validation_errors,
)
from harness.experiments.publishing import refresh_results
from harness.experiments.submitting import build_submission
from harness.storage.workspace import PathLike, Workspace, WorkspaceLike
from harness.tables.layout import Column, Layout
from harness.tables.writer import OutputTable
from harness.training.devices import check_device
from harness.utils.errors import HarnessError

Texts = pd.DataFrame | pd.Series | np.ndarray | Sequence[Any]


def load(
    source: PathLike,
    system: str | None = None,
    *,
    device: DeviceOption = "auto",
    workspace: WorkspaceLike = None,
) -> Classifier:
    """Load a trained model.

    Args:
        source: A task's name, or the directory of a saved or exported model.
        system: The name of one of the task's rows. Default: the selected row.
        device: "cpu", "cuda", "mps", or "auto", which gives a GPU to encoders and language models.
            It need not be the device that trained the model.
        workspace: The directory for results, or a `Workspace`.
    """
    check_device(device)
    workspace = Workspace.from_argument(workspace)
    if not Path(source, METADATA_FILE).exists():
        model = select_runnable_model(str(source), system, workspace)
        return load_model(model.directory, workspace, device)
    if system is not None:
        raise HarnessError(f"{source} is one saved model, so system={system!r} cannot apply to it.")
    return load_model(Path(source), workspace, device)


def predict(
    task: str | None = None,
    file: PathLike | Texts | None = None,
    out: PathLike | None = None,
    *,
    model: PathLike | None = None,
    system: str | None = None,
    text: Columns = None,
    id: Column | None = None,
    layout: Layout | None = None,
    device: DeviceOption = "auto",
    workspace: WorkspaceLike = None,
) -> Any:
    """Label the texts in a file, a DataFrame or a list.

    Args:
        task: The task's name.
        file: A table, a file with a text on each line, `-` for standard input, or what
            `Classifier.predict` takes. A string is a path.
        out: The file to write, in the format of its extension. Default: a file's labels go
            to standard output as CSV, and others are returned.
        model: The directory of an exported model, in place of `task` and `system`.
        system: The name of one of the task's rows. Default: the selected row.
        text: The text column, or a pair's two. Default: the task's.
        id: The id column. Default: the task's, or the row's number.
        layout: How to read `file`, where that is not to be detected.
        device: As in `load`.
        workspace: The directory for results, or a `Workspace`.

    Returns:
        The `system`, `seed` and `model` directory that were used, and the number of `rows`.
        For texts in memory and no `out`, the DataFrame of `Classifier.predict`.
    """
    check_device(device)
    workspace = Workspace.from_argument(workspace)
    if file is None:
        raise HarnessError("file is required: a path, '-' for standard input, or the texts.")
    if not isinstance(file, str | os.PathLike):
        if layout is not None:
            raise HarnessError("layout applies only to a file.")
        directory = _find_model_directory(task, system, model, workspace)
        return _predict_in_memory(file, out, directory, text, id, device, workspace)
    output = prepare_output(out, workspace, [Path("/dev/stdin" if file == "-" else file)])
    directory = _find_model_directory(task, system, model, workspace)
    task_file, text_columns = find_task_file(directory, workspace), list_columns("text", text)
    with read_texts(file, task_file, text_columns, id, layout or Layout()) as examples:
        stream = PredictionStream(load_model(directory, workspace, device), examples)
        output.write_table(stream.table)
    return describe_model(directory) | {"rows": stream.row_count, "out": out and str(out)}


def _predict_in_memory(
    texts: Texts,
    out: PathLike | None,
    directory: Path,
    text: Columns,
    id_column: Column | None,
    device: DeviceOption,
    workspace: Workspace,
) -> pd.DataFrame | dict[str, Any]:
    output = None if out is None else prepare_output(out, workspace)
    ids = None if id_column is None else select_columns(texts, [id_column]).iloc[:, 0]
    classifier = load_model(directory, workspace, device)
    if text_columns := list_columns("text", text):
        frame = select_columns(texts, text_columns)
        names = classifier.input_columns
        if len(text_columns) != len(names):
            raise HarnessError(f"text names {len(text_columns)} columns: expected {len(names)}.")
        texts = frame.set_axis(names, axis="columns")
    if output is None:
        predictions = classifier.predict(texts)
        if ids is not None:
            predictions.insert(0, "id", ids.array)
        return predictions
    strings = classifier.extract_texts(texts)
    row_ids = map(str, range(1, len(strings) + 1) if ids is None else ids)
    output.write_table(PredictionStream(classifier, zip(row_ids, strings, strict=True)).table)
    return describe_model(directory) | {"rows": len(strings), "out": str(out)}


def _find_model_directory(
    task: str | None, system: str | None, model: PathLike | None, workspace: Workspace
) -> Path:
    if model is None:
        if task is None:
            raise HarnessError("Pass task, or the directory of an exported model as model.")
        TaskFile.from_name(task, workspace)  # an invalid file must not fall back on default columns
        return select_runnable_model(task, system, workspace).directory
    if task is not None or system is not None:
        raise HarnessError("model names one exported model, so task and system cannot apply to it.")
    directory = Path(model).expanduser()
    if not (directory / METADATA_FILE).exists():
        raise HarnessError(f"{model} is not an exported model: it has no {METADATA_FILE}.")
    return directory


def mistakes(
    task: str,
    count: int = 20,
    *,
    out: PathLike | None = None,
    system: str | None = None,
    device: DeviceOption = "auto",
    workspace: WorkspaceLike = None,
) -> pd.DataFrame:
    """List a model's most confident misclassifications on the validation split.

    Args:
        task: The task's name.
        count: The maximum number of rows.
        out: A file to write them to, in the format of its extension.
        system: The name of one of the task's rows. Default: the selected row.
        device: As in `load`.
        workspace: The directory for results, or a `Workspace`.
    """
    check_device(device)
    workspace = Workspace.from_argument(workspace)
    if count < 1:
        raise HarnessError(f"Invalid count {count}: expected at least 1.")
    output = None if out is None else prepare_output(out, workspace)
    model = select_runnable_model(task, system, workspace)
    errors = list_validation_errors(model, count, workspace, device)
    if output:
        columns = {name: float if name == "confidence" else str for name in errors.columns}
        output.write_table(OutputTable("errors", columns, errors.itertuples(index=False)))
    return errors


def submit(
    task: str,
    out: PathLike,
    *,
    system: str | None = None,
    refit: bool = False,
    workspace: WorkspaceLike = None,
) -> dict[str, Any]:
    """Label the test set in the task's submission format.

    Args:
        task: The task's name.
        out: The file to write. Its extension selects the compression, and also the format unless
            the task's `[submission]` table does.
        system: The name of one of the task's rows. Default: the selected row.
        refit: First retrain on the training and validation splits together.
        workspace: The directory for results, or a `Workspace`.

    Returns:
        As `predict`, with the model's recorded `test_score` in the task's `metric`, and its
            `test_f1`, if it has them. A cascade has instead each upper task's system under
            `cascade`, and the number of texts `ruled_out`.
    """
    workspace = Workspace.from_argument(workspace)
    submission = TaskFile.from_name(task, workspace).spec.submission
    output_format = choose_output_format(submission, None if is_standard_output(out) else Path(out))
    output = prepare_output(out, workspace, output_format=output_format)
    refresh_results(task, workspace)
    model = select_model(task, system, workspace)
    table, provenance = build_submission(model, refit, output_format, workspace)
    output.write_table(table)
    return provenance | {"out": str(out)}
