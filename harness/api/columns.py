"""Validates the arguments that name columns."""

from collections.abc import Sequence
from typing import Any

from harness.datasets.labels.formats import LABEL_FORMATS
from harness.tables.layout import Column
from harness.utils.errors import HarnessError, format_unknown_name

Columns = Column | Sequence[Column] | None


def list_columns(parameter: str, value: Columns) -> list[Column]:
    columns = [value] if isinstance(value, Column) else [] if value is None else list(value)
    if len(set(columns)) < len(columns):
        raise HarnessError(f"--{parameter.replace('_', '-')} names a column more than once.")
    return columns


def build_column_settings(
    text: Columns,
    label: Columns,
    soft_label: Columns,
    label_separator: str | None,
    label_format: str | None,
) -> dict[str, Any]:
    """Return the keys of the task file that these arguments set."""
    texts = list_columns("text", text)
    hard_labels, soft_labels = list_columns("label", label), list_columns("soft_label", soft_label)
    if len(texts) > 2:
        raise HarnessError(f"--text names {len(texts)} columns: expected one, or two for pairs.")
    if hard_labels and soft_labels:
        raise HarnessError("--soft-label replaces --label. Pass only one of them.")
    settings: dict[str, Any] = {
        key: columns if len(columns) > 1 else columns[0]
        for key, columns in {"text": texts, "label": hard_labels or soft_labels}.items()
        if columns
    }
    if label_separator == "none":
        label_separator, label_format = None, label_format or "class"
    task_type = "soft_label" if soft_labels else None
    if label_format is not None:
        if label_format not in LABEL_FORMATS:
            raise HarnessError(format_unknown_name("label_format", label_format, LABEL_FORMATS))
        task_type = task_type or LABEL_FORMATS[label_format].task_type
    values = {
        "label_separator": label_separator,
        "label_format": label_format,
        "task_type": task_type,
    }
    return settings | {key: value for key, value in values.items() if value is not None}
