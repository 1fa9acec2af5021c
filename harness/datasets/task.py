"""Loads a task: reads, splits, filters and validates its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from harness.core.metrics import Array
from harness.core.targets import TARGET_TYPES, TargetType
from harness.datasets.id_columns import check_id_columns
from harness.datasets.label_files import LabelFile
from harness.datasets.label_joins import LabelJoiner, apply_label_filters
from harness.datasets.labels import normalize_label
from harness.datasets.row_targets import (
    encode_targets,
    find_label_format,
    infer_labels,
    list_label_strata,
)
from harness.datasets.rows import (
    DatasetRow,
    RowOrigin,
    SourceTable,
    open_sources,
    read_rows,
)
from harness.datasets.splits import VALIDATION_FRACTION, select_held_out_rows
from harness.datasets.task_file import SPLIT_NAMES, TaskFile, TaskSpec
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
    label_files: dict[str, LabelFile]
    """By split, the separate files that its labels were read from."""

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

    def compute_fingerprint(self, metric: str) -> str:
        return hash_json(self.labels, metric, self.train.content, self.validation.content)


def load_task(file: TaskFile) -> Task:
    download_missing_files(file.downloads.values())
    spec = file.spec
    source_tables = open_sources(file)
    check_id_columns(spec, source_tables)
    joiner = LabelJoiner(file, source_tables)
    all_rows = joiner.join_training_labels(read_rows(spec, source_tables))
    label_format = find_label_format(apply_label_filters(all_rows, spec), spec)
    spec = spec.model_copy(update={"label_format": label_format})
    all_rows = _assign_test_split(all_rows, spec)
    generates_validation = not any(row.split == "validation" for row in all_rows)
    if generates_validation:
        all_rows = _generate_split(all_rows, "validation", VALIDATION_FRACTION, spec)
    rows = [row for row in all_rows if not _is_replaced(row, spec)]
    if spec.split_version > 1:
        rows = _sort_canonically(rows)
    rows_before_gold = apply_label_filters(rows, spec)
    labels = spec.labels or infer_labels(_list_label_sources(rows_before_gold, spec), spec)
    rows = apply_label_filters(joiner.join_test_labels(rows, labels), spec)
    train, validation, test = (_build_split(rows, split, spec, labels) for split in SPLIT_NAMES)
    _check_classes(file, labels, train, validation)
    submitted_rows = [
        row
        for row, earlier in zip(rows, rows_before_gold, strict=True)
        if row.split == "test" and (row.is_selected or earlier.is_selected)
    ]
    return Task(
        name=file.name,
        spec=spec,
        target_type=TARGET_TYPES[spec.task_type](labels, file.read_scorer()),
        train=train,
        validation=validation,
        test=test,
        file_summaries=tuple(_count_rows(table, all_rows, rows) for table in source_tables),
        has_generated_validation=generates_validation,
        test_items=Split.from_rows([row for row in rows if row.split == "test"]),
        submission_items=Split.from_rows(submitted_rows),
        label_files=joiner.label_files,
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
    label_strata = list_label_strata(apply_label_filters(train_rows, spec), spec)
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
    source_table: SourceTable, all_rows: list[DatasetRow], rows: list[DatasetRow]
) -> FileSummary:
    """Count one file's rows; `rows` is `all_rows` with filters applied and no replaced rows."""
    row_count = sum(map(source_table.contains_row, all_rows))
    filter_results = [row.is_selected for row in rows if source_table.contains_row(row)]
    replaced_count = row_count - len(filter_results)
    return FileSummary(source_table, row_count, filter_results.count(False), replaced_count)


def _list_label_sources(rows: list[DatasetRow], spec: TaskSpec) -> list[DatasetRow]:
    """Return the rows that define the labels. A class of a validation file alone is an error."""
    may_add_labels = spec.task_type != "single_label"
    return [
        row
        for row in rows
        if row.is_selected and row.split != "test" and (may_add_labels or row.source == "train")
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
    usable_classes = set(range(len(labels)))
    if file.spec.task_type == "single_label":
        usable_classes = set(train.targets)
        if not (file.spec.validation or file.spec.split_column is not None or train.groups):
            usable_classes &= set(validation.targets)
    if rare_labels := [
        repr(label) for target, label in enumerate(labels) if target not in usable_classes
    ]:
        raise HarnessError(
            f"{location}: too few texts are labelled {format_truncated_list(rare_labels)} to split "
            "into training and validation (duplicates count once). Check --text and --label, add "
            f"texts, or leave the class out with --where '{file.spec.label}!=LABEL'."
        )
    if not validation.is_labelled:
        raise HarnessError(
            f"{location}: no row is left for validation. Check --text, --where and --group."
        )
