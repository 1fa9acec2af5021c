"""Completes the description of newly attached files from their headers: ids, lines and splits."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from harness.datasets.labels.files import LabelFile
from harness.datasets.labels.joins import list_text_and_filter_columns
from harness.datasets.rows import SourceTable, get_columns, open_source, read_rows
from harness.datasets.task_file import SPLIT_NAMES, SourceSpec, TaskFile, TaskSpec, to_columns
from harness.tables.columns import MissingColumnError, normalize_text_key
from harness.tables.json_shapes import SPLIT_COLUMN, UnselectedSplitError
from harness.tables.layout import NO_DELIMITER
from harness.tables.reader import open_table
from harness.tables.table import MalformedRowError
from harness.utils.errors import HarnessError, format_truncated_list

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|id_str|idx|index|key|[gu]?uid))|.*[a-z](Id|ID)")
_PERSON_NAME = re.compile(r"user|author|annotator|worker|rater", re.IGNORECASE)
_TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx"}


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name)) and not _PERSON_NAME.search(name)


def describe_sources(
    file: TaskFile, given: Collection[str], index_names: Mapping[str, Sequence[str]]
) -> TaskSpec:
    """Return the spec of `file`, with what its newly attached files determine.

    Args:
        file: The task, with the arguments applied.
        given: The keys that the arguments set.
        index_names: The named index levels of each DataFrame, by the name of its staged file.
    """
    if "train" in given and file.spec.split_column is None and _is_keyed_by_split(file):
        file = file.with_spec(file.spec.update_fields(split_column=SPLIT_COLUMN))
    is_new = not file.spec.test or "test" in given  # a stored test file may lack the id column
    changes: dict[str, Any] = {}
    for split in SPLIT_NAMES:
        changes[split] = []
        for source in getattr(file.spec, split):
            if split in given and _is_line_file(file, source):
                layout = {"text": 0, "delimiter": NO_DELIMITER, "header": bool(source.header)}
                source = source.model_copy(update=layout)
            source_table = open_source(file, source, split)
            settings = _describe_columns(file.spec, source_table, given, index_names)
            changes[split].append(source.model_copy(update=settings))
            if "train" in given and is_new and (split, source_table.id_column) == ("train", "id"):
                changes["id"] = "id" if file.spec.id is None else file.spec.id
    return file.spec.update_fields(**changes)


def list_label_file_columns(file: TaskFile) -> list[str]:
    """Return the columns of the training labels, unless that file has the task's label column."""
    spec = file.spec
    assert spec.train_labels
    rows = read_rows(spec, [open_source(file, source, "train") for source in spec.train])
    path, ids = file.locate_source(spec.train_labels), [row.id for row in rows]
    label_file = LabelFile(path, spec.train_labels, spec, ids, ())
    _, columns = label_file.find_label_columns(
        [spec.label_columns], list_text_and_filter_columns(spec)
    )
    names = label_file.table.names or [f"label_{x}" for x in range(label_file.table.width)]
    return [names[x].strip() for x in columns if isinstance(x, int) and names[x].strip()]


def _is_keyed_by_split(file: TaskFile) -> bool:
    try:
        for source in file.spec.train:
            if not _is_line_file(file, source):
                open_source(file, source, "train")
    except UnselectedSplitError:
        return True
    return False


def _is_line_file(file: TaskFile, source: SourceSpec) -> bool:
    """Whether `source` has a text on each line, beside a file of labels."""
    column, *others = get_columns(file.spec, source, "text")
    is_declared = others or source.delimiter or source.from_dataframe or column not in ("text", 0)
    path = file.locate_source(source)
    if is_declared or not file.spec.train_labels or _TABLE_SUFFIXES.intersection(path.suffixes):
        return False
    try:
        table = open_table(path, [column], source, may_be_prose=column == "text")
    except (MissingColumnError, MalformedRowError):
        return True
    return column == 0 and table.layout.delimiter != "\t"  # commas in prose make no table


def _describe_columns(
    spec: TaskSpec,
    source_table: SourceTable,
    given: Collection[str],
    index_names: Mapping[str, Sequence[str]],
) -> dict[str, Any]:
    """Return a file's id column and, if columns are numbered, whether it has a header."""
    table, settings = source_table.table, {}
    if all(isinstance(column, int) for column in to_columns(spec.text)):
        settings["header"] = bool(table.names)
    if "id" in given and spec.id is not None and table.has_column(spec.id):
        return settings | {"id": None}
    if source_table.split not in given or source_table.id_column is not None:
        return settings
    used_names = {normalize_text_key(str(column)) for column in source_table.columns}
    id_columns = []
    for name in index_names.get(source_table.source.file) or filter(is_id_name, table.names):
        values = [cell.strip() for _, (cell,) in table.iter_rows([name])]
        if normalize_text_key(name) not in used_names and len(set(values) - {""}) == len(values):
            id_columns.append(name)
    if len(id_columns) > 1 and (source_table.split == "test" or spec.split_column is not None):
        raise HarnessError(
            f"{table.path} has several possible id columns: {format_truncated_list(id_columns)}. "
            "Name one with --id."
        )
    return settings | ({"id": id_columns[0]} if len(id_columns) == 1 else {})
