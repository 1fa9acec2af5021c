"""The arguments of `add_task`, and their effect on a stored task."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from harness.datasets.labels.formats import list_format_names
from harness.datasets.task_file import TaskSpec
from harness.tables.columns import normalize_text_key
from harness.tables.layout import Layout
from harness.utils.console import print_message
from harness.utils.errors import HarnessError
from harness.utils.serialization import FORMAT_VERSION, parse_document

LABEL_KEYS = {"train", "train_labels", "label", "label_separator", "label_format"}
"""The keys that determine how labels are read."""


class RowFilter(NamedTuple):
    """One `where` condition."""

    column: str
    values: list[str]
    is_exclusion: bool

    @classmethod
    def from_text(cls, condition: str) -> Self:
        if not (parts := re.fullmatch(r"(.+?)(!?)=(.*)", condition)):
            raise HarnessError(f"--where {condition}: write COLUMN=A,B or COLUMN!=A,B.")
        return cls(parts[1].strip(), next(csv.reader([parts[3]])) or [""], bool(parts[2]))


@dataclass(frozen=True)
class TaskArguments:
    settings: Mapping[str, Any]
    """The keys of the task file that the arguments set, other than files and filters."""
    tables: Mapping[str, Sequence[Path | pd.DataFrame]]
    """The data of each role that has any, such as `train` or `test_labels`."""
    filters: Sequence[RowFilter]
    layout: Layout

    @property
    def keys(self) -> set[str]:
        return {*self.settings, *self.tables}

    def build_spec(self, stored: TaskSpec | None, sources: Mapping[str, Any]) -> TaskSpec:
        """Return `stored` with these arguments, and without the values that they outdate."""
        fields: dict[str, Any] = {"text": "text", "label": "label"}
        fields |= stored.model_dump(exclude_unset=True) if stored else {}
        outdated_keys = {"metric"} if "scorer" in self.keys else set()
        if self.keys & LABEL_KEYS or self.filters:
            outdated_keys |= {"labels"}
        if self.keys & (LABEL_KEYS - {"train", "train_labels"}):
            outdated_keys |= {"label_format"}
        if "label" in self.keys:
            outdated_keys |= {"label_separator", "task_type"}
        if "test" in self.keys:
            outdated_keys |= {"test_placeholder"}
        for split in ("train", "validation"):
            # Labels that are matched by line would fit any new file of the same length.
            if split in self.keys and fields.get(key := f"{split}_labels") and key not in self.keys:
                print_message(f"Detaching {fields.pop(key)['file']}. See --{split}-labels.")
        fields = {key: value for key, value in fields.items() if key not in outdated_keys}
        fields |= {"format": FORMAT_VERSION, **self.settings, **sources}
        for column, values, is_exclusion in self.filters:
            filters = fields.setdefault("where_not" if is_exclusion else "where", {})
            keys = {normalize_text_key(key): key for key in filters}
            column = keys.get(normalize_text_key(column), column)
            filters[column] = list(dict.fromkeys([*filters.get(column, ()), *values]))
        return parse_document(TaskSpec, fields, "The task")

    def list_label_formats(self, spec: TaskSpec) -> list[str]:
        """Return the formats that `spec`, the result of `build_spec`, leaves to choose from."""
        if "label_format" in self.keys:
            return [self.settings["label_format"]]
        if spec.task_type == "soft_label":
            return list_format_names("soft_label")
        if spec.label_separator or spec.task_type == "multi_label":
            return list_format_names("multi_label")
        return [*list_format_names("single_label", "multi_label"), "probabilities"]
