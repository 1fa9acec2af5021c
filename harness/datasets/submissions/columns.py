"""Finds the columns of a file of predictions."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.core.metrics import list_masked_labels
from harness.datasets.labels.files import PREDICTION_NAMES, LabelFile
from harness.datasets.labels.names import normalize_label
from harness.datasets.task import Task
from harness.tables.layout import Column
from harness.utils.errors import HarnessError


class ColumnGroup(NamedTuple):
    """The columns that together give one prediction."""

    columns: dict[str | None, Column]
    """A column for each label, or under None the one column of whole predictions."""
    labels: tuple[str, ...]
    """What the file is expected to call the task's labels."""
    has_vectors: bool = False
    """Whether `[0, 1]` is a value for each of two labels, and not a list of them."""
    separator: str | None = None


class PredictionColumns(NamedTuple):
    id_column: Column | None
    groups: list[ColumnGroup]
    """Decisions precede probabilities."""
    is_generic: bool


def find_prediction_columns(file: LabelFile, task: Task) -> PredictionColumns:
    """Return the columns of the task's submission format, or else of any table of predictions."""
    return _find_declared_columns(file, task) or _find_generic_columns(file, task)


def _find_declared_columns(file: LabelFile, task: Task) -> PredictionColumns | None:
    submission, table = task.spec.submission, file.table
    labels = submission.rename_labels(task.labels)
    groups: dict[str, ColumnGroup] = {}
    id_index = None
    for index, column in enumerate(submission.columns):
        id_index = index if column.value == "id" else id_index
        if not column.is_prediction:
            continue
        if table.names and not file.has_name(column.name):
            return None
        value = str(column.value)
        group = ColumnGroup({}, labels, value.endswith("_list"), column.separator)
        label = column.label and submission.label_names.get(column.label, column.label)
        groups.setdefault(value, group).columns[label] = str(column.name) if table.names else index
    is_predict_output = all(map(file.has_name, task.target_type.probability_columns))
    has_other_width = table.width != len(submission.columns)
    if not groups or (has_other_width and (is_predict_output or not table.names)):
        return None
    columns = [column for group in groups.values() for column in group.columns.values()]
    id_column: Column | None = id_index
    if table.names:
        id_column = file.find_id_column(columns, needs_ids=id_index is not None)
        _check_no_conflicting_column(file, task, id_column, columns)
    elif id_index is None and table.width > 1 and file.find_id_column([], False) is not None:
        return None
    values = sorted(groups, key=lambda value: value.startswith("probabilit"))
    return PredictionColumns(id_column, [groups[value] for value in values], False)


def _find_generic_columns(file: LabelFile, task: Task) -> PredictionColumns:
    spec, probability_names = task.spec, task.target_type.probability_columns
    has_probabilities = all(map(file.has_name, probability_names))
    labels = task.labels if has_probabilities else spec.submission.rename_labels(task.labels)
    names = [spec.submission.get_column_name("label"), "label", *PREDICTION_NAMES]
    if len(spec.label_columns) == 1:
        names.insert(1, str(spec.label))
    options: list[Sequence[str | None]] = [[name] for name in names]
    options.append(probability_names if has_probabilities else [])
    if spec.task_type != "single_label" or all(map(file.has_name, task.labels)):
        options.append(list(task.labels))
    id_column, columns = file.find_label_columns(options)
    groups = []
    if columns == list(task.labels):
        masked = {task.labels[index] for index in list_masked_labels(task.test.targets)}
        present = (x for x in task.labels if x not in masked or file.has_name(x))
        groups.append(ColumnGroup({label: label for label in present}, task.labels))
    elif columns != probability_names:
        columns = columns[:1]
        has_vectors = spec.label_format == "indicators"
        groups.append(ColumnGroup({None: columns[0]}, labels, has_vectors))
    if has_probabilities:
        groups.append(ColumnGroup(dict(zip(labels, probability_names, strict=True)), labels))
    _check_no_conflicting_column(file, task, id_column, columns)
    return PredictionColumns(id_column, groups, True)


def _check_no_conflicting_column(
    file: LabelFile, task: Task, id_column: Column | None, columns: list[Column]
) -> None:
    """Refuse predictions beside a column of gold labels, unless their name tells them apart."""
    name = file.table.get_column_name(columns[0])
    if normalize_label(name) in PREDICTION_NAMES or len(columns) > 1 or not file.table.names:
        return
    declared_names = [column.name for column in task.spec.submission.columns]
    known_names = [
        id_column,
        *columns,
        *filter(file.has_name, [*task.column_names, *declared_names]),
    ]
    for index in file.list_other_columns(known_names):
        other, cells = file.table.names[index], set(file.read_column(index))
        is_probability = other in task.target_type.probability_columns
        is_conflicting = normalize_label(other) in ("label", *PREDICTION_NAMES)
        is_conflicting |= len(cells) > 1 and all(map(file.is_label, cells))
        if (
            name != "label" if is_probability else is_conflicting
        ):  # `predict` writes label and p_LABEL
            raise HarnessError(
                f"{file.path.name} has both {name!r} and {other!r}. Put the predictions in a "
                "column called label, and remove any column of gold labels."
            )
