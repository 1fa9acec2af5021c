"""Validates the arguments that name columns."""

from collections.abc import Sequence
from typing import Any

from harness.tables.layout import Column
from harness.utils.errors import HarnessError

Columns = Column | Sequence[Column] | None


def list_columns(parameter: str, value: Columns) -> list[Column]:
    columns = [value] if isinstance(value, Column) else [] if value is None else list(value)
    if len(set(columns)) < len(columns):
        raise HarnessError(f"--{parameter.replace('_', '-')} names a column more than once.")
    return columns


def build_column_settings(
    text: Columns, label: Columns, soft_label: Columns, label_separator: str | None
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
    if label_separator not in (None, "none"):
        settings["label_separator"] = label_separator
    if soft_labels:
        settings["task_type"] = "soft_label"
    elif len(hard_labels) > 1 or "label_separator" in settings:
        settings["task_type"] = "multi_label"
    elif label_separator:
        settings["task_type"] = "single_label"
    return settings
