"""Loads a task: reads, splits, filters and validates its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from harness.core.metrics import Array
from harness.core.targets import TARGET_TYPES, TargetType
from harness.datasets.labels.joins import LabelJoiner, filter_labels, has_test_labels
from harness.datasets.labels.names import is_marker, normalize_label
from harness.datasets.labels.targets import (
    encode_targets,
    infer_labels,
    list_label_strata,
    resolve_label_format,
)
from harness.datasets.rows import (
    DatasetRow,
    RowOrigin,
    SourceTable,
    check_id_columns,
    merge_repeated_rows,
    open_sources,
    read_rows,
)
from harness.datasets.splits import VALIDATION_FRACTION, select_held_out_rows
from harness.datasets.task_file import SPLIT_NAMES, SplitName, TaskFile, TaskSpec
from harness.storage.downloads import download_missing_files
from harness.text.pairs import flatten_pairs
from harness.utils.errors import HarnessError, format_truncated_list
from harness.utils.files import hash_json


@dataclass(frozen=True, eq=False)
class Split:
    ids: list[str]
    texts: list[str]
    targets: Array
    """In the form of the task's type. Empty for a test set without gold labels."""
    origins: Sequence[RowOrigin] = ()
    """Each row's position in the task's files. Empty for a split derived from another."""
    groups: Sequence[str] = ()
    """Each row's value in the task's `group` column. Empty if the task has none."""

    @classmethod
    def from_rows(cls, rows: Sequence[DatasetRow], targets: Array | None = None) -> Self:
        ids, texts = [row.id for row in rows], [row.text for row in rows]
        groups = [row.group for row in rows]
        targets = np.empty(0, np.int64) if targets is None else targets
        return cls(ids, texts, targets, [row.origin for row in rows], groups if any(groups) else ())

    @property
    def is_labelled(self) -> bool:
        return len(self.targets) > 0

    @property
    def content(self) -> tuple[Sequence[Any], ...]:
        return self.texts, self.targets.tolist(), *filter(None, [self.groups])

    def select_rows(self, indices: Sequence[int]) -> "Split":
        ids = [self.ids[index] for index in indices]
        texts = [self.texts[index] for index in indices]
        groups = [self.groups[index] for index in indices] if self.groups else ()
        return Split(ids, texts, self.targets[list(indices)], groups=groups)


@dataclass(frozen=True)
class FileSummary:
    """Row counts of one source file."""

    source_table: SourceTable
    rows: int
    filtered_out: int
    unlabelled_rows: int
    """Rows that are unused because they have a marker for no label."""
    replaced_rows: int
    """Rows that are unused because their split has dedicated files."""


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    spec: TaskSpec
    target_type: TargetType
    train: Split
    validation: Split
    test: Split
    file_summaries: tuple[FileSummary, ...]
    has_generated_validation: bool
    """False if a file or the split column defines the validation split."""
    test_items: Split
    """Every test row in file order, whatever the filters, and without labels."""
    submission_items: Split
    """The rows that a submission labels: those of `test`, and any that gold labels rule out."""
    label_tables: tuple[SourceTable, ...]
    """The separate files that its labels were read from."""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.target_type.labels

    @property
    def metric(self) -> str:
        scorer = self.target_type.scorer
        return self.spec.metric or (scorer.metric if scorer else self.target_type.default_metric)

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @property
    def source_tables(self) -> list[SourceTable]:
        """Its files, in the order of `RowOrigin.source_index`, followed by `label_tables`."""
        return [*(item.source_table for item in self.file_summaries), *self.label_tables]

    @property
    def submitted_items(self) -> Split:
        """The rows of a submission. A cascade labels every test text."""
        return self.test_items if self.spec.submission.cascade_label else self.submission_items

    @property
    def column_names(self) -> set[str]:
        """The headers of its data files."""
        return {name for item in self.file_summaries for name in item.source_table.table.names}

    @property
    def held_out_texts(self) -> list[str]:
        """The texts that no extra training text may repeat."""
        texts = [*self.validation.texts, *self.test.texts]
        return [*texts, *flatten_pairs(texts)] if self.spec.is_pair else texts

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all inputs of a search. Attaching a test set does not change it."""
        return self.compute_fingerprint(self.metric)

    def check_has_test_set(self) -> None:
        if not self.test.texts:
            raise HarnessError(
                f"Task {self.name} has no test set. Attach it with: "
                f"harness task add {self.name} --update --test FILE"
            )

    def get_unlabelled_split(self, name: SplitName) -> Split:
        """Return a split's ids and texts. If its ids repeat, its rows are numbered."""
        if name == "test":
            self.check_has_test_set()
        split = self.submitted_items if name == "test" else self.splits[name]
        numbers = [f"{name}-{number}" for number in range(1, len(split.ids) + 1)]
        ids = split.ids if len(set(split.ids)) == len(split.ids) else numbers
        return Split(ids, split.texts, np.empty(0))

    def compute_fingerprint(self, metric: str) -> str:
        return hash_json(self.labels, metric, self.train.content, self.validation.content)


def load_task(file: TaskFile) -> Task:
    download_missing_files(file.downloads.values())
    spec, joiner = file.spec, LabelJoiner(file)
    source_tables = open_sources(file)
    check_id_columns(spec, source_tables)
    file_rows = joiner.join_training_labels(read_rows(spec, source_tables), spec.merges_rows)
    spec = resolve_label_format(file_rows, spec)
    rows = merge_repeated_rows(file_rows) if spec.merges_rows else file_rows
    rows = _assign_test_split(rows, spec)
    generates_validation = not any(row.split == "validation" for row in rows)
    if generates_validation:
        rows = _generate_split(rows, "validation", VALIDATION_FRACTION, spec)
    replaced_rows = [row for row in rows if _is_replaced(row, spec)]
    rows = [row for row in rows if not _is_replaced(row, spec)]
    if spec.split_version > 1:
        rows = _sort_canonically(rows)
    labels = spec.labels or infer_labels(list_label_sources(rows, spec), spec)
    test_rows = [row for row in rows if row.split == "test"]
    if has_test_labels(test_rows, labels):
        test_rows = filter_labels(test_rows, spec, is_test=True)
    rows = joiner.join_test_labels(rows, labels, source_tables)
    train, validation, test = (_build_split(rows, split, spec, labels) for split in SPLIT_NAMES)
    _check_classes(file, labels, train, validation)
    scored_origins = set(test.origins)
    submitted_rows = [row for row in test_rows if row.is_selected or row.origin in scored_origins]
    unselected_rows = [row for row in file_rows if spec.merges_rows and not row.is_selected]
    unselected_rows += (row for row in rows if not row.is_selected)
    return Task(
        name=file.name,
        spec=spec,
        target_type=TARGET_TYPES[spec.task_type](labels, file.read_scorer()),
        train=train,
        validation=validation,
        test=test,
        file_summaries=tuple(
            _count_rows(table, index, file_rows, unselected_rows, replaced_rows, labels)
            for index, table in enumerate(source_tables)
        ),
        has_generated_validation=generates_validation,
        test_items=Split.from_rows(test_rows),
        submission_items=Split.from_rows(submitted_rows),
        label_tables=tuple(joiner.label_tables.values()),
    )


def _assign_test_split(rows: list[DatasetRow], spec: TaskSpec) -> list[DatasetRow]:
    """Apply `test_share`: also if test files replace those rows, which must not be trained on."""
    has_test_rows = any(
        row.split == "test" and (row.source == "train" or not spec.is_split_replaced("test"))
        for row in rows
    )
    if has_test_rows or not spec.test_share:
        return rows
    return _generate_split(rows, "test", spec.test_share, spec)


def _generate_split(
    rows: list[DatasetRow], split: str, fraction: float, spec: TaskSpec
) -> list[DatasetRow]:
    """Hold out training rows: before filtering, so that a hierarchy's levels share the split."""
    train_rows = [row for row in rows if row.split == "train"]
    texts = [row.text for row in train_rows]
    label_strata = list_label_strata(train_rows, spec)
    strata = [
        tuple(label if value is None else value for value in row.stratum)
        for row, label in zip(train_rows, label_strata, strict=True)
    ]
    groups = [row.group for row in train_rows]
    mask = select_held_out_rows(texts, strata, fraction, spec.split_version, groups)
    assigned_rows = [
        row._replace(split=split) if is_held_out else row
        for row, is_held_out in zip(train_rows, mask, strict=True)
    ]
    return assigned_rows + [row for row in rows if row.split != "train"]


def _is_replaced(row: DatasetRow, spec: TaskSpec) -> bool:
    return row.source != row.split and spec.is_split_replaced(row.split)


def _sort_canonically(rows: list[DatasetRow]) -> list[DatasetRow]:
    """Order training and validation rows by their content. Test rows keep their file order."""
    sorted_rows = sorted(
        (row for row in rows if row.split != "test"),
        key=lambda row: (hash_json(row.text, normalize_label(row.label)), row.label, row.id),
    )
    return sorted_rows + [row for row in rows if row.split == "test"]


def _count_rows(
    source_table: SourceTable,
    source_index: int,
    rows: list[DatasetRow],
    unselected_rows: list[DatasetRow],
    replaced_rows: list[DatasetRow],
    labels: Sequence[str],
) -> FileSummary:
    cells, unselected, replaced = (
        [row.label for row in group if row.origin.source_index == source_index]
        for group in (rows, unselected_rows, replaced_rows)
    )
    marker_count = sum(is_marker(cell, labels) for cell in unselected)
    filtered_count = len(unselected) - marker_count
    return FileSummary(source_table, len(cells), filtered_count, marker_count, len(replaced))


def list_label_sources(rows: Sequence[DatasetRow], spec: TaskSpec) -> list[DatasetRow]:
    """Return the rows that define the labels. A class of a validation file alone is an error."""
    may_add_labels = spec.task_type != "single_label"
    return [
        row
        for row in rows
        if row.is_selected and row.split != "test" and not _is_replaced(row, spec)
        if may_add_labels or row.source == "train"
    ]


def _build_split(
    rows: list[DatasetRow], split: str, spec: TaskSpec, labels: Sequence[str]
) -> Split:
    rows = [row for row in rows if row.split == split and row.is_selected]
    is_unlabelled = split == "test" and not any(row.label for row in rows)
    return Split.from_rows(rows, None if is_unlabelled else encode_targets(rows, spec, labels))


def _check_classes(
    file: TaskFile, labels: tuple[str, ...], train: Split, validation: Split
) -> None:
    paths = format_truncated_list(map(file.locate_source, file.spec.train))
    location = f"{paths}, column {file.spec.label!r}"
    if len(labels) < 2:
        description = f"only the class {labels[0]!r}" if labels else "no labelled row"
        raise HarnessError(
            f"{location}: there is {description}, and a task needs two classes. "
            "Check --label and --where."
        )
    classes = set(train.targets) if file.spec.task_type == "single_label" else range(len(labels))
    if absent_labels := [repr(label) for index, label in enumerate(labels) if index not in classes]:
        raise HarnessError(
            f"{location}: no training text is labelled {format_truncated_list(absent_labels)}. "
            f"Add one, or leave the class out with --where '{file.spec.label}!=LABEL'."
        )
    if not validation.is_labelled:
        raise HarnessError(
            f"{location}: no validation row is left. Check --text, --label, --where and --group."
        )
