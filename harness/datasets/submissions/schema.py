"""The schema of a task's `[submission]` table."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from harness.datasets.labels.names import index_labels, normalize_label
from harness.tables.layout import NO_DELIMITER, Layout
from harness.utils.serialization import StrictModel

FileFormat = Literal["csv", "tsv", "lines", "jsonl", "json", "json_object", "parquet", "xlsx"]
ColumnValue = Literal[
    "id",
    "text",
    "label",
    "labels",
    "indicator",
    "indicator_list",
    "probability",
    "probability_list",
    "probabilities",
]
JSON_FORMATS = ("jsonl", "json", "json_object")
PER_LABEL_VALUES = ("indicator", "probability")


class SubmissionColumn(StrictModel, frozen=True):
    """A column of a table, or a field of a JSON object. It has a `value` or a `constant`."""

    name: str | None = None
    value: ColumnValue | None = None
    constant: str | bool | int | float | None = None
    label: str | None = Field(default=None, coerce_numbers_to_str=True)
    """The label of an `indicator` or a `probability`."""
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    """Joins `labels` into a string. Without it they are a JSON list."""
    type: Literal["integer", "boolean"] | None = None
    """By default, ids and labels are strings, and indicators are integers."""

    @property
    def is_prediction(self) -> bool:
        return self.value not in (None, "id", "text")

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.value is None) == (self.constant is None):
            raise ValueError("expected either value or constant")
        if (self.label is not None) != (self.value in PER_LABEL_VALUES):
            raise ValueError("expected label with, and only with, an indicator or a probability")
        if self.separator and self.value != "labels":
            raise ValueError('separator applies only to value = "labels"')
        typed_values = {
            "integer": ("id", "label", "labels"),
            "boolean": ("indicator", "indicator_list"),
        }
        if self.type and self.value not in typed_values[self.type]:
            raise ValueError(f"type {self.type} applies to {', '.join(typed_values[self.type])}")
        return self


class SubmissionFormat(StrictModel, frozen=True):
    """What `submit` writes and `score` reads. The defaults are OffensEval's format."""

    format: FileFormat | None = None
    """By default, the output path's extension selects it."""
    delimiter: str | None = None
    header: bool = False
    compression: Literal["zip", "gz", "bz2", "xz"] | None = None
    file_name: str | None = None
    """The member's name in a zip archive. Its extension is also valid for the output path."""
    description: bool = True
    """Whether a zip archive includes `description.txt`."""
    columns: tuple[SubmissionColumn, ...] = ()
    """By default, the id and the prediction."""
    label_names: dict[str, str] = {}
    """The submission's name for each of the task's labels, where they differ."""
    cascade_label: str | None = Field(default=None, min_length=1)
    """The label of the texts that an upper level's model rules out."""
    cascade_tasks: dict[str, tuple[str, ...]] = {}
    """For each upper task, the labels that keep a text in scope. By default, from the filters."""

    @property
    def cell_delimiter(self) -> str | None:
        defaults = {"csv": ",", "tsv": "\t", "lines": NO_DELIMITER}
        return self.delimiter or defaults.get(self.format or "")

    def get_column_name(self, value: ColumnValue) -> str | None:
        return next((column.name for column in self.columns if column.value == value), None)

    def rename_labels(self, labels: Sequence[str]) -> tuple[str, ...]:
        return tuple(self.label_names.get(label, label) for label in labels)

    def check_labels(self, labels: Sequence[str], is_multi_label: bool) -> None:
        """Raise `ValueError` unless the format can express each prediction over `labels`."""
        column_labels = [column.label for column in self.columns if column.label is not None]
        for label in (*column_labels, *self.label_names):
            if label not in (*labels, self.cascade_label):
                raise ValueError(f"submission: {label!r} is not one of the task's labels")
        if len(index_labels(self.rename_labels(labels))) < len(labels):
            raise ValueError("submission.label_names: two labels have the same name")
        for value in PER_LABEL_VALUES:
            covered = {column.label for column in self.columns if column.value == value}
            missing = [label for label in labels if label not in covered]
            is_complement = len(labels) == 2 and len(missing) == 1 and not is_multi_label
            if covered and missing and not is_complement:
                raise ValueError(f"submission.columns: the label {missing[0]!r} has no {value}")

    @field_validator("delimiter")
    @classmethod
    def _validate_delimiter(cls, delimiter: str | None) -> str | None:
        return Layout(delimiter=delimiter).delimiter

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        columns = self.columns
        id_count = sum(column.value == "id" for column in columns)
        names = [column.name for column in columns if column.name is not None]
        fields = [c for c in columns if self.format != "json_object" or c.value != "id"]
        is_scalar = self.format == "json_object" and len(fields) == 1
        needs_names = self.header or (self.format in (*JSON_FORMATS, "parquet") and not is_scalar)
        if columns and not any(column.is_prediction for column in columns):
            raise ValueError("columns: none has labels, indicators or probabilities")
        if id_count > 1 or (columns and self.format == "json_object" and not id_count):
            raise ValueError('columns: expected one with value = "id"')
        if len(set(names)) < len(names) or (needs_names and any(c.name is None for c in fields)):
            raise ValueError("columns: each needs a distinct name")
        if self.cell_delimiter == NO_DELIMITER and len(columns) != 1:
            raise ValueError('columns: format = "lines" takes one column')
        if self.delimiter and self.format not in ("csv", "tsv"):
            raise ValueError('delimiter: expected format = "csv" or "tsv"')
        if self.cascade_tasks and not self.cascade_label:
            raise ValueError("cascade_tasks: expected cascade_label too")
        member = PurePosixPath(self.file_name or "submission")
        if not member.name or member.is_absolute() or ".." in member.parts:
            raise ValueError("file_name: expected a relative path inside the archive")
        return self


def list_default_columns(
    task_type: str, names: Sequence[str] = ("id", "label")
) -> tuple[SubmissionColumn, ...]:
    value: ColumnValue = "probabilities" if task_type == "soft_label" else "label"
    return SubmissionColumn(name=names[0], value="id"), SubmissionColumn(name=names[1], value=value)


def append_label(labels: Sequence[str], label: str | None) -> tuple[str, ...]:
    """Return `labels`, followed by `label` unless it is None or among them."""
    is_new = label is not None and normalize_label(label) not in index_labels(labels)
    return (*labels, str(label)) if is_new else tuple(labels)


def migrate_submission_keys(fields: dict[str, Any]) -> dict[str, Any]:
    """Move a task file's `submission_header` and `submission_description` into `submission`."""
    fields = dict(fields)
    changes: dict[str, Any] = {}
    if (header := fields.pop("submission_header", None)) is not None:
        if not isinstance(header, list | tuple) or len(header) != 2:
            raise ValueError("submission_header: expected two column names")
        changes["header"] = True
        changes["columns"] = list_default_columns(fields.get("task_type", ""), header)
    if "submission_description" in fields:
        changes["description"] = fields.pop("submission_description")
    if changes and isinstance(submission := fields.get("submission", {}), dict):
        fields["submission"] = submission | changes
    return fields
