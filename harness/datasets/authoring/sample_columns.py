"""Matches the columns of a sample submission against a task's ids, texts and labels."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from harness.datasets.authoring.sources import is_id_name
from harness.datasets.labels.cells import parse_collection, parse_number, split_items
from harness.datasets.labels.files import LabelFile
from harness.datasets.labels.names import index_labels, normalize_label
from harness.datasets.rows import is_label
from harness.datasets.submissions.tables import is_integer_text
from harness.datasets.task import Task
from harness.tables.cells import format_cell
from harness.utils.console import print_message, print_warning
from harness.utils.errors import format_truncated_list

_LABEL_NAME = re.compile(r"label|pred|class|result|answer|value|categor|output|target", re.I)
_PROBABILITY_NAME = re.compile(r"^p[\W_]|prob|score|conf", re.I)
_LABEL_AFFIXES = re.compile(
    r"^(p|prob|probability|score|pred|label|class)[\W_]+|[\W_]+(prob|probability|score|pred)$", re.I
)

Role = dict[str, Any]
"""The keys of a `SubmissionColumn` other than its name."""
_UNKNOWN_ROLE = {"value": "?"}


@dataclass
class SampleColumn:
    name: str | None
    cells: list[str]
    first_value: Any
    """The first cell, with its type if the file has types."""
    role: Role = field(default_factory=dict)

    @property
    def has_unit_numbers(self) -> bool:
        numbers = list(map(parse_number, filter(None, self.cells)))
        return bool(numbers) and all(number is not None and 0 <= number <= 1 for number in numbers)

    @property
    def has_fractions(self) -> bool:
        return any((parse_number(cell) or 0) % 1 for cell in self.cells if "." in cell)

    def to_table(self) -> dict[str, Any]:
        return ({} if self.name is None else {"name": self.name}) | (self.role or _UNKNOWN_ROLE)


class SampleMatcher:
    """Sets the role of each of `columns` that its name and its values determine."""

    def __init__(
        self, file: LabelFile, task: Task, columns: list[SampleColumn], is_keyed: bool
    ) -> None:
        self._file, self._task, self._columns = file, task, columns
        self._is_multi_label = task.spec.task_type == "multi_label"
        self._labels = {normalize_label(label): label for label in task.labels}
        self._sample_labels: dict[str, None] = {}
        for index, column in enumerate(columns):
            column.role = {"value": "id"} if is_keyed and not index else self._match_column(column)
        self._match_numbers()
        self._match_remaining_columns()

    def list_doubts(self) -> list[str]:
        doubts = [
            f"Cannot tell what the column {column.name or index!r} holds: it has "
            f"{format_truncated_list(map(repr, dict.fromkeys(column.cells)), 3)}."
            for index, column in enumerate(self._columns)
            if column.role in ({}, _UNKNOWN_ROLE)
        ]
        return doubts or ([] if self._has_prediction() else ["No column holds predictions."])

    def describe_labels(self) -> dict[str, Any]:
        """Return the sample's spelling of the labels, and its label for texts out of scope."""
        keys, spec = index_labels(self._sample_labels), self._task.spec
        spellings = list(self._sample_labels)
        known = {x: spellings[keys[key]] for key, x in self._labels.items() if key in keys}
        unknown = [name for name in spellings if not self._file.is_label(name)]
        names = {x: name for x, name in known.items() if name != x and name.lower() == x.lower()}
        for convert in (str.upper, str.lower, str.capitalize):
            if names and all(convert(label) == name for label, name in known.items()):
                names = {x: convert(x) for x in self._task.labels if convert(x) != x}
                break
        settings: dict[str, Any] = {"label_names": names} if names else {}
        is_scope_label = len(unknown) == 1 and (known or unknown[0].lower() in ("none", "null"))
        if is_scope_label and (spec.where or spec.where_not):
            print_message(
                f"`submit` will label every test text, with {unknown[0]!r} where an upper level's "
                "model rules it out. If that is a dummy, delete `cascade_label` from the task file."
            )
            return settings | {"cascade_label": unknown[0]}
        if unknown:
            print_warning(
                f"{self._file.path.name} has labels that the task lacks "
                f"({format_truncated_list(unknown)}), which are taken for dummies. If they are the "
                "organiser's names for the task's labels, set label_names under [submission]."
            )
        return settings

    def _match_column(self, column: SampleColumn) -> Role:
        """Return the role that `column` has whatever the other columns hold."""
        file, name, cells = self._file, column.name or "", column.cells
        label_name = name if file.is_label(name) else _LABEL_AFFIXES.sub("", name)
        is_dummy = self._is_multi_label and len(set(cells)) == 1
        if file.is_label(label_name) and (column.has_unit_numbers or is_dummy):
            self._sample_labels[label_name] = None
            label = self._labels[normalize_label(label_name)]
            is_probability = label_name != name and _PROBABILITY_NAME.search(name)
            return {"value": "probability" if is_probability else None, "label": label}
        collections = [None if file.is_label(cell) else parse_collection(cell) for cell in cells]
        if None not in collections:
            return self._describe_collections(collections)
        is_text_name = normalize_label(name) == normalize_label(str(self._task.spec.text))
        if is_text_name or set(self._task.test_items.texts).issuperset(cells):
            return {"value": "text"}
        return {}

    def _describe_collections(self, collections: list[Any]) -> Role:
        items = [item for collection in collections for item in collection]
        column = SampleColumn(None, list(map(format_cell, items)), next(iter(items), None))
        is_list = isinstance(collections[0], list)
        if (
            is_list
            and set(map(len, collections)) == {len(self._labels)}
            and column.has_unit_numbers
        ):
            role = self._describe_numbers([column], isinstance(column.first_value, float))
            return role | {"value": f"{role['value']}_list"}
        self._sample_labels |= dict.fromkeys(column.cells)
        return (
            {"value": "labels"} | self._describe_type(column)
            if is_list
            else {"value": "probabilities"}
        )

    def _describe_numbers(self, columns: list[SampleColumn], is_probability: bool = False) -> Role:
        is_soft = self._task.spec.task_type == "soft_label"
        if is_probability or is_soft or any(column.has_fractions for column in columns):
            return {"value": "probability"}
        if any("." in cell for column in columns for cell in column.cells):
            print_warning(
                f"{self._file.path.name} has only 0.0 and 1.0, which are taken for indicators. "
                'For probabilities, set value = "probability" under [submission].'
            )
        is_boolean = columns[0].cells[0].lower() in ("true", "false")
        return {"value": "indicator"} | ({"type": "boolean"} if is_boolean else {})

    def _match_numbers(self) -> None:
        """Give a value to the columns of each label. Unnamed ones follow the task's order."""
        labels = self._task.labels
        numeric = [x for x in self._columns if not x.role and x.has_unit_numbers]
        if not any("label" in column.role for column in self._columns):
            if len(numeric) == len(labels) + 1 and not self._is_multi_label:
                numeric.pop(
                    -1 if "." in numeric[0].cells[0] and not numeric[-1].has_fractions else 0
                )
            is_mixed = len(labels) == 2 and len({column.has_fractions for column in numeric}) > 1
            if len(numeric) == len(labels) and numeric[0].name is None and not is_mixed:
                for column, label in zip(numeric, labels, strict=True):
                    column.role = {"value": None, "label": label}
            elif len(numeric) == 1 and labels == ("0", "1") and not self._is_multi_label:
                [column] = numeric
                if column.has_fractions or _PROBABILITY_NAME.search(column.name or ""):
                    column.role = {"value": "probability", "label": "1"}
        if columns := [column for column in self._columns if column.role.get("value", "") is None]:
            role = self._describe_numbers(columns)
            for column in columns:
                column.role |= role

    def _match_remaining_columns(self) -> None:
        """Find the id and the label. What then has one value is a constant."""
        file = self._file
        id_names = index_labels(file.id_names)

        def has_label_name(column: SampleColumn) -> bool:
            return is_label(column.name, self._task.spec) or bool(
                _LABEL_NAME.search(column.name or "")
            )

        def is_distinct(column: SampleColumn) -> bool:
            is_prediction = column.has_unit_numbers or all(map(file.is_label, column.cells))
            return len(set(column.cells)) == len(column.cells) and not is_prediction

        id_tests: list[Callable[[SampleColumn], object]] = [
            lambda x: normalize_label(x.name or "") in id_names,
            lambda x: is_distinct(x) and all(map(file.is_id, x.cells)),
            lambda x: is_id_name(x.name or ""),
            lambda x: is_distinct(x) and x is self._columns[0] and not has_label_name(x),
        ]
        may_have_ids = len(self._columns) > 1 and self._columns[0].role != {"value": "id"}
        if may_have_ids and (id_column := self._choose_column(*id_tests)):
            self._assign_ids(id_column)
        label_column = self._choose_column(
            lambda x: any(map(file.is_label, self._list_labels(x))) and has_label_name(x),
            lambda x: any(map(file.is_label, self._list_labels(x))) and not x.has_fractions,
            lambda x: has_label_name(x) and not x.has_fractions,
            lambda x: not (self._has_prediction() or x.has_fractions),
        )
        if label_column:
            self._sample_labels |= dict.fromkeys(self._list_labels(label_column))
            label_column.role = {"value": "label"} | self._describe_type(label_column)
            if self._is_multi_label:
                label_column.role = {
                    "value": "labels",
                    "separator": self._find_separator(label_column),
                }
        for column in self._columns:
            is_constant = len(set(column.cells)) == 1 and not column.has_fractions
            if not column.role and is_constant and self._has_prediction():
                is_typed = isinstance(column.first_value, int | float)
                column.role = {"constant": column.first_value if is_typed else column.cells[0]}

    def _choose_column(self, *tests: Callable[[SampleColumn], object]) -> SampleColumn | None:
        """Return the column that passes the first test which any does. Several are in doubt."""
        candidates = ([x for x in self._columns if not x.role and test(x)] for test in tests)
        columns = next(filter(None, candidates), [])
        columns = [column for column in columns if len(set(column.cells)) > 1] or columns
        for column in columns:
            column.role = _UNKNOWN_ROLE
        return columns[0] if len(columns) == 1 else None

    def _assign_ids(self, column: SampleColumn) -> None:
        test_ids = self._task.test_items.ids
        if test_ids and (unknown := sorted(set(column.cells) - set(test_ids))):
            print_warning(
                f"{self._file.path.name} has ids that the test set lacks "
                f"({format_truncated_list(unknown, 3)}). `submit` writes the test set's "
                f"({format_truncated_list(test_ids, 3)}): if those are wrong, set --id."
            )
        column.role = {"value": "id"} | (
            {"type": "integer"} if type(column.first_value) is int else {}
        )

    def _describe_type(self, column: SampleColumn) -> Role:
        has_integers = type(column.first_value) is int
        return (
            {"type": "integer"} if has_integers and all(map(is_integer_text, self._labels)) else {}
        )

    def _has_prediction(self) -> bool:
        return any(x.role.get("value") not in (None, "id", "text") for x in self._columns)

    def _find_separator(self, column: SampleColumn) -> str:
        default = self._task.spec.label_separator or ","
        for separator in (default, *",;| \t"):
            lists = (split_items(cell, separator) for cell in column.cells)
            if any(len(items) > 1 and all(map(self._file.is_label, items)) for items in lists):
                return separator
        return default

    def _list_labels(self, column: SampleColumn) -> list[str]:
        if not self._is_multi_label:
            return list(filter(None, column.cells))
        separator = self._find_separator(column)
        return [label for cell in column.cells for label in split_items(cell, separator)]
