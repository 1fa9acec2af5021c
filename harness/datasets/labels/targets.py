"""Turns rows' label cells into a task's labels, strata and arrays of targets."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from harness.core.metrics import MASKED, Array
from harness.core.strata import assign_strata
from harness.core.targets import TARGET_TYPES
from harness.datasets.labels.cells import InvalidLabelError, parse_cells
from harness.datasets.labels.formats import (
    FORMAT_2_NAMES,
    LABEL_FORMATS,
    Annotation,
    list_format_names,
)
from harness.datasets.labels.inference import (
    LabelRequest,
    choose_label_format,
    find_fitting_format,
)
from harness.datasets.labels.names import index_labels, is_marker, normalize_label, remove_markers
from harness.datasets.rows import DatasetRow
from harness.datasets.task_file import TaskSpec
from harness.utils.errors import HarnessError, format_truncated_list


def resolve_label_format(rows: Sequence[DatasetRow], spec: TaskSpec) -> TaskSpec:
    """Return `spec` with a format of the table, if its file has none or one of format 2."""
    if spec.label_format in LABEL_FORMATS or spec.has_class_cells:
        return spec
    rows = [row for row in rows if row.source == "train" and row.is_selected]
    names = list_format_names(spec.task_type)
    if spec.label_format:
        names = [name for name in FORMAT_2_NAMES[spec.label_format] if name in names]
        name = find_fitting_format(rows, _build_request(names, spec)) or names[0]
    else:
        name = choose_label_format(rows, _build_request(names, spec)).label_format.name
    return spec.model_copy(update={"label_format": name})


def infer_labels(rows: Sequence[DatasetRow], spec: TaskSpec) -> tuple[str, ...]:
    """Return the labels of `rows`, each in its most common spelling."""
    annotations = _read_annotations([row for row in rows if row.label], spec, spec.labels)
    counts = Counter(label for annotation in annotations for label in annotation)
    spellings = {normalize_label(label): label for label, _ in reversed(counts.most_common())}
    if len(spec.label_columns) > 1 and spec.label_format != "votes":
        keys = list(dict.fromkeys(map(normalize_label, counts)))
    elif spec.label_format and all(re.fullmatch(r"[-+]?\d+(\.\d+)?", key) for key in spellings):
        keys = sorted(sorted(spellings), key=float)
    else:
        keys = sorted(spellings)
    labels = [spellings[key] for key in keys]
    # A marker among votes is an abstention, unless it can be a text's only vote.
    has_marker_class = any(item and all(map(is_marker, item)) for item in annotations)
    keeps_markers = has_marker_class or spec.task_type == "single_label"
    return tuple(labels if keeps_markers else remove_markers(labels))


def list_label_strata(rows: Sequence[DatasetRow], spec: TaskSpec) -> list[str]:
    """Return a stratum for each row. Rows that are not selected may have any label."""
    if spec.has_class_cells:
        return [normalize_label(row.label) for row in rows]
    selected_rows = [row for row in rows if row.is_selected]
    labels = spec.labels or infer_labels(selected_rows, spec)
    if not (labels and selected_rows):
        return [""] * len(rows)
    strata = iter(assign_strata(encode_targets(selected_rows, spec, labels)).tolist())
    return [str(next(strata)) if row.is_selected else "" for row in rows]


def encode_targets(rows: Sequence[DatasetRow], spec: TaskSpec, labels: Sequence[str]) -> Array:
    """Return the targets of `rows`, in the form of the task's type."""
    indices = index_labels(labels)
    target_type = TARGET_TYPES[spec.task_type]
    is_single_label = spec.task_type == "single_label"
    targets = np.zeros(len(rows) if is_single_label else (len(rows), len(labels)))
    for index, annotation in enumerate(_read_annotations(rows, spec, labels)):
        if not (spec.task_type == "multi_label" or any(annotation.values())):
            raise HarnessError(rows[index].describe_label("sums to 0: expected a vote or more."))
        if set(annotation.values()) == {MASKED}:
            raise HarnessError(
                rows[index].describe_label("has no value. Leave it out with --where.")
            )
        for label, weight in annotation.items():
            if (column := indices.get(normalize_label(label))) is None:
                raise HarnessError(_describe_unknown_label(rows[index], label, labels))
            if not is_single_label:
                targets[index, column] += weight
            elif weight:
                targets[index] = column
    return target_type.to_targets(targets)


def _describe_unknown_label(row: DatasetRow, label: str, labels: Sequence[str]) -> str:
    return (
        f"{row.label_location}: the label {label!r} is not one of the task's "
        f"({format_truncated_list(labels)}). Correct it, or leave such rows out with "
        f"--where 'LABEL_COLUMN!={row.label}'."
    )


def _read_annotations(
    rows: Sequence[DatasetRow], spec: TaskSpec, labels: Sequence[str]
) -> list[Annotation]:
    """Read each row's label. The objects of a file may have another format than its other cells."""
    keys = [((row.label_origin or [row.path])[0], row.label.startswith("{")) for row in rows]
    groups = defaultdict(list)
    for key, row in zip(keys, rows, strict=True):
        if not row.label and spec.label_format not in ("labels", "marks", "label-rows"):
            raise HarnessError(
                f"{row.label_location}: the label is empty. Fill it in, or leave such rows out "
                "with --where 'LABEL_COLUMN!='."
            )
        groups[key].append(row)
    name = spec.label_format or "class"
    annotations = {key: _read_cells(group, name, spec, labels) for key, group in groups.items()}
    return [annotations[key][row.label] for key, row in zip(keys, rows, strict=True)]


def _read_cells(
    rows: Sequence[DatasetRow], name: str, spec: TaskSpec, labels: Sequence[str]
) -> dict[str, Annotation]:
    """Read the cells in the format `name` or, if most of them are not in it, in their own."""
    annotations, errors = {}, {}
    for cell in parse_cells((row.label for row in rows), spec.label_separator or ",", labels):
        try:
            annotations[cell.text] = LABEL_FORMATS[name].read_cell(cell) if cell.text else {}
        except InvalidLabelError as error:
            errors[cell.text] = str(error)
    if len(errors) > len(annotations):
        if index_labels(errors | annotations).keys() <= index_labels(labels).keys():
            return _read_cells(rows, "class", spec, labels)
        names = [x for x in list_format_names(spec.task_type) if not LABEL_FORMATS[x].merges_rows]
        request = _build_request(names, spec)._replace(labels=labels)
        return _read_cells(rows, choose_label_format(rows, request).label_format.name, spec, labels)
    if errors:
        row = next(row for row in rows if row.label in errors)
        raise HarnessError(row.describe_label(errors[row.label]))
    return annotations


def _build_request(formats: Sequence[str], spec: TaskSpec) -> LabelRequest:
    separator = None if spec.task_type == "single_label" else spec.label_separator or ","
    return LabelRequest(formats, separator, spec.labels)
