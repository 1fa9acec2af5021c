"""Infers a task's `[submission]` table from what the columns of a sample submission hold."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.datasets.annotations import (
    InvalidAnnotationError,
    is_collection,
    parse_collection,
)
from harness.datasets.id_columns import is_id_name
from harness.datasets.labels import normalize_label
from harness.datasets.sample_cells import (
    has_decimal_points,
    has_fractions,
    has_integers,
    has_unit_numbers,
    is_placeholder,
)
from harness.datasets.sample_files import MANUAL_HINT, SampleColumn, read_sample
from harness.datasets.sample_labels import describe_labels
from harness.datasets.submission_tables import is_integer_text
from harness.datasets.task import Task
from harness.datasets.task_file import to_columns
from harness.datasets.toml_formatting import format_compact_table
from harness.tables.layout import Layout
from harness.utils.console import print_message, print_warning
from harness.utils.errors import HarnessError, format_truncated_list

_LABEL_NAME = re.compile(r"label|pred|class|result|answer|value|categor|output|target", re.I)
_PROBABILITY_NAME = re.compile(r"prob|score|conf", re.I)
_LABEL_AFFIXES = re.compile(
    r"^(p|prob|probability|score|pred|label|class)[\W_]+|[\W_]+(prob|probability|score|pred)$", re.I
)

TomlTable = dict[str, Any]


def infer_submission_format(path: Path, layout: Layout, task: Task) -> TomlTable:
    """Return the `[submission]` table that describes the sample at `path`.

    Raises:
        HarnessError: The sample is unreadable or ambiguous.
    """
    try:
        table = _SampleAnalyzer(path, task, layout).build_table()
    except InvalidAnnotationError as error:
        raise HarnessError(f"{path}: {error}") from None
    print_message(f"The format of {path.name}:\n{format_compact_table(table).as_string()}")
    return table


class _SampleAnalyzer:
    """Assigns each column a role: first those that its name proves, then by its values."""

    def __init__(self, path: Path, task: Task, layout: Layout) -> None:
        self._path = path
        self._task = task
        self._is_multi_label = task.spec.task_type == "multi_label"
        self._labels = {normalize_label(label): label for label in task.labels}
        self._ids = {*task.train.ids, *task.validation.ids, *task.test_items.ids}
        self._settings, self._columns = read_sample(
            path, layout, self._ids.__contains__, self._is_label
        )
        self._roles: dict[int, TomlTable] = {}
        self._sample_labels: dict[str, None] = {}
        """The labels that the sample uses, in order of appearance."""

    def build_table(self) -> TomlTable:
        self._assign_named_columns()
        self._assign_collections_and_texts()
        self._assign_id_column()
        self._assign_unnamed_numbers()
        self._assign_label_column()
        self._assign_constants()
        self._warn_of_decimal_indicators()
        columns = [
            ({} if column.name is None else {"name": column.name}) | self._roles[index]
            for index, column in enumerate(self._columns)
        ]
        label_settings = describe_labels(self._sample_labels, self._task, self._path)
        return self._settings | label_settings | {"columns": columns}

    def _is_label(self, cell: str) -> bool:
        return normalize_label(cell) in self._labels

    def _list_unassigned(self) -> dict[int, SampleColumn]:
        return {i: column for i, column in enumerate(self._columns) if i not in self._roles}

    def _format_columns(self, indices: Sequence[int]) -> str:
        return format_truncated_list(repr(self._columns[i].name or i) for i in indices)

    def _choose_column(
        self, role: str, candidates: list[int], *tests: Callable[[SampleColumn], object]
    ) -> int | None:
        """Narrow `candidates` by each of `tests` that some of them pass."""
        for test in tests:
            candidates = [i for i in candidates if test(self._columns[i])] or candidates
        if len(candidates) > 1:
            raise HarnessError(
                f"{self._path}: any of the columns {self._format_columns(candidates)} could hold "
                f"the {role}. Give the sample a few rows with real ids and labels, {MANUAL_HINT}."
            )
        return next(iter(candidates), None)

    def _assign_named_columns(self) -> None:
        """Find the columns of numbers that are named after a label."""
        for index, column in self._list_unassigned().items():
            name = column.name or ""
            label_name = name if self._is_label(name) else _LABEL_AFFIXES.sub("", name)
            if self._is_label(label_name) and has_unit_numbers(column.cells, allow_blank=True):
                is_probability = label_name != name and re.search(r"(?i)^p[\W_]|prob|score", name)
                role = self._describe_numbers(column.cells, bool(is_probability))
                self._roles[index] = role | {"label": self._labels[normalize_label(label_name)]}
                self._sample_labels[label_name] = None
            elif self._is_multi_label and self._is_label(name) and is_placeholder(column.cells):
                self._roles[index] = {
                    "value": "indicator",
                    "label": self._labels[normalize_label(name)],
                }
            elif self._is_multi_label and self._is_label(name):
                cell = next(x for x in column.cells if not has_unit_numbers([x], allow_blank=True))
                raise HarnessError(
                    f"{self._path}: the column {name!r} has {cell!r}: expected 0, 1 or a "
                    "probability. Correct the sample."
                )
        self._convert_indicators_to_probabilities()

    def _describe_numbers(self, cells: Sequence[str], is_probability: bool = False) -> TomlTable:
        if is_probability or self._task.spec.task_type == "soft_label" or has_fractions(cells):
            return {"value": "probability"}
        is_boolean = all(cell.lower() in ("true", "false") for cell in cells)
        return {"value": "indicator"} | ({"type": "boolean"} if is_boolean else {})

    def _convert_indicators_to_probabilities(self) -> None:
        """A column of probabilities may happen to hold only 0 and 1."""
        labels = [role["label"] for role in self._roles.values()]
        has_distinct_labels = len(set(labels)) == len(labels)
        if has_distinct_labels and any(
            role["value"] == "probability" for role in self._roles.values()
        ):
            for index, label in zip(self._roles, labels, strict=True):
                self._roles[index] = {"value": "probability", "label": label}

    def _assign_id_column(self) -> None:
        spec = self._task.spec
        names = (spec.id, *(source.id for source in spec.sources), "id")
        id_names = {normalize_label(name) for name in names if isinstance(name, str)}

        def has_id_name(column: SampleColumn) -> bool:
            return normalize_label(column.name or "") in id_names

        def has_task_ids(column: SampleColumn) -> bool:
            return self._ids.issuperset(column.cells)

        def is_id_candidate(index: int, column: SampleColumn) -> bool:
            cells = column.cells
            if has_id_name(column):
                return True
            if len(set(cells)) < len(cells) or any(map(is_collection, cells)):
                return False
            if is_id_name(column.name or ""):
                return True
            is_prediction = all(map(self._is_label, cells)) or has_unit_numbers(cells)
            is_named_label = _LABEL_NAME.search(column.name or "")
            return not (is_prediction or is_named_label) and (index == 0 or has_task_ids(column))

        candidates = [
            i for i, column in self._list_unassigned().items() if is_id_candidate(i, column)
        ]
        if self._settings["format"] == "json_object":
            candidates = [0]
        index = self._choose_column("ids", candidates, has_task_ids, has_id_name)
        if index is not None and len(self._columns) > 1:
            self._roles[index] = {"value": "id"} | self._describe_id_type(self._columns[index])

    def _describe_id_type(self, column: SampleColumn) -> TomlTable:
        test_ids = self._task.test_items.ids
        if test_ids and (unknown := sorted(set(column.cells) - set(test_ids))):
            print_warning(
                f"{self._path.name} has ids that the test set lacks "
                f"({format_truncated_list(unknown, 3)}). `submit` writes the test set's "
                f"({format_truncated_list(test_ids, 3)}): if those are wrong, set --id."
            )
        if not has_integers(column.values):
            return {}
        if invalid_ids := [row_id for row_id in test_ids if not is_integer_text(row_id)]:
            raise HarnessError(
                f"{self._path} has integer ids, and the test set has the id {invalid_ids[0]!r}. "
                "Name the column of the organiser's ids with --id."
            )
        return {"type": "integer"}

    def _assign_collections_and_texts(self) -> None:
        text_names = {normalize_label(str(name)) for name in to_columns(self._task.spec.text)}
        texts = set(self._task.test_items.texts)
        for index, column in self._list_unassigned().items():
            cells = column.cells
            if all(is_collection(cell) and not self._is_label(cell) for cell in cells):
                self._roles[index] = self._describe_collections(column)
            elif texts.issuperset(cells) or normalize_label(column.name or "") in text_names:
                self._roles[index] = {"value": "text"}

    def _describe_collections(self, column: SampleColumn) -> TomlTable:
        collections = list(map(parse_collection, column.cells))
        items = [item for collection in collections for item in collection]
        if isinstance(collections[0], dict):
            self._sample_labels |= dict.fromkeys(items)
            return {"value": "probabilities"}
        has_vectors = {len(collection) for collection in collections} == {len(self._labels)}
        if has_vectors and has_unit_numbers(items):
            role = self._describe_numbers(items, has_decimal_points(column.cells))
            self._report_label_order()
            return role | {"value": f"{role['value']}_list"}
        self._sample_labels |= dict.fromkeys(items)
        members = [item for value in column.values if isinstance(value, list) for item in value]
        return {"value": "labels"} | self._describe_label_type(members)

    def _assign_unnamed_numbers(self) -> None:
        """Find a number for each label by position, beside which there may be a hard label."""
        columns = self._list_unassigned()
        indices = [i for i, column in columns.items() if has_unit_numbers(column.cells)]
        fractional = [index for index in indices if has_fractions(columns[index].cells)]
        labels = self._task.labels
        if any("label" in role for role in self._roles.values()):
            return
        is_binary = len(labels) == 2 and not self._is_multi_label
        if is_binary and len(indices) == 1 and set(labels) == {"0", "1"}:
            column = columns[indices[0]]
            is_probability = fractional or _PROBABILITY_NAME.search(column.name or "")
            has_hard_label = any(self._has_labels(columns[i]) for i in columns.keys() - indices)
            if is_probability and not has_hard_label:
                self._roles[indices[0]] = {"value": "probability", "label": "1"}
                return
        if len(indices) == len(labels) + 1 and not self._is_multi_label:
            first, last = (has_decimal_points(columns[indices[i]].cells) for i in (0, -1))
            indices.pop(-1 if indices[0] in fractional or (first and not last) else 0)
        is_same_kind = len(fractional) in (0, len(indices)) or len(labels) > 2
        is_unnamed = all(columns[index].name is None for index in indices)
        if len(indices) == len(labels) and is_unnamed and is_same_kind:
            role = self._describe_numbers([cell for i in indices for cell in columns[i].cells])
            self._roles |= {i: role | {"label": x} for i, x in zip(indices, labels, strict=True)}
            self._report_label_order()
        elif unexplained := [i for i in fractional if not self._has_labels(columns[i])]:
            raise HarnessError(
                f"{self._path}: cannot tell which labels the probabilities in the columns "
                f"{self._format_columns(unexplained)} are for. Head each with one of the task's "
                f"labels ({format_truncated_list(labels)}), {MANUAL_HINT}."
            )

    def _report_label_order(self) -> None:
        print_message(
            f"{self._path.name} does not name the labels of its numbers. They are taken in the "
            f"task's order: {format_truncated_list(self._task.labels)}."
        )

    def _find_separator(self, column: SampleColumn) -> str:
        default = self._task.spec.label_separator or ","
        cells = [cell for cell in column.cells if not self._is_label(cell)]
        separators = (
            separator
            for separator in (default, *",;| \t")
            for cell in cells
            if separator in cell and all(map(self._is_label, parse_collection(cell, separator)))
        )
        return next(separators, default)

    def _list_labels(self, column: SampleColumn) -> list[str]:
        if not self._is_multi_label:
            return list(filter(None, column.cells))
        separator = self._find_separator(column)
        return [label for cell in column.cells for label in parse_collection(cell, separator)]

    def _has_labels(self, column: SampleColumn) -> bool:
        labels = self._list_labels(column)
        return bool(labels) and all(map(self._is_label, labels))

    def _assign_label_column(self) -> None:
        label_names = {normalize_label(str(name)) for name in self._task.spec.label_columns}

        def has_task_name(column: SampleColumn) -> bool:
            return normalize_label(column.name or "") in label_names

        def has_label_name(column: SampleColumn) -> bool:
            return has_task_name(column) or bool(_LABEL_NAME.search(column.name or ""))

        def has_any_label(column: SampleColumn) -> bool:
            return any(map(self._is_label, self._list_labels(column)))

        def is_variable(column: SampleColumn) -> bool:
            return len(set(column.cells)) > 1

        columns = self._list_unassigned()
        has_prediction = any(role["value"] not in ("id", "text") for role in self._roles.values())
        candidates = [
            index
            for index, column in columns.items()
            if not has_prediction
            or has_label_name(column)
            or (has_any_label(column) and not self._is_multi_label)
        ]
        tests = (has_task_name, has_any_label, has_label_name, is_variable)
        if (index := self._choose_column("labels", candidates, *tests)) is None:
            if has_prediction:
                return
            raise HarnessError(f"{self._path} has no column for labels. Add one, {MANUAL_HINT}.")
        column = columns[index]
        self._sample_labels |= dict.fromkeys(self._list_labels(column))
        if self._is_multi_label:
            self._roles[index] = {"value": "labels", "separator": self._find_separator(column)}
        else:
            self._roles[index] = {"value": "label"} | self._describe_label_type(column.values)

    def _describe_label_type(self, values: Sequence[Any]) -> TomlTable:
        if not has_integers(values):
            return {}
        if all(map(is_integer_text, self._task.labels)):
            return {"type": "integer"}
        numbering = ", ".join(f'"{x}" = "{i}"' for i, x in enumerate(self._task.labels[:2]))
        print_warning(
            f"{self._path.name} has integer labels, and the task does not. To submit integers, add "
            f'label_names = {{ {numbering} }} under [submission], and type = "integer" to the '
            "label's column."
        )
        return {}

    def _assign_constants(self) -> None:
        for index, column in self._list_unassigned().items():
            value = column.values[0]
            if len(set(column.cells)) > 1 or not isinstance(value, str | int | float):
                raise HarnessError(
                    f"{self._path}: the column {self._format_columns([index])} is not constant, "
                    "and holds neither the ids nor a prediction of the task "
                    f"({format_truncated_list(self._task.labels)}). Remove it from the sample, "
                    f"{MANUAL_HINT}."
                )
            self._roles[index] = {"constant": value}

    def _warn_of_decimal_indicators(self) -> None:
        """`0.0` and `1.0` may be dummy probabilities, or integers that pandas wrote as floats."""
        if indices := [
            index
            for index, role in self._roles.items()
            if role.get("value") == "indicator" and has_decimal_points(self._columns[index].cells)
        ]:
            print_warning(
                f"{self._path.name} has only 0.0 and 1.0 in {self._format_columns(indices)}, which "
                'are taken for indicators. For probabilities, set value = "probability" there.'
            )
