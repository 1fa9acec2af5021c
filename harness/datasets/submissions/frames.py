"""Writes predictions that are in memory as a file, so that one reader validates all predictions."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from harness.datasets.dataframes import StagedFrame
from harness.datasets.task import Task
from harness.storage.workspace import PathLike
from harness.utils.errors import HarnessError, format_truncated_list

PredictionSource = PathLike | pd.DataFrame | pd.Series | np.ndarray | Sequence[Any]


@contextmanager
def open_predictions(
    source: PredictionSource, name: str, task: Task, ids: Sequence[str]
) -> Iterator[Path]:
    """Yield the path of a file that has the predictions of `source`.

    Args:
        source: A path, a table, a label for each text, or an array of probabilities.
        name: What error messages call predictions that are not in a file.
        task: The task that they are for.
        ids: The ids of the texts, in the order of predictions that have none.
    """
    if isinstance(source, str | os.PathLike):
        yield Path(source).expanduser()
        return
    frame = _to_frame(source, name, task)
    probability_columns = task.target_type.probability_columns
    has_ids = any(frame.index.names) or not set(frame) <= {"label", *probability_columns}
    if "label" in frame or set(probability_columns) <= set(frame):
        # A column with the name that the task uses would hold the gold labels.
        frame = frame.drop(columns=list({*task.spec.label_columns} & {*frame} - {"label"}))
    if not has_ids and _is_indexed_by_ids(frame, ids):
        frame = frame.rename_axis("id")
    elif not has_ids:
        if not frame.index.is_monotonic_increasing:
            raise HarnessError(
                f"{name} has no ids, and its index is out of order. Add an id column or, if its "
                "rows are in the order of the texts, call reset_index(drop=True)."
            )
        if len(frame) != len(ids):
            raise HarnessError(
                f"{name} has {len(frame):,} predictions and no ids: expected one for each of the "
                f"{len(ids):,} texts, in their order."
            )
        frame = frame.assign(id=ids)
    with TemporaryDirectory() as directory:
        yield StagedFrame(frame, Path(directory, f"{name}.jsonl")).path


def _is_indexed_by_ids(frame: pd.DataFrame, ids: Sequence[str]) -> bool:
    is_default = frame.index.equals(pd.RangeIndex(len(frame)))
    return not is_default and set(map(str, frame.index)) == set(ids)


def _check_column_order(name: str, task: Task) -> None:
    """Refuse an array whose columns scikit-learn, which sorts classes, would order otherwise."""
    labels = list(task.labels)
    are_integers = all(label.removeprefix("-").isdecimal() for label in labels)
    orders = [sorted(labels, key=int if are_integers else str)]
    if task.spec.task_type == "single_label":  # a classifier may have been fitted on strings
        orders.append(sorted(labels))
    if len(task.spec.label_columns) == 1 and any(order != labels for order in orders):
        raise HarnessError(
            f"{name} does not name its columns, and the task's labels are not sorted, as numbers "
            f"or as text ({format_truncated_list(labels)}). Pass a DataFrame with p_LABEL columns."
        )


def _to_frame(source: Any, name: str, task: Task) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, pd.Series):
        return source.to_frame("label")
    if isinstance(source, np.ndarray) and source.ndim != 1:
        if source.shape[1:] != (len(task.labels),):
            raise HarnessError(
                f"{name} has shape {source.shape}: expected (n_texts,) for labels, or "
                f"(n_texts, {len(task.labels)}) for probabilities."
            )
        _check_column_order(name, task)
        return pd.DataFrame(source, columns=task.target_type.probability_columns)
    return pd.DataFrame({"label": pd.Series(list(source), dtype=object)})
