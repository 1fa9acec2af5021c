"""Derives a task's `[submission]` table from the organiser's sample submission."""

import re
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

import tomlkit

from harness.datasets.authoring.sample_columns import SampleColumn, SampleMatcher
from harness.datasets.authoring.task_document import format_compact_table
from harness.datasets.labels.files import LabelFile
from harness.datasets.submissions.schema import SubmissionFormat
from harness.datasets.task import Task
from harness.tables.cells import format_cell
from harness.tables.layout import NO_DELIMITER, Layout, check_layout_applied
from harness.tables.table import Table
from harness.tables.writer import split_suffixes
from harness.utils.console import print_message
from harness.utils.errors import HarnessError
from harness.utils.files import write_text
from harness.utils.serialization import parse_document, read_toml


def read_submission_format(
    path: Path, layout: Layout, task: Task, draft_path: Path
) -> SubmissionFormat:
    """Return the format of the sample at `path`, or of an edited draft if that is a TOML file.

    Raises:
        HarnessError: The sample is unreadable, or leaves a column's role in doubt. In that case a
            draft is written to `draft_path`.
    """
    if path.suffix == ".toml":
        return parse_document(SubmissionFormat, read_toml(path).get("submission", {}), path)
    ids = [*task.train.ids, *task.validation.ids, *task.test_items.ids]
    file = LabelFile(path, layout, task.spec, ids, task.labels)
    check_layout_applied(layout, {path: file.table.layout})
    settings, columns = _describe_table(file)
    matcher = SampleMatcher(file, task, columns, settings["format"] == "json_object")
    settings |= _describe_container(file.table) | matcher.describe_labels()
    settings["columns"] = [column.to_table() for column in columns]
    text = tomlkit.dumps({"submission": format_compact_table(settings)})
    if doubts := matcher.list_doubts():
        write_text(draft_path, text)
        raise HarnessError(
            f"{path}: {' '.join(doubts)} Give the sample a few rows with real ids and labels, or "
            f'replace each "?" in the draft {draft_path} and pass that as --submission-like.'
        )
    print_message(f"The format of {path.name}:\n{text}")
    return parse_document(SubmissionFormat, settings, path)


def _describe_table(file: LabelFile) -> tuple[dict[str, Any], list[SampleColumn]]:
    table, delimiter = file.table, file.table.layout.delimiter
    cells = [file.read_column(index) for index in range(table.width)]
    if not cells[0]:
        raise HarnessError(f"{file.path} has only a header. Add an example row.")
    names: list[str | None] = [name.strip() for name in table.names] or [None] * table.width
    values: list[Any] = [column[0] for column in cells]
    settings: dict[str, Any] = {"format": "csv", "header": bool(table.names)}
    if table.layout.encoding and not delimiter:
        file_format, record = _find_json_record(table, cells)
        settings = {"format": file_format}
        if file_format == "json_object":
            names = [name if name in record else None for name in names]
        values = [record.get(name) for name in names]
    elif not delimiter:
        settings["format"] = "xlsx" if table.layout.sheet else "parquet"
        values = [int(x) if re.fullmatch(r"0|[1-9][0-9]{0,14}", x) else x for x in values]
    elif table.width == 1:
        is_csv = split_suffixes(Path(table.layout.member or table.path))[0] == ".csv"
        settings["format"] = "csv" if is_csv and delimiter != NO_DELIMITER else "lines"
    elif delimiter != ",":
        settings |= {"format": "tsv"} if delimiter == "\t" else {"delimiter": delimiter}
    return settings, list(map(SampleColumn, names, cells, values))


def _find_json_record(table: Table, cells: list[list[str]]) -> tuple[str, dict[str | None, Any]]:
    """Return the format of a JSON sample, and its first row's values by field."""
    value = table.first_json_value
    if isinstance(value, list) and isinstance(value[0], dict):
        return "json", value[0]
    if isinstance(value, dict) and list(value) == cells[0]:
        first = value[cells[0][0]]
        return "json_object", first if isinstance(first, dict) else {None: first}
    first_row = dict(zip(table.names, (column[0] for column in cells), strict=False))
    if isinstance(value, dict) and all(
        format_cell(member).strip() == first_row.get(name) for name, member in value.items()
    ):
        return "jsonl", value
    raise HarnessError(
        f"{table.path} has a shape that `submit` cannot write: expected JSON Lines of objects, an "
        "array of objects, or an object keyed by id. Submit one of those, and convert it."
    )


def _describe_container(table: Table) -> dict[str, Any]:
    path, member = table.path, table.layout.member
    if member is None:
        compression = split_suffixes(path)[1].removeprefix(".")
        settings = {"file_name": path.stem if compression else path.name, "description": False}
        return settings | ({"compression": compression} if compression else {})
    with ZipFile(path) as archive:
        names = [PurePosixPath(name).name.lower() for name in archive.namelist()]
    return {"compression": "zip", "file_name": member, "description": "description.txt" in names}
