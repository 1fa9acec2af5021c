"""Reads the texts to predict from a table, a text file or standard input."""

import re
import shutil
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.datasets.rows import get_columns
from harness.datasets.task_file import TaskFile
from harness.storage.workspace import PathLike
from harness.tables.columns import MissingColumnError
from harness.tables.layout import NO_DELIMITER, Column, Layout, check_layout_applied
from harness.tables.reader import open_lines, open_table
from harness.tables.table import Table
from harness.text.pairs import join_pair
from harness.utils.console import print_message
from harness.utils.errors import HarnessError

TextRows = Iterator[tuple[str, str]]

_TABLE_HINT = " If the file is a table, name its text column with --text."


@contextmanager
def read_texts(
    file: PathLike,
    task_file: TaskFile,
    text_columns: Sequence[Column],
    id_column: Column | None,
    layout: Layout,
) -> Iterator[TextRows]:
    """Yield an iterator of (id, text) rows. Without an id column, rows are numbered.

    Args:
        file: A path, or "-" for standard input.
        task_file: The task, which provides the default columns.
        text_columns: The text column or a pair's two. If empty, the task's.
        id_column: The id column, or None for the default.
        layout: Options for reading the file, all of which must apply to it.
    """
    if file != "-":
        yield _read_file(Path(file), task_file, text_columns, id_column, layout)
        return
    # All rows are validated before any is used, so the stream is buffered in a file.
    with TemporaryDirectory() as directory:
        path = Path(directory, "standard-input.txt")
        with path.open("wb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        yield _read_file(path, task_file, text_columns, id_column, layout)


def _read_file(
    path: Path,
    task_file: TaskFile,
    text_columns: Sequence[Column],
    id_column: Column | None,
    layout: Layout,
) -> TextRows:
    spec = task_file.spec
    source = (spec.test or spec.train)[0]
    task_columns = get_columns(spec, source, "text")
    if text_columns and len(text_columns) != len(task_columns):
        raise HarnessError(
            f"--text names {len(text_columns)} columns: expected {len(task_columns)}."
        )
    if text_columns or spec.is_pair:
        columns = text_columns or task_columns
        if not text_columns and layout.header is None and isinstance(columns[0], int):
            layout = layout.model_copy(update={"header": source.header})
        default_id_columns = [source.id, spec.id] if spec.is_pair else [spec.id]
        return _read_columns(
            open_table(path, columns, layout), columns, id_column, default_id_columns, layout
        )
    [text_column] = task_columns
    name = text_column if isinstance(text_column, str) else "text"
    is_prose = bool(re.search(r"\.txt(\.(gz|bz2|xz|zip))?$", path.name.lower()))
    if layout.delimiter == NO_DELIMITER:
        return _read_plain_lines(path, id_column, layout)
    may_be_prose = is_prose and not (layout.delimiter or layout.header)
    try:
        table = open_table(path, [name], layout, may_be_prose=may_be_prose)
    except MissingColumnError:
        if isinstance(text_column, int):
            return _read_by_column_index(path, task_file, text_column, id_column, layout, is_prose)
        if not is_prose:
            raise
        return _read_plain_lines(path, id_column, layout)
    return _read_columns(table, [name], id_column, [source.id, task_file.spec.id], layout)


def _read_by_column_index(
    path: Path,
    task_file: TaskFile,
    text_column: int,
    id_column: Column | None,
    layout: Layout,
    is_prose: bool,
) -> TextRows:
    """Use the task's column index only if the file has the layout of one of the task's files."""
    table = open_table(path, [0], layout.model_copy(update={"header": False}))
    delimiter = table.layout.delimiter
    task_tables = [
        open_table(task_file.locate_source(source), [text_column], source)
        for source in (*task_file.spec.test, *task_file.spec.train)
        if task_file.is_available
    ]
    matching_tables = [
        task_table
        for task_table in task_tables
        if (task_table.width, task_table.layout.delimiter) == (table.width, delimiter)
    ]
    # Prose has commas and semicolons, so those alone do not indicate a table.
    is_punctuation = is_prose and delimiter != "\t" and not layout.delimiter
    if matching_tables and not is_punctuation:
        header = matching_tables[0].layout.header if layout.header is None else layout.header
        table = open_table(path, [text_column], layout.model_copy(update={"header": header}))
        return _read_columns(
            table, [text_column], task_file.spec.id if id_column is None else id_column, [], layout
        )
    task_delimiters = {task_table.layout.delimiter for task_table in task_tables}
    if table.width == 1 or (is_punctuation and delimiter not in task_delimiters):
        return _read_plain_lines(path, id_column, layout)
    raise HarnessError(
        f"{path.name} is not laid out like task {task_file.name}'s files. If it has a text on "
        "each line, use --delimiter none. If it is a table, name its column with --text."
    )


def _read_columns(
    table: Table,
    text_columns: Sequence[Column],
    id_column: Column | None,
    default_id_columns: list[Column | None],
    layout: Layout,
) -> TextRows:
    check_layout_applied(layout, {table.path: table.layout}, _TABLE_HINT)
    if id_column is None:
        names = [name for name in [*default_id_columns, "id"] if isinstance(name, str)]
        id_column = next(filter(table.has_column, names), None)
    skipped = "".join(
        f", past {count:,} {kind} rows" for kind, count in table.skipped._asdict().items() if count
    )
    id_description = "row numbers" if id_column is None else f"column {id_column!r}"
    text_description = " and ".join(map(repr, text_columns))
    print_message(
        f"Reading texts from column {text_description}, with {id_description} as ids{skipped}."
    )
    _print_detected_code_page(table, layout)
    columns = [*text_columns] if id_column is None else [*text_columns, id_column]
    iter_rows = partial(table.iter_rows, columns, id_column=id_column, text_columns=text_columns)
    deque(
        iter_rows(), maxlen=0
    )  # validates all rows, so that no invalid cell cuts the output short
    return (
        (
            str(row_number) if id_column is None else cells[-1].strip(),
            join_pair(*cells[:2]) if len(text_columns) == 2 else cells[0],
        )
        for row_number, (_, cells) in enumerate(iter_rows(), start=1)
    )


def _read_plain_lines(path: Path, id_column: Column | None, layout: Layout) -> TextRows:
    if id_column is not None:
        raise HarnessError(
            f"{path.name} is read as one text per line, so it has no id column {id_column!r}. "
            "Remove --id or, if it is a table, name its text column with --text."
        )
    table = open_lines(path, layout)
    check_layout_applied(layout, {table.path: table.layout}, _TABLE_HINT)
    lines = table.iter_rows([0], text_columns=[0])
    print_message("Reading a text from each line that is not blank, with line numbers as ids.")
    _print_detected_code_page(table, layout)
    return ((str(line), cells[0]) for line, cells in lines if cells[0].strip())


def _print_detected_code_page(table: Table, layout: Layout) -> None:
    encoding = table.layout.encoding
    if encoding and not layout.encoding and not encoding.startswith("utf"):
        print_message(f"Decoding {table.path.name} as {encoding}. To override, use --encoding.")
