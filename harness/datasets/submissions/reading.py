"""The one reader of predictions, for `score` and `import-predictions`."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from harness.core.metrics import NO_PREDICTION, Array
from harness.datasets.labels.cells import InvalidLabelError, LabelCell, parse_cells, parse_number
from harness.datasets.labels.files import LabelFile
from harness.datasets.labels.formats import LABEL_FORMATS, Annotation, read_scores
from harness.datasets.labels.names import index_labels, normalize_label
from harness.datasets.submissions.columns import ColumnGroup, find_prediction_columns
from harness.datasets.submissions.schema import append_label
from harness.datasets.task import Task
from harness.tables.layout import Column, Layout, check_layout_applied
from harness.tables.writer import unescape_csv_formula
from harness.utils.console import print_warning
from harness.utils.errors import HarnessError, format_truncated_list

DEFAULT_CASCADE_LABEL = "NONE"

MissingPolicy = Literal["error", "wrong"]


class Submission(NamedTuple):
    """Predictions in the order of the task's test split."""

    predicted: Array
    probabilities: Array | None


class _Prediction(NamedTuple):
    cell: str | None
    """None if the file has no row for the id."""
    vector: Array | None
    """A value for each label and for the cascade's. None if `cell` is invalid."""


def read_submission(path: Path, task: Task, layout: Layout) -> Submission:
    """Read a prediction for each test text, and refuse a file that lacks a valid one."""
    ids, test_ids = task.submitted_items.ids, set(task.test.ids)
    reader = _PredictionReader(path, task, layout, ids, set(task.test_items.ids) - test_ids)
    is_scored = [row_id in test_ids for row_id in ids]
    groups = [list(compress(group, is_scored)) for group in reader.groups]
    invalid = {x.cell for group in groups for x in group if x.vector is None and x.cell is not None}
    reader.file.check_problems(
        reader.problems | {"invalid labels": sorted(repr(cell[:60]) for cell in invalid)},
        f"It needs a row for each of the {len(test_ids):,} ids. {reader.hint}",
    )
    decisions, probabilities = (np.array([x.vector for x in groups[i]]) for i in (0, -1))
    target_type, label_count = task.target_type, len(task.labels)

    def decode_vectors(vectors: Array) -> Array:
        predicted = target_type.decode(vectors)
        if predicted.ndim == 2:
            return predicted[:, :label_count]
        return np.where(predicted < label_count, predicted, NO_PREDICTION)

    predicted = decode_vectors(decisions)
    is_gold = np.array_equal(predicted, target_type.to_decisions(task.test.targets))
    if is_gold and reader.is_generic and (predicted != decode_vectors(probabilities)).any():
        raise HarnessError(
            f"{path.stem} has the gold labels in its label column, and probabilities that "
            "contradict them. Replace that column with the predicted labels."
        )
    is_certain = np.isin(probabilities, (0, 1)).all()
    return Submission(predicted, None if is_certain else probabilities[:, :label_count])


def read_answers(
    path: Path, task: Task, ids: Sequence[str], layout: Layout, missing: MissingPolicy
) -> Array:
    """Return shape (len(ids), n_labels). A label has probability 1, and no answer is all zeros."""
    reader = _PredictionReader(path, task, layout, ids, ())
    reader.file.check_problems(reader.problems | {"missing ids": []}, reader.hint)
    answers = np.zeros((len(ids), len(task.labels)))
    problems = []
    for index, predictions in enumerate(zip(*reader.groups, strict=True)):
        cell, vector = predictions[-1] if predictions[-1].cell else predictions[0]
        if vector is None:
            problems.append(f"{ids[index]} ({'no row' if cell is None else repr(cell[:40])})")
        else:
            answers[index] = vector[: len(task.labels)]
    summary = (
        f"{path.name} has no valid answer for {len(problems):,} of the {len(ids):,} ids: "
        f"{format_truncated_list(problems, 5)}."
    )
    if len(problems) == len(ids):
        raise HarnessError(f"{summary} {reader.hint}")
    if problems and missing == "error":
        raise HarnessError(
            f"{summary} {reader.hint} To count these as wrong, pass --missing wrong."
        )
    if problems:
        print_warning(f"{summary} They count as wrong.")
    return answers


class _PredictionReader:
    """Reads a file in the task's submission format, or any other of labels or probabilities.

    Attributes:
        groups: For each group of columns, a prediction for each id. Decisions precede
            probabilities.
        problems: The ids that are unknown, missing or repeated.
    """

    def __init__(
        self, path: Path, task: Task, layout: Layout, ids: Sequence[str], optional: Collection[str]
    ) -> None:
        self._task, submission = task, task.spec.submission
        has_scope = len(task.test_items.ids) > len(task.test.ids)
        self._cascade_label = submission.cascade_label or (
            DEFAULT_CASCADE_LABEL if has_scope else None
        )
        renamed_labels = submission.rename_labels(task.labels)
        self.file = LabelFile(path, layout, task.spec, ids, [*task.labels, *renamed_labels])
        id_column, groups, self.is_generic = find_prediction_columns(self.file, task)
        check_layout_applied(layout, {path: self.file.table.layout})
        columns = [column for group in groups for column in group.columns.values()]
        matches, self.problems = self.file.match_rows(id_column, columns, optional)
        self.groups = []
        for group in groups:
            cells = [self._merge_cells(group, rows[0][1]) if rows else None for rows in matches]
            vectors = self._read_vectors([cell for cell in cells if cell is not None], group)
            self.groups.append([_Prediction(cell, vectors.get(cell)) for cell in cells])
        self.hint = (
            f"Expected the columns id and label, with {format_truncated_list(renamed_labels)}, "
            "or a p_LABEL column of probabilities for each."
        )

    def _merge_cells(self, group: ColumnGroup, cells: dict[Column, str]) -> str:
        """A distribution's remainder goes to the class that has no column, or to the cascade."""
        values = {label: cells[column].strip() for label, column in group.columns.items()}
        if None in values or not any(values.values()):
            text = values.get(None, "")
            return text if self.file.is_label(text) else unescape_csv_formula(text)
        absent = [x for x in append_label(group.labels, self._cascade_label) if x not in values]
        total = sum(parse_number(value) or 0 for value in values.values())
        is_remainder = absent and (absent[0] in group.labels or total == 0)
        if is_remainder and self._task.spec.task_type != "multi_label":
            values[absent[0]] = str(max(1 - total, 0))
        return json.dumps(values, ensure_ascii=False)

    def _read_vectors(self, texts: Sequence[str], group: ColumnGroup) -> dict[str | None, Array]:
        """Read each valid cell, in the format that fits it and most of the others."""
        spec, labels = self._task.spec, self._task.labels
        separators = group.separator or spec.label_separator or ","
        if not any("," in label for label in labels):  # `predict` joins labels with commas
            separators += ","
        if None not in group.columns and spec.label_format != "marks":
            texts = list(filter(None, texts))
        readings = []
        for names in dict.fromkeys([group.labels, labels]):
            cells = parse_cells(texts, separators, names)
            indices = index_labels(append_label(names, self._cascade_label))
            for read_cell in self._list_cell_readers(group):
                readings.append(_read_valid_cells(cells, read_cell, indices))
        readings.sort(key=len, reverse=True)
        return {text: vector for reading in reversed(readings) for text, vector in reading.items()}

    def _list_cell_readers(self, group: ColumnGroup) -> list[Callable[[LabelCell], Annotation]]:
        spec = self._task.spec
        if spec.task_type == "multi_label":
            readers = [LABEL_FORMATS["class"].read_cell, _read_distinct_labels, read_scores]
            if spec.label_format == "marks":
                readers.append(LABEL_FORMATS["marks"].read_cell)
            return readers[::-1] if group.has_vectors else readers
        names = ["class", "one-item", "probabilities"]
        if spec.task_type == "soft_label":
            names += ["share", str(spec.label_format)]
        return [LABEL_FORMATS[name].read_cell for name in names]


def _read_distinct_labels(cell: LabelCell) -> Annotation:
    annotation = LABEL_FORMATS["labels"].read_cell(cell)
    if len(annotation) < len(cell.members) and None not in map(parse_number, annotation):
        raise InvalidLabelError("repeats a number, as a vector does.")
    return annotation


def _read_valid_cells(
    cells: Sequence[LabelCell],
    read_cell: Callable[[LabelCell], Annotation],
    indices: dict[str, int],
) -> dict[str, Array]:
    vectors = {}
    for cell in cells:
        with suppress(InvalidLabelError, KeyError):
            vector = np.zeros(len(indices))
            for label, weight in read_cell(cell).items():
                vector[indices[normalize_label(label)]] += weight
            is_label_list = read_cell is _read_distinct_labels or read_cell is read_scores
            if vector.min() >= 0 and (vector.any() or is_label_list):
                vectors[cell.text] = np.minimum(vector, 1)
    return vectors
